"""What is said of one picture, with its drawing if that is asked for."""

from base64 import b64encode

import cv2
import numpy as np

from deploy.media.pictures import Picture
from deploy.pipelines.records import result_record
from deploy.tasks.base.result import Record, Result

LONGEST_DRAWN_SIDE = 1920


def answer(
    source: str, picture: Picture, result: Result, draw: bool, frame: int | None = None
) -> Record:
    more = {"drawing": _data_url(result.draw(picture))} if draw else {}
    return result_record(source, result, frame, **more)


def _data_url(drawing: np.ndarray) -> str:
    height, width = drawing.shape[:2]
    shrink = LONGEST_DRAWN_SIDE / max(height, width)
    if shrink < 1:
        size = (max(1, round(width * shrink)), max(1, round(height * shrink)))
        drawing = cv2.resize(drawing, size, interpolation=cv2.INTER_AREA)
    _, jpeg = cv2.imencode(".jpg", drawing, [cv2.IMWRITE_JPEG_QUALITY, 85])
    return f"data:image/jpeg;base64,{b64encode(jpeg.tobytes()).decode()}"
