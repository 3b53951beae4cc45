"""Products of matrices and vectors, Einstein sums, and diagonals."""

import math
from collections import Counter

from deploy import limits
from deploy.converter.graph import compose
from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.ops.indexing import roll
from deploy.converter.ops.reduction import reduce
from deploy.converter.ops.registry import Sizes, lowers
from deploy.errors import unsupported

_FIRST_AXIS_OF_THREE = 9  # Paddle's mark for an axis that was left out
# For the axes that an ellipsis stands for, the last first. No equation holds digits.
_UNNAMED = "0123456789"

_Term = tuple[Tensor, str]  # a tensor, and a letter for each axis


@lowers("matmul", "bmm", "mv")
def matmul(
    g: Graph,
    x: Tensor,
    y: Tensor,
    *,
    transpose_x: bool = False,
    transpose_y: bool = False,
    alpha: float = 1.0,
) -> Tensor:
    x = x.move(-1, -2) if transpose_x and x.rank > 1 else x
    y = y.move(-1, -2) if transpose_y and y.rank > 1 else y
    return (x @ y) * alpha


@lowers("linear_v2")
def linear(
    g: Graph, x: Tensor, weight: Tensor, bias: Tensor, *, transpose_weight: bool = False
) -> Tensor:
    return matmul(g, x, weight, transpose_y=transpose_weight) + bias


@lowers("mul")
def mul(
    g: Graph, x: Tensor, y: Tensor, *, x_num_col_dims: int = 1, y_num_col_dims: int = 1
) -> Tensor:
    """Paddle 1.x's dense layer: both operands are flattened to matrices."""
    inner = math.prod(y.dims[:y_num_col_dims])
    product = x.reshape(-1, inner) @ y.reshape(inner, -1)
    return product.reshape(*compose.sides_of(x)[:x_num_col_dims], *y.dims[y_num_col_dims:])


@lowers("addmm", "baddbmm")
def addmm(
    g: Graph, start: Tensor, x: Tensor, y: Tensor, *, beta: float = 1.0, alpha: float = 1.0
) -> Tensor:
    product = (x @ y) * alpha
    return product + start * beta if beta else product


@lowers("dot")
def dot(g: Graph, x: Tensor, y: Tensor) -> Tensor:
    return reduce("ReduceSum", x * y, [-1], False)


@lowers("cross")
def cross(g: Graph, x: Tensor, y: Tensor, *, axis: int = _FIRST_AXIS_OF_THREE) -> Tensor:
    if axis == _FIRST_AXIS_OF_THREE:  # an open side before it might be 3 as well
        axis = next((each for each in range(x.rank) if x.side(each) == 3), x.rank)
    axes = [x.axis(axis)]
    turned = x * roll(g, y, [-1], axis=axes) - roll(g, x, [-1], axis=axes) * y
    return roll(g, turned, [-1], axis=axes)


@lowers("diagonal")
def diagonal(g: Graph, x: Tensor, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    axes = x.axis(axis1), x.axis(axis2)
    x = x.transpose(*(axis for axis in range(x.rank) if axis not in axes), *axes)
    *planes, height, width = compose.sides_of(x)
    first, stop = max(-offset, 0), compose.minimum(g.vector([height]), g.vector([width - offset]))
    rows = g.range(compose.maximum(stop - first, 0)) + first
    return x.reshape(*planes, height * width).take(rows * (width + 1) + offset, -1)


@lowers("trace")
def trace(g: Graph, x: Tensor, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return reduce("ReduceSum", diagonal(g, x, offset=offset, axis1=axis1, axis2=axis2), [-1], False)


@lowers("diag")
def diag(g: Graph, x: Tensor, *, offset: int = 0, padding_value: float = 0.0) -> Tensor:
    if x.rank == 2:
        return diagonal(g, x, offset=offset)
    x = x.reshape(-1)
    side = g.vector([x.length() + abs(offset)])
    columns = x.take(g.Mod(g.range(side) - max(offset, 0), x.length()))
    is_on = _on_diagonal(side, side, offset)
    return compose.where(is_on, columns, g.tensor(padding_value, x.dtype))


def _on_diagonal(rows: Tensor, columns: Tensor, offset: int) -> Tensor:
    g = rows.graph
    known = [side for side in rows.entries() + columns.entries() if isinstance(side, int)]
    limits.check_tensor_size(known, limits.FOLDED_ELEMENTS)
    return g.Equal(g.range(rows).unsqueeze(1) + offset, g.range(columns))


@lowers("eye")
def eye(g: Graph, rows: Sizes, columns: Sizes | None = None, *, dtype: str = "float32") -> Tensor:
    height, width = g.vector(rows), g.vector(columns or [-1])
    return _on_diagonal(height, compose.where(width < 0, height, width), 0).cast(dtype)


@lowers("einsum")
def einsum(g: Graph, xs: list[Tensor], *, equation: str) -> Tensor:
    given, has_arrow, wanted = equation.replace(" ", "").partition("->")
    terms = [
        (x, _without_ellipsis(letters, x.rank - len(letters) + 3))
        for x, letters in zip(xs, given.split(","), strict=True)
    ]
    if any(len(set(letters)) < len(letters) for _, letters in terms):
        raise unsupported(f"the diagonal in '{equation}'")
    counts = Counter("".join(letters for _, letters in terms))
    if not has_arrow:
        wanted = "..." + "".join(sorted(x for x in counts if x.isalpha() and counts[x] == 1))
    wanted = _without_ellipsis(wanted, sum(map(str.isdigit, counts)))

    total, *rest = terms
    while rest:
        term, *rest = rest
        total = _contracted(total, term, wanted + "".join(letters for _, letters in rest))
    x, letters = _summed(total, wanted)
    return x.transpose(*map(letters.index, wanted))


def _without_ellipsis(letters: str, unnamed: int) -> str:
    return letters.replace("...", _UNNAMED[:unnamed][::-1])


def _summed(term: _Term, needed: str) -> _Term:
    x, letters = term
    axes = [axis for axis, letter in enumerate(letters) if letter not in needed]
    kept = "".join(letter for letter in letters if letter in needed)
    return reduce("ReduceSum", x, axes, False) if axes else x, kept


def _contracted(first: _Term, second: _Term, needed: str) -> _Term:
    (a, of_a), (b, of_b) = _summed(first, needed + second[1]), _summed(second, needed + first[1])
    shared = [x for x in of_a if x in of_b]
    batch, inner = [x for x in shared if x in needed], [x for x in shared if x not in needed]
    rows, columns = [x for x in of_a if x not in of_b], [x for x in of_b if x not in of_a]
    product = _matrices((a, of_a), batch, rows, inner) @ _matrices((b, of_b), batch, inner, columns)
    own = [*_sides((a, of_a), rows), *_sides((b, of_b), columns)]
    y = product.reshape(*compose.sides_of(product)[: len(batch)], *own)
    return y, "".join(batch + rows + columns)


def _sides(term: _Term, letters: list[str]) -> list[int | Tensor]:
    sides = compose.sides_of(term[0])
    return [sides[term[1].index(letter)] for letter in letters]


def _matrices(term: _Term, batch: list[str], rows: list[str], columns: list[str]) -> Tensor:
    ordered = term[0].transpose(*map(term[1].index, batch + rows + columns))
    merged = (compose.product(_sides(term, group)) for group in (rows, columns))
    return ordered.reshape(*_sides(term, batch), *merged)
