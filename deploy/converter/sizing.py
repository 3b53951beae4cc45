"""Build a graph at one size or with open sides, and refuse what the model does not follow."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from deploy.card import Size
from deploy.converter.configs.canvas import default_size
from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.graph.shapes import Shape
from deploy.converter.inputs import Inputs, Sides
from deploy.converter.readouts import reader_of
from deploy.errors import ModelError, UnsupportedError

log = logging.getLogger(__name__)

Build = Callable[[dict[str, Shape]], Graph]
Asked = Size | Literal["any"] | None

_PLAIN_SIDE = 512
# Added to a size, they change its area and its proportions, and leave every stride's remainder.
_LARGER_BY = 128, 256


class BuiltInSizeError(ModelError):
    """The model itself works at one size only, in any runtime."""


@dataclass
class Sizing:
    build: Build
    inputs: Inputs
    batch: int | None
    operators: dict[str, str]  # the source's, by the tensors that they give

    def fixed_size(self) -> Size | None:
        """For a file that is fixed without --size."""
        recipe, declared = self.inputs.recipe, self.inputs.own_size
        configured = default_size(recipe) if recipe else None
        if not (recipe and declared and configured):
            return configured or declared
        if recipe.preset or recipe.problems or not recipe.stated_size:
            return declared
        if declared != configured:
            log.warning(
                "The graph declares %d×%d, but the config resizes to %d×%d. Following the config, "
                "as Paddle does; --size chooses another.",
                *declared,
                *configured,
            )
        return configured

    def is_open_by_default(self, is_onnx: bool) -> bool:
        recipe = self.inputs.recipe
        if self.inputs.picture is None or (recipe and not recipe.follows_picture):
            return False
        if self.inputs.own_size is None:
            return True
        if recipe is None or recipe.problems:
            return False
        # Paddle runs a graph at any size, whatever it declares. No runtime of ONNX does.
        return recipe.states_limits if recipe.is_own else not is_onnx

    def at(self, size: Size | None) -> Graph:
        inputs, build = self.inputs, self.build
        shapes = inputs.shapes(size, self.batch)
        own_size, own_batch = inputs.own_size, inputs.own_batch
        batch = self.batch or own_batch
        if size is None or inputs.picture is None or (size, batch) == (own_size, own_batch):
            return build(shapes)
        try:
            # A constant grid or reshape also fits another size of the same area, and a reshape can
            # spill into the batch. Trying a second size shows both.
            is_resized = own_size not in (None, size)
            taller = inputs.shapes((2 * size[0], size[1]), batch)
            spilled = _rows(build(taller)) if is_resized else None
            g = build(shapes)
            if (is_resized and spilled != _rows(g)) or _rows(g) == own_batch != batch:
                raise ModelError("its first output does not keep one entry for each picture")
        except UnsupportedError:
            raise
        except ModelError as error:
            hint = "Most networks need sides that are multiples of 32"
            if own_size:
                hint = f"It was saved for {own_size[0]}×{own_size[1]}, and may have that built in"
            raise ModelError(
                f"the model does not convert at {size[0]}×{size[1]} with a batch of {batch}: "
                f"{error}\n{hint}: try another --size or --batch."
            ) from error
        return g

    @property
    def open_sides(self) -> Sides:
        """A side that is the same for every picture, such as a text line's height, is a number."""
        recipe, (rows, columns) = self.inputs.recipe, self.inputs.own_sides
        if recipe and recipe.follows_picture:
            return recipe.line_height, None
        size = recipe and recipe.stated_size
        is_kept = not self.inputs.own_size and (not size or rows == size[0] or columns == size[1])
        return (rows, columns) if is_kept else (None, None)

    @property
    def likely_size(self) -> Size:
        """One at which the model can be expected to convert."""
        recipe, (rows, columns) = self.inputs.recipe, self.inputs.own_sides
        usual = (recipe and default_size(recipe)) or (_PLAIN_SIDE, _PLAIN_SIDE)
        return rows or usual[0], columns or usual[1]

    def open(self) -> Graph:
        sides, inputs = self.open_sides, self.inputs
        shapes, fixed = inputs.shapes(sides, self.batch), None
        is_declared = any(
            own and not side for own, side in zip(inputs.own_sides, sides, strict=True)
        )
        if is_declared or self.batch not in (None, inputs.own_batch):
            fixed = self.at(self.likely_size)
        if is_declared and fixed:
            self._refuse_built_in_size(fixed)
        try:
            return self.build(shapes)
        except ModelError as error:
            if fixed is None:
                self.at(self.likely_size)  # a fault that no size mends is not told as this one
            raise ModelError(self.refusal(str(error))) from error

    def refusal(self, cause: str) -> str:
        return (
            "the model cannot be exported for pictures of every size: {0}\nExport it with "
            "--size {1}x{2} (size=({1}, {2}) in deploy.export), or another size that it takes. "
            "Pictures are then fitted to that size.".format(cause, *self.likely_size)
        )

    def _refuse_built_in_size(self, declared: Graph) -> None:
        """Open sides would hide it, since they fit any constant. A second size does not."""
        size, sides = self.likely_size, self.open_sides
        rows, columns = (sides[i] or size[i] + _LARGER_BY[i] for i in range(2))
        try:
            larger = self.build(self.inputs.shapes((rows, columns), self.batch))
        except ModelError as error:
            cause = f"at {rows}×{columns}, {error}"
        else:
            first, second = declared.outputs[0], larger.outputs[0]
            if _rows(declared) != _rows(larger):
                operator = self._culprit(declared, larger, lambda a, b: a[:1] == b[:1])
                cause = f"{operator} takes a larger picture for several"
            elif self._is_map(first) and not _follows(first.shape, second.shape, sides):
                operator = self._culprit(declared, larger, lambda a, b: _follows(a, b, sides))
                cause = f"{operator} gives a map of one size for every picture"
            else:
                return
        raise BuiltInSizeError(self.refusal("it has {}×{} built in: {}.".format(*size, cause)))

    def _is_map(self, output: Tensor) -> bool:
        """Boxes, joints and vectors are as many at any size, and a mask is not."""
        task = self.inputs.recipe.task if self.inputs.recipe else None
        long_sides = sum(side != 1 for side in output.shape[1:])
        is_likely = reader_of(task).gives_a_map if task else output.rank == 4
        return is_likely and output.is_static and long_sides >= 2

    def _culprit(self, declared: Graph, larger: Graph, fits: Callable[[Shape, Shape], bool]) -> str:
        """The operator from which on a tensor's shapes in the two builds do not fit each other."""
        shapes = {x.name: x.shape for node in declared.nodes() for x in node.outputs if x.name}
        name, x = "an operator", larger.outputs[0]
        while x.producer and not (x.name in shapes and fits(shapes[x.name], x.shape)):
            if x.name in self.operators:
                name = f"{self.operators[x.name]} (giving {x.name})"
            x = next((y for y in x.producer.inputs if y.value is None), x.producer.inputs[0])
        return name


def _rows(g: Graph) -> int | None:
    return next(iter(g.outputs[0].shape), None)


def _follows(small: Shape, large: Shape, sides: Sides) -> bool:
    return sum(a != b for a, b in zip(small, large, strict=False)) >= sides.count(None)
