"""The body of an answer, and its description for OpenAPI."""

from base64 import b64encode

import cv2
import numpy as np
from pydantic import BaseModel, Field

from deploy.media.json_lines import result_line
from deploy.results import Result

LONGEST_DRAWN_SIDE = 1920


class Entry(BaseModel):
    """An object, a class, a class of pixels or an embedding, by the model's task."""

    label: str | None = None
    class_id: int | None = None
    score: float | None = None
    box: list[float] | None = Field(None, description="Left, top, right, bottom, in pixels.")
    share: float | None = Field(None, description="The class's share of the pixels.")
    vector: list[float] | None = None


class Answer(BaseModel):
    source: str
    frame: int | None = Field(None, description="The number of a live frame.")
    drawing: str | None = Field(None, description="With draw=true: a JPEG, as a data URL.")
    results: list[Entry]


class Problem(BaseModel):
    error: str


def answer(
    source: str, picture: np.ndarray, result: Result, draw: bool, frame: int | None = None
) -> str:
    more = {"drawing": _data_url(result.draw(picture))} if draw else {}
    return result_line(source, result.to_json(), frame, **more) + "\n"


def _data_url(drawing: np.ndarray) -> str:
    height, width = drawing.shape[:2]
    shrink = LONGEST_DRAWN_SIDE / max(height, width)
    if shrink < 1:
        size = (max(1, round(width * shrink)), max(1, round(height * shrink)))
        drawing = cv2.resize(drawing, size, interpolation=cv2.INTER_AREA)
    _, jpeg = cv2.imencode(".jpg", drawing, [cv2.IMWRITE_JPEG_QUALITY, 85])
    return f"data:image/jpeg;base64,{b64encode(jpeg.tobytes()).decode()}"
