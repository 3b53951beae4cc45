"""Find a subgraph by its shape, and put another in its place.

A pattern is built from `op`, `one_of`, `tensor` and `constant`. Naming a part captures it, and a
name used twice must match the same tensor.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from deploy.converter.graph.builder import Graph, Node, Tensor

_COMMUTATIVE = ("Add", "Mul", "Max", "Min")


@dataclass(frozen=True)
class PatternMatch:
    tensors: dict[str, Tensor] = field(default_factory=dict)
    nodes: tuple[Node, ...] = ()

    def node(self, name: str) -> Node:
        producer = self.tensors[name].producer
        assert producer is not None
        return producer


Pattern = Callable[[Tensor, PatternMatch], Iterator[PatternMatch]]
Replacement = Callable[[Graph, PatternMatch], Tensor | None]


def _capture(name: str | None, value: Tensor, match: PatternMatch) -> Iterator[PatternMatch]:
    if name is None:
        yield match
    elif match.tensors.get(name, value) is value:
        yield PatternMatch(match.tensors | {name: value}, match.nodes)


def tensor(name: str) -> Pattern:
    return lambda value, match: _capture(name, value, match)


def constant(name: str | None = None, *, equal_to: float | None = None) -> Pattern:
    def matches(value: Tensor, match: PatternMatch) -> Iterator[PatternMatch]:
        if value.value is not None and (equal_to is None or _is_number(value, equal_to)):
            yield from _capture(name, value, match)

    return matches


def _is_number(value: Tensor, number: float) -> bool:
    return value.size == 1 and bool(np.isclose(value.constant.item(), number, rtol=1e-6, atol=0))


def one_of(*patterns: Pattern) -> Pattern:
    return lambda value, match: (found for pattern in patterns for found in pattern(value, match))


def op(kind: str, *operands: Pattern, name: str | None = None, **attrs: float) -> Pattern:
    """A node whose first inputs match `operands`, and whose attributes have these values."""

    def each(
        inputs: list[Tensor], patterns: tuple[Pattern, ...], match: PatternMatch
    ) -> Iterator[PatternMatch]:
        if not patterns:
            yield match
            return
        for found in patterns[0](inputs[0], match):
            yield from each(inputs[1:], patterns[1:], found)

    def matches(value: Tensor, match: PatternMatch) -> Iterator[PatternMatch]:
        node = value.made_by(kind)
        if not node or (kind in _COMMUTATIVE and len(node.inputs) != len(operands)):
            return
        if all(np.isclose(node.attrs.get(key, np.nan), wanted) for key, wanted in attrs.items()):
            for inputs in [node.inputs, node.inputs[::-1]][: 1 + (kind in _COMMUTATIVE)]:
                for found in each(
                    inputs, operands, PatternMatch(match.tensors, (*match.nodes, node))
                ):
                    yield from _capture(name, value, found)

    return matches


def replaces(pattern: Pattern) -> Callable[[Replacement], Callable[[Graph], None]]:
    """Make a pass from a function that builds what replaces a match, or gives None to leave it."""
    return lambda replacement: partial(_rewrite, pattern, replacement)


def _rewrite(pattern: Pattern, replacement: Replacement, g: Graph) -> None:
    """Replace each match whose inner values nothing else reads."""
    nodes = g.nodes()
    readers = Counter(value for node in nodes for value in node.inputs)
    readers.update(g.outputs)
    readers.update(value for part in g.composites for value in part.inputs + part.outputs)

    for root in [node.outputs[0] for node in nodes if node.outputs[0] not in g.shared]:
        for match in pattern(root, PatternMatch()):
            inside = Counter(value for node in set(match.nodes) for value in node.inputs)
            if any(readers[n.outputs[0]] > inside[n.outputs[0]] for n in match.nodes[1:]):
                continue
            new = replacement(g, match)
            if new is not None and new.shape == root.shape:
                _take_over(g, root, new)
                break


def _take_over(g: Graph, old: Tensor, new: Tensor) -> None:
    """The old tensor keeps its name and its readers, and gets the new one's producer."""
    assert new.producer is not None
    old.producer, new.producer.outputs = new.producer, [old]
    for part in g.composites:
        part.outputs = [old if value is new else value for value in part.outputs]
