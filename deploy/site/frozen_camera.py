"""Whether a camera that is connected has stopped giving new pictures."""

import cv2
import numpy as np

from deploy.media.pictures.decoding import Pixels

_TILES, _TILE_SIDE = 8, 16  # along each side of the picture; samples along each side of a tile
_MOST_NOISE = 12  # grey levels, on average over a tile
_LEAST_NOISY_FRAMES = 3
_LEAST_SECONDS, _MOST_SECONDS = 10.0, 300.0


class Freezing:
    """A sensor's noise makes each frame differ. A source without noise is never called frozen."""

    def __init__(self) -> None:
        self.is_frozen = False
        self.is_in_doubt = False  # the frame is a repeat, and the camera has shown noise
        self._last: Pixels | None = None
        self._changed = self._spell = 0.0  # when it last changed, and how long it had stood then
        self._noisy_frames, self._limit = 0, _LEAST_SECONDS

    def see(self, image: Pixels, time: float) -> None:
        last, self._last = self._last, image
        is_comparable = last is not None and last.shape == image.shape
        is_repeat = last is not None and is_comparable and not cv2.norm(last, image, cv2.NORM_INF)
        if is_repeat:
            # Some encoders repeat a still scene exactly, from one key frame to the next.
            self._limit = min(max(self._limit, 2 * self._spell), _MOST_SECONDS)
        else:
            self._spell, self._changed = time - self._changed if is_comparable else 0, time
            if last is not None and is_comparable and self._noisy_frames < _LEAST_NOISY_FRAMES:
                self._noisy_frames += _is_noise(last, image)
        self.is_in_doubt = is_repeat and self._noisy_frames >= _LEAST_NOISY_FRAMES
        self.is_frozen = self.is_in_doubt and time - self._changed >= self._limit


def _is_noise(before: Pixels, after: Pixels) -> bool:
    """Noise is slight and all over the picture, and what moves is in a part of it."""
    size = (_TILES * _TILE_SIDE,) * 2
    one, other = (cv2.resize(x, size, interpolation=cv2.INTER_NEAREST) for x in (before, after))
    change = cv2.absdiff(one, other).reshape(_TILES, _TILE_SIDE, _TILES, -1).mean((1, 3))
    return bool(np.mean((change > 0) & (change <= _MOST_NOISE)) > 0.5)
