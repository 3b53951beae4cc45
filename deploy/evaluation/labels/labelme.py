"""LabelMe's JSON, a file for each picture, which also X-AnyLabeling writes."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from deploy.card import first_problem
from deploy.errors import InputError
from deploy.evaluation.labels.pairing import plain_name
from deploy.support.files import read_text

_CIRCLE = np.linspace(0, 2 * np.pi, 64, endpoint=False)


class LabelmeShape(BaseModel):
    model_config = ConfigDict(
        coerce_numbers_to_str=True, allow_inf_nan=False, str_strip_whitespace=True
    )

    label: str = Field(min_length=1)
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | None = None

    @property
    def is_ignored(self) -> bool:
        """By LabelMe's own convention."""
        return self.label == "__ignore__"

    @property
    def is_background(self) -> bool:
        return plain_name(self.label) == "background"

    @property
    def outline(self) -> np.ndarray | None:
        """None for what encloses nothing, such as a line."""
        points = np.array(self.points)
        match self.shape_type or "polygon", len(points):
            case "rectangle", 2:
                return points.ravel()[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2)
            case "circle", 2:
                radius = np.linalg.norm(points[1] - points[0])
                return points[0] + radius * np.column_stack([np.cos(_CIRCLE), np.sin(_CIRCLE)])
            case "polygon" | "rectangle" | "rotation" | "oriented_rectangle", count if count > 2:
                return points
        return None


class Page(BaseModel):
    shapes: list[LabelmeShape]
    width: object = Field(None, alias="imageWidth")
    height: object = Field(None, alias="imageHeight")


def read_page(file: Path) -> Page:
    try:
        page = Page.model_validate_json(read_text(file))
    except ValidationError as error:
        raise InputError(f"{file} is not LabelMe's JSON: {first_problem(error)}") from error
    for shape in page.shapes:
        if shape.outline is None:
            raise InputError(
                f"{file}: {shape.label!r} is a {shape.shape_type} of {len(shape.points)} points. "
                "Only rectangles, polygons and circles can be scored."
            )
    return page
