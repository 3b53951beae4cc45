"""A predictor whose input follows each picture: its answers, its static networks, its memory."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest

import deploy
from deploy.backend.compile.compiled import Compiled
from deploy.backend.graph.sizes import MemoryUse
from deploy.backend.kernels.library import kernel_of
from deploy.backend.openvino_api import ops, ov
from deploy.backend.runtime.open_sizes import MOST_STATIC_NETWORKS
from deploy.errors import InputError, TooLargeError
from deploy.media.sources import frames
from deploy.support import memory
from deploy.tasks.base.predictor import runner_of
from tests.tiny_models import blotches, node, open_model, open_segmenter, strided_segmenter


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return open_segmenter(tmp_path_factory.mktemp("open"))


def assert_as_the_source(mask, path, picture, batch=1):
    source = onnxruntime.InferenceSession(path.with_name("in.onnx"))
    pixels = np.stack([picture[..., ::-1]] * batch).transpose(0, 3, 1, 2).astype(np.float32)
    expected = source.run(None, {"x": (pixels - 128) / 64})[0][0].argmax(0)
    assert mask.shape == expected.shape and (mask == expected).mean() > 0.999


@pytest.fixture
def compiled_sizes(monkeypatch):
    sizes, at_size = [], Compiled.at_size
    monkeypatch.setattr(Compiled, "at_size", lambda x, size: sizes.append(size) or at_size(x, size))
    return sizes


@pytest.mark.parametrize("options", [{}, {"tune": False}, {"hint": "throughput"}], ids=str)
def test_a_folder_of_sizes_compiles_nothing(options, path, compiled_sizes):
    rng = np.random.default_rng(0)
    pictures = [blotches(*size) for size in [(1, 1), (2, 7), *rng.integers(1, 150, (30, 2))]]
    segmenter = deploy.Segmenter(path, "CPU", **options)
    for picture, result in zip(pictures, segmenter.predict(pictures), strict=True):
        assert_as_the_source(result.mask, path, picture)
    assert not compiled_sizes


def test_the_open_network_runs_on_the_kernels_from_the_cache_too(path, kernels):
    for _ in range(2):
        (compiled,) = runner_of(deploy.load(path, "CPU")).pool().choice.working
        kinds = {kernel_of(x) or x.get_type_name() for x in compiled.open_graph.get_ops()}
        assert {"Winograd", "Pooling", "Labels"} <= kinds
        assert not kinds & {"Convolution", "Interpolate", "MaxPool"}


def test_cameras_get_static_networks_with_the_same_answers(path, compiled_sizes):
    segmenter, cameras = deploy.load(path, "CPU"), [blotches(61, 83), blotches(48, 64)]
    masks = [segmenter.predict(frame).mask for frame in cameras * 10]
    assert sorted(compiled_sizes) == [(48, 64), (61, 83)]
    assert all(map(np.array_equal, masks, masks[:2] * 10))


def test_static_networks_are_bounded_in_number(path, compiled_sizes):
    segmenter = deploy.load(path, "CPU", hint="latency")
    for side in range(20, 23 + MOST_STATIC_NETWORKS):
        segmenter.predict([blotches(side, side)] * 20)
    assert len(compiled_sizes) > MOST_STATIC_NETWORKS
    assert len(runner_of(segmenter).pool()._members[0].engine._static) == MOST_STATIC_NETWORKS


def test_threads_at_different_sizes_get_their_own_answers(path):
    segmenter = pickle.loads(pickle.dumps(deploy.load(path, "CPU")))
    pictures = [blotches(30 + 7 * i, 90 - 5 * i) for i in range(4)]
    alone = [segmenter.predict(picture).mask for picture in pictures]
    with ThreadPoolExecutor(6) as pool:
        masks = [result.mask for result in pool.map(segmenter.predict, pictures * 30)]
    assert all(map(np.array_equal, masks, alone * 30))


def test_a_batch_pads_no_picture_to_its_neighbours_size(tmp_path):
    path = open_segmenter(tmp_path, batch=2)
    pictures = [blotches(*size) for size in [(40, 50), (33, 21), (33, 21), (33, 21), (9, 70)]]
    for picture, result in zip(pictures, deploy.load(path).predict(pictures), strict=True):
        assert_as_the_source(result.mask, path, picture, batch=2)


@pytest.fixture(scope="module")
def halves_and_doubles(tmp_path_factory):
    """Its sum needs even sides, or else a side of 1, which broadcasts."""
    weights = np.random.default_rng(0).normal(0, 0.2, (3, 16, 16, 3, 3)).astype("f")
    nodes = [
        node("Conv", ["x", "a"], ["p"], pads=[1] * 4),
        node("Conv", ["p", "b"], ["small"], pads=[1] * 4, strides=[2, 2]),
        node("Resize", ["small", "", "twice"], ["large"]),
        node("Conv", ["large", "c"], ["q"], pads=[1] * 4),
        node("Add", ["q", "p"], ["y"]),
    ]
    constants = {"a": weights[0, :, :3], "b": weights[1], "c": weights[2]}
    constants["twice"] = np.float32([1, 1, 2, 2])
    return open_model(tmp_path_factory.mktemp("even"), nodes, constants, task="network")


def test_a_size_that_the_model_cannot_take_is_the_pictures_fault(halves_and_doubles):
    network = deploy.load(halves_and_doubles, "CPU")
    before = network.predict(blotches(8, 12)).tensors["y"]
    for _ in range(4):
        with pytest.raises(InputError, match=r"cannot take an input of 7×12.*--size"):
            network.predict(blotches(7, 12))
    np.testing.assert_array_equal(network.predict(blotches(8, 12)).tensors["y"], before)


def test_a_bad_size_is_refused_whatever_ran_before_and_stops_no_folder(tmp_path):
    path = strided_segmenter(tmp_path, 16)
    runner = runner_of(segmenter := deploy.load(path, "CPU"))
    path.unlink()
    segmenter.predict([blotches(480, 640), blotches(64, 640)] * 4)
    sizes = [(16, 32), (72, 640), (32, 16)]
    first, second, third = (x for _, x in runner.on_frames(frames(blotches(*x) for x in sizes)))
    assert [first.mask.shape, third.mask.shape] == sizes[::2]
    assert isinstance(second, InputError) and "72×640" in str(second)


def test_a_size_that_only_a_kernel_cannot_take_still_runs(halves_and_doubles):
    ours, plain = (deploy.load(halves_and_doubles, "CPU", tune=x) for x in (True, False))
    found, expected = (each.predict(blotches(1, 6)).tensors["y"] for each in (ours, plain))
    assert found.shape == (1, 16, 2, 6)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_picture_too_large_for_the_memory_is_refused_or_tiled(path, monkeypatch):
    segmenter, large = deploy.load(path, "CPU"), blotches(1500, 2100)
    (compiled,) = runner_of(segmenter).pool().choice.working
    room = 2 * MemoryUse(*compiled.memory_use).at((1024, 1024))
    with monkeypatch.context() as patch:
        patch.setattr(memory, "spare_bytes", lambda: room)
        with pytest.raises(TooLargeError, match=r"1500×2100 needs about 0\.\d GB.*--tile"):
            segmenter.predict(large)
        segmenter.tile = True
        tiled = segmenter.predict(large).mask
    segmenter.tile = False
    assert (tiled == segmenter.predict(large).mask).mean() > 0.99


def test_tiles_leave_no_seam(path):
    """At these sides, every tile samples its scores where the whole picture does."""
    picture = blotches(1100, 1900)
    tiled, whole = (deploy.load(path, tile=x).predict(picture).mask for x in (True, False))
    differing = tiled != whole
    assert max(differing.mean(0).max(), differing.mean(1).max()) < 0.005


@pytest.mark.parametrize("size", [(200, 333), (40, 500), (129, 64), (64, 96)])
def test_a_fixed_segmenters_tiles_show_every_pixel(size, tmp_path):
    path = open_model(tmp_path, [node("Relu", ["x"], ["y"])], size=(64, 96), task="segmentation")
    colours = np.random.default_rng(0).integers(0, 3, size)
    picture = (np.eye(3, dtype=np.uint8) * 255)[2 - colours]
    np.testing.assert_array_equal(deploy.load(path, tile=True).predict(picture).mask, colours)


def test_attention_takes_memory_by_the_square_of_the_pixels():
    pixels = ops.parameter([1, -1, -1, 1], np.float32)
    tokens = ops.reshape(pixels, [-1, 1], False)
    graph = ov.Model([ops.reduce_max(ops.matmul(tokens, tokens, False, True), [0, 1])], [pixels])
    assert MemoryUse.of(graph, (10, 10)).at((300, 200)) == pytest.approx(4 * 60_000**2, 0.01)


def test_attention_is_right_after_a_sequence_of_one(tmp_path):
    """OpenVINO's fused attention remembers that a side was 1, and broadcasts it ever after."""
    rng = np.random.default_rng(0)
    constants = {name: rng.normal(0, 0.3, (16, 16)).astype("f") for name in "qkv"}
    constants |= {"w": rng.normal(size=(16, 3, 1, 1)).astype("f"), "flat": np.array([0, 0, -1])}
    constants["heads"], orders = np.array([0, 0, 2, 8]), dict.fromkeys("qv", (0, 2, 1, 3))
    nodes = [
        node("Conv", ["x", "w"], ["map"], strides=[8, 8]),
        node("Reshape", ["map", "flat"], ["row"]),
        node("Transpose", ["row"], ["tokens"], perm=[0, 2, 1]),
        *(node("MatMul", ["tokens", x], [f"{x}1"]) for x in "qkv"),
        *(node("Reshape", [f"{x}1", "heads"], [f"{x}2"]) for x in "qkv"),
        *(node("Transpose", [f"{x}2"], [f"{x}3"], perm=orders.get(x, (0, 2, 3, 1))) for x in "qkv"),
        node("MatMul", ["q3", "k3"], ["products"]),
        node("Softmax", ["products"], ["shares"], axis=3),
        node("MatMul", ["shares", "v3"], ["mixed"]),
        node("Transpose", ["mixed"], ["y"], perm=orders["q"]),
    ]
    path = open_model(tmp_path, nodes, constants, task="network")
    used, fresh = deploy.load(path, "CPU"), deploy.load(path, "CPU")
    used.predict(blotches(1, 1))
    found, expected = (x.predict(blotches(40, 56)).tensors["y"] for x in (used, fresh))
    np.testing.assert_allclose(found, expected, atol=1e-5)
