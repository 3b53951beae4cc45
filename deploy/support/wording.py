"""Numbers in messages."""


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """As in "1 layer" and "2 layers"."""
    return f"{number} {noun if number == 1 else plural or f'{noun}s'}"
