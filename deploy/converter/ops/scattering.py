"""Writing into a tensor at positions that another tensor gives."""

from collections.abc import Callable
from operator import add, mul

from deploy.converter.graph import compose
from deploy.converter.graph.builder import END, Graph, Tensor
from deploy.converter.ops.arithmetic import floor_divide
from deploy.converter.ops.indexing import nonzero, row_numbers, take_along_axis
from deploy.converter.ops.reduction import running
from deploy.converter.ops.registry import Sizes, lowers
from deploy.converter.ops.shapes import broadcast_tensors
from deploy.errors import unsupported

_COMBINE: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "add": add,
    "mean": add,
    "mul": mul,
    "multiply": mul,
    "amax": compose.maximum,
    "amin": compose.minimum,
}
_MOST_SORTED = 2**24  # positions are sorted as float32


def _scattered(
    x: Tensor, index: Tensor, values: Tensor, axis: int, how: str = "assign", with_own: bool = True
) -> Tensor:
    """Write along an axis. `index` has the shape of `values`, or is a vector of whole slices."""
    if how != "assign" and how not in _COMBINE:
        raise unsupported(f"the reduction {how}")
    if 0 in values.shape:
        return x
    axis, dtype = x.axis(axis), x.dtype
    index = compose.wrapped(index.cast("int64"), compose.side_of(x, axis))
    x, values = (t.cast(dtype if dtype.itemsize >= 4 else "int32") for t in (x, values))
    if how == "assign":
        return _written(x, index, values, axis).cast(dtype)
    return _combined(x, index, values, axis, how, with_own).cast(dtype)


def _spread(index: Tensor, like: Tensor, axis: int) -> Tensor:
    """Lay a vector along one axis of a tensor."""
    return index.unsqueeze(*(i for i in range(like.rank) if i != axis and index.rank == 1))


def _written(x: Tensor, index: Tensor, values: Tensor, axis: int) -> Tensor:
    if index.rank < values.rank:
        index = compose.expand(_spread(index, values, axis), compose.sides_of(values))
    return x.graph.Scatter(x, index, values, axis=axis, gives=x.shape)


def _combined(
    x: Tensor, index: Tensor, values: Tensor, axis: int, how: str, with_own: bool
) -> Tensor:
    """Opset 10 only assigns. So sort the writes, total each run of one position, and write once."""
    g, length, combine = x.graph, x.side(axis), _COMBINE[how]
    if not values.is_sized:
        raise unsupported(f"the reduction {how} of a number of values that depends on the data")
    if length > _MOST_SORTED:
        raise unsupported(f"the reduction {how} along more than {_MOST_SORTED:,} entries")

    def picked(source: Tensor, at: Tensor) -> Tensor:
        if index.rank == 1:
            return source.take(at.reshape(-1), axis)
        return take_along_axis(g, source, at, axis=axis)

    places, order = compose.top_k(_spread(index, values, axis), None, axis)

    def totals(terms: Tensor) -> Tensor:
        return running(terms, axis, combine, places)

    total = totals(picked(values, order))
    total = combine(total, picked(x, places)) if with_own else total
    if how == "mean":
        ones = compose.expand(g.tensor(1, x.dtype), compose.sides_of(places))
        count = totals(ones) + int(with_own)
        total = total / count if x.is_float else floor_divide(total, count)

    # All but the last of a run go to a spare position, since a device writes in any order.
    following = g.concat([places, places.slice(axis, 0, 1) + 1], axis).slice(axis, 1, END)
    places = compose.where(g.Equal(places, following), length, places)
    roomy = g.concat([x, x.slice(axis, 0, 1)], axis)
    places = places.reshape(-1) if index.rank == 1 else places
    return _written(roomy, places, total, axis).slice(axis, 0, length)


@lowers("put_along_axis")
def put_along_axis(
    g: Graph,
    x: Tensor,
    index: Tensor,
    values: Tensor,
    *,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
) -> Tensor:
    for each, side in enumerate(compose.sides_of(index)):
        if isinstance(side, Tensor) or values.shape[each] != side:
            values = values.slice(each, 0, side)
    return _scattered(x, index, values, axis, reduce, include_self)


