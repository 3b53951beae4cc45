"""Real networks give the same results with every kernel in them as with none."""

import numpy as np
import pytest

import deploy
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
def test_tuned_and_untuned_agree(name, rewrite, exported, shared, kernels):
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
