"""COCO JSON."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, ValidationError

from deploy.card import first_problem
from deploy.errors import InputError
from deploy.files import read_text
from deploy.tasks.detection.annotations.truth import Box, BoxTruth, stated_size


class _Entry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


class _Image(_Entry):
    id: int | str
    file_name: str
    width: object = None
    height: object = None


class _Annotation(_Entry):
    image_id: int | str
    category_id: int
    bbox: tuple[float, float, NonNegativeFloat, NonNegativeFloat]
    area: float | None = None
    iscrowd: bool | None = None


class _Category(_Entry):
    id: int
    name: str


class _Coco(_Entry):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def read_coco(annotations: Path, images: Path) -> BoxTruth:
    try:
        coco = _Coco.model_validate_json(read_text(annotations))
    except ValidationError as error:
        raise InputError(f"{annotations} is not COCO JSON: {first_problem(error)}") from error
    categories = sorted(coco.categories, key=lambda category: category.id)
    places = {category.id: place for place, category in enumerate(categories)}
    paths = {str(image.id): _picture(images, image.file_name) for image in coco.images}
    _refuse_repeats(annotations, "picture id", [str(image.id) for image in coco.images])
    _refuse_repeats(annotations, "category id", [category.id for category in categories])
    _refuse_repeats(annotations, "picture", paths.values())
    truth = BoxTruth([c.name for c in categories], {path: [] for path in paths.values()})
    for image in coco.images:
        if size := stated_size(image.width, image.height):
            truth.sizes[paths[str(image.id)]] = size
    for entry in coco.annotations:
        if str(entry.image_id) not in paths or entry.category_id not in places:
            raise InputError(
                f"{annotations} has a box for picture {entry.image_id} and category "
                f"{entry.category_id}, but does not list both"
            )
        area = entry.bbox[2] * entry.bbox[3] if entry.area is None else entry.area
        box = Box(places[entry.category_id], entry.bbox, area, bool(entry.iscrowd))
        truth.boxes[paths[str(entry.image_id)]].append(box)
    return truth


def _refuse_repeats(annotations: Path, what: str, listed: Iterable[object]) -> None:
    if repeated := [entry for entry, count in Counter(listed).items() if count > 1]:
        raise InputError(f"{annotations} lists the {what} {repeated[0]} twice")


def _picture(images: Path, name: str) -> Path:
    """Labelling tools often record the folder that the picture once lay in."""
    parts = name.replace("\\", "/").split("/")
    for start in range(len(parts)):
        path = images.joinpath(*parts[start:])
        # Path.is_file would raise on a name that is too long.
        if ".." not in parts[start:] and os.path.isfile(path):  # noqa: PTH113
            return path
    raise InputError(f"the annotations name {name!r}, which is not in {images}")
