"""PaddleOCR's label files: a picture's name, a tab, and then its lines as JSON or its one text."""

from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError

from deploy.card import first_problem
from deploy.errors import InputError
from deploy.evaluation.labels.matching import picture_named
from deploy.support.files import read_text

FORMATS = "PaddleOCR's Label.txt, or for a recogniser a list of pictures with their text"
_ILLEGIBLE = ("###", "*")
_Point = tuple[
    Annotated[FiniteFloat, Field(ge=-1e6, le=1e6)], Annotated[FiniteFloat, Field(ge=-1e6, le=1e6)]
]


class LabelledLine(BaseModel):
    transcription: str
    points: Annotated[list[_Point], Field(min_length=3)] | None  # None: it is the whole picture

    @property
    def is_legible(self) -> bool:
        return self.points is None or self.transcription not in _ILLEGIBLE

    @property
    def outline(self) -> np.ndarray:
        return np.array(self.points, np.float32)


def read_lines(path: Path, images: Path) -> dict[Path, list[LabelledLine]]:
    path, lines = path / "Label.txt" if path.is_dir() else path, {}
    rows = [(number, x) for number, x in enumerate(read_text(path).split("\n"), 1) if x.strip()]
    # A line of text may start with a bracket too, but not every one of a file.
    has_boxes = all(row.partition("\t")[2].lstrip().startswith("[") for _, row in rows)
    for number, row in rows:
        name, tab, rest = row.partition("\t")
        if not tab:
            raise InputError(f"{path}, line {number}: a tab must follow the picture's name")
        if (picture := picture_named(images, name.strip())) in lines:
            raise InputError(f"{path}, line {number}: {name} is named twice")
        if not has_boxes and '"points"' in rest:
            raise InputError(f"{path}, line {number} lists boxes, but other lines do not")
        try:
            lines[picture] = (
                TypeAdapter(list[LabelledLine]).validate_json(rest)
                if has_boxes
                else [LabelledLine(transcription=rest, points=None)]
            )
        except ValidationError as error:
            raise InputError(f"{path}, line {number}: {first_problem(error)}") from error
    if not any(line.is_legible for own in lines.values() for line in own):
        raise InputError(f"{path} holds no text")
    return lines
