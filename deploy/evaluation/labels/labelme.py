"""LabelMe's JSON, a file for each picture, which X-AnyLabeling writes too."""

from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from deploy.card import first_problem
from deploy.errors import InputError
from deploy.evaluation.labels.ground_truth import GroundTruth, LabelledBox, by_names, stated_size
from deploy.evaluation.labels.matching import paired, plain_name
from deploy.support.files import read_text
from deploy.support.wording import counted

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


class LabelmeFile(BaseModel):
    shapes: list[LabelmeShape]
    width: object = Field(None, alias="imageWidth")
    height: object = Field(None, alias="imageHeight")


def read_labelme_file(file: Path) -> LabelmeFile:
    try:
        content = LabelmeFile.model_validate_json(read_text(file))
    except ValidationError as error:
        raise InputError(f"{file} is not LabelMe's JSON: {first_problem(error)}") from error
    for shape in content.shapes:
        if shape.outline is None:
            raise InputError(
                f"{file}: {shape.label!r} is a {shape.shape_type or 'polygon'} of "
                f"{counted(len(shape.points), 'point')}. "
                "Only rectangles, polygons and circles can be scored."
            )
    return content


def read_labelme(files: dict[str, Path], images: Path) -> GroundTruth:
    contents = {
        k: read_labelme_file(file)
        for k, file in paired(images, files, "LabelMe .json file").items()
    }
    sizes = {
        picture: stated_size(content.width, content.height) for picture, content in contents.items()
    }
    return by_names({picture: _objects(content) for picture, content in contents.items()}, sizes)


def _objects(content: LabelmeFile) -> list[tuple[str, LabelledBox]]:
    """Shapes of one label and one group are parts of one object."""
    groups: dict[object, list[LabelmeShape]] = defaultdict(list)
    for place, shape in enumerate(content.shapes):
        if not (shape.is_ignored or shape.is_background):
            groups[place if shape.group_id is None else (shape.label, shape.group_id)].append(shape)
    return [(parts[0].label, _box(parts)) for parts in groups.values()]


def _box(parts: list[LabelmeShape]) -> LabelledBox:
    outlines = [np.array(part.outline, np.float32) for part in parts]
    points = np.vstack(outlines)
    (x, y), (width, height) = points.min(0).tolist(), np.ptp(points, axis=0).tolist()
    is_outlined = all(part.shape_type != "rectangle" for part in parts)
    polygons = [outline.ravel().tolist() for outline in outlines] if is_outlined else None
    return LabelledBox(
        0, (x, y, width, height), sum(map(cv2.contourArea, outlines)), False, polygons
    )
