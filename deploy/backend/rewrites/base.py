"""What the tuner knows of a rewrite."""

from typing import Protocol, TypeVar

from deploy.backend.openvino_api import Value, ov


class Match(Protocol):
    """Layers that lead from [batch, channels, height, width] tensors to another."""

    @property
    def inputs(self) -> list[ov.Output]: ...
    @property
    def end(self) -> ov.Output: ...


S = TypeVar("S", bound=Match)
Variant = TypeVar("Variant")


class Rewrite(Protocol[S, Variant]):
    title: str  # follows a count in the summary; "{s}" makes it plural. Empty: not worth a mention
    is_exact: bool  # it rounds no more than the plain layers do

    def find(self, graph: ov.Model) -> list[S]:
        """Every match at which it could stand. The graph's weights are folded, its size fixed."""

    def variant_for(self, match: S) -> Variant | None:
        """The form that should cost the least there, or None for the plain layers."""

    def apply(self, match: S, variant: Variant, *inputs: Value) -> ov.Node:
        """Nodes that give the match's end, from these inputs in place of its own."""

    def more_bytes(self, match: S, variant: Variant) -> int:
        """The memory that it adds to a first load."""
