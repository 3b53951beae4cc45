"""Every reference model, against the outputs that Paddle recorded for it."""

from functools import lru_cache

import numpy as np
import onnx
import pytest

import deploy
from deploy.backend.model_file import ModelFile
from deploy.backend.runtime.inputs import graph_inputs
from deploy.backend.stages.base import Request
from deploy.backend.stages.plan import graphs_of, plan_stages
from deploy.card import Nms
from deploy.evaluation.verify.tasks.detection.pairing import NmsLimits, pair
from deploy.geometry.detector_outputs import Rows
from deploy.media.pictures.decoding import decode
from deploy.tasks.detection.reading import detections_from
from tests.helpers import assert_same_rows, keep_host_apart, recorded
from tests.paddle_programs import compile_openvino, onnxruntime_session

DETECTORS = [
    "trained_yolov3_coco", "trained_yolov3_coco_json", "v1_yolov3_mobilenet", "v2_yolov3_mobilenet",
    "v3_yolov3_mobilenet", "v2_yolov3_darknet53", "v2_ppyolo_tiny", "v2_ppyolo_r18",
    "v2_ppyolo_r50_dcn", "v1_ppyolo_r50_dcn", "v2_ppyoloe_s", "v2_picodet_s", "v3_picodet_s",
    "v1_faster_rcnn_fpn", "v2_faster_rcnn_fpn", "v3_faster_rcnn_fpn", "v2_faster_rcnn_fpn_flat",
]  # fmt: skip
OTHERS = [
    "trained_humanseg_lite", "trained_pplcnet_textline_json", "trained_ppocr_cls",
    "trained_ppocr_det", "trained_facemask_ssd", "v1_mobilenetv2", "v3_resnet18", "v1_deeplabv3p",
    "v1_unet", "v1_fastscnn", "v2_deeplabv3p", "v2_fastscnn", "v2_ppliteseg", "v3_ppliteseg",
    "v2_embedding", "v3_embedding",
]  # fmt: skip

# The two tests of a detector follow each other, and share this.
session_of = lru_cache(1)(onnxruntime_session)


@pytest.fixture
def photo(shared):
    """The picture on which the seeded models' detections look ordinary."""
    return decode(shared / "coco/val/000000000139.jpg")


def test_no_reference_model_is_left_out(shared):
    archives = {path.name.removesuffix(".tar.xz") for path in (shared / "models").glob("*.xz")}
    assert archives == {*DETECTORS, *OTHERS}


@pytest.mark.parametrize("name", DETECTORS + OTHERS, scope="module")
def test_file_matches_paddle_in_both_runtimes(name, shared_model, exported):
    path, (inputs, expected) = exported(name), recorded(shared_model(name))
    model = onnx.load(path)
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", 10)]
    assert {x.name for x in model.graph.input} == set(inputs)
    if name in OTHERS:
        shapes = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph.value_info
        assert all(side.dim_value > 0 for x in shapes for side in x.type.tensor_type.shape.dim)

    for outputs in (
        session_of(path).run(None, inputs),
        list(compile_openvino(path)(inputs).values()),
    ):
        for place, (ours, theirs) in enumerate(zip(outputs, expected, strict=True)):
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            if name in DETECTORS and place == 0:
                assert_same_rows(ours, theirs)
            elif theirs.dtype.kind == "i":
                assert np.mean(ours == theirs) >= 0.999
            else:
                assert np.abs(ours - theirs).max() <= 0.001 * np.abs(theirs).max()


