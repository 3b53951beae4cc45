"""COCO's way of scoring, for boxes, rotated boxes, masks and keypoints."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from deploy.errors import InputError
from deploy.evaluation.labels.ground_truth import GroundTruth
from deploy.evaluation.metrics.base import mean_defined
from deploy.geometry import polygons
from deploy.media.pictures.decoding import upright_size
from deploy.support.extras import require

CocoEntry = dict[str, Any]


def entry(image: int, category: int, box: list[float], area: float, **more: Any) -> CocoEntry:
    return {
        "image_id": image,
        "category_id": category,
        "bbox": box,
        "area": area,
        "iscrowd": 0,
    } | more


def check_sizes(ground_truth: GroundTruth, annotations: Path) -> None:
    for picture, stated in ground_truth.sizes.items():
        if (size := upright_size(picture)) != stated:
            cause = "turned, as by its EXIF tag," if size == stated[::-1] else "resized or cropped"
            raise InputError(
                f"{picture} is {size[0]}×{size[1]}, but {annotations} labels it at "
                f"{stated[0]:g}×{stated[1]:g}. It was {cause} after labelling, so its boxes would "
                "not fit. Use the pictures as they were labelled, or convert the labels too."
            )


def _rotated_iou(expected: list[CocoEntry], found: list[CocoEntry]) -> Callable[[int, int], Any]:
    """For a picture and a category: a row for each box, from the surest, and a column a label."""
    labels: dict[tuple[int, ...], list[CocoEntry]] = defaultdict(list)
    boxes: dict[tuple[int, ...], list[CocoEntry]] = defaultdict(list)
    for groups, entries in (labels, expected), (boxes, sorted(found, key=lambda x: -x["score"])):
        for each in entries:
            groups[each["image_id"], each["category_id"]].append(each)

    def table(*key: int) -> Any:
        if key not in labels or key not in boxes:
            return []
        ours, theirs = (np.array([x["corners"] for x in side[key]]) for side in (boxes, labels))
        return polygons.iou_table(ours, theirs, np.array([x["iscrowd"] for x in labels[key]], bool))

    return table


class CocoScorer:
    def __init__(self, ground_truth: GroundTruth) -> None:
        self._coco, self._categories = require("faster_coco_eval", "eval"), ground_truth.categories

    def precision(
        self,
        pictures: Sequence[Path],
        expected: list[CocoEntry],
        found: list[CocoEntry],
        kind: str,
        sigmas: list[float] | None = None,
    ) -> np.ndarray:
        """By overlap, recall, category and size. An entry's picture is a place in `pictures`."""
        images: list[CocoEntry] = [{"id": image} for image in range(len(pictures))]
        for image, picture in zip(images, pictures if kind == "segm" else (), strict=False):
            image["width"], image["height"] = upright_size(picture)
        sets = (self._dataset(images, entries) for entries in (expected, found))
        is_rotated = kind == "rotated"  # the entries have `corners`
        run = self._coco.COCOeval_faster(
            *sets, "bbox" if is_rotated else kind, kpt_oks_sigmas=sigmas
        )
        if is_rotated:
            run.computeIoU = _rotated_iou(expected, found)
            # An aerial picture often holds more than the 100 objects of a class that COCO counts.
            run.params.maxDets = [max(len(found), 1)]
        run.evaluate()
        run.accumulate()
        return np.asarray(run.eval["precision"][..., -1])  # with the most objects for a picture

    def points_of(self, mask: Any) -> np.ndarray:
        """Rows of x and y that outline a mask in either of COCO's forms."""
        if isinstance(mask, list):
            return np.concatenate([np.reshape(x[: len(x) // 2 * 2], (-1, 2)) for x in mask])
        coder = require("faster_coco_eval.core.mask", "eval")
        runs = mask if isinstance(mask["counts"], str) else coder.frPyObjects(mask, *mask["size"])
        pixels = np.argwhere(coder.decode(runs))[:, ::-1]
        return np.concatenate([pixels + corner for corner in np.ndindex(2, 2)])

    def by_class(
        self, precision: np.ndarray, prefix: str = ""
    ) -> dict[str, dict[str, float | None]]:
        return {
            name: {
                f"{prefix}AP": mean_defined(precision[:, :, i, 0]),
                f"{prefix}AP50": mean_defined(precision[0, :, i, 0]),
            }
            for i, name in enumerate(self._categories)
        }

    def _dataset(self, images: list[CocoEntry], entries: Iterable[CocoEntry]) -> Any:
        return self._coco.COCO(
            {
                "images": images,
                "categories": [{"id": i} for i in range(len(self._categories))],
                "annotations": [each | {"id": number} for number, each in enumerate(entries, 1)],
            }
        )
