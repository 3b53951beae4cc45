"""Programs that compute with their input's size, against live Paddle at several sizes."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest

import deploy
from tests.paddle_programs import (
    card_of,
    compile_openvino,
    differences,
    graph_in,
    onnxruntime_session,
    run_openvino,
    run_paddle,
    save_program,
)

SIZES = [(5, 13), (14, 7), (9, 35)]


def shifted_windows(b, x, h, w):
    """A block of Swin: pad to whole windows, shift, attend under a mask, and undo it all."""
    rows, columns = (paddle.ceil(side.cast("float32") / 7).cast("int32") for side in (h, w))
    pads = paddle.stack([h * 0, columns * 7 - w, h * 0, rows * 7 - h])
    cells = F.pad(x.transpose([0, 2, 3, 1]), pads, data_format="NHWC")
    shifted = paddle.roll(F.layer_norm(cells, [4], b.weights(4), b.weights(4)), [-3, -3], [1, 2])
    regions = paddle.zeros([1, rows * 7, columns * 7, 1])
    for number, key in enumerate([np.s_[:, :-7], np.s_[:, -7:-3, -3:], np.s_[:, -3:, -7:-3]]):
        regions = paddle.static.setitem(regions, key, number + 1.0)

    def windows(y):
        parts = y.reshape([1, rows, 7, columns, 7, -1]).transpose([0, 1, 3, 2, 4, 5])
        return parts.reshape([rows * columns, 49, -1])

    tokens, region = windows(shifted), windows(regions)
    is_apart = (region != region.transpose([0, 2, 1])).cast("float32")
    mixed = F.softmax(paddle.matmul(tokens, tokens, transpose_y=True) - is_apart * 100) @ tokens
    joined = mixed.reshape([1, rows, columns, 7, 7, 4]).transpose([0, 1, 3, 2, 4, 5])
    yield paddle.roll(joined.reshape([1, rows * 7, columns * 7, 4]), [3, 3], [1, 2])[:, :h, :w]


def padding(b, x, h, w):
    pads = paddle.stack([w % 4, w % 3, h % 2, h % 4])
    for mode in ("constant", "reflect", "replicate", "circular"):
        yield F.pad(x, pads, mode, 1.5), F.pad((x * 9).cast("int32"), [2, 1, 0, 3], mode, 2)
    yield F.pad(x, pads - 1, value=3.0)


def indexing(b, x, h, w):
    one = h * 0 + 1
    yield paddle.roll(x, [11, -1], [2, 3]), paddle.roll(x, 5), paddle.roll(x, w // 2, 3)
    yield paddle.repeat_interleave(x, 3, 2), x.flip([2, 3]), x[..., 1::3, -2::-2]
    yield paddle.take_along_axis(x, x.argsort(2), 2, False), paddle.topk(x.flatten(2), h)
    yield paddle.gather_nd(x[0], b.constant([[3], [1]], "int64")), paddle.tril(x, -1)
    offsets = paddle.stack([one - 1, one, one, h % 3])
    yield paddle.crop(x, paddle.stack([one, -one, h - 2, w // 2]), offsets)
    yield paddle.static.setitem(x * 2, np.s_[..., 1::2, ::-3], x[..., 1::2, ::-3])
    yield paddle.masked_select(x, x[:, :, :1] > 0), paddle.diagonal(x, 2, 2, 3)
    yield paddle.eye(h, w), paddle.diag(x[0, 0, 0], -1)


def layers(b, x, h, w):
    scale, bias = b.weights(4), b.weights(4)
    yield F.group_norm(x, 2, 0.001, scale, bias), F.instance_norm(x, weight=scale, bias=bias)
    yield paddle.cumsum(x, 2), x.mean([2, 3]), paddle.einsum("nchw,ncw->nhw", x, x[:, :, 0])
    for align_corners in (True, False):
        theta = b.constant([[[0.9, 0.3, 0.1], [-0.2, 1.1, 0]]])
        grid = F.affine_grid(theta, paddle.stack([h * 0 + 1, h * 0 + 4, w, h]), align_corners)
        yield grid, F.grid_sample(x, grid, align_corners=align_corners)


@pytest.mark.parametrize("build", [shifted_windows, padding, indexing, layers])
def test_one_file_matches_paddle_at_each_size(tmp_path, build):
    def case(b):
        x = b.input(np.zeros((1, 4, 8, 8)), shape=[1, 4, -1, -1])
        return build(b, x, *(paddle.shape(x)[axis].cast("int32") for axis in (2, 3)))

    save_program(case, tmp_path, "json")
    path = deploy.export(graph_in(tmp_path), tmp_path / "model.onnx", "any")
    hints = card_of(path).restorable
    assert [each.op for each in hints].count("grid_sample") == 2 * (build is layers)
    session, compiled = onnxruntime_session(path), compile_openvino(path, hints)
    for size in SIZES:
        feeds = {"x0": np.random.default_rng(0).normal(size=(1, 4, *size)).astype("float32")}
        expected = run_paddle(tmp_path, feeds)
        assert list(differences(session.run(None, feeds), expected)) == [], size
        assert list(differences(run_openvino(compiled, feeds), expected)) == [], size
