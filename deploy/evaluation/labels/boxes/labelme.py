"""LabelMe's shapes as objects."""

from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from deploy.evaluation.labels.boxes.truth import Box, BoxTruth, by_names, stated_size
from deploy.evaluation.labels.labelme import LabelmeShape, Page, read_page
from deploy.evaluation.labels.pairing import paired


def read_labelme(files: dict[str, Path], images: Path) -> BoxTruth:
    pages = {k: read_page(file) for k, file in paired(images, files, "LabelMe .json file").items()}
    sizes = {picture: stated_size(page.width, page.height) for picture, page in pages.items()}
    return by_names({picture: _objects(page) for picture, page in pages.items()}, sizes)


def _objects(page: Page) -> list[tuple[str, Box]]:
    """Shapes of one label and one group are parts of one object."""
    groups: dict[object, list[LabelmeShape]] = defaultdict(list)
    for place, shape in enumerate(page.shapes):
        if not (shape.is_ignored or shape.is_background):
            groups[place if shape.group_id is None else (shape.label, shape.group_id)].append(shape)
    return [(parts[0].label, _box(parts)) for parts in groups.values()]


def _box(parts: list[LabelmeShape]) -> Box:
    outlines = [np.array(part.outline, np.float32) for part in parts]
    (x, y), (width, height) = (
        (points := np.vstack(outlines)).min(0).tolist(),
        np.ptp(points, axis=0).tolist(),
    )
    is_outlined = all(part.shape_type != "rectangle" for part in parts)
    polygons = [outline.ravel().tolist() for outline in outlines] if is_outlined else None
    return Box(0, (x, y, width, height), sum(map(cv2.contourArea, outlines)), False, polygons)
