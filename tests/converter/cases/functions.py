"""Element-wise functions at their edges, and the less common layers and products."""

import numpy as np
import paddle
import paddle.nn.functional as F

from tests.converter.cases.table import case

EDGES = [0.0, -0.0, 1, -1, 0.5, -0.5, 3e38, -1e-30, np.inf, -np.inf, np.nan]


@case()
def not_a_number_and_infinity(b):
    x, y = b.input(np.tile(EDGES, (11, 1))), b.input(np.tile(EDGES, (11, 1)).T)
    for each in (x, b.constant([0, 1]).log() * 0, b.input([0, -7], "int32")):
        yield paddle.isnan(each), paddle.isinf(each), paddle.isfinite(each)
    for name in ("equal", "not_equal", "less_equal", "greater_equal", "fmax", "fmin"):
        yield getattr(paddle, name)(x, y)
    yield x != x, x >= 0.5, x <= b.constant([-1]).sqrt(), paddle.nan_to_num(x, 2.0, 3.0, -4.0)
    yield paddle.isclose(x, y), paddle.isclose(x, y, 0.6, 0.1, equal_nan=True)
    angle = paddle.atan2(y, x)
    yield angle, paddle.isnan(angle), 1 / angle < 0
    yield paddle.atan2(b.normal(3, 4), b.normal(3, 4))
    sizes, signs = b.normal(11, 10), x[:, :10]
    yield paddle.copysign(sizes, signs) if b.is_json else b.op("copysign", "out", x=sizes, y=signs)
    yield paddle.trunc(x)
    yield paddle.cumsum(b.input([1, 2, np.inf, 3]))


@case()
def trigonometry_and_logarithms(b):
    x, unit = b.normal(3, 7, spread=2), b.uniform(3, 7, low=-0.95, high=0.95)
    yield [getattr(paddle, name)(x) for name in ("atan", "sinh", "cosh", "asinh", "expm1")]
    yield [getattr(paddle, name)(unit) for name in ("tan", "asin", "acos", "atanh", "log1p")]
    yield paddle.acosh(x.abs() + 1), paddle.log2(x.abs()), paddle.log10(x.abs())
    for small in (unit * 1e-6, unit * 0.03):
        yield paddle.log1p(small), paddle.expm1(small)
    yield paddle.log2(b.input(2.0 ** np.arange(-30, 31))).floor()
    yield paddle.log10(b.input(10.0 ** np.arange(10))).floor()
    yield paddle.logit(unit.abs()), paddle.logit(x, 0.01), paddle.trunc(x)
    yield paddle.lerp(x, b.normal(7), b.normal(3, 1))
    if b.is_json:
        yield paddle.lerp(x, unit, 0.3)
        whole = b.input([1, 4, 0], "int64")
        yield paddle.logical_not(x.floor()), paddle.exp(whole), paddle.floor(whole)


@case()
def rarer_activations(b):
    x = b.input(np.append(b.rng.normal(0, 2, 92), [0.5, -0.5, 1, 0]).reshape(2, 6, 2, 4))
    for function in (F.selu, F.hardshrink, F.softshrink, F.tanhshrink, F.softsign, F.log_sigmoid):
        yield function(x)
    yield F.celu(x, 0.6), F.celu(x, -2.0), F.selu(x, 1.5, 0.4), F.log_sigmoid(x * 60)
    yield F.hardshrink(x, 1.0), F.softshrink(x, 1.2), paddle.stanh(x, 0.5, 2.0)
    yield F.thresholded_relu(x), F.thresholded_relu(x, 0.5, -3.0)
    yield F.rrelu(x, 0.1, 0.4, training=False), F.maxout(x, 3), F.maxout(x, 2, -1)
    yield (F.swiglu(x), F.swiglu(x, x + 1)) if b.is_json else b.op("swiglu", "out", x=x, y=x + 1)


