"""What the tuner knows of a rewrite."""

from collections.abc import Hashable
from typing import Protocol, TypeVar

from deploy.backend.openvino_api import Value, ov


class Match(Protocol):
    """Layers that lead from [batch, channels, height, width] tensors to another."""

    @property
    def inputs(self) -> list[ov.Output]: ...
    @property
    def end(self) -> ov.Output: ...
    @property
    def shape(self) -> Hashable:
        """Sites of one shape take the same time, so only one of them is timed."""

    @property
    def multiplications(self) -> int: ...

    def for_timing(self) -> "Match":
        """With its first input alone."""

    def plain(self, x: Value) -> Value:
        """Those layers as they are, on another input."""


S = TypeVar("S", bound=Match)
Variant = TypeVar("Variant")


class Rewrite(Protocol[S, Variant]):
    title: str  # follows a count in the summary; "{s}" makes it plural
    most_time: float  # of the plain layers', for a variant to be taken

    def find(self, graph: ov.Model) -> list[S]:
        """Every match at which it could stand. The graph's constants are folded."""

    def variants(self, match: S) -> list[Variant]:
        """The forms that are worth timing there, the most promising first."""

    def apply(self, match: S, variant: Variant, *inputs: Value) -> ov.Node:
        """Nodes that give the match's end, from these inputs in place of its own."""

    def weight_bytes(self, match: S, variant: Variant) -> tuple[int, int]:
        """Of the match's weights, before and after."""

    def peak_bytes(self, match: S, variant: Variant) -> int:
        """The memory that it adds to a first load."""
