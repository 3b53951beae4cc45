"""A kernel's operator with its inputs and right answer, kept so that any build can be given it.

Run as a program, it puts files of them through a library: calls.py WIDTH KERNELS OPERATOR FILE...
"""

import pickle
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deploy.backend.kernels import build
from deploy.backend.kernels.library import Library
from deploy.backend.openvino_api import ops, ov


class Call(NamedTuple):
    operator: str
    attributes: dict
    inputs: list[np.ndarray]
    expected: np.ndarray  # channels first; for labels, the scores that they are chosen by
    tolerance: float
    slack: np.ndarray | int  # more for each output, where an input may round either way

    def run(self, library):
        """On buffers of just their size, where a sanitizer sees any step outside."""
        parameters = [ops.parameter(x.shape, x.dtype) for x in self.inputs]
        node = library.node(self.operator, parameters, self.attributes)
        found = np.full(list(node.shape), np.nan, np.float32)
        buffers = [found, *(x.copy() for x in self.inputs)]
        tensors = [ov.Tensor(each, shared_memory=True) for each in buffers]
        assert node.evaluate(tensors[:1], tensors[1:])
        return found.transpose(0, 3, 1, 2)

    def check(self, library):
        found, expected = self.run(library), self.expected
        if self.operator == "Labels":  # of scores that tie but for rounding, either may win
            assert found.min() >= 0
            found = np.take_along_axis(expected, found.astype(int), 1)
            expected = expected.max(1, keepdims=True)
        assert found.shape == expected.shape
        error = (abs(found - expected) - self.slack).max() / max(1, abs(expected).max())
        assert error <= self.tolerance, f"{self.operator} {self.attributes} is {error} off"


def settings_of(node):
    def parsed(text):
        for kind in (int, float):
            with suppress(ValueError):
                return kind(text)
        return {"True": True, "False": False}.get(text, text)

    pairs = (each.split("=") for each in node.get_attributes()["settings"].split())
    return {name: parsed(text) for name, text in pairs}


def save(calls, path):
    with path.open("wb") as file:
        for call in calls:
            pickle.dump(call, file, protocol=5)


def check_all(path, library):
    """Gives their number."""
    count = 0
    with path.open("rb") as file:
        while file.peek(1):
            pickle.load(file).check(library)
            count += 1
    return count


if __name__ == "__main__":
    (width,) = (each for each in build.INSTRUCTION_SETS if each.name == sys.argv[1])
    library = Library.of(width, *map(Path, sys.argv[2:4]))
    print(sum(check_all(Path(name), library) for name in sys.argv[4:]))
