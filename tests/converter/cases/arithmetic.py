"""Element-wise operators, reductions and matrix products."""

import numpy as np
import paddle
import paddle.nn.functional as F

from tests.converter.cases.table import case


@case()
def activations(b):
    x = b.normal(2, 4, *b.between(2, 6, 2), spread=4)
    for function in (F.relu, F.relu6, F.sigmoid, F.tanh, F.hardswish, F.swish, F.silu, F.mish):
        yield function(x)
    yield F.hardsigmoid(x), F.hardsigmoid(x, 0.2, 0.4), F.hardtanh(x, -0.5, 2.0)
    yield F.leaky_relu(x, 0.1), F.elu(x, 0.7), F.gelu(x), F.gelu(x, approximate=True)
    yield F.softplus(x), F.softplus(x, beta=2, threshold=3)
    yield F.softplus(x * 40), F.mish(x * 40)
    yield F.prelu(x, b.weights(1)), F.prelu(x, b.weights(4))
    yield F.prelu(b.normal(2, 3, 3, 3), b.weights(3), data_format="NHWC")
    yield F.prelu(b.normal(2, 5), b.weights(5))
    for mode in ("upscale_in_train", "downscale_in_infer"):
        yield F.dropout(x, 0.3, training=False, mode=mode)
    for axis in (-4, 1, 2, -1):
        yield F.softmax(x, axis), F.log_softmax(x, axis)


@case("pdmodel")
def activations_with_old_settings(b):
    x = b.normal(2, 3, 4, 5, spread=4)
    yield b.op("prelu", X=x, Alpha=b.weights(1, 3, 4, 5), mode="element")
    yield b.op("mish", X=x, threshold=2.0)


@case()
def functions_of_one_tensor(b):
    x, positive = b.normal(3, b.between(2, 9), spread=3), b.uniform(4, 3, low=0.1, high=5)
    for name in ("abs", "ceil", "floor", "sin", "cos", "erf", "exp", "square", "sign", "round"):
        yield getattr(paddle, name)(x)
    for name in ("log", "sqrt", "rsqrt", "reciprocal"):
        yield getattr(paddle, name)(positive)
    yield paddle.round(b.input([-2.5, -1.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, 8388609]))
    yield (
        positive**1.7,
        paddle.pow(positive, -0.3),
        x**2,
        x**3,
        paddle.increment(b.normal(1) * 2, 2.5),
    )
    yield paddle.scale(x, 1.5, 2.0), paddle.scale(x, 1.5, 2.0, bias_after_scale=False)
    yield paddle.scale(x, b.normal(1), 0.5)
    yield x.clip(-1, 2), x.clip(min=0.5), x.clip(max=0.5), x.clip(b.input([-1]), b.input([1]))
    for dtype in ("int32", "int64", "bool"):
        yield x.cast(dtype), x.cast(dtype).cast("float32")
    whole = b.input(b.between(-9, 9, 12), "int32")
    yield whole.clip(-3, 4), whole.abs(), whole**2, paddle.scale(whole, 3, -2)
    yield paddle.scale(whole, 0.5), paddle.scale(whole, 2.5, 1.5)


@case()
def functions_of_two_tensors(b):
    x, y = b.normal(2, 3, 4, spread=4), b.normal(*b.one_of((3, 1), (4,), (2, 1, 4)))
    whole = b.input(b.between(-9, 9, (3, 4)), "int64"), b.input([-3, -2, 2, 5], "int64")
    tied = b.input(b.between(-2, 2, (3, 4))), b.input(b.between(-2, 2, 4))
    for left, right in ((x, y), whole):
        for name in ("add", "subtract", "multiply", "maximum", "minimum", "remainder"):
            yield getattr(paddle, name)(left, right)
        yield paddle.floor_divide(left, right)
    for left, right in (tied, whole):
        for name in ("equal", "not_equal", "less_than", "less_equal", "greater_than"):
            yield getattr(paddle, name)(left, right)
        yield paddle.greater_equal(left, right)
    yield x / y, paddle.pow(x.abs(), y), paddle.add_n([x, x * 2, x.exp()])
    for name in ("logical_and", "logical_or", "logical_xor"):
        yield getattr(paddle, name)(x > 0, y > 0)
    yield paddle.logical_not(x > 0), paddle.where(x > 0, x, x * 3), paddle.where(y > 0, x, y)


@case("pdmodel")
def broadcasting_from_an_axis(b):
    x = b.normal(2, 3, 4, 5)
    for name in ("add", "sub", "mul", "div", "max", "min"):
        axis, shape = b.one_of((0, (2,)), (1, (3,)), (1, (3, 4)), (2, (4,)), (0, (2, 1)))
        yield b.op(f"elementwise_{name}", X=x, Y=b.normal(*shape), axis=axis)
    yield b.op("elementwise_sub", X=b.normal(3), Y=x, axis=1)
    whole = b.input([-7, 7, -8, 9], "int32"), b.input([2, -2, 4, 2], "int32")
    yield b.op("elementwise_div", "Out:int32", X=whole[0], Y=whole[1])


@case()
def matrix_products(b):
    rows, inner, columns = b.between(2, 6, 3)
    x, y = b.normal(2, rows, inner), b.normal(2, inner, columns)
    yield x @ y, paddle.bmm(x, y), x @ b.normal(inner), b.normal(inner) @ y
    yield paddle.matmul(y, x, transpose_x=True, transpose_y=True)
    yield F.linear(x, b.weights(inner, 3), b.weights(3))
    if b.is_json:
        yield paddle._C_ops.linear_v2(x, b.weights(3, inner), b.weights(3), True)
    else:
        yield b.op("matmul", X=x, Y=x, transpose_Y=True, alpha=0.5)
        yield b.op("mul", X=x, Y=b.weights(rows * inner, 3))
        yield b.op("mul", X=x, Y=b.weights(inner, 3, 2), x_num_col_dims=2)


@case(seeds=2)
def reductions(b):
    x = b.normal(*b.between(2, 5, 4))
    for name in ("sum", "mean", "max", "min", "prod", "amax", "amin"):
        axis = b.one_of(None, 0, -1, [1, 2], [-1, 1])
        yield getattr(paddle, name)(x, axis, keepdim=b.one_of(True, False))
    for function in (paddle.argmax, paddle.argmin):
        yield function(x), function(x, b.between(-4, 3), keepdim=True, dtype="int32")
        yield function(x.floor(), 1)
    yield paddle.topk(x, 2, b.between(-4, 3)), paddle.topk(x, 1, largest=False)
    yield paddle.argsort(x, b.between(-4, 3)), paddle.sort(x, 1, descending=True)
    for order in (2, 1, 3, 0, np.inf, -np.inf):
        yield paddle.linalg.vector_norm(x, order, b.between(-4, 3), b.one_of(True, False))
    yield paddle.linalg.norm(x), paddle.linalg.norm(x, "fro", [2, 3], keepdim=True)
    whole = b.input(b.between(-9, 9, (3, 4)), "int32")
    yield whole.sum(1), whole.max(0), whole.min(), (x > 0).sum(1), x.sum(0, dtype="int64")
    yield (x > 1).any(1), (x > -1).all([0, 2], keepdim=True), (x > 9).any()
    yield paddle.cumsum(x, b.between(-4, 3)), paddle.cumsum(whole)
