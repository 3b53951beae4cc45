"""One form for the programs of every Paddle generation, with Paddle 3's operator names."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

# Paddle's type codes, in its protobuf and in its weight files.
DTYPES = {
    0: "bool",
    1: "int16",
    2: "int32",
    3: "int64",
    4: "float16",
    5: "float32",
    6: "float64",
    20: "uint8",
    21: "int8",
}


@dataclass(frozen=True)
class Ref:
    """A variable, as an operand."""

    name: str


@dataclass(frozen=True)
class Declared:
    """A variable's type as the file states it. None is an open side."""

    shape: tuple[int | None, ...]
    dtype: np.dtype[Any]


@dataclass
class Op:
    type: str
    operands: list[Any]  # each a Ref, a list of them, a literal or None
    outputs: list[str | list[str] | None]
    attrs: dict[str, Any] = field(default_factory=dict)
    blocks: list["Block"] = field(default_factory=list)

    def reads(self) -> Iterator[str]:
        for operand in (*self.operands, *self.attrs.values()):
            for item in operand if isinstance(operand, list) else [operand]:
                if isinstance(item, Ref):
                    yield item.name
        for block in self.blocks:
            yield from block.results
            for op in block.ops:
                yield from op.reads()

    def writes(self) -> Iterator[str]:
        for output in self.outputs:
            yield from [output] if isinstance(output, str) else output or []


@dataclass
class Block:
    ops: list[Op]
    parameters: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)

    def walk(self) -> Iterator[Op]:
        for op in self.ops:
            yield op
            for block in op.blocks:
                yield from block.walk()

    def pruned(self) -> "Block":
        """Without the operators that no result depends on."""
        needed, kept = set(self.results), []
        for op in reversed(self.ops):
            # Loops and array writes work by side effect.
            if op.blocks or op.type == "array_write" or needed.intersection(op.writes()):
                needed.update(op.reads())
                kept.append(op)
        return Block(kept[::-1], self.parameters, self.results)


@dataclass
class Program:
    inputs: dict[str, Declared]
    body: Block  # its results are the model's outputs
    output_names: list[str]
    parameters: dict[str, Declared]
    weights: dict[str, np.ndarray] = field(default_factory=dict)


def declare(dims: list[int], dtype: str) -> Declared:
    return Declared(tuple(int(side) if side >= 0 else None for side in dims), np.dtype(dtype))
