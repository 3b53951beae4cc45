"""Loops, conditionals and tensor arrays."""

import paddle
from paddle.static.nn import cond, while_loop
from paddle.tensor.manipulation import tensor_array_to_tensor

from tests.converter.cases.table import case


@case()
def loops(b):
    x = b.normal(b.between(2, 5), 3)
    zero, length = paddle.zeros([1], "int64"), paddle.shape(x)[:1].cast("int64")
    rows = paddle.tensor.create_array("float32")

    def step(i, total):
        row = paddle.gather(x, i)
        paddle.tensor.array_write(row + total, i, rows)
        return i + 1, total * 0.5 + row

    yield while_loop(lambda i, _: i < length, step, [zero, paddle.zeros([1, 3])])
    yield paddle.tensor.array_length(rows), paddle.tensor.array_read(rows, length - 1), rows[1]
    yield (
        tensor_array_to_tensor(rows, axis=0)[0],
        tensor_array_to_tensor(rows, 1, use_stack=True)[0],
    )
    yield while_loop(lambda i, _: i < 0, lambda i, y: (i + 1, y * 2), [length + 0, x + 1])


@case()
def conditionals(b):
    x = b.normal(4, 3)
    for sign in (1.0, -1.0):
        flag, other = b.input([sign]) > 0, b.input([b.one_of(1, -1)]) > 0
        yield cond(flag, lambda: (x * 2, x + 1), lambda: (x.exp(), x - 1))
        yield cond(flag, lambda: x[:1] * 2, lambda: x + 1)
        yield cond(flag, lambda c=other: cond(c, x.sin, x.cos), x.tanh)
    yield cond(paddle.shape(x)[0] > 2, lambda: x * 2, lambda: x * 3)
