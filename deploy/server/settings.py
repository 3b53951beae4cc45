"""Who may ask the server, and for how much."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    token: str | None = None
    open_to_all: bool = False
    queue: int = 16
    most_bytes: int = 32_000_000
    most_pixels: int = 64_000_000
    upload_seconds: float = 30
