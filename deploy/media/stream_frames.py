"""The frames that a stream's results carry, with a bound on the pixels that they hold."""

import weakref
from collections import deque

from deploy.errors import InputError
from deploy.media.pictures.decoding import Picture, Pixels, decode
from deploy.media.pictures.opencv import Reduced
from deploy.media.sources import Frame

MOST_BYTES_KEPT = 256_000_000


class StreamFrame:
    """`time` is Unix time for a live source, seconds from the start of a video, or else None.

    `clock` is for durations: a live source's is steady, and starts anywhere.
    """

    def __init__(self, frame: Frame, position: int, bits: int | None) -> None:
        self.source, self.time, self.clock = frame.source, frame.time, frame.clock
        self.index = position if frame.index is None else frame.index
        self._picture: Picture | None = frame.picture
        self._image: Pixels | None = None
        self._read_again, self._bits = frame.read_again, bits

    @property
    def image(self) -> Pixels:
        """BGR. Once it has been asked for, it is kept."""
        if self._image is None:
            if (picture := self._picture) is None:
                if not self._read_again:
                    raise InputError(
                        f"frame {self.index} of {self.source} is long past, and its pixels are "
                        "gone. To keep them, read `frame.image` when its result comes."
                    )
                picture = self._read_again()
            self._image = decode(picture, bits=self._bits)
        return self._image

    def let_go(self) -> None:
        self._picture = None

    def __repr__(self) -> str:
        return f"Frame(source={self.source!r}, index={self.index}, time={self.time})"


class RecentFrames:
    """Only the latest keep their pixels, or a list of a video's results would fill the memory."""

    def __init__(self, bits: int | None) -> None:
        self._bits, self._count, self._bytes = bits, 0, 0
        self._kept: deque[tuple[weakref.ref[StreamFrame], int]] = deque()

    def skip(self) -> None:
        """A picture that gave no result still has its place in the stream."""
        self._count += 1

    def of(self, frame: Frame) -> StreamFrame:
        """The frame is decoded."""
        kept, picture = StreamFrame(frame, self._count, self._bits), frame.picture
        size = decode(picture.pixels if isinstance(picture, Reduced) else picture).nbytes
        while self._kept and (self._bytes + size > MOST_BYTES_KEPT or not self._kept[0][0]()):
            oldest, freed = self._kept.popleft()
            self._bytes -= freed
            if held := oldest():
                held.let_go()
        self._kept.append((weakref.ref(kept), size))
        self._count, self._bytes = self._count + 1, self._bytes + size
        return kept
