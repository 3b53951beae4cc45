"""OpenCV's decoder gives Pillow's pixels, and a reduced decode keeps the picture's coordinates."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

import deploy
from deploy.media.canvas import place
from deploy.media.pictures.decoding import decode
from deploy.media.pictures.memory_use import bytes_waiting
from deploy.media.pictures.opencv import Encoded, Reduced
from deploy.tasks.base import batching
from deploy.tasks.base.predictor import runner_of
from tests.helpers import run_deploy

SAVED = [
    ("JPEG", "RGB", {}),
    ("JPEG", "RGB", {"subsampling": 1, "progressive": True}),
    ("JPEG", "RGB", {"subsampling": 0, "keep_rgb": True}),
    ("JPEG", "L", {"restart_marker_rows": 1}),
    ("WEBP", "RGB", {}),
    ("WEBP", "RGB", {"lossless": True}),
    ("BMP", "RGB", {}),
    ("PNG", "RGB", {}),
    ("JPEG", "CMYK", {}),
]


def saved(image, kind, orientation=1, **options):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    image.save(file, kind, exif=exif, **options)
    return file.getvalue()


@pytest.mark.parametrize(("kind", "mode", "options"), SAVED)
@pytest.mark.parametrize("orientation", range(10))
def test_the_pixels_are_pillows(kind, mode, options, orientation, scene):
    size = np.random.default_rng(orientation).integers(1, 500, 2).tolist()
    content = saved(Image.open(scene).resize(size).convert(mode), kind, orientation, **options)
    is_quick = Encoded.of(Image.open(io.BytesIO(content))) is not None
    assert is_quick == (kind != "PNG" and mode != "CMYK")
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGB")
    np.testing.assert_array_equal(decode(content)[..., ::-1], expected)


def test_a_cut_jpeg_is_refused_though_its_thumbnail_ends(scene):
    image = Image.open(scene)
    content = saved(image, "JPEG", comment=saved(image.resize((32, 32)), "JPEG"))
    np.testing.assert_array_equal(decode(content + b"a phone's trailer"), decode(content))
    with pytest.raises(deploy.InputError, match="truncated"):
        decode(content[: len(content) * 3 // 4])


@pytest.fixture(scope="module")
def detectors(demo_onnx):
    return [deploy.Detector(demo_onnx, "CPU", 0.5, "f32", reduced_decode=x) for x in (False, True)]


@pytest.mark.parametrize(("orientation", "turn"), [(1, 0), (6, 90), (3, 180)])
@pytest.mark.parametrize("divisor", [1, 2, 4, 8])
def test_a_reduced_decode_keeps_the_pictures_coordinates(
    orientation, turn, divisor, detectors, scene
):
    whole, reducing = detectors
    height, width = (side * divisor + 3 for side in whole.card.preprocess.size)
    image = Image.open(scene).resize((width + 150, height)).rotate(turn, expand=True)
    content = saved(image, "JPEG", orientation, quality=95)
    picture = runner_of(reducing).decode_for_network(content)
    assert isinstance(picture, Reduced) == (divisor > 1)
    assert len(getattr(picture, "pixels", picture)) == -(-height // divisor)

    steps = whole.card.preprocess
    ours, theirs = np.empty((2, *steps.size, 3), np.uint8)
    placed, right = place(picture, ours, steps), place(decode(content), theirs, steps)
    assert placed[:3] == right[:3] and placed.scale == pytest.approx(right.scale)
    assert cv2.absdiff(ours, theirs).mean() < 6

    small = whole.predict(pixels := getattr(picture, "pixels", picture))
    enlarging = np.tile(np.divide(right.picture, pixels.shape[:2])[::-1], 2)
    for found in (reducing.predict(content), *reducing.stream([content])):
        assert found.names == small.names != []
        np.testing.assert_allclose(found.xyxy, small.xyxy * enlarging, atol=divisor)
    np.testing.assert_array_equal(found.draw(picture), found.draw(content))


def test_what_is_saved_has_the_pictures_own_size(demo_onnx, scene, tmp_path):
    Image.open(scene).resize((2000, 1500)).save(tmp_path / "a.jpg")
    run_deploy(
        "predict", demo_onnx, tmp_path / "a.jpg", "--reduced-decode", "--save", tmp_path / "out"
    )
    assert cv2.imread(str(tmp_path / "out/a.jpg")).shape == (1500, 2000, 3)


def test_tiles_and_a_reduced_decode_are_refused_together(demo_onnx):
    with pytest.raises(deploy.ConfigError, match="Choose one"):
        deploy.load(demo_onnx, tile=True, reduced_decode=True)


def test_large_pictures_are_not_read_far_ahead(monkeypatch):
    content = saved(Image.new("RGB", (300, 200)), "JPEG")
    monkeypatch.setattr(batching, "MOST_BYTES_IN_FLIGHT", 2.5 * bytes_waiting(content))
    submitted, ahead = [], []
    submit = batching.ThreadPoolExecutor.submit

    def never_early(pool, *job):
        submitted.append(future := submit(pool, *job))
        future.done = lambda: False
        return future

    monkeypatch.setattr(batching.ThreadPoolExecutor, "submit", never_early)
    for taken, _ in enumerate(batching.in_parallel(decode, [content] * 9, 4, True, bytes_waiting)):
        ahead.append(len(submitted) - taken)
    assert len(ahead) == 9 and max(ahead) == 2
    assert bytes_waiting(b"broken") == bytes_waiting("missing.jpg") == bytes_waiting(None) == 0
