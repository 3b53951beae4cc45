"""Labelled pixels: a mask of class ids, or LabelMe's shapes."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from deploy.errors import InputError
from deploy.evaluation.labels.labelme import read_labelme_file
from deploy.evaluation.labels.matching import plain_name
from deploy.media.pictures.decoding import upright_size

UNLABELLED = 255
MASK_SUFFIXES = (".png", ".bmp", ".tif", ".tiff")


def read_mask(path: Path) -> NDArray[np.int64]:
    try:
        with Image.open(path, formats=("PNG", "BMP", "TIFF")) as image:
            values = np.asarray(image).astype(np.int64)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read the mask {path}: {error}") from error
    if values.ndim == 3 and (values[..., :3] != values[..., :1]).any():
        raise InputError(f"{path} holds colours, not class ids. Save it as a grey or palette PNG.")
    return values[..., 0] if values.ndim == 3 else values


def paint_shapes(path: Path, picture: Path, labels: list[str]) -> NDArray[np.int64]:
    """As LabelMe does: on class 0, each over those before it."""
    content, size = read_labelme_file(path), upright_size(picture)
    if content.width and (content.width, content.height) != size:
        stated = f"{content.width}×{content.height}"
        raise InputError(f"{picture} is {size[0]}×{size[1]}, but {path} labels it at {stated}")
    classes = {"background": 0, "ignore": UNLABELLED} | {
        plain_name(x): i for i, x in enumerate(labels)
    }
    pen = ImageDraw.Draw(mask := Image.new("I", size))
    for shape in content.shapes:
        if (class_id := classes.get(plain_name(shape.label))) is None:
            raise InputError(
                f"{path} has {shape.label!r}, which is not among the model's labels. Export it "
                "with --labels that spell them the same way."
            )
        pen.polygon(np.ravel(np.array(shape.outline)).tolist(), class_id, class_id)
    return np.asarray(mask).astype(np.int64)
