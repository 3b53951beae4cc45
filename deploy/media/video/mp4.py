"""An MP4 file that plays at every moment while it grows.

Each clip is appended as a fragment, which holds its own index. At the end one index of all frames
takes over from those, and the file is an ordinary MP4.
"""

import struct
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import BinaryIO, NamedTuple

import numpy as np

_TRACK = 1
_IDENTITY = struct.pack(">9I", 1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)
_KEY_FRAME, _OTHER_FRAME = 0x02000000, 0x01010000
_OFFSETS_FROM_FRAGMENT = 0x020000
_HAS_OFFSET_SIZES_AND_FLAGS = 0x000601
_VERSION_1 = 1 << 24  # whose times have 64 bits
_UNDETERMINED_LANGUAGE = 0x55C4


@dataclass
class Clip:
    """Encoded frames that begin with a key frame, in the order in which they are shown."""

    codec: bytes  # the sample description
    sizes: list[int]
    keys: list[int]  # counted from 1
    data: memoryview

    @classmethod
    def of(cls, content: bytes) -> "Clip":
        """From an MP4 of one track. A `LookupError` means that the file is not whole."""
        inside = file = _boxes(memoryview(content))
        for kind in (b"moov", b"trak", b"mdia", b"minf", b"stbl"):
            inside = _boxes(inside[kind])
        _, common, count, *sizes = _numbers(inside[b"stsz"])
        keys = _numbers(inside[b"stss"])[2:] if b"stss" in inside else [*range(1, count + 1)]
        return cls(bytes(inside[b"stsd"]), sizes or [common] * count, keys, file[b"mdat"])


class _Stored(NamedTuple):
    offset: int
    frames_before: int
    sizes: Sequence[int]
    keys: Sequence[int]


class GrowingMp4:
    """`size` is the width and the height."""

    def __init__(self, file: BinaryIO, rate: Fraction, size: tuple[int, int], codec: bytes) -> None:
        self._file, self._rate, self._size, self._codec = file, rate, size, codec
        self._clips: list[_Stored] = []
        self._start = file.write(_box(b"ftyp", b"isom", bytes(4), b"isomiso2iso5mp41"))
        defaults = _box(b"trex", _words(0, _TRACK, 1, rate.denominator, 0, 0))
        # The free box keeps room for the heading that `finish` writes.
        file.write(_box(b"free", bytes(8)) + self._index(_box(b"mvex", defaults)))

    @property
    def count(self) -> int:
        """Of frames."""
        return sum(last.frames_before + len(last.sizes) for last in self._clips[-1:])

    def append(self, clip: Clip) -> None:
        """If a signal interrupts it, it can be repeated."""
        self._file.write(self._fragment(clip, len(self._fragment(clip, 0))))
        offset = self._file.tell()
        self._file.write(clip.data)
        self._file.flush()
        self._clips.append(_Stored(offset, self.count, array("I", clip.sizes), clip.keys))

    def finish(self) -> None:
        """One box of data swallows the first index and the fragments."""
        length = self._file.tell() - self._start
        self._file.write(self._index())
        self._file.seek(self._start)
        self._file.write(struct.pack(">I4sQ", 1, b"mdat", length))
        self._file.flush()

    def _fragment(self, clip: Clip, own_length: int) -> bytes:
        """All that comes before the clip's data."""
        frames = (
            _words(size, _KEY_FRAME if number in clip.keys else _OTHER_FRAME)
            for number, size in enumerate(clip.sizes, 1)
        )
        track = _box(
            b"traf",
            _box(b"tfhd", _words(_OFFSETS_FROM_FRAGMENT, _TRACK)),
            _box(b"tfdt", struct.pack(">IQ", _VERSION_1, self._ticks)),
            _box(
                b"trun", _words(_HAS_OFFSET_SIZES_AND_FLAGS, len(clip.sizes), own_length), *frames
            ),
        )
        number = _box(b"mfhd", _words(0, len(self._clips) + 1))
        return _box(b"moof", number, track) + _words(8 + len(clip.data)) + b"mdat"

    @property
    def _ticks(self) -> int:
        return self.count * self._rate.denominator

    def _index(self, *more: bytes) -> bytes:
        clock = struct.pack(">I16xIQ", _VERSION_1, self._rate.numerator, self._ticks)
        speed_and_volume = struct.pack(">IH10x", 1 << 16, 1 << 8)
        movie = _box(b"mvhd", clock, speed_and_volume, _IDENTITY, bytes(24), _words(_TRACK + 1))
        enabled = struct.pack(">I16xI4xQ16x", _VERSION_1 | 3, _TRACK, self._ticks)
        track = _box(b"tkhd", enabled, _IDENTITY, _words(*(side << 16 for side in self._size)))
        in_this_file = _box(b"dinf", _box(b"dref", _words(0, 1), _box(b"url ", _words(1))))
        media = _box(
            b"mdia",
            _box(b"mdhd", clock, struct.pack(">H2x", _UNDETERMINED_LANGUAGE)),
            _box(b"hdlr", bytes(8), b"vide", bytes(13)),
            _box(b"minf", _box(b"vmhd", _words(1, 0, 0)), in_this_file, self._tables()),
        )
        return _box(b"moov", movie, _box(b"trak", track, media), *more)

    def _tables(self) -> bytes:
        count, clips = self.count, self._clips
        sizes = (np.array(clip.sizes, ">u4").tobytes() for clip in clips)
        keys = [clip.frames_before + key for clip in clips for key in clip.keys]
        return _box(
            b"stbl",
            _box(b"stsd", self._codec),
            _table(b"stts", [(count, self._rate.denominator)] if count else []),
            _table(b"stss", keys) if count else b"",
            _table(b"stsc", [(n, len(clip.sizes), 1) for n, clip in enumerate(clips, 1)]),
            _box(b"stsz", _words(0, 0, count), *sizes),
            _table(b"co64", [clip.offset for clip in clips], ">u8"),
        )


def _box(kind: bytes, *parts: bytes) -> bytes:
    return b"".join([_words(8 + sum(map(len, parts))), kind, *parts])


def _table(kind: bytes, rows: Sequence[object], dtype: str = ">u4") -> bytes:
    return _box(kind, _words(0, len(rows)), np.array(rows, dtype).tobytes())


def _words(*numbers: int) -> bytes:
    return struct.pack(f">{len(numbers)}I", *numbers)


def _numbers(content: memoryview) -> list[int]:
    return [number for (number,) in struct.iter_unpack(">I", content)]


def _boxes(content: memoryview) -> dict[bytes, memoryview]:
    """Those that are whole."""
    found = {}
    while 8 <= (size := int.from_bytes(content[:4], "big")) <= len(content):
        found[bytes(content[4:8])], content = content[8:size], content[size:]
    return found
