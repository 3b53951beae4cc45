"""Pascal VOC XML."""

import math
from pathlib import Path
from xml.etree import ElementTree

from deploy.errors import InputError
from deploy.evaluation.labels.ground_truth import GroundTruth, LabelledBox, by_names, stated_size
from deploy.evaluation.labels.matching import paired


def read_voc(files: dict[str, Path], images: Path) -> GroundTruth:
    contents = {k: _read(file) for k, file in paired(images, files, "Pascal VOC .xml file").items()}
    objects = {picture: found for picture, (found, _) in contents.items()}
    return by_names(objects, {picture: size for picture, (_, size) in contents.items()})


def _read(file: Path) -> tuple[list[tuple[str, LabelledBox]], tuple[float, float] | None]:
    try:
        root = ElementTree.parse(file).getroot()
        if root.tag != "annotation":
            raise ValueError(f"it starts with <{root.tag}>, not <annotation>")
        size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
        return [_object(entry) for entry in root.findall("object")], size
    except (ElementTree.ParseError, ValueError, LookupError, OSError) as error:
        raise InputError(f"{file} is not usable Pascal VOC XML in UTF-8: {error}") from error


def _object(entry: ElementTree.Element) -> tuple[str, LabelledBox]:
    if not (name := entry.findtext("name", "").strip()):
        raise ValueError("an object has no name")
    keys = "xmin", "ymin", "xmax", "ymax"
    x1, y1, x2, y2 = (float(entry.findtext(f"bndbox/{key}", f"no {key}")) for key in keys)
    # A box that was dragged up or to the left is saved with its corners swapped by some tools.
    width, height = abs(x2 - x1), abs(y2 - y1)
    if not math.isfinite(width * height):
        raise ValueError(f"a corner of {name!r} is not a number")
    is_hard = entry.findtext("difficult", "").strip().lower() in ("1", "true")
    return name, LabelledBox(0, (min(x1, x2), min(y1, y2), width, height), width * height, is_hard)
