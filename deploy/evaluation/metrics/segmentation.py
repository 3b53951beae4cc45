"""A segmenter's mean IoU and pixel accuracy."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np

from deploy.errors import InputError
from deploy.evaluation.labels.masks import MASK_SUFFIXES, UNLABELLED, paint_shapes, read_mask
from deploy.evaluation.labels.matching import by_stem, paired
from deploy.evaluation.metrics.base import Accuracy, Metric, mean_defined, required
from deploy.evaluation.metrics.resampling import Ratios
from deploy.support.wording import counted
from deploy.tasks.base.result import names_of
from deploy.tasks.segmentation import Mask


class MaskMetric(Metric):
    def __init__(self, images: Path, annotations: Path | None, labels: list[str]) -> None:
        annotations = required(annotations, "a folder of masks, or of LabelMe JSON")
        masks, shapes = by_stem(annotations, *MASK_SUFFIXES), by_stem(annotations, ".json")
        # LabelMe saves beside the pictures, which are then no masks.
        is_beside = shapes and annotations.resolve() == images.resolve()
        self._files = paired(images, shapes if is_beside else shapes | masks, "mask")
        self._labels, self._count = labels, len(labels) or UNLABELLED
        self.pictures = list(self._files)
        # Were 255 unlabelled in these, no pixel would be of the second class.
        self._is_black_and_white = self._count == 2 and all(
            x.suffix.lower() in MASK_SUFFIXES and np.isin(read_mask(x), (0, UNLABELLED)).all()
            for x in self._files.values()
        )

    def ground_truth(self, picture: Path) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's class, and whether it has one."""
        path = self._files[picture]
        is_shapes = path.suffix.lower() == ".json"
        classes = paint_shapes(path, picture, self._labels) if is_shapes else read_mask(path)
        if self._is_black_and_white:
            classes //= UNLABELLED
        return classes, (classes != UNLABELLED) | (self._count > UNLABELLED)

    def confusion(self, picture: Path, result: Mask) -> np.ndarray:
        """Pixels, by label and then by prediction."""
        path, count, (expected, known) = (
            self._files[picture],
            self._count,
            self.ground_truth(picture),
        )
        if expected.shape != result.mask.shape:
            sizes = [f"{x.shape[1]}×{x.shape[0]}" for x in (expected, result.mask)]
            raise InputError(f"{path} is {sizes[0]}, but its picture is {sizes[1]}")
        if (largest := expected[known].max(initial=0)) >= count:
            classes = counted(count, "class", "classes")
            raise InputError(f"{path} holds class {largest}, but the model has {classes}")
        pairs = expected[known] * count + result.mask[known]
        return np.bincount(pairs, minlength=count**2).reshape(count, count)

    def outcome(self, picture: Path, result: Mask) -> np.ndarray:
        """For each class: its right pixels, its labelled ones, and its predicted ones."""
        table = self.confusion(picture, result)
        return np.stack([table.diagonal(), table.sum(1), table.sum(0)])

    def total(self, outcomes: Iterable[np.ndarray]) -> Accuracy:
        count, (right, labelled, predicted) = self._count, np.stack(list(outcomes), 1)
        if not labelled[:, 1:].any():
            raise InputError(
                "the masks hold only 0 and 255, and 255 means unlabelled. Use class ids: 0, 1, …"
            )
        unions = labelled + predicted - right
        hits, union = right.sum(0), unions.sum(0)
        iou = np.where(union > 0, hits / np.maximum(union, 1), -1)
        names = names_of(self._labels, np.arange(count))
        by_class = {
            name: {"IoU": mean_defined(value)}
            for name, value in zip(names, iou, strict=True)
            if value >= 0
        }
        overall = {"mIoU": mean_defined(iou), "pixel_accuracy": float(hits.sum() / labelled.sum())}
        by_picture = partial(Ratios, names, right, unions, is_pooled=False)
        return Accuracy(overall, by_class, len(self.pictures), by_picture={"mIoU": by_picture})


METRIC = MaskMetric
