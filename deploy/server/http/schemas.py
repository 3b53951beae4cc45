"""The bodies of answers, as OpenAPI describes them."""

from typing import Any

from pydantic import BaseModel, Field


class Entry(BaseModel, extra="allow"):
    """An object, a class, an embedding, a pose or a raw output, by the model's task."""

    label: str | None = None
    class_id: int | None = None
    score: float | None = None
    box: list[float] | None = Field(None, description="Left, top, right, bottom, in pixels.")
    corners: list[list[float]] | None = Field(None, description="A rotated box's four x, y.")
    mask: dict[str, Any] | None = Field(None, description="COCO's RLE: size and counts.")
    keypoints: list[list[float]] | None = Field(None, description="x, y, score for each joint.")
    share: float | None = Field(None, description="The class's share of the pixels.")
    track: int | None = None
    vector: list[float] | None = None


class Answer(BaseModel):
    source: str
    frame: int | None = Field(None, description="The number of a live frame.")
    time: str | None = Field(None, description="When a live frame arrived.")
    width: int
    height: int
    mask: str | None = Field(None, description="With mask=true: a PNG of class ids, as a data URL.")
    colours: dict[int, str] | None = Field(None, description="With draw=true: by class id.")
    drawing: str | None = Field(None, description="With draw=true: a JPEG, as a data URL.")
    results: list[Entry]


class Problem(BaseModel):
    error: str
