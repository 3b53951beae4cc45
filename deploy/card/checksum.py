"""The checksum of an exported file's weights. Damage there gives wrong answers, and no error.

An ONNX file is read as protobuf's fields, since running a model must not import onnx. Only the
weights count, so that other tools may still change its metadata and names.
"""

import hashlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from deploy.errors import ModelError

KEY = "deploy.weights_sha256"

# By the numbers of onnx.proto: a graph's initializers, and the tensors and the graphs among its
# nodes' attributes.
_WEIGHTS: dict[int, Any] = {7: {5: {}, 1: {5: {5: {}, 6: {}}}}}
_METADATA: dict[int, Any] = {14: {1: {}, 2: {}}}  # keys and values, in turn
_VARINT, _SIZED, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}


def of_onnx(path: Path) -> str:
    """The SHA-256 of the weights, in hexadecimal."""
    checksum = hashlib.sha256()
    with path.open("rb") as file:
        for size in _fields(file, _WEIGHTS):
            for start in range(0, size, 2**20):
                checksum.update(file.read(min(size - start, 2**20)))
    return checksum.hexdigest()


def check_onnx(path: Path) -> None:
    """A file that states no checksum passes, and so does one that is no protobuf at all."""
    try:
        with path.open("rb") as file:
            texts = [file.read(size) for size in _fields(file, _METADATA)]
    except ValueError:  # whoever parses it says so
        return
    if KEY.encode() in texts[:-1]:
        try:
            found = of_onnx(path)
        except ValueError:
            found = ""
        if found.encode() != texts[texts.index(KEY.encode()) + 1]:
            raise damaged(path)


def damaged(path: Path) -> ModelError:
    return ModelError(
        f"{path} is damaged: its weights are not those that it was written with. Copy it again, "
        "or make it again from its source. If you changed them on purpose, "
        f"remove {KEY} from its metadata."
    )


def _fields(file: IO[bytes], wanted: dict[int, Any], end: int | None = None) -> Iterator[int]:
    """The size of each innermost field that is wanted, with the file at its start."""
    if end is None:
        end = file.seek(0, io.SEEK_END)
        file.seek(0)
    while file.tell() < end:
        number, kind = divmod(_varint(file), 8)
        if kind == _VARINT and number:
            _varint(file)
            continue
        size = _varint(file) if kind == _SIZED else _FIXED_SIZES.get(kind, end)
        if not number or (after := file.tell() + size) > end:
            raise ValueError("not a protobuf message")
        if kind == _SIZED and number in wanted:
            yield from _fields(file, wanted[number], after) if wanted[number] else [size]
        file.seek(after)


def _varint(file: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 70, 7):
        (byte,) = file.read(1)
        value |= (byte & 127) << shift
        if byte < 128:
            return value
    raise ValueError("not a protobuf number")