@lowers("scatter")
def scatter(
    g: Graph, x: Tensor, index: Tensor, updates: Tensor, *, overwrite: bool = True
) -> Tensor:
    updates = updates.unsqueeze(0) if updates.rank < x.rank else updates
    index = index.reshape(-1)
    if index.is_sized:
        updates = updates.slice(0, 0, index.length())
    return _scattered(x, index, updates, 0, "assign" if overwrite else "add", with_own=False)


@lowers("index_add")
def index_add(g: Graph, x: Tensor, index: Tensor, values: Tensor, *, axis: int = 0) -> Tensor:
    return _scattered(x, index.reshape(-1), values, axis, "add")


def _at_coordinates(x: Tensor, coordinates: list[Tensor], values: Tensor, how: str) -> Tensor:
    """`coordinates` has a tensor for each of the first axes, all of one shape."""
    rest = compose.sides_of(x)[len(coordinates) :]
    rows = row_numbers(x, coordinates).reshape(-1)
    written = _scattered(x.reshape(-1, *rest), rows, values.reshape(-1, *rest), 0, how)
    return written.reshape(*compose.sides_of(x))


@lowers("scatter_nd_add")
def scatter_nd_add(g: Graph, x: Tensor, index: Tensor, updates: Tensor) -> Tensor:
    return scatter_nd(x, index, updates, "add")


def scatter_nd(x: Tensor, index: Tensor, updates: Tensor, how: str) -> Tensor:
    if not index.side(-1):
        raise unsupported("an index without coordinates")
    return _at_coordinates(x, [index[..., i] for i in range(index.side(-1))], updates, how)


@lowers("index_put")
def index_put(
    g: Graph, x: Tensor, indices: list[Tensor], value: Tensor, *, accumulate: bool = False
) -> Tensor:
    """What `x[tensors] = value` becomes."""
    first, value = indices[0], value.cast(x.dtype)
    rest = x.rank - first.rank
    surplus = range(value.rank - rest)
    if len(indices) == 1 and first.dtype == bool and all(value.shape[i] == 1 for i in surplus):
        # One value for every hit needs no list of the hits, and so keeps its shapes fixed.
        mask, value = first.unsqueeze(*range(first.rank, x.rank)), value.squeeze(*surplus)
        return compose.where(mask, x + value if accumulate else value, x)
    coordinates = broadcast_tensors(g, [each for index in indices for each in _coordinates(index)])
    sides = compose.sides_of(coordinates[0]) + compose.sides_of(x)[len(coordinates) :]
    values = compose.expand(value, sides)
    return _at_coordinates(x, coordinates, values, "add" if accumulate else "assign")


def _coordinates(index: Tensor) -> list[Tensor]:
    if index.dtype != bool:
        return [index]
    hits = nonzero(index.graph, index)
    return [hits[:, axis] for axis in range(index.rank)]


@lowers("masked_fill")
def masked_fill(g: Graph, x: Tensor, mask: Tensor, value: Tensor) -> Tensor:
    value = value.reshape() if set(value.shape) == {1} else value
    return compose.where(mask.cast("bool"), value.cast(x.dtype), x)


@lowers("unpool")
def unpool(
    g: Graph,
    x: Tensor,
    positions: Tensor,
    output_size: Sizes | None = None,
    *,
    ksize: list[int],
    strides: list[int],
    padding: list[int],
    unpooling_type: str = "max",
    data_format: str = "NCHW",
) -> Tensor:
    if (unpooling_type, data_format) != ("max", "NCHW"):
        raise unsupported(f"{unpooling_type} unpooling in {data_format}")
    *planes, height, width = compose.sides_of(x)
    size = (output_size or [])[-2:] or [
        (side - 1) * strides[i] - 2 * padding[i] + ksize[i]
        for i, side in enumerate((height, width))
    ]
    # Not a constant, which would add the whole map to the file.
    blank = compose.expand(
        (positions.reshape(-1)[0] * 0).cast(x.dtype), [*planes, size[0] * size[1]]
    )
    cells, values = positions.reshape(*planes, -1), x.reshape(*planes, -1)
    return _scattered(blank, cells, values, 2).reshape(*planes, *size)
