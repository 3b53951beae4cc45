"""Ground truth as people have it: COCO JSON, Pascal VOC XML, class folders and masks."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, ConfigDict, ValidationError

from deploy.card import first_problem
from deploy.errors import InputError
from deploy.files import read_text
from deploy.media.sources import expand, is_picture_file

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Box:
    category: int  # a place in the list of categories
    xywh: tuple[float, float, float, float]
    area: float
    is_crowd: bool  # neither a hit nor a miss


@dataclass
class BoxTruth:
    categories: list[str]
    boxes: dict[Path, list[Box]] = field(default_factory=dict)


def pictures_in(folder: Path) -> list[Path]:
    if not folder.exists():
        raise InputError(f"{folder} does not exist")
    found = [path for path in expand(folder) if is_picture_file(path)]
    if not found:
        raise InputError(f"{folder} holds no pictures")
    return found


class _Entry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


class _Image(_Entry):
    id: int | str
    file_name: str


class _Annotation(_Entry):
    image_id: int | str
    category_id: int
    bbox: tuple[float, float, float, float]
    area: float | None = None
    iscrowd: bool | None = None


class _Category(_Entry):
    id: int
    name: str


class _Coco(_Entry):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def read_boxes(annotations: Path, images: Path) -> BoxTruth:
    """A COCO JSON file, or Pascal VOC XML: a folder of it or one file."""
    if annotations.is_dir() or annotations.suffix.lower() == ".xml":
        return _read_voc(annotations, images)
    try:
        coco = _Coco.model_validate_json(read_text(annotations))
    except ValidationError as error:
        raise InputError(f"{annotations} is not COCO JSON: {first_problem(error)}") from error
    categories = sorted(coco.categories, key=lambda category: category.id)
    places = {category.id: place for place, category in enumerate(categories)}
    paths = {str(image.id): _picture(images, image.file_name) for image in coco.images}
    truth = BoxTruth([c.name for c in categories], {path: [] for path in paths.values()})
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


def _picture(images: Path, name: str) -> Path:
    """Labelling tools often record the folder that the picture once lay in."""
    parts = name.replace("\\", "/").split("/")
    for start in range(len(parts)):
        if ".." not in parts[start:] and (path := images.joinpath(*parts[start:])).is_file():
            return path
    raise InputError(f"the annotations name {name}, which is not in {images}")


def _read_voc(annotations: Path, images: Path) -> BoxTruth:
    files = (
        _by_stem(annotations, ".xml") if annotations.is_dir() else {annotations.stem: annotations}
    )
    pairs = _paired(images, files, "Pascal VOC .xml file")
    objects = {picture: _voc_objects(file) for picture, file in pairs.items()}
    truth = BoxTruth(sorted({name for found in objects.values() for name, _, _ in found}))
    for picture, found in objects.items():
        truth.boxes[picture] = [
            Box(
                truth.categories.index(name),
                (x1, y1, x2 - x1, y2 - y1),
                (x2 - x1) * (y2 - y1),
                is_hard,
            )
            for name, (x1, y1, x2, y2), is_hard in found
        ]
    return truth


def _voc_objects(file: Path) -> list[tuple[str, list[float], bool]]:
    try:
        objects = ElementTree.parse(file).findall("object")
        return [
            (
                entry.findtext("name", "").strip(),
                [
                    float(entry.findtext(f"bndbox/{key}", f"no {key}"))
                    for key in ("xmin", "ymin", "xmax", "ymax")
                ],
                entry.findtext("difficult", "").strip().lower() in ("1", "true"),
            )
            for entry in objects
        ]
    except (ElementTree.ParseError, ValueError, LookupError, OSError) as error:
        raise InputError(f"{file} is not usable Pascal VOC XML in UTF-8: {error}") from error


def _by_stem(folder: Path, *suffixes: str) -> dict[str, Path]:
    """Files by their path in the folder, less the suffix."""
    files = (
        p for p in folder.rglob("*") if p.suffix.lower() in suffixes and not p.name.startswith(".")
    )
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in files}


def _paired(images: Path, files: dict[str, Path], kind: str) -> dict[Path, Path]:
    pictures = pictures_in(images)
    pairs = {
        picture: file
        for picture in pictures
        if (
            file := files.get(picture.relative_to(images).with_suffix("").as_posix())
            or files.get(picture.stem)
        )
    }
    if not pairs:
        raise InputError(f"no picture in {images} has a {kind} of the same name")
    if len(pairs) < len(pictures):
        log.warning(
            "%d of %d pictures have no %s, and are left out.",
            len(pictures) - len(pairs),
            len(pictures),
            kind,
        )
    return pairs


def read_class_folders(images: Path) -> dict[Path, str]:
    """Each picture's class is the folder that it lies in, directly under `images`."""
    classes = {path: path.relative_to(images).parts for path in pictures_in(images)}
    if loose := [path for path, parts in classes.items() if len(parts) < 2]:
        raise InputError(
            f"{loose[0]} is in no class folder. Use one folder a class: {images}/cat/1.jpg"
        )
    return {path: parts[0] for path, parts in classes.items()}


def find_masks(annotations: Path, images: Path) -> dict[Path, Path]:
    return _paired(images, _by_stem(annotations, ".png", ".bmp", ".tif", ".tiff"), "mask")


def read_mask(path: Path) -> NDArray[np.int64]:
    try:
        with Image.open(path, formats=("PNG", "BMP", "TIFF")) as image:
            values = np.asarray(image).astype(np.int64)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read the mask {path}: {error}") from error
    if values.ndim == 3 and (values[..., :3] != values[..., :1]).any():
        raise InputError(f"{path} holds colours, not class ids. Save it as a grey or palette PNG.")
    return values[..., 0] if values.ndim == 3 else values


def match_categories(categories: Sequence[str], labels: Sequence[str]) -> list[int]:
    """The model's class for each category: by name, and the rest by order if counts agree."""
    plain = [_plain(label) for label in labels]
    found: list[int | None] = []
    for name in map(_plain, categories):
        free = (i for i, label in enumerate(plain) if label == name and i not in found)
        found.append(next(free, None))
    unknown = [name for name, match in zip(categories, found, strict=True) if match is None]
    if unknown and len(categories) != len(labels):
        raise InputError(
            f"the model has no class named {', '.join(map(repr, unknown[:5]))}, and its "
            f"{len(labels)} classes cannot be matched in order to {len(categories)} categories. "
            "Export it with --labels that spell them the same way."
        )
    spare = (i for i in range(len(labels)) if i not in found)
    matches = [next(spare) if match is None else match for match in found]
    if unknown:
        example = labels[matches[categories.index(unknown[0])]]
        log.warning(
            "%d category names are not among the model's labels. The counts agree, so they are "
            "matched by order: %r is taken for %r.", len(unknown), unknown[0], example,
        )  # fmt: skip
    return matches


def _plain(name: str) -> str:
    return " ".join(name.replace("_", " ").casefold().split())
