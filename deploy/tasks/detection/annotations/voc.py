"""Pascal VOC XML: a folder of it, or one file."""

import math
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from deploy.errors import InputError
from deploy.tasks.base.labelled import by_stem, paired, plain_name
from deploy.tasks.detection.annotations.truth import Box, BoxTruth, stated_size


def read_voc(annotations: Path, images: Path) -> BoxTruth:
    files = (
        by_stem(annotations, ".xml") if annotations.is_dir() else {annotations.stem: annotations}
    )
    pairs = paired(images, files, "Pascal VOC .xml file")
    contents = {picture: _read(file) for picture, file in pairs.items()}
    objects = {picture: found for picture, (found, _) in contents.items()}
    sizes = {picture: size for picture, (_, size) in contents.items() if size}
    # Names are typed anew for each box, so "Cat" and "cat" are one category.
    spellings = {plain_name(name): name for found in objects.values() for name, _ in found}
    places = {name: place for place, name in enumerate(sorted(spellings))}
    boxes = {
        picture: [replace(box, category=places[plain_name(name)]) for name, box in found]
        for picture, found in objects.items()
    }
    return BoxTruth([spellings[name] for name in places], boxes, sizes)


def _read(file: Path) -> tuple[list[tuple[str, Box]], tuple[float, float] | None]:
    try:
        root = ElementTree.parse(file).getroot()
        if root.tag != "annotation":
            raise ValueError(f"it starts with <{root.tag}>, not <annotation>")
        size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
        return [_object(entry) for entry in root.findall("object")], size
    except (ElementTree.ParseError, ValueError, LookupError, OSError) as error:
        raise InputError(f"{file} is not usable Pascal VOC XML in UTF-8: {error}") from error


def _object(entry: ElementTree.Element) -> tuple[str, Box]:
    if not (name := entry.findtext("name", "").strip()):
        raise ValueError("an object has no name")
    keys = "xmin", "ymin", "xmax", "ymax"
    x1, y1, x2, y2 = (float(entry.findtext(f"bndbox/{key}", f"no {key}")) for key in keys)
    # A box that was dragged up or to the left is saved with its corners swapped by some tools.
    width, height = abs(x2 - x1), abs(y2 - y1)
    if not math.isfinite(width * height):
        raise ValueError(f"a corner of {name!r} is not a number")
    is_hard = entry.findtext("difficult", "").strip().lower() in ("1", "true")
    return name, Box(0, (min(x1, x2), min(y1, y2), width, height), width * height, is_hard)
