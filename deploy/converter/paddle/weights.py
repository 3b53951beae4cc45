"""Read Paddle's weight files, which are the same in every generation."""

import math
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np
from google.protobuf.message import DecodeError

from deploy import limits
from deploy.converter.paddle.program import DTYPES, Declared
from deploy.converter.paddle.schema import TensorMessage
from deploy.errors import ModelError
from deploy.support.files import check_model_file

_MISMATCH = "Use the graph and the weights of one and the same export."


def read_combined(path: Path, parameters: dict[str, Declared]) -> dict[str, np.ndarray]:
    """One file holds all tensors, unnamed, in the order of their sorted names."""
    check_model_file(path)
    size = path.stat().st_size
    with path.open("rb") as file:
        weights = {name: _tensor(file, size, name, parameters[name]) for name in sorted(parameters)}
        if file.tell() < size:
            raise ModelError(f"{path} holds more weights than the graph declares. {_MISMATCH}")
    return weights


def read_separate(folder: Path, parameters: dict[str, Declared]) -> dict[str, np.ndarray]:
    """Each tensor has a file of its own name."""
    weights: dict[str, np.ndarray] = {}
    for name, declared in parameters.items():
        if Path(name).anchor or ".." in Path(name).parts:
            raise ModelError(f"the weight {name!r} names a file outside the model's folder")
        if not (folder / name).is_file():
            raise ModelError(
                f"{folder} has no weights: neither a .pdiparams or __params__ file beside the "
                f"graph, nor a file for {name!r}. Copy the whole inference folder."
            )
        weights |= read_combined(folder / name, {name: declared})
    return weights


def _tensor(file: BinaryIO, size: int, name: str, declared: Declared) -> np.ndarray:
    def expect(count: int) -> int:
        if not 0 <= count <= size - file.tell():
            raise ModelError(
                f"{file.name} ends before the weight {name!r}: it is truncated, or belongs to "
                "another model. Copy it again."
            )
        return count

    def unpack(layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, file.read(expect(struct.calcsize(layout))))

    limits.check_tensor_size(declared.shape)
    version, lod_levels = unpack("<IQ")
    if version != 0 or lod_levels > limits.NESTING_DEPTH:
        raise ModelError(f"{file.name} is damaged, or is not a file of Paddle inference weights")
    for _ in range(lod_levels):
        file.read(expect(unpack("<Q")[0]))
    try:
        header = TensorMessage.FromString(file.read(expect(unpack("<Ii")[1])))
        dtype, shape = np.dtype(DTYPES[header.dtype]), tuple(header.dims)
    except (DecodeError, KeyError) as error:
        raise ModelError(f"{file.name}: the weight {name!r} has an unknown type") from error

    limits.check_tensor_size(shape)
    # Scalars are declared as [] or [1], and quantisation scales often with an open length.
    single = shape in ((), (1,)) and declared.shape in ((), (1,))
    if min(shape, default=0) < 0 or not (
        shape == declared.shape or single or None in declared.shape
    ):
        raise ModelError(
            f"{file.name} does not match the graph: {name!r} is {list(shape)} there, and "
            f"{list(declared.shape)} in the graph. {_MISMATCH}"
        )
    data = file.read(expect(math.prod(shape) * dtype.itemsize))
    return np.frombuffer(data, dtype).reshape(shape)
