"""Einstein sums, as matrix products."""

from collections import Counter

from deploy.converter.graph import compose
from deploy.converter.graph.builder import Graph
from deploy.converter.graph.tensor import Tensor
from deploy.converter.ops.reduction import reduce
from deploy.converter.ops.registry import lowers
from deploy.errors import unsupported

# For the axes that an ellipsis stands for, the last first. No equation holds digits.
_UNNAMED = "0123456789"
Term = tuple[Tensor, str]  # a tensor, and a letter for each axis


@lowers("einsum")
def einsum(g: Graph, xs: list[Tensor], *, equation: str) -> Tensor:
    given, has_arrow, wanted = equation.replace(" ", "").partition("->")
    terms = [
        (x, _spelled(letters, x.rank - len(letters) + 3))
        for x, letters in zip(xs, given.split(","), strict=True)
    ]
    if any(len(set(letters)) < len(letters) for _, letters in terms):
        raise unsupported(f"the diagonal in '{equation}'")
    counts = Counter("".join(letters for _, letters in terms))
    if not has_arrow:
        wanted = "..." + "".join(sorted(x for x in counts if x.isalpha() and counts[x] == 1))
    wanted = _spelled(wanted, sum(map(str.isdigit, counts)))

    total, *rest = terms
    while rest:
        term, *rest = rest
        total = _product(total, term, wanted + "".join(letters for _, letters in rest))
    x, letters = _summed(total, wanted)
    return x.transpose(*map(letters.index, wanted))


def _spelled(letters: str, unnamed: int) -> str:
    return letters.replace("...", _UNNAMED[:unnamed][::-1])


def _summed(term: Term, needed: str) -> Term:
    x, letters = term
    axes = [axis for axis, letter in enumerate(letters) if letter not in needed]
    kept = "".join(letter for letter in letters if letter in needed)
    return reduce("ReduceSum", x, axes, False) if axes else x, kept


def _product(first: Term, second: Term, needed: str) -> Term:
    (a, of_a), (b, of_b) = _summed(first, needed + second[1]), _summed(second, needed + first[1])
    shared = [x for x in of_a if x in of_b]
    batch, inner = [x for x in shared if x in needed], [x for x in shared if x not in needed]
    rows, columns = [x for x in of_a if x not in of_b], [x for x in of_b if x not in of_a]
    product = _matrices((a, of_a), batch, rows, inner) @ _matrices((b, of_b), batch, inner, columns)
    own = [*_sides((a, of_a), rows), *_sides((b, of_b), columns)]
    y = product.reshape(*compose.sides_of(product)[: len(batch)], *own)
    return y, "".join(batch + rows + columns)


def _sides(term: Term, letters: list[str]) -> list[int | Tensor]:
    sides = compose.sides_of(term[0])
    return [sides[term[1].index(letter)] for letter in letters]


def _matrices(term: Term, batch: list[str], rows: list[str], columns: list[str]) -> Tensor:
    ordered = term[0].transpose(*map(term[1].index, batch + rows + columns))
    merged = (compose.product(_sides(term, group)) for group in (rows, columns))
    return ordered.reshape(*_sides(term, batch), *merged)
