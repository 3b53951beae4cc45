"""Build a graph at a chosen size and batch, unless the network has others built in."""

from collections.abc import Callable

from deploy.card import Size
from deploy.converter.graph import Graph
from deploy.converter.inputs import Inputs
from deploy.converter.tensor import Shape
from deploy.errors import ModelError, UnsupportedError

Build = Callable[[dict[str, Shape]], Graph]


def build_at(build: Build, inputs: Inputs, size: Size | None, batch: int | None) -> Graph:
    shapes, own_size, own_batch = (
        inputs.fixed_shapes(size, batch),
        inputs.own_size,
        inputs.own_batch,
    )
    batch = batch or own_batch
    if size is None or inputs.picture is None or (size, batch) == (own_size, own_batch):
        return build(shapes)
    try:
        # A constant grid or reshape also fits another size of the same area, and a reshape can
        # spill into the batch. Trying a second size shows both.
        is_resized = own_size not in (None, size)
        taller = inputs.fixed_shapes((2 * size[0], size[1]), batch)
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


def _rows(g: Graph) -> int | None:
    return next(iter(g.outputs[0].shape), None)
