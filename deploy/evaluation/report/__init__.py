"""`deploy eval --report`: a page, its tables as CSV, and pictures of the worst mistakes."""

import re
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from deploy.evaluation.metrics.base import Accuracy
from deploy.evaluation.report.error_analysis import ErrorAnalysis
from deploy.evaluation.report.page import page
from deploy.evaluation.report.tables import THRESHOLDS_FILE, Tables
from deploy.media.pictures.decoding import Pixels, save
from deploy.support.atomic import atomic_write
from deploy.support.spreadsheets import csv_line

_LONGEST_SIDE, _GAP = 800, 8
_OWN_PICTURE = re.compile(r"mistake-\d{2,3}\.jpg")


def write_report(folder: Path, model: str, accuracy: Accuracy, analysis: ErrorAnalysis) -> Path:
    tables = Tables(analysis)
    for name, rows in tables.as_rows(accuracy).items():
        write_lines(
            folder / f"{name}.csv", map(csv_line, rows), "utf-8-sig"
        )  # Excel needs the mark
    (config := folder / THRESHOLDS_FILE).unlink(missing_ok=True)  # an earlier model's
    if any(figures.curve for figures in tables.classes):
        write_lines(config, [tables.config()], "utf-8")
    shown = {f"mistake-{i:02}.jpg": x for i, x in enumerate(tables.pictured(), 1)}
    for name, mistake in shown.items():
        save(folder / name, side_by_side(*analysis.drawings(mistake.picture)))
    for earlier in folder.iterdir():
        if _OWN_PICTURE.fullmatch(earlier.name) and earlier.name not in shown:
            earlier.unlink()
    write_lines(
        path := folder / "index.html", page(model, accuracy, analysis, tables, shown), "utf-8"
    )
    return path


def write_lines(path: Path, lines: Iterable[str], encoding: str) -> None:
    with atomic_write(path) as temporary:
        temporary.write_text("".join(f"{line}\n" for line in lines), encoding, "backslashreplace")


def side_by_side(left: Pixels, right: Pixels) -> Pixels:
    shrink = min(1, _LONGEST_SIDE / max(left.shape[:2]))
    size = [max(1, round(side * shrink)) for side in left.shape[1::-1]]
    halves = [cv2.resize(half, size, interpolation=cv2.INTER_AREA) for half in (left, right)]
    return np.hstack([halves[0], np.full((size[1], _GAP, 3), 255, np.uint8), halves[1]])
