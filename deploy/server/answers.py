"""What is said of one picture, with its drawing and its mask if those are asked for."""

from base64 import b64encode
from collections.abc import Callable

import cv2
import numpy as np

from deploy.errors import ConfigError
from deploy.media.pictures import Pixels
from deploy.media.sources import Frame
from deploy.pipelines.records import result_record
from deploy.server.options import Options
from deploy.tasks.base.result import Record, Result

LONGEST_DRAWN_SIDE = 1920


def answer(
    frame: Frame, result: Result, options: Options, draw: Callable[[], Pixels] | None = None
) -> Record:
    record = result_record(frame, result)
    if options.mask:
        if (png := result.to_png()) is None:
            raise ConfigError("mask is for segmenters. Objects' masks are always in their results.")
        record["mask"] = _data_url("png", png)
    if options.draw:
        record["drawing"] = _data_url("jpeg", _jpeg(draw() if draw else result.draw(frame.picture)))
        record["colours"] = result.colours()
    return record


def _jpeg(drawing: np.ndarray) -> bytes:
    height, width = drawing.shape[:2]
    shrink = LONGEST_DRAWN_SIDE / max(height, width)
    if shrink < 1:
        size = (max(1, round(width * shrink)), max(1, round(height * shrink)))
        drawing = cv2.resize(drawing, size, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", drawing, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"
