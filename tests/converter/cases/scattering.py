"""Writing and reading at positions that a tensor gives."""

import numpy as np
import paddle
import paddle.nn.functional as F

from tests.converter.cases.table import case


@case()
def putting_along_an_axis(b):
    x, whole = b.normal(3, 4, 5), b.input(b.between(-9, 9, (3, 4, 5)), "int32")
    yield paddle.put_along_axis(whole, whole.argmin(0, keepdim=True), whole[:1], 0)
    for reduce in ("assign", "add", "mul", "mean", "amax", "amin"):
        for include_self in (True, False):
            axis, shape = b.between(-3, 2), [2, 3, 4]
            shape[axis] = b.one_of(1, 2, 7)
            index = b.input(b.between(-3, 2, shape), b.one_of("int32", "int64"))
            settings = axis, reduce, include_self, False
            if b.is_json:  # with more values than positions
                yield paddle.put_along_axis(x, index, b.normal(*np.add(shape, 1)), *settings)
                values = b.input(b.between(-3, 3, shape), "int32")
                yield paddle.put_along_axis(whole, index, values, *settings)
            else:
                named = {"Axis": axis % 3, "Reduce": reduce, "Include_self": include_self}
                values = b.normal(*shape)
                yield b.op("put_along_axis", "Result", Input=x, Index=index, Value=values, **named)
    yield paddle.put_along_axis(x, b.input([[[1], [3], [1]]], "int64"), b.normal(1), 1, "add")
    yield paddle.put_along_axis(x, x.argmax(2, keepdim=True), b.constant([-np.inf]), 2)


@case()
def scattering_rows(b):
    x, rows, updates = b.normal(5, 3), b.input([3, 1, -2, 0, 1, 1], "int64"), b.normal(6, 3)
    yield paddle.scatter(x, rows, updates), paddle.scatter(x, rows, updates, overwrite=False)
    yield paddle.scatter(x, b.input(2, "int32"), b.normal(3))
    yield paddle.index_add(x, rows, 0, updates)
    yield paddle.index_add(x, b.constant([2, 2], "int32"), 1, b.normal(5, 2))
    pairs = b.input(b.between(-3, 2, (2, 4, 2)), "int64")
    yield paddle.scatter_nd_add(x, pairs, b.normal(2, 4))
    yield paddle.scatter_nd(rows.unsqueeze(1), updates, [4, 3])
    columns = b.input([0, 2, 0, 1, 2, -1], "int64")
    for accumulate in (False, True):
        yield paddle.index_put(x, (rows, columns), b.normal(6), accumulate)
        yield paddle.index_put(x, (rows,), b.normal(3), accumulate)
        yield paddle.index_put(x, (x > 0,), b.normal(1), accumulate)
        yield paddle.index_put(x, (x[:, 0] > 0,), b.normal(3), accumulate)


@case("json")
def assigning_by_tensors(b):
    x, picks = b.normal(4, 5, 3), b.input([3, 0], "int64")
    assigned = paddle.static.setitem
    yield assigned(x * 1, x > 0, 2.0), assigned(x * 1, (slice(None), picks), b.normal(4, 2, 3))
    yield assigned(x * 1, (picks, slice(None), picks - 1), 7.0), paddle.index_fill(x, picks, 1, 2.0)
    yield assigned(x > 0, picks, True), assigned(paddle.empty([2, 3]), picks.clip(0, 1), x[0, :2])
    for least in (0, 99):  # the second chooses nothing
        mask = x[:, :, 0] > least
        yield assigned(x * 1, mask, x[mask] * 2)
        hits = paddle.nonzero(x[:, 0, 0] > least - 1).flatten()
        yield paddle.scatter(x, hits, paddle.gather(x, hits) + 1)


@case()
def filling_by_a_mask(b):
    x = b.input([[1, np.nan, -np.inf], [0, 2, 3]])
    whole = b.input(b.between(-9, 9, (2, 3)), "int64")
    for mask in (paddle.isnan(x), b.input([True, False, True], "bool")):
        yield paddle.masked_fill(x, mask, -np.inf), paddle.masked_fill(x, mask, b.normal(1))
        yield paddle.masked_fill(whole, mask, 4)
        yield paddle.masked_select(whole, mask)
    if not b.is_json:
        yield b.op("masked_fill", "out", x=x, mask=mask, value=b.normal(1))
        yield b.op("empty", shape=[2], dtype=5).isnan().cast("float32") * 0


@case()
def looking_up(b):
    table, ids = b.normal(5, 3), b.input(b.between(0, 4, (2, 6)), "int64")
    yield F.embedding(ids, table), F.embedding(ids, table, padding_idx=-3)
    yield paddle.index_sample(b.normal(2, 5), ids), paddle.crop(table, [2, -1], [1, 1])
    edges, values = b.input([0, 1, 1, 3]), b.input([[-1, 0, 1, 2], [3, np.inf, 0.5, np.nan]])
    for right in (False, True):
        yield paddle.searchsorted(edges, values, right=right)
        yield paddle.searchsorted(b.input([[0, 1, 2], [1, 3, 3]]), values, True, right)
