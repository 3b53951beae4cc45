"""Constants, rearrangements and indexing."""

import numpy as np
import paddle
import paddle.nn.functional as F

from tests.converter.cases.table import case


@case()
def constants(b):
    x = b.normal(*b.between(2, 5, 3))
    yield paddle.full([2, 3], 1.5), paddle.full([2], 2**30 + 1, "int64"), paddle.ones([], "bool")
    yield paddle.full(paddle.shape(x), -2.0), paddle.full([2, 2], b.normal(1))
    yield paddle.full([2], -np.inf), paddle.full_like(x, 3), paddle.zeros_like(x, "int32")
    yield b.constant([[1, 2], [3, 4]], "int64"), b.constant([True, False], "bool"), b.weights(3)
    yield paddle.arange(7), paddle.arange(9, 1, -3, "int32"), paddle.arange(0.5, 3, 0.25, "float32")
    yield paddle.linspace(-1, 2, 7), paddle.shape(x), paddle.numel(x)
    overwritten = x.sin()
    yield paddle.assign(x * 2, overwritten).flip(0), overwritten.flip(1)
    if b.is_json:
        yield paddle._C_ops.shape(x), paddle._C_ops.share_data_(x * 2)
        yield paddle._C_ops.memcpy(x, 0)
        yield paddle._C_ops.full_batch_size_like(
            x, [-1, 4], paddle.float32, 2.0, 0, 0, paddle.CPUPlace()
        )
    else:
        yield b.op("fill_constant_batch_size_like", Input=x, shape=[-1, 4], value=2.0, dtype=5)
        yield b.op("share_data", X=x), b.op("lod_reset", X=x, target_lod=[0, x.shape[0]])


@case(seeds=2)
def rearrangements(b):
    x = b.normal(2, 12, *b.between(2, 5, 2))
    yield x.reshape([0, -1, 2]), x.reshape([paddle.shape(x)[2], -1])
    yield x.flatten(), x.flatten(1), x.flatten(-3, -2)
    yield x.transpose(b.rng.permutation(4).tolist())
    spread = x.unsqueeze([0, -1])
    yield spread, x.unsqueeze([3, 1]), spread.squeeze(), spread.squeeze([-1, 1])
    axis = b.between(-4, 3)
    yield paddle.concat([x, x * 2], axis), paddle.stack([x, x * 2], b.between(-5, 4))
    yield paddle.split(x, 3, 1), paddle.split(x, [2, -1, 7], -3), paddle.chunk(x, 2)
    yield paddle.split(paddle.masked_select(x, x > 0), [-1])
    yield paddle.unbind(x, -1), paddle.unstack(x, 0)
    column = b.normal(3, 1)
    yield column.expand([2, -1, 4]), column.expand_as(b.normal(2, 3, 5) * 2)
    yield column.tile([2, 2, 3]), x.tile([2]), paddle.meshgrid(b.normal(3), b.normal(4))
    yield F.channel_shuffle(x, 3), F.pixel_shuffle(x, 2)
    last = x.transpose([0, 2, 3, 1])
    yield F.channel_shuffle(last, 4, "NHWC"), F.pixel_shuffle(last, 2, "NHWC")
    yield F.pixel_unshuffle(b.normal(2, 3, 4, 6), 2)
    yield paddle.roll(x, [1, -2], [1, 3]), paddle.roll(x, 5)


@case("pdmodel")
def old_rearrangements(b):
    x = b.normal(2, 6, 3, 4)
    yield b.op("flatten2", "Out XShape", X=x, axis=b.between(0, 3))[0]
    yield b.op("expand", X=x, expand_times=[1, 2, 1, 3]), b.op("shuffle_channel", X=x, group=3)
    yield b.op("reshape", X=x, shape=[0, -1]), b.op("mean", X=x)
    yield b.op("top_k", "Out Indices:int64", X=x, k=2)


@case(seeds=2)
def indexing(b):
    x = b.normal(*b.between(4, 7, 3))
    yield x[1], x[-1], x[:, 1:-1, -2], x[..., :99], x[::2, 1::3], x[:, ::-1], x[3:0:-2], x[:, None]
    yield paddle.slice(x, [0, 2], [-99, b.input([1], "int32")], [2, 99])
    yield paddle.strided_slice(x, [1, 2], [-1, 0], [-99, 4], [-2, 3])
    yield paddle.strided_slice(x, [1], [3], [-1], [-1])
    yield x.flip([0, -1]), x[: paddle.shape(x)[1] // 2]
    index = b.input(b.between(0, 3, 5), b.one_of("int32", "int64"))
    yield paddle.gather(x, index), paddle.gather(x, index.unsqueeze(1), axis=2)
    yield paddle.index_select(x, index, 1), paddle.gather(x, index[0], axis=1)
    yield paddle.gather_nd(x, b.input(b.between(0, 3, (2, 3, 2)), "int64"))
    along = b.input(b.between(0, 3, (x.shape[0], 2, x.shape[2])), "int64")
    yield paddle.take_along_axis(x, along, 1), paddle.take_along_axis(x, along[:, :, :1], -2)
    yield paddle.nonzero(x > 1), paddle.nonzero(x > 99), paddle.masked_select(x, x > 1)


@case()
def assignment_to_slices(b):
    x = b.normal(3, 5, 4)
    for key, value in [
        (np.s_[:, 1], 2.5),
        (np.s_[..., 0::2], b.normal(3, 5, 2)),
        (np.s_[-1, 1:-1], b.normal(4)),
        (np.s_[:, ::-2, 2], b.normal(3, 3)),
        (np.s_[:, None, 1], b.normal(3, 1, 4)),
    ]:
        yield paddle.static.setitem(x * 2, key, value)


@case()
def rows_that_depend_on_the_data(b):
    x = b.normal(9, 2, 3)
    rows = paddle.gather(x, paddle.nonzero(x[:, 0, 0] > 0))
    yield rows.flatten(1), rows.reshape([-1, 3]), rows.reshape([paddle.shape(rows)[0], 3, 2])
    yield paddle.ones_like(rows), paddle.full([paddle.shape(rows)[0], 2], 3.0), rows.tile([2, 1, 2])
    yield b.normal(1, 4).expand([paddle.shape(rows)[0], 4]), rows[1:], rows[-1], rows.sum(0)
    yield paddle.concat([rows, x]), F.softmax(rows, 1), paddle.argsort(rows[:, 0, 1])
