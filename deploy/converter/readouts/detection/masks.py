"""Recognise the end of a graph that turns small maps into masks of the picture's size.

Each step of it treats rows and columns apart, so the host can do it for one object at a time.
What is not recognised stays in the graph, and gives the same masks more slowly.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.ops.resize import scaled_size

_Operand = int | Tensor | None


class Call(NamedTuple):
    """One of Paddle's operators, with its arguments as its lowering got them."""

    op: str
    arguments: dict[str, Any]


class _TracedStep(NamedTuple):
    op: str
    y: _Operand = None
    x: _Operand = None


Calls = dict[Tensor, Call]  # by their results


def note_pasting(g: Graph, masks: Tensor, calls: Calls) -> None:
    tracer = _Tracer(calls)
    if masks.rank != 3 or not (decision := tracer.decision_behind(masks)):
        return
    maps, above = decision
    steps: list[_TracedStep] = []
    while found := tracer.steps_behind(maps):
        maps, steps = found[0], found[1] + steps
    operands = [x for step in steps for x in (step.y, step.x) if isinstance(x, Tensor)]
    g.stands_for("paste", [maps, *operands], masks, steps=steps, above=above)


class _Tracer:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    def _made_by(self, tensor: Tensor, *ops: str) -> dict[str, Any]:
        call = self._calls.get(tensor)
        return call.arguments if call and call.op in ops else {}

    def decision_behind(self, masks: Tensor) -> tuple[Tensor, float] | None:
        """The scores, and the value above which a pixel is in."""
        while inner := self._same_maps(masks) or self._without_filler(masks):
            masks = inner
        test = self._made_by(masks, "greater_than", "greater_equal")
        if not test or test["y"].value is None or test["y"].size != 1:
            return None
        scores, above = test["x"], float(test["y"].value.item())
        if (sigmoid := self._made_by(scores, "sigmoid")) and 0 < above < 1:
            scores, above = sigmoid["x"], math.log(above / (1 - above))
        if self._made_by(masks, "greater_equal"):
            above = float(np.nextafter(np.float32(above), np.float32(-np.inf)))
        return scores, above

    def _same_maps(self, y: Tensor) -> Tensor | None:
        """What holds the same maps, in another type or with other leading axes."""
        if cast := self._made_by(y, "cast"):
            return cast["x"] if cast["x"].dtype == bool or not y.is_float else None
        call = self._made_by(y, "squeeze", "unsqueeze", "flatten", "slice")
        x = call.get("x")
        if not isinstance(x, Tensor) or min(x.rank, y.rank) < 3 or x.shape[-2:] != y.shape[-2:]:
            return None
        if "starts" in call:
            return x if all(x.shape[axis] == 1 for axis in call["axes"]) else None
        return x if x.axis(call.get("stop_axis", 0)) < x.rank - 2 else None

    def _without_filler(self, y: Tensor) -> Tensor | None:
        """Masks are laid on a blank for a batch, and a blank stands in where nothing is found."""
        if (laid := self._made_by(y, "set_value", "set_value_with_tensor")) and "value" in laid:
            return laid["value"] if self._is_blank(laid["x"]) and len(laid["axes"]) == 3 else None
        branch = self._made_by(y, "if")
        return branch["if_true"] if branch and self._is_blank(branch["if_false"]) else None

    def _is_blank(self, x: Tensor) -> bool:
        while shifted := self._made_by(x, "scale"):
            x = shifted["x"]
        return bool(self._made_by(x, "full", "full_with_tensor"))

    def steps_behind(self, y: Tensor) -> tuple[Tensor, list[_TracedStep]] | None:
        if (x := self._same_maps(y)) and x.is_float:
            return x, []
        return self._resize(y) or self._cut(y) or self._weighing(y) or self._sampling(y)

    def _resize(self, y: Tensor) -> tuple[Tensor, list[_TracedStep]] | None:
        call = self._made_by(y, "bilinear_interp")
        settings = [call.get(name) for name in ("align_corners", "align_mode", "data_format")]
        factors = call.get("scale_tensor") or call.get("scale") or []
        if settings != [False, 0, "NCHW"] or any(factor % 1 for factor in factors):
            return None
        scaled = scaled_size(call["x"], [f for f in factors * 2 if f > 0][:2])
        size = call.get("size_list") or call.get("out_size") or scaled or y.shape[2:]
        return call["x"], [_TracedStep("resize", *size)]

    def _cut(self, y: Tensor) -> tuple[Tensor, list[_TracedStep]] | None:
        call = self._made_by(y, "slice")
        if call.get("starts") != [0, 0] or call.get("decrease_axis"):
            return None
        is_across = list(map(y.axis, call["axes"])) == [y.rank - 2, y.rank - 1]
        return (call["x"], [_TracedStep("cut", *call["ends"])]) if is_across else None

    def _weighing(self, y: Tensor) -> tuple[Tensor, list[_TracedStep]] | None:
        """By tests of each row or each column, which blank what lies outside a box."""
        call = self._made_by(y, "multiply")
        if not call or y.rank != 3:
            return None
        tests = self._factors(call["y"])
        if not all(x.dtype == bool and x.rank == 3 and 1 in x.shape[1:] for x in tests):
            return None
        steps = [
            _TracedStep("weigh", x=x) if x.shape[1] == 1 else _TracedStep("weigh", y=x)
            for x in tests
        ]
        return call["x"], steps

    def _factors(self, y: Tensor) -> list[Tensor]:
        if call := self._made_by(y, "multiply", "logical_and", "bitwise_and"):
            return self._factors(call["x"]) + self._factors(call["y"])
        cast = self._made_by(y, "cast")
        return self._factors(cast["x"]) if cast else [y]

    def _sampling(self, y: Tensor) -> tuple[Tensor, list[_TracedStep]] | None:
        call = self._made_by(y, "grid_sample")
        settings = [call.get(name) for name in ("mode", "padding_mode", "align_corners")]
        if settings != ["bilinear", "zeros", False] or y.shape[1] != 1:
            return None
        grid = self._made_by(call["grid"], "stack")
        spread = [self._made_by(part, "expand") for part in grid.get("xs", ())]
        if len(spread) != 2 or not all(spread) or grid["axis"] not in (3, -1):
            return None
        xs, ys = (each["x"] for each in spread)
        is_separable = (xs.rank, ys.rank, xs.shape[1:2], ys.shape[2:]) == (3, 3, (1,), (1,))
        return (call["x"], [_TracedStep("sample", ys, xs)]) if is_separable else None
