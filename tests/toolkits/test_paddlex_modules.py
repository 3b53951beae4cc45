"""Each of PaddleX 3's modules is read by its own rule, or refused."""

from copy import deepcopy
from importlib import import_module

import numpy as np
import paddle
import pytest
import yaml
from paddle import nn
from scipy import ndimage

import deploy
from deploy.converter.configs import paddlex
from deploy.evaluation.verify import verify
from tests.paddle_programs import save_network
from tests.toolkits.ours import recipe_of
from tests.toolkits.theirs import run_paddlex_3
from tests.toolkits.wheels import folder_of

READ = [
    "doc_text_orientation", "face_detection", "face_feature", "human_detection",
    "image_anomaly_detection", "image_classification", "image_feature",
    "image_multilabel_classification", "instance_segmentation", "keypoint_detection",
    "layout_analysis", "layout_detection", "mainbody_detection", "object_detection",
    "pedestrian_attribute_recognition", "rotated_object_detection", "seal_text_detection",
    "semantic_segmentation", "small_object_detection", "table_cells_detection",
    "table_classification", "text_detection", "text_recognition", "textline_orientation",
    "vehicle_attribute_recognition", "vehicle_detection",
]  # fmt: skip
STFPM = {
    "Global": {"model_name": "STFPM"},
    "Deploy": {"transforms": [{"type": "Resize", "target_size": [72, 40]}, {"type": "Normalize"}]},
}


def test_every_model_of_another_module_is_refused_by_name():
    paths = list(folder_of("paddlex==3.7.2").glob("paddlex/configs/modules/*/*.y*ml"))
    refused = {x.stem for x in paths if paddlex.refusal({"Global": {"model_name": x.stem}})}
    assert refused == {x.stem for x in paths if x.parent.name not in READ}
    assert len(refused) > 40


@pytest.mark.parametrize(
    ("name", "layout"),
    [("SLANet", {"Preprocess": [{"type": "Resize", "target_size": 800}]}), ("UVDoc", {})],
)
def test_a_refusal_does_not_depend_on_the_layout(name, layout, tmp_path):
    (problem,) = recipe_of({"Global": {"model_name": name}} | layout, tmp_path).problems
    assert problem.startswith(f"{name} is PaddleX's model for")


class Distance(nn.Layer):
    """From mid-grey. Like STFPM's map, it is never negative."""

    def forward(self, x):
        return paddle.sum(x * x, 1, keepdim=True)


class Morphology:
    """The two functions that PaddleX takes from scikit-image, which builds them on SciPy."""

    @staticmethod
    def disk(radius):
        return np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius

    @staticmethod
    def opening(image, footprint):
        return ndimage.grey_opening(image, footprint=footprint)


def test_an_anomaly_map_gives_paddlexs_mask(tmp_path):
    picture = np.full((80, 288, 3), 128, np.uint8)
    picture[:36, :70], picture[40:70, 100:180] = 140, 133  # just above 0.01, and below
    picture[30:, 200:260], picture[50:56, 20:80] = 0, 255  # a blot, and a scratch that is too thin

    def network(x):
        processors = import_module("paddlex.inference.models.anomaly_detection.processors")
        processors.morphology = Morphology
        return [(x[0] ** 2).sum(1, keepdims=True)]

    theirs = run_paddlex_3(deepcopy(STFPM), picture, network)["pred"][0][0] > 0
    assert theirs[5, 5] and theirs[30, 57] and not (theirs[27, 35] or theirs[26, 12])

    save_network(Distance, {"x": [None, 3, None, None]}, folder := tmp_path / "model", "json")
    (folder / "inference.yml").write_text(yaml.safe_dump(STFPM))
    path = deploy.export(folder, tmp_path / "a.onnx")
    assert verify(path, folder).passed
    renamed = deploy.export(path, tmp_path / "b.onnx", config="segmenter")
    for model in (path, renamed):
        found = deploy.load(model, precision="f32", tune=False).predict(picture)
        assert np.array_equal(found.mask, theirs.repeat(2, 0).repeat(4, 1))
        assert found.labels == ["background", "anomaly"]
