"""What the tuner knows of a rewrite."""

from collections.abc import Hashable
from typing import Protocol, TypeVar

from deploy.backend.openvino_api import Value, ov


class Site(Protocol):
    """Layers that lead from one [batch, channels, height, width] tensor to another."""

    @property
    def start(self) -> ov.Output: ...
    @property
    def end(self) -> ov.Output: ...
    @property
    def shape(self) -> Hashable:
        """Sites of one shape take the same time, so only one of them is timed."""

    @property
    def multiplications(self) -> int: ...

    def plain(self, x: Value) -> Value:
        """The layers as they are, on another input, to be timed."""


S = TypeVar("S", bound=Site)
Variant = TypeVar("Variant")


class Rewrite(Protocol[S, Variant]):
    title: str  # follows a count of sites in the summary

    def find(self, graph: ov.Model) -> list[S]:
        """Every site at which it could stand. The graph's constants are folded."""

    def variants(self, site: S) -> list[Variant]:
        """The forms that are worth timing there, the most promising first."""

    def apply(self, site: S, variant: Variant, x: Value) -> ov.Node:
        """Nodes that give the site's end, from `x` in place of its start."""

    def weight_bytes(self, site: S, variant: Variant) -> tuple[int, int]:
        """Of the site's weights, before and after."""
