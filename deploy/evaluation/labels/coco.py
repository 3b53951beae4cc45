"""COCO JSON."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    NonNegativeFloat,
    NonNegativeInt,
    TypeAdapter,
    ValidationError,
)

from deploy.card import first_problem
from deploy.errors import InputError
from deploy.evaluation.labels.ground_truth import GroundTruth, LabelledBox, stated_size
from deploy.evaluation.labels.matching import picture_named
from deploy.media.pictures.decoding import upright_size
from deploy.support.files import read_text


class _Part(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


class _Image(_Part):
    id: int | str
    file_name: str
    width: object = None
    height: object = None


class _Annotation(_Part):
    image_id: int | str
    category_id: int
    bbox: tuple[float, float, NonNegativeFloat, NonNegativeFloat]
    area: float | None = None
    iscrowd: bool | None = None
    segmentation: Any = None  # tools that label only boxes leave anything here
    keypoints: list[float] | None = None


class _Category(_Part):
    id: int
    name: str
    keypoints: list[str] | None = None


class _Coco(_Part):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


class _Runs(_Part):
    size: tuple[int, int]
    counts: list[NonNegativeInt] | Annotated[str, Field(pattern=r"^[0-o]*[0-O]$")]


_Polygon = Annotated[list[FiniteFloat], Field(min_length=6)]


def checked_mask(segmentation: Any, picture: Path) -> Any:
    """The scoring library trusts what it is given."""
    try:
        if not isinstance(segmentation, dict):
            return TypeAdapter(list[_Polygon]).validate_python(segmentation)
        runs = _Runs.model_validate(segmentation)
    except ValidationError as error:
        raise InputError(f"a mask of {picture} is not COCO's: {first_problem(error)}") from error
    width, height = upright_size(picture)
    is_whole = isinstance(runs.counts, str) or sum(runs.counts) == height * width
    if runs.size != (height, width) or not is_whole:
        raise InputError(f"a mask of {picture} does not have its size, {width}×{height}")
    return {"size": [height, width], "counts": runs.counts}


def read_coco(annotations: Path, images: Path) -> GroundTruth:
    try:
        coco = _Coco.model_validate_json(read_text(annotations))
    except ValidationError as error:
        raise InputError(f"{annotations} is not COCO JSON: {first_problem(error)}") from error
    categories = sorted(coco.categories, key=lambda category: category.id)
    places = {category.id: place for place, category in enumerate(categories)}
    paths = {str(image.id): picture_named(images, image.file_name) for image in coco.images}
    _refuse_repeats(annotations, "picture id", [str(image.id) for image in coco.images])
    _refuse_repeats(annotations, "category id", [category.id for category in categories])
    _refuse_repeats(annotations, "picture", paths.values())
    ground_truth = GroundTruth([c.name for c in categories], {path: [] for path in paths.values()})
    ground_truth.joints = next((x.keypoints for x in categories if x.keypoints), [])
    for image in coco.images:
        if size := stated_size(image.width, image.height):
            ground_truth.sizes[paths[str(image.id)]] = size
    for entry in coco.annotations:
        if str(entry.image_id) not in paths or entry.category_id not in places:
            raise InputError(
                f"{annotations} has a box for picture {entry.image_id} and category "
                f"{entry.category_id}, but does not list both"
            )
        area = entry.bbox[2] * entry.bbox[3] if entry.area is None else entry.area
        box = LabelledBox(
            places[entry.category_id],
            entry.bbox,
            area,
            bool(entry.iscrowd),
            entry.segmentation,
            entry.keypoints or [],
        )
        ground_truth.boxes[paths[str(entry.image_id)]].append(box)
    return ground_truth


def _refuse_repeats(annotations: Path, what: str, listed: Iterable[object]) -> None:
    if repeated := [entry for entry, count in Counter(listed).items() if count > 1]:
        raise InputError(f"{annotations} lists the {what} {repeated[0]} twice")
