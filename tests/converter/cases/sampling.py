"""Sampling, and what the graphs of transformers and instance masks need."""

from itertools import product

import numpy as np
import paddle
import paddle.nn.functional as F

from tests.converter.cases.table import case

PADDINGS = ("zeros", "border", "reflection")


def grid_sample(b, x, grid, mode="bilinear", padding_mode="zeros", align_corners=False):
    settings = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    if b.is_json:
        return F.grid_sample(x, grid, **settings)
    return b.op("grid_sampler", "Output", X=x, Grid=grid, **settings)


def some_rows(b, x):
    """A tensor whose first side depends on the data."""
    is_kept = b.input([1, -1, 1, 1, -1, 1][: x.shape[0]]) > 0
    return paddle.gather(x, paddle.nonzero(is_kept))


@case(seeds=2)
def grid_sampling(b):
    for settings in product(("bilinear", "nearest"), PADDINGS, (False, True)):
        x = b.normal(2, 3, *b.between(2, 9, 2))
        yield grid_sample(b, x, b.uniform(2, 5, 4, 2, low=-3.5, high=3.5), *settings)
        yield grid_sample(b, b.normal(1, 2, 1, 1), b.normal(1, 2, 3, 2), *settings)
        # Corners, and points halfway between two cells.
        exact = np.stack(np.meshgrid(*[np.arange(-6, 7) / 4] * 2), -1)[None]
        yield grid_sample(b, b.normal(1, 1, 4, 5), b.input(exact), *settings)
    yield grid_sample(b, some_rows(b, b.normal(5, 1, 4, 6)), some_rows(b, b.normal(5, 3, 2, 2)))


@case(seeds=2)
def linear_and_cubic_resizing(b):
    for align_corners, align_mode in ((True, 0), (False, 0), (False, 1)):
        for layout, target in product(
            ("NCW", "NWC"), [{"size": [b.between(9, 30)]}, {"size": [1]}, {"scale_factor": 0.7}]
        ):
            yield F.interpolate(
                b.normal(2, 5, 7), target.get("size"),
                target.get("scale_factor"), "linear", align_corners, align_mode, layout,
            )  # fmt: skip
    for align_corners, layout in product((True, False), ("NCHW", "NHWC")):
        x = b.normal(2, *b.between(3, 9, 3))
        for target in [
            {"size": b.between(10, 30, 2)},
            {"size": [1, 2]},
            {"size": [paddle.shape(x)[2], 9]},
            {"scale_factor": b.rng.uniform(0.7, 3, 2).tolist()},
        ]:
            yield F.interpolate(
                x, mode="bicubic", align_corners=align_corners, data_format=layout, **target
            )


@case()
def sizes_that_the_inputs_decide(b):
    x, size = some_rows(b, b.normal(4, 2, 5, 6)), b.input([11, 4], "int32")
    for align_corners, align_mode in ((True, 0), (False, 0), (False, 1)):
        large = F.interpolate(x, size, None, "bilinear", align_corners, align_mode)
        yield large, F.interpolate(large, [1, 7], None, "bilinear", align_corners, align_mode)
    yield large.flatten(0, 1), large.flatten(2)
    yield paddle.arange(0, size[0], 1, "int64"), paddle.arange(size[0], size[1], -3, "int32")
    blank = paddle.full([paddle.shape(x)[0], 2, size[0] + 2, 5], -1.0)
    yield paddle.static.setitem(blank, np.s_[:, :, 1 : size[0] + 1, : size[1]], large)
    for test in (size[0] > 5, size[0] > 50):
        yield paddle.static.nn.cond(test, lambda: large * 2, lambda: paddle.ones([1, 1, 2, 3]))
    yield F.conv2d(b.normal(2, 3, 4, 5), some_rows(b, b.normal(6, 3, 1, 1)))


@case(seeds=2)
def triangles_and_repeats(b):
    x, rows = b.normal(2, *b.between(3, 6, 2)), some_rows(b, b.normal(5, 4))
    for each, diagonal in product((x, rows, (x * 9).cast("int64")), (0, 1, -2)):
        if b.is_json:
            yield paddle.tril(each, diagonal), paddle.triu(each, diagonal)
        else:
            kind = "Out:int64" if each.dtype == paddle.int64 else "Out"
            for lower in (True, False):
                yield b.op("tril_triu", kind, X=each, diagonal=diagonal, lower=lower)
    yield F.one_hot(b.input(b.between(0, 4, (2, 3)), b.one_of("int32", "int64")), 5)
    yield paddle.repeat_interleave(x, 3, -1 if b.is_json else 2), paddle.repeat_interleave(x, 2)
    yield paddle.repeat_interleave(x, b.constant([3, 1], "int32"), 0)
    yield paddle.broadcast_tensors([b.normal(3, 1, 2), b.normal(4, 1), b.normal(1)])
    yield paddle.broadcast_tensors([rows[:, :1], b.normal(2, 1, 3)])


@case()
def einstein_sums(b):
    sides = dict(zip("bqchwijk", [2, 3, 4, 5, 6, 2, 3, 4], strict=True))
    for equation in [
        "bqc,bchw->bqhw", "ij,jk", "bij,bij->b", "i,j->ji", "bhw->wb", "ij->", "ij,jk,kc->ci",
        "...ij,...jk->...ik", "...c,qc->q...", "bqc,c->b",
    ]:  # fmt: skip
        terms = equation.partition("->")[0].replace("...", "bh").split(",")
        yield paddle.einsum(equation, *(b.normal(*map(sides.get, term)) for term in terms))
    yield paddle.einsum("qc,chw->qhw", some_rows(b, b.normal(5, 4)), b.normal(4, 2, 3))


@case()
def arithmetic_on_booleans(b):
    x, y = b.normal(3, 1, 4) > 0, b.normal(5, 1) > 0
    yield paddle.multiply(x, y), paddle.equal(x, y), paddle.less_than(x, y), paddle.not_equal(x, y)
    if b.is_json:
        yield x + y, x & y, x | y, x ^ y, ~x
        small, other = (b.uniform(2, 4, high=120).cast("uint8") for _ in range(2))
        yield small + other, small > other
    else:
        yield [b.op(f"bitwise_{name}", "Out:bool", X=x, Y=y) for name in ("and", "or", "xor")]
        yield b.op("bitwise_not", "Out:bool", X=x)
