"""The pictures that are compared, and the sizes at which an open file gets them."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2

from deploy.card import Preprocess, Size
from deploy.geometry.scaling import input_size, rounded_up, usual_size
from deploy.media.pictures.decoding import Pixels, decode

_MOST_INPUT_PIXELS = 2_200_000  # 1080p fits. Paddle can take gigabytes for each million.
_LEAST_EXTRA_SIZES = 3
_SHORT_SIDES, _LONG_SIDES = range(65, 160, 2), range(161, 448, 2)
_MOST_DRAWS = 16
_STRIDES = 32, 128


@dataclass(frozen=True)
class Sample:
    path: Path
    pixels: Pixels
    is_resized: bool = False

    @property
    def size(self) -> Size:
        return self.pixels.shape[0], self.pixels.shape[1]

    def at(self, size: Size) -> "Sample":
        if size == self.size:
            return self
        pixels = cv2.resize(self.pixels, size[::-1], interpolation=cv2.INTER_AREA)
        return replace(self, pixels=pixels, is_resized=True)

    def bounded(self, steps: Preprocess) -> "Sample":
        """Shrunk, if its input would be very large and that makes it smaller."""
        area = math.prod(input_size(self.size, steps))
        factor = min(1, math.sqrt(_MOST_INPUT_PIXELS / area))
        rows, columns = (max(1, int(side * factor)) for side in self.size)
        helps = math.prod(input_size((rows, columns), steps)) < area
        return self.at((rows, columns)) if helps else self

    def or_rounder(self) -> Iterator["Sample"]:
        """Itself first. Many networks take only multiples of their stride."""
        sizes = [self.size, *(rounded_up(self.size, stride) for stride in _STRIDES)]
        return map(self.at, dict.fromkeys(sizes))

    def __str__(self) -> str:
        return str(self.path) + " resized to {}×{}".format(*self.size) * self.is_resized


def samples_of(paths: Sequence[Path], steps: Preprocess, bits: int | None) -> Iterator[Sample]:
    """Each picture, and after it its share of the extra sizes, if the input follows the picture."""
    extra = _extra_sizes(steps)
    for path in paths:
        sample = Sample(path, decode(path, bits=bits))
        yield sample.bounded(steps)
        for _ in range(extra_count(len(paths), steps)):
            yield sample.at(next(extra))


def extra_count(pictures: int, steps: Preprocess) -> int:
    """For each picture."""
    return 0 if steps.size else math.ceil(_LEAST_EXTRA_SIZES / pictures)


def _extra_sizes(steps: Preprocess) -> Iterator[Size]:
    """Odd sides, upright and lying in turn. Of each few, one whose input is new and small."""
    rng, used = random.Random(0), {usual_size(steps)}
    small = math.prod(usual_size(steps)) / _LEAST_EXTRA_SIZES
    # A line of text gets a wider input only if it is long.
    widening = 4 if steps.height else 1

    def cost(size: Size) -> tuple[bool, float]:
        given = input_size(size, steps)
        return given in used, max(math.prod(given), small)

    while True:
        for order in (-1, 1):
            draws = [
                (rng.choice(_SHORT_SIDES), rng.choice(_LONG_SIDES))[::order]
                for _ in range(_MOST_DRAWS)
            ]
            size = min(((rows, columns * widening) for rows, columns in draws), key=cost)
            used.add(input_size(size, steps))
            yield size
