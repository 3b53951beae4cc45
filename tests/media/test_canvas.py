"""Pictures reach the network as each toolkit's own steps would bring them."""

import cv2
import numpy as np
import pytest
from PIL import Image

from deploy.backend.runtime.inputs import graph_inputs
from deploy.card import Card, Preprocess
from deploy.media.canvas import place

PICTURE = np.random.default_rng(0).integers(0, 256, (75, 131, 3), np.uint8)
RGB = PICTURE[..., ::-1]
ROLES = {"x": "pixels", "shape": "resized_size", "scale": "scale", "info": "resized_info"}


def padded(picture, value):
    canvas = np.full((64, 64, 3), value, np.float32)
    canvas[: len(picture), : picture.shape[1]] = picture
    return canvas


CASES = {
    "PaddleDetection": (
        {"interpolation": "cubic", "resize_by_factors": True},
        cv2.resize(RGB, None, None, 64 / 131, 64 / 75, cv2.INTER_CUBIC),
    ),
    "PaddleDetection, keep_ratio": (
        {"fit": "pad", "short_side": 32, "long_side": 64, "resize_by_factors": True},
        padded(cv2.resize(RGB, None, None, 32 / 75, 32 / 75), 0),
    ),
    "PaddleX 1.x": (
        {"interpolation": "cubic", "resize_floats": True, "colour": "BGR"},
        cv2.resize(PICTURE.astype("f"), (64, 64), interpolation=cv2.INTER_CUBIC),
    ),
    "PaddleX segmentation": (
        {"fit": "pad", "pad_value": [127.5] * 3},
        padded(cv2.resize(RGB, (64, 37)), 127.5),
    ),
    "PaddleClas": (
        {"fit": "crop", "short_side": 72, "interpolation": "pil_cubic"},
        np.asarray(Image.fromarray(RGB).resize((126, 72), Image.BICUBIC))[4:68, 31:95],
    ),
    "grey": (
        {"colour": "GREY", "mean": [0], "std": [1], "pad_value": [0]},
        cv2.resize(cv2.cvtColor(PICTURE, cv2.COLOR_BGR2GRAY), (64, 64))[..., None],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_pixels(name):
    settings, expected = CASES[name]
    inputs, _ = graph_inputs(
        PICTURE, Card(inputs=ROLES, preprocess=Preprocess(size=(64, 64), **settings))
    )
    np.testing.assert_allclose(inputs["x"][0].transpose(1, 2, 0), expected, atol=1e-3)


def test_sizes_are_those_before_padding():
    steps = Preprocess(size=(64, 64), **CASES["PaddleDetection, keep_ratio"][0])
    inputs, _ = graph_inputs(PICTURE, Card(inputs=ROLES, preprocess=steps))
    assert inputs["shape"].tolist() == [[32, 56]]
    np.testing.assert_allclose([*inputs["scale"][0], inputs["info"][0, 2]], 32 / 75)


@pytest.mark.parametrize("interpolation", ["nearest", "linear", "cubic", "area", "lanczos"])
@pytest.mark.parametrize("seed", range(8))
def test_floats_resized_by_strips_are_those_of_the_whole(interpolation, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    size = rng.integers(20, 200, 2)
    sides = size * 2 if seed == 0 else rng.integers(201, 900, 2)
    picture = rng.integers(0, 256, (*sides, 3), np.uint8)
    steps = Preprocess(
        size=size.tolist(),
        fit=["stretch", "pad"][seed % 2],
        resize_by_factors=seed > 3,
        resize_floats=True,
        interpolation=interpolation,
    )
    whole, by_strips = np.empty((2, *size, 3), np.float32)
    place(picture, whole, steps)
    monkeypatch.setattr("deploy.media.canvas._MOST_FLOATS", 0)
    place(picture, by_strips, steps)
    np.testing.assert_allclose(by_strips, whole, atol=0.001)
