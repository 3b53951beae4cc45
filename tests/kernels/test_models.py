"""Real networks give the same results with every kernel in them as with none."""

import numpy as np
import pytest

import deploy
from deploy.backend.compile.networks import Networks
from deploy.backend.compile.tuner import tune
from deploy.backend.devices.settings import F32
from deploy.backend.graph.editing import fold_constants
from deploy.backend.model_file import ModelFile
from deploy.tasks.base.predictor import runner_of
from tests.helpers import assert_same_rows, rows_of


@pytest.mark.parametrize(
    ("name", "rewrite"),
    [
        ("trained_yolov3_coco", "depthwise block"),
        ("v2_yolov3_mobilenet", "Winograd"),
        ("v2_picodet_s", "one product"),
        ("trained_humanseg_lite", "argmax"),
        ("v2_ppliteseg", "argmax"),
        ("v2_deeplabv3p", "Winograd"),
        ("v1_mobilenetv2", "depthwise block"),
    ],
)
def test_tuned_and_untuned_agree(name, rewrite, exported, shared, kernels, uncached):
    tuned, plain = (deploy.load(exported(name), "CPU", None, "f32", tune=x) for x in (True, False))
    assert rewrite in tuned.tuning
    photo = shared / "coco/val/000000000139.jpg"
    found, expected = (
        each.predict(photo, runner_of(each).threshold_for_all) for each in (tuned, plain)
    )
    if tuned.task == "detection":
        assert_same_rows(rows_of(found), rows_of(expected))
    elif tuned.task == "segmentation":
        assert (found.mask == expected.mask).mean() > 0.999
    else:
        np.testing.assert_allclose(found.confidence, expected.confidence, atol=1e-5)


def test_branches_with_their_own_normalising_stay_channels_last(exported, kernels):
    """A Transpose between each two layers would make this recogniser slower than untuned."""
    (graph,) = Networks(ModelFile(exported("v3_ppocrv5_rec")), "CPU", True, None).graphs().values()
    fold_constants(tuned := tune(graph, F32).graph)
    kinds = [node.get_type_name() for node in tuned.get_ops()]
    assert kinds.count("Transpose") < 15
