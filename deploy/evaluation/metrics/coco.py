"""COCO's way of scoring, for boxes, rotated boxes, masks and keypoints."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from deploy.errors import InputError
from deploy.evaluation.labels.ground_truth import GroundTruth
from deploy.evaluation.metrics.base import mean_defined
from deploy.evaluation.metrics.resampling import AveragePrecision, Matches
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


def _grouped(entries: list[CocoEntry]) -> dict[tuple[int, ...], list[CocoEntry]]:
    groups: dict[tuple[int, ...], list[CocoEntry]] = defaultdict(list)
    for each in entries:
        groups[each["image_id"], each["category_id"]].append(each)
    return groups


def _is_ignored(label: CocoEntry) -> bool:
    return bool(label["iscrowd"]) or label.get("num_keypoints") == 0


def _matched(
    picture: int, scores: list[float], labels: list[CocoEntry], overlaps: Any, least: np.ndarray
) -> Matches:
    """From the surest on, each takes its best free label; an ignored one only for want of any."""
    is_right, is_ignored = np.zeros((2, len(scores), len(least)), bool)
    if scores and labels:
        overlaps, is_free = np.asarray(overlaps), np.ones((len(least), len(labels)), bool)
        counts = ~np.array(list(map(_is_ignored, labels)))
        is_crowd = np.array([label["iscrowd"] for label in labels], bool)
        for row in np.flatnonzero(overlaps[: len(scores)].max(1) >= least[0]):
            offers = (overlaps[row] + counts) * (is_free & (overlaps[row] >= least[:, None]))
            levels = np.flatnonzero(offers.any(1))
            best = len(labels) - 1 - offers[levels, ::-1].argmax(1)  # of equal ones, the last
            is_right[row, levels], is_ignored[row, levels] = counts[best], ~counts[best]
            is_free[levels, best] = is_crowd[best]
    return Matches(np.full(len(scores), picture), np.array(scores, float), is_right, is_ignored)


def _rotated_iou(expected: list[CocoEntry], found: list[CocoEntry]) -> Callable[[int, int], Any]:
    """For a picture and a category: a row for each box, from the surest, and a column a label."""
    labels, boxes = _grouped(expected), _grouped(sorted(found, key=lambda x: -x["score"]))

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
    ) -> tuple[np.ndarray, Callable[[], AveragePrecision]]:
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
        precision = np.asarray(run.eval["precision"][..., -1])  # with the most objects a picture
        return precision, partial(self._by_picture, run, len(pictures), expected, found)

    def _by_picture(
        self, run: Any, pictures: int, expected: list[CocoEntry], found: list[CocoEntry]
    ) -> AveragePrecision:
        """The package keeps its matches to itself, so they are made again from its overlaps."""
        labels, boxes = _grouped(expected), _grouped(sorted(found, key=lambda x: -x["score"]))
        labelled, least = np.zeros((pictures, len(self._categories))), run.params.iouThrs
        for key, own in labels.items():
            labelled[key] = sum(not _is_ignored(label) for label in own)
        parts: list[list[Matches]] = [[_matched(0, [], [], [], least)] for _ in self._categories]
        for key in sorted(boxes):
            scores = [box["score"] for box in boxes[key][: run.params.maxDets[-1]]]
            parts[key[1]].append(_matched(key[0], scores, labels[key], run.ious[key], least))
        matches = (Matches(*map(np.concatenate, zip(*own, strict=True))) for own in parts)
        return AveragePrecision(list(self._categories), labelled, [x.ranked() for x in matches])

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