@case()
def statistics(b):
    x = b.normal(3, 4, 5, spread=3)
    yield paddle.logsumexp(x * 50, 1), paddle.logsumexp(x, [0, -1], True), paddle.logsumexp(x)
    yield paddle.cumprod(x, b.between(-3, 2)), paddle.dist(x, b.normal(5), 3)
    large = b.input([[2**24 + 1, 2, 5], [-3, 2**25 + 1, 7]], "int32")
    yield paddle.cumsum(large, 1), F.pad(large, [1, 0, 0, 2], value=3)
    yield F.pad(large.unsqueeze([0, 1]), [2, 1, 0, 1], "reflect")
    if b.is_json:
        yield x.var(1), x.std([0, 2], unbiased=False), F.l1_loss(x, x * 3), paddle.nanmean(x, 1)
    else:
        for exclusive, reverse in ((True, False), (False, True), (True, True)):
            yield b.op("cumsum", X=x, axis=1, exclusive=exclusive, reverse=reverse)
            yield b.op("cumprod", X=x, dim=2, exclusive=exclusive, reverse=reverse)


@case()
def vectors_and_diagonals(b):
    x, y, vector = b.normal(4, 3), b.normal(4, 3), b.normal(3)
    yield paddle.dot(x, y), paddle.dot(vector, vector), paddle.mv(x, vector)
    yield paddle.cross(x, y), paddle.cross(b.normal(3, 3), b.normal(3, 3), -1)
    yield paddle.addmm(b.normal(1, 5), x, b.normal(3, 5), 0.5, 2.0), paddle.eye(4, 3) * x
    cube = b.normal(3, 4, 5)
    for offset in (-1, 0, 2):
        yield paddle.diagonal(cube, offset, 2, 0), paddle.trace(cube, offset, 1, 2)
        yield paddle.diag(x, offset), paddle.diag(vector, offset, 7)
    if b.is_json:
        yield paddle.baddbmm(b.normal(3, 4, 2), cube, b.normal(3, 5, 2), 0.5, 2.0)


@case(seeds=2)
def patches(b):
    x = b.normal(2, 3, *b.between(7, 10, 2))
    for _ in range(3):
        kernel, strides, dilations = b.between(1, 3, 2), b.between(1, 3, 2), b.between(1, 2, 2)
        yield F.unfold(x, kernel, strides, b.between(0, 2, 4), dilations)
        settings = kernel, strides, b.between(0, 2, 2), dilations
        columns = F.unfold(x, *settings)
        yield columns, F.fold(b.normal(*columns.shape), list(x.shape[2:]), *settings)


@case(seeds=2)
def rarer_layers(b):
    x = b.normal(4, 10, 5, 6)
    yield F.local_response_norm(x, b.between(2, 5), 0.5)
    yield F.local_response_norm(x, 3, 0.5, data_format="NHWC")
    yield (
        F.temporal_shift(x, 2, b.one_of(0.1, 0.25, 0.3)),
        F.temporal_shift(x, 4, 0.2, None, "NHWC"),
    )
    for align in (True, False):
        yield F.affine_grid(b.normal(2, 2, 3), [2, 1, *b.between(2, 6, 2)], align)
    yield F.affine_grid(b.normal(2, 3, 4), [2, 1, 2, 3, 4], False)
    volume = b.normal(2, 2, *b.between(5, 8, 3))
    window = b.between(2, 3, 3), b.between(1, 2, 3), b.between(0, 1, 3)
    for is_ceil in (False, True):
        yield F.max_pool3d(volume, *window, ceil_mode=is_ceil)
        yield F.avg_pool3d(volume, *window, ceil_mode=is_ceil, exclusive=b.one_of(True, False))
    yield F.adaptive_avg_pool3d(volume, [2, 3, 1]), F.adaptive_avg_pool3d(volume, 1)
    yield F.max_pool3d(volume, 2, 2, "SAME", data_format="NDHWC")
    for window in ((2, 2, 0), (3, 2, 1)):
        pooled, positions = F.max_pool2d(x.floor(), *window, return_mask=True)
        yield positions, F.max_unpool2d(pooled, positions, *window, output_size=[5, 6])
    if b.is_json:
        q, k = b.normal(2, 5, 2, 4), b.normal(2, 5, 2, 4)
        yield F.scaled_dot_product_attention(q, k, k, b.normal(2, 2, 5, 5), training=False)
        yield F.scaled_dot_product_attention(q, k, k, is_causal=True, training=False)
    else:
        yield b.op("lrn", "Out MidOut", X=x, n=5, k=2.0, alpha=0.1, beta=0.75)[0]
