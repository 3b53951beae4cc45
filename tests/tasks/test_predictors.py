"""What the four predictors promise."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import deploy
from deploy.backend.stages.yolo import heads
from deploy.media.pictures.decoding import decode
from tests.helpers import assert_same_rows, keep_host_apart, rows_of
from tests.tiny_models import colour_classifier, colour_segmenter, flat, node, tiny_model


@pytest.fixture(scope="module")
def detector(demo_onnx):
    return deploy.Detector(demo_onnx, precision="f32")


@pytest.fixture(scope="module")
def views(scene):
    picture = decode(scene)
    return [np.rot90(picture[crop:, crop:], turns) for crop in (0, 30, 70) for turns in range(4)]


def test_eight_threads_get_one_threads_answers(detector, views):
    expected = [detector.predict(view, 0).to_list() for view in views]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda view: detector.predict(view, 0).to_list(), views * 8))
    assert found == expected * 8


def test_lists_and_streams_keep_their_order(detector, views):
    expected = [detector.predict(view).to_list() for view in views]
    assert [found.to_list() for found in detector.predict(views)] == expected
    assert [found.to_list() for found in detector.stream(iter(views))] == expected
    assert detector.predict([]) == []


def test_stream_reads_only_a_little_ahead_and_copies_a_reused_buffer(tmp_path):
    classifier, buffer, taken = deploy.load(colour_classifier(tmp_path)), flat(0, 0, 0), []

    def camera():
        for index in range(300):
            buffer[:] = flat(*np.roll([200, 0, 0], index))
            taken.append(index)
            yield buffer

    for index, found in enumerate(classifier.stream(camera())):
        assert found.class_id[0] == index % 3
        assert len(taken) <= index + 2 * classifier.in_flight + 1


def test_a_threshold_only_cuts_the_full_list(detector, scene):
    everything = detector.predict(scene, 0)
    for least in (0.05, 0.5, float(everything.confidence[2])):
        expected = everything[everything.confidence >= least]
        assert detector.predict(scene, least).to_list() == expected.to_list()


def test_an_empty_scene_gives_empty_arrays(detector):
    found = detector.predict(flat(128, 128, 128, (200, 300)))
    assert (found.xyxy.shape, found.names, found.to_json()) == ((0, 4), [], "[]")
    assert found.draw(flat(1, 2, 3)).tolist() == flat(1, 2, 3).tolist()


def test_a_file_with_a_batch_gives_the_same_boxes(detector, demo_folder, views, tmp_path):
    path = deploy.export(demo_folder, tmp_path / "three.onnx", batch=3)
    batched = deploy.Detector(path, precision="f32")
    for found, view in zip(batched.predict(views[:5]), views, strict=False):
        assert_same_rows(rows_of(found), rows_of(detector.predict(view)))
    assert_same_rows(rows_of(batched.predict(views[1])), rows_of(detector.predict(views[1])))


@pytest.mark.parametrize("batch", [1, 2])
def test_decoding_apart_from_the_network_gives_the_same_boxes(
    batch, detector, demo_folder, views, tmp_path, monkeypatch
):
    """As on an accelerator, or on a CPU that computes in bf16."""
    keep_host_apart(monkeypatch)
    path = deploy.export(demo_folder, tmp_path / "model.onnx", batch=batch)
    apart = deploy.Detector(path, precision="f32", tune=False)
    for found, view in zip(apart.predict(views[:3], 0), views, strict=False):
        assert_same_rows(rows_of(found), rows_of(detector.predict(view, 0)))


def test_skipping_empty_cells_changes_no_box(demo_onnx, views, tmp_path, monkeypatch):
    detector = deploy.Detector(demo_onnx, precision="f32", tune=False)
    monkeypatch.setenv("DEPLOY_CACHE", str(tmp_path))
    monkeypatch.setattr(heads, "_LEAST_MULTIPLICATIONS", 0)
    skipping = deploy.Detector(demo_onnx, precision="f32", tune=False)
    for view in [*views, flat(128, 128, 128)]:
        for least in (0, 0.5, 1):
            found, expected = skipping.predict(view, least), detector.predict(view, least)
            assert len(found) == len(expected)
            np.testing.assert_allclose(found.confidence, expected.confidence, atol=1e-4)


def test_network_only_file_is_static_and_still_predicts(detector, demo_folder, scene, tmp_path):
    import onnx

    path = deploy.export(demo_folder, tmp_path / "network.onnx", network_only=True)
    graph = onnx.load(path).graph
    assert {n.op_type for n in graph.node} == {"Conv", "LeakyRelu", "Resize", "Concat"}
    assert [x.name for x in graph.input] == ["image"]
    found = deploy.Detector(path, precision="f32").predict(scene)
    assert_same_rows(rows_of(found), rows_of(detector.predict(scene)))


@pytest.mark.parametrize("ending", ["Identity", "Softmax"])
def test_softmax_is_applied_once(ending, tmp_path):
    found = deploy.Classifier(colour_classifier(tmp_path, ending), precision="f32").predict(
        flat(50, 150, 100)
    )
    assert found.names == ["green", "blue", "red"]
    np.testing.assert_allclose(found.confidence, np.exp([3, 2, 1]) / np.exp([3, 2, 1]).sum(), 1e-5)


@pytest.mark.parametrize(
    ("ending", "multi_label"), [("Sigmoid", False), ("Sigmoid", True), ("Identity", True)]
)
def test_multi_label_heads_get_one_sigmoid(ending, multi_label, tmp_path):
    path = colour_classifier(tmp_path, ending, multi_label=multi_label)
    found = deploy.load(path, precision="f32", top_k=2).predict(flat(50, 150, 100))
    np.testing.assert_allclose(found.confidence, 1 / (1 + np.exp([-3, -2])), 1e-5)


@pytest.mark.parametrize("colour", ["RGB", "BGR"])
def test_mean_and_deviation_follow_the_networks_channel_order(colour, tmp_path):
    path = colour_classifier(
        tmp_path,
        gain=1,
        task="embedding",
        labels=None,
        colour=colour,
        mean=[1, 2, 3],
        std=[2, 4, 8],
    )
    vector = deploy.Embedder(path, precision="f32").predict(flat(11, 22, 43, (30, 20))).vector
    assert vector.tolist() == ([5, 5, 5] if colour == "RGB" else [21, 5, 1])


ENDINGS = {
    "logits": [node("Relu", ["x"], ["y"])],
    "softmax": [node("Softmax", ["x"], ["y"], axis=1)],
    "argmax": [node("ArgMax", ["x"], ["y"], axis=1, keepdims=0)],
    "channels last": [node("Transpose", ["x"], ["y"], perm=[0, 2, 3, 1])],
    "labels": [
        node("ReduceMax", ["x"], ["m"], axes=[1]),
        node("Div", ["m", "hundred"], ["d"]),
        node("Cast", ["d"], ["y"], to=6),
    ],
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("fit", ["stretch", "pad"])
def test_masks_come_back_at_the_pictures_size(ending, fit, tmp_path):
    weights = {"hundred": np.float32(100)}
    path = tiny_model(tmp_path, ENDINGS[ending], weights, (16, 16), task="segmentation", fit=fit)
    picture = np.concatenate([flat(0, 150, 0, (16, 64)), flat(0, 0, 250, (16, 64))])
    found = deploy.Segmenter(path).predict(picture)
    assert found.mask.tolist() == [[1] * 64] * 16 + [[2] * 64] * 16
    assert [row["share"] for row in found.to_list()] == [0.5, 0.5]


@pytest.mark.parametrize("ending", ["Identity", "Sigmoid"])
def test_one_channel_is_foreground_above_the_threshold(ending, tmp_path):
    nodes = [node("ReduceMean", ["x"], ["grey"], axes=[1]), node(ending, ["grey"], ["y"])]
    segmenter = deploy.Segmenter(
        tiny_model(tmp_path, nodes, task="segmentation", mean=100, std=10), precision="f32"
    )
    picture = np.concatenate([flat(level, level, level, (8, 2)) for level in (0, 95, 105, 200)], 1)
    assert segmenter.predict(picture).mask[0, ::2].tolist() == [0, 0, 1, 1]
    assert segmenter.predict(picture, 0.9).mask[0, ::2].tolist() == [0, 0, 0, 1]


def test_a_mask_saves_as_a_palette_png(tmp_path):
    found = deploy.load(colour_segmenter(tmp_path)).predict(flat(0, 0, 9, (5, 7)))
    found.save_png(tmp_path / "mask.png")
    with Image.open(tmp_path / "mask.png") as image:
        assert (image.mode, np.asarray(image).tolist()) == ("P", [[2] * 7] * 5)
    assert json.loads(found.to_json()) == [{"label": "blue", "class_id": 2, "share": 1.0}]


def test_padding_is_zero_after_normalising(tmp_path):
    path = colour_classifier(tmp_path, gain=1, task="embedding", labels=None, fit="pad", mean=100.5)
    vector = deploy.load(path, precision="f32").predict(flat(110, 110, 110, (4, 16))).vector
    np.testing.assert_allclose(vector, 9.5 / 4, 1e-6)


@pytest.mark.parametrize("fit", ["stretch", "pad", "crop"])
@pytest.mark.parametrize("size", [(1, 1), (10, 10000), (10000, 10)])
def test_extreme_shapes_work(fit, size, tmp_path):
    picture = flat(0, 200, 0, size)
    assert deploy.load(colour_classifier(tmp_path, fit=fit)).predict(picture).names[0] == "green"
    assert deploy.load(colour_segmenter(tmp_path, fit=fit)).predict(picture).mask.shape == size


def test_tiles_find_codes_that_the_whole_picture_hides(demo_onnx, detector, scene):
    picture, expected = decode(scene), detector.predict(scene, 0.8)
    wall = np.full((1500, 2200, 3), 120, np.uint8)
    wall[500:860, 900:1380] = picture
    found = deploy.Detector(demo_onnx, tile=True).predict(wall)
    centres = (found.xyxy[:, :2] + found.xyxy[:, 2:]) / 2 - (900, 500)
    assert len(expected) >= 3 > len(detector.predict(wall))
    for box, class_id in zip(expected.xyxy, expected.class_id, strict=True):
        is_inside = ((centres > box[:2]) & (centres < box[2:])).all(1)
        assert (is_inside & (found.class_id == class_id)).sum() == 1


def test_fragments_join_across_seams_and_neighbours_stay_apart():
    from deploy.tasks.detection.tiling import merge

    boxes = np.float32([
        [50, 10, 100, 40], [80, 11, 180, 40], [160, 10, 200, 41],  # one object over three tiles
        [85, 60, 98, 80], [85, 60, 100, 80],  # whole in one tile, and cut in the next
        [85, 82, 98, 95],
    ])  # fmt: skip
    found = deploy.Detections(
        boxes, np.float32([9, 8, 7, 5, 6, 4]) / 10, np.zeros(6, int), [""] * 6
    )
    merged = merge(found, np.array([1, 2, 3, 2, 1, 2]), np.array([1, 1, 1, 0, 1, 0], bool))
    assert merged.xyxy.tolist() == [[50, 10, 200, 41], [85, 60, 98, 80], [85, 82, 98, 95]]


def test_a_box_that_clipping_inverted_absorbs_no_other():
    from deploy.tasks.detection.tiling import merge

    boxes = np.float32([[300, 0, 200, 90], [5, 5, 9, 9]])
    found = deploy.Detections(boxes, np.float32([0.9, 0.8]), np.zeros(2, int), [""] * 2)
    assert len(merge(found, np.array([1, 2]), np.zeros(2, bool))) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 50}, "from 0 to 1"),
        ({"threshold": float("nan")}, "from 0 to 1"),
        ({"precision": "int8"}, "deploy quantize"),
        ({"hint": "fast"}, "latency or throughput"),
        ({"threads": 0}, "above 0"),
    ],
)
def test_bad_options_are_explained(options, message, demo_onnx):
    with pytest.raises(deploy.DeployError, match=message):
        deploy.Detector(demo_onnx, **options)


def test_the_wrong_class_names_the_right_one(demo_onnx):
    with pytest.raises(deploy.DeployError, match=r"deploy\.Detector"):
        deploy.Segmenter(demo_onnx)


@pytest.mark.parametrize("build", [colour_classifier, colour_segmenter])
def test_a_network_that_gives_nan_is_an_error(build, tmp_path):
    task = deploy.load(build(tmp_path)).task
    nodes = [
        node("Log", ["x"], ["log"]),
        node("GlobalAveragePool" if "class" in task else "Neg", ["log"], ["y"]),
    ]
    with pytest.raises(deploy.DeviceError, match="NaN or infinity"):
        deploy.load(tiny_model(tmp_path, nodes, task=task, mean=300)).predict(flat(1, 2, 3))
