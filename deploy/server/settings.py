"""Who may ask the server, and for how much."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ServerSettings:
    token: str | None = None
    open_to_all: bool = False
    queue: int = 16
    most_bytes: int = 32_000_000
    most_pixels: int = 64_000_000
    upload_seconds: float = 30

    @property
    def picture_bytes(self) -> int:
        """For all the pictures in flight: enough for the largest usual JPEG, and never little."""
        return round(8.1 * max(self.most_pixels, ServerSettings.most_pixels))
