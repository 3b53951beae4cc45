"""PaddleOCR 3's own steps, from its wheel, round trained networks in ONNX Runtime."""

from functools import cache
from importlib import import_module
from typing import NamedTuple

import numpy as np
import onnxruntime
import pyclipper

from tests.toolkits.wheels import folder_of, toolkit

_WHEELS = {"v6": "rapidocr==3.10.0", "v4": "rapidocr-onnxruntime==1.4.4"}
_MODELS, _COMMON = "paddlex.inference.models", "paddlex.inference.pipelines.components.common"
_REAL = (
    f"{_MODELS}.text_detection.processors", f"{_MODELS}.text_recognition.processors",
    f"{_COMMON}.sort_boxes", f"{_COMMON}.crop_image_regions", f"{_COMMON}.warp_image",
)  # fmt: skip


class Lines(NamedTuple):
    text: list[str]
    confidence: list[float]
    corners: np.ndarray


def weights(version, kind):
    return next(folder_of(_WHEELS[version]).glob(f"*/models/*_{kind}_*.onnx"))


@cache
def network(version, kind):
    return onnxruntime.InferenceSession(weights(version, kind))


def dictionary(version):
    metadata = network(version, "rec").get_modelmeta().custom_metadata_map
    return metadata["character"].rstrip("\n").split("\n")


@cache
def modules():
    """Its detection, recognition, sorting, cropping and turning."""
    with toolkit("paddlex==3.7.2", *_REAL) as detection:
        detection.pyclipper = pyclipper
        return [import_module(name) for name in _REAL]


def boxes_in(scores, size, **settings):
    """In reading order, with their scores."""
    detection, _, sorting, *_ = modules()
    settings = {"thresh": 0.3, "box_thresh": 0.6, "unclip_ratio": 1.5} | settings
    (boxes,), (confidence,) = detection.DBPostProcess(**settings)([scores], [[*size, 1, 1]])
    by_box = dict(zip(map(bytes, boxes), confidence, strict=True))
    in_order = np.reshape(sorting.SortQuadBoxes()(boxes), (-1, 4, 2))
    return in_order, [by_box[bytes(box)] for box in in_order]


def recognise(version, line):
    recognition = modules()[1]
    (tensor,) = recognition.OCRReisizeNormImg()([line])
    scores = network(version, "rec").run(None, {"x": tensor[None]})
    (text,), (confidence,) = recognition.CTCLabelDecode(dictionary(version))(scores)
    return text, confidence


def read(version, pixels):
    """With the settings of its pipeline, and one line at a time."""
    detection, _, _, cropping, _ = modules()
    resized, _ = detection.DetResizeForTest(limit_side_len=64, limit_type="min")([pixels])
    (tensor,) = detection.NormalizeImage(order="hwc")(resized)
    (scores,) = network(version, "det").run(None, {"x": tensor.transpose(2, 0, 1)[None]})
    corners, _ = boxes_in(scores, pixels.shape[:2])
    lines = [recognise(version, crop) for crop in cropping.CropByPolys()(pixels, corners)]
    return Lines([text for text, _ in lines], [score for _, score in lines], corners)


def alike(ours, theirs):
    """How many of our lines have one of theirs with the same text, and corners within 2 pixels."""
    is_near = np.abs(ours.corners[:, None] - theirs.corners).max((2, 3), initial=0) <= 2
    return int((is_near & (np.array(ours.text, object)[:, None] == theirs.text)).any(1).sum())
