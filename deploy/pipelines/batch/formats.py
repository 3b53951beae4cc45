"""The records of `deploy predict` as a table, as plain text, or as a COCO data set."""

import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from deploy.card import Card
from deploy.errors import ConfigError
from deploy.pipelines.records import json_line
from deploy.pipelines.text_reader import USUAL_THRESHOLD
from deploy.support.spreadsheets import csv_line
from deploy.tasks import runner_class
from deploy.tasks.base.result import SEEN_JOINT, Record, flattened, names_of

log = logging.getLogger(__name__)

_COLUMNS = ("source", "frame", "label", "class_id", "score")


def _is_reported_error(record: Record) -> bool:
    if "error" in record:
        log.error("%s", record["error"])
    return "error" in record


class CsvLines:
    """The heading waits for the first result, which shows the task's own columns."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write, self._columns = write, list[str]()

    def add(self, record: Record) -> None:
        for entry in () if _is_reported_error(record) else record["results"]:
            row = _cells(entry) | {
                k: record[k] for k in (*_COLUMNS, "time", "saved") if k in record
            }
            self._begin(row)
            self._write(csv_line(row.get(column) for column in self._columns))

    def flush(self) -> None:
        self._begin({})

    def _begin(self, row: Record) -> None:
        if not self._columns:
            self._columns = list(dict.fromkeys([*_COLUMNS, *row]))
            self._write(csv_line(self._columns))


def _cells(entry: Record) -> Record:
    """What does not fit a cell stays JSON."""
    cells: Record = {}
    for key, value in flattened(entry).items():
        if key == "then":
            best = value[0] if value else {}
            cells |= {
                "then_label": best.get("label", best.get("text")),
                "then_score": best.get("score"),
            }
        cells[key] = (
            json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
        )
    return cells


class PlainText:
    """What was read, a line for each. With `has_headings`, each picture's name comes first."""

    def __init__(self, write: Callable[[str], None], has_headings: bool) -> None:
        self._write, self._has_headings = write, has_headings

    def add(self, record: Record) -> None:
        if _is_reported_error(record):
            return
        if self._has_headings:
            name = json_line(record["source"])[1:-1] + (
                f"#{record['frame']}" if "frame" in record else ""
            )
            self._write(f"==> {name} <==")
        self._write_all(record["results"], least=0)

    def flush(self) -> None:
        pass

    def _write_all(self, entries: list[Record], least: float) -> None:
        for entry in entries:
            if "text" in entry and entry["score"] >= least:
                self._write(entry["text"])
            self._write_all(entry.get("then", []), USUAL_THRESHOLD)


class CocoSet:
    """It is written whole, at the end. File names are relative to `folder`, if there is one."""

    def __init__(
        self, write: Callable[[str], None], card: Card, folder: Path | None, of_regions: bool
    ) -> None:
        if not (of_regions or runner_class(str(card.task)).gives_objects):
            raise ConfigError(
                f"--format coco holds boxes, their masks and joints, and this model is for "
                f"{card.task}. Use --format csv, or --regions for a segmenter."
            )
        count = len(card.labels) or (card.readout and card.readout.classes) or 0
        self._write, self._folder = write, folder
        self._names = dict(enumerate(names_of(card.labels, np.arange(count))))
        self._images: list[Record] = []
        self._annotations: list[Record] = []

    def add(self, record: Record) -> None:
        if _is_reported_error(record):
            return
        name = record["source"]
        name = Path(name).relative_to(self._folder).as_posix() if self._folder else name
        name += f"#{record['frame']}" if "frame" in record else ""
        size = {side: record[side] for side in ("width", "height")}
        self._images.append({"id": len(self._images) + 1, "file_name": name, **size})
        for entry in record["results"]:
            self._names.setdefault(entry["class_id"], entry["label"])
            place = {"id": len(self._annotations) + 1, "image_id": len(self._images)}
            self._annotations.append(place | _annotation(entry))

    def flush(self) -> None:
        categories = [{"id": i + 1, "name": name} for i, name in sorted(self._names.items())]
        whole = {"info": {}, "images": self._images, "annotations": self._annotations}
        # ASCII, since pycocotools opens a file in the system's own encoding.
        self._write(json.dumps(whole | {"categories": categories}))


def _annotation(entry: Record) -> Record:
    rest: dict[str, Any] = {k: x for k, x in entry.items() if k not in ("label", "class_id", "box")}
    if posed := next((x for x in (entry, *entry.get("then", ())) if "keypoints" in x), None):
        joints = [(x, y, 1 + (score >= SEEN_JOINT)) for x, y, score in posed["keypoints"]]
        rest |= {"keypoints": [n for joint in joints for n in joint], "num_keypoints": len(joints)}
    points = np.reshape(entry.get("box") or [joint[:2] for joint in entry["keypoints"]], (-1, 2))
    box = [*points.min(0).tolist(), *np.ptp(points, axis=0).round(2).tolist()]
    if "corners" in rest:
        rest.update(segmentation=[np.ravel(rest.pop("corners")).tolist()])
    if "mask" in rest:
        rest.update(segmentation=rest.pop("mask"))
    about = {"category_id": entry["class_id"] + 1, "bbox": box, "area": round(box[2] * box[3], 2)}
    return about | {"iscrowd": 0} | rest
