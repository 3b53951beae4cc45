"""mIoU, from a folder of masks."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from deploy.errors import InputError
from deploy.tasks.base.labelled import by_stem, paired
from deploy.tasks.base.metric import Accuracy, Metric, mean_defined, required
from deploy.tasks.base.result import names_of
from deploy.tasks.segmentation.result import Mask

_IGNORED_PIXEL = 255
_SUFFIXES = (".png", ".bmp", ".tif", ".tiff")


class MaskMetric(Metric):
    def __init__(self, images: Path, annotations: Path | None, labels: list[str]) -> None:
        annotations = required(annotations, "a folder of masks")
        self._masks = paired(images, by_stem(annotations, *_SUFFIXES), "mask")
        self._labels = labels
        self.pictures = list(self._masks)

    def score(self, results: Iterable[Mask]) -> Accuracy:
        count = len(self._labels) or _IGNORED_PIXEL
        confusion, has_foreground = np.zeros(count * count, np.int64), False
        for picture, result in zip(self.pictures, results, strict=True):
            path = self._masks[picture]
            expected = _read_mask(path)
            if expected.shape != result.mask.shape:
                raise InputError(
                    f"{path} is {expected.shape}, but its picture is {result.mask.shape}"
                )
            known = (expected != _IGNORED_PIXEL) | (count > _IGNORED_PIXEL)
            if (largest := expected[known].max(initial=0)) >= count:
                raise InputError(f"{path} holds class {largest}, but the model has {count} classes")
            has_foreground |= largest > 0
            confusion += np.bincount(
                expected[known] * count + result.mask[known], minlength=count**2
            )
        if not has_foreground:
            raise InputError(
                "the masks hold only 0 and 255, and 255 means unlabelled. Use class ids: 0, 1, …"
            )

        table = confusion.reshape(count, count)
        hits, union = table.diagonal(), table.sum(0) + table.sum(1) - table.diagonal()
        iou = np.where(union > 0, hits / np.maximum(union, 1), -1)
        names = names_of(self._labels, np.arange(count))
        by_class = {
            name: {"IoU": mean_defined(value)}
            for name, value in zip(names, iou, strict=True)
            if value >= 0
        }
        overall = {"mIoU": mean_defined(iou), "pixel_accuracy": float(hits.sum() / table.sum())}
        return Accuracy(overall, by_class, len(self.pictures))


def _read_mask(path: Path) -> NDArray[np.int64]:
    try:
        with Image.open(path, formats=("PNG", "BMP", "TIFF")) as image:
            values = np.asarray(image).astype(np.int64)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read the mask {path}: {error}") from error
    if values.ndim == 3 and (values[..., :3] != values[..., :1]).any():
        raise InputError(f"{path} holds colours, not class ids. Save it as a grey or palette PNG.")
    return values[..., 0] if values.ndim == 3 else values