@pytest.mark.parametrize("name", DETECTORS, scope="module")
def test_fast_path_matches_the_file_and_tolerates_f16(name, exported, photo, monkeypatch, uncached):
    file = ModelFile(exported(name))
    card = file.card
    stages = plan_stages(card, device_is_host=False)
    for place, graph in graphs_of(stages, file.graph()).items():
        if stages[place].is_on_device:
            nodes = graph.get_ops()
            assert all(out.partial_shape.is_static for node in nodes for out in node.outputs())
            assert not [node for node in nodes if "NonMax" in node.get_type_name()]

    if name == "v2_ppyoloe_s":  # its random weights were scaled for ImageNet's normalisation
        steps = ModelFile(exported("v2_picodet_s")).card.preprocess
        steps = card.preprocess.model_copy(update={"mean": steps.mean, "std": steps.std})
        file.card = card = card.model_copy(update={"preprocess": steps})
    detector = deploy.Detector(file, "CPU", 0, "f32", tune=False)
    found = detector.predict(photo)
    inputs, placement = graph_inputs(photo, card)
    rows = session_of(file.path).run(None, inputs)[0]
    assert len(found) > 20
    expected = detections_from(Rows.unpack(rows), card, placement, 0)
    # Where a full list ends among scores of 1, the last bit of a runtime's sigmoid picks the boxes.
    lengths = frozenset(s.suppression.keep_top_k for s in card.stages if isinstance(s, Nms))
    pairing = pair(found, expected, NmsLimits(lengths))
    assert len(found) == len(expected) and not pairing.missed
    assert (found.confidence[pairing.ours.is_excused] == 1).all()
    assert (np.diff(found.confidence) <= 0).all()
    assert found.names == [card.labels[i] for i in found.class_id]

    exact = Request.infer

    def rounded(request, is_device):
        outputs = exact(request, is_device)
        return [x.astype(np.float16).astype(x.dtype) for x in outputs] if is_device else outputs

    monkeypatch.setattr(Request, "infer", rounded)
    keep_host_apart(monkeypatch)
    coarse = deploy.Detector(file, "CPU", 0, "f32", tune=False).predict(photo)
    # Rounding can reorder near ties, so a few boxes give way to others; the rest must not move.
    gaps = np.abs(found.xyxy[:, None] - coarse.xyxy).max(-1)
    is_same_box = (found.class_id[:, None] == coarse.class_id) & (gaps < 4)
    is_same_box &= np.abs(found.confidence[:, None] - coarse.confidence) < 0.01
    moves = np.where(is_same_box, gaps, np.inf).min(1)
    assert np.isfinite(moves).mean() >= 0.9
    assert moves[np.isfinite(moves)].max() <= 1


def test_text_orientation_needs_no_flags(shared_model):
    folder = shared_model("trained_pplcnet_textline_json")
    classifier, picture = deploy.load(folder), decode(folder / "5ghz.jpg")
    assert classifier.predict(picture).names[0] == "0_degree"
    assert classifier.predict(picture[::-1, ::-1]).names[0] == "180_degree"


def test_human_segmenter_marks_the_skier(shared, shared_model):
    found = deploy.load(shared_model("trained_humanseg_lite")).predict(
        shared / "coco/val/000000000785.jpg"
    )
    assert found.mask.shape == (425, 640)
    assert found.mask.mean() == pytest.approx(0.105, abs=0.002)


@pytest.mark.parametrize("name", ["v2_embedding", "v3_embedding"])
def test_embeddings_have_unit_length(name, exported, photo):
    vector = deploy.Embedder(exported(name), precision="f32").predict(photo).vector
    assert vector.shape == (128,)
    assert np.linalg.norm(vector) == pytest.approx(1, abs=1e-5)


def test_r_cnn_takes_pictures_of_any_shape(exported, photo):
    detector = deploy.Detector(exported("v2_faster_rcnn_fpn"), "CPU", 0, "f32", tune=False)
    for picture in (photo.transpose(1, 0, 2), photo[:1, :1], np.tile(photo[:10], (1, 16, 1))):
        found = detector.predict(picture)
        assert (found.class_id >= 0).all() and (found.confidence > 0).all()
        assert (found.xyxy >= 0).all() and (found.xyxy <= np.tile(picture.shape[1::-1], 2)).all()
