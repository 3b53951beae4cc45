"""Choose among the readings that the shapes allow: by what is said of the model, or by a run."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from deploy.card import Column
from deploy.converter.configs.recipe import Recipe
from deploy.converter.graph.builder import Tensor
from deploy.converter.graph.shapes import describe
from deploy.converter.readouts.detection.layouts import FRACTIONS, Hints, Reading, by_shape
from deploy.errors import ConfigError, ModelError
from deploy.geometry.foreign_outputs import Parts, finished, split
from deploy.support.wording import counted

Runs = list[dict[str, np.ndarray]]

_LARGEST_FRACTION = 2  # boxes overhang the canvas
_MOST_BOXES = 0.9  # of the boxes, since a network's faintest ones can be anything
_ENOUGH_BOXES = 50
_CORNER = 0.05  # of the canvas's side
_IN_FRACTIONS = "rtdetr", "rtdetr_scores", "rfdetr", "ssd_rows"
# Their makers prepare a picture otherwise than the presets yolov5 and yolov8 do.
_NOT_LETTERBOXED = "yolox", "picodet", *_IN_FRACTIONS
_REMEDY = (
    "Name its layout under `outputs` in a config of your own, from the list in "
    "docs/other-detectors.md. deploy.Network gives the raw outputs."
)


def choose(outputs: list[Tensor], hints: Hints, recipe: Recipe, run: Callable[[], Runs]) -> Reading:
    """A ModelError says why no layout fits, and a ConfigError that the user must choose."""
    shapes, readings = ", ".join(describe(x.shape) for x in outputs), by_shape(outputs, hints)
    if recipe.outputs:
        return _named(readings, hints, recipe, run, shapes)
    if declared := recipe.declared:
        readings = [x for x in readings if x.name in declared.layouts and _is_usual(x)]
        readings = _each_once([x for x in readings if _has_more_candidates(x)] or readings)
        if not readings:
            raise ModelError(f"its outputs ({shapes}) are not what its metadata says. {_REMEDY}")
        if len(readings) == 1:
            return replace(readings[0], in_fractions=readings[0].name in _IN_FRACTIONS)
    elif not (readings := [x for x in readings if _is_known(x, hints, recipe)]):
        raise ModelError(f"its outputs ({shapes}) are in no layout that is known. {_REMEDY}")
    elif hints.labels:
        readings = [x for x in readings if x.fits(hints.labels)]

    tried = [_tried(reading, run(), hints, is_named=False) for reading in readings]
    if not (fitting := _each_once(reading for reading, fault in tried if not fault)):
        if hints.labels and all(x.extras for x in readings):  # which take up any spare columns
            given = counted(len(hints.labels), "label")
            raise ModelError(f"its outputs ({shapes}) do not fit {given}. {_REMEDY}")
        faults = "; ".join(dict.fromkeys(f"as {x.name}, {fault}" for x, fault in tried))
        raise ModelError(
            f"on sample pictures, its outputs ({shapes}) fit no layout: {faults}. {_REMEDY}"
        )
    if recipe.preset:
        fitting = [x for x in fitting if x.classes == len(recipe.labels)] or fitting
    first, *others = fitting
    is_unsure = "picture" in (first.columns or ()) or (
        recipe.preset and first.name in _NOT_LETTERBOXED
    )
    if others or is_unsure:
        raise ConfigError(
            f"the file does not say how to read its outputs ({shapes}). Give --config a file with "
            f"its pre-processing and the right one of these lines:{_lines(fitting)}"
        )
    return first


def _named(
    readings: list[Reading], hints: Hints, recipe: Recipe, run: Callable[[], Runs], shapes: str
) -> Reading:
    name = str(recipe.outputs)
    own = [x for x in readings if x.name == name.removesuffix(FRACTIONS)]
    own.sort(key=lambda x: bool(hints.labels) and not x.fits(hints.labels))
    # The file's word counts where the labels, too, speak against the config's.
    if recipe.declared and hints.labels:
        own = [x for x in own if x.name in recipe.declared.layouts or x.fits(hints.labels)]
    tried = [_tried(reading, run(), hints, is_named=True) for reading in own[:2]]
    if reading := next((x for x, fault in tried if not fault), None):
        return replace(reading, in_fractions=True) if name.endswith(FRACTIONS) else reading
    cause = f": on sample pictures, {tried[0][1]}" if tried else ""
    known = (x for x in readings if _is_known(x, hints, recipe))
    others = (
        _tried(x, run(), hints, False) for x in known if not hints.labels or x.fits(hints.labels)
    )
    lines = _lines(_each_once(x for x, fault in others if not fault))
    advice = f". Leave it out, or write one of these:{lines}" if lines else ""
    raise ConfigError(
        f"the config has `outputs: {name}`, which does not fit {shapes}{cause}{advice}"
    )


def _lines(readings: list[Reading]) -> str:
    return "".join(f"\n  outputs: {str(x).replace(': ', '  # ', 1)}" for x in readings)


def _each_once(readings: Iterable[Reading]) -> list[Reading]:
    """Of two outputs in one layout, the first is the answer."""
    by_name: dict[str, Reading] = {}
    for reading in readings:
        by_name.setdefault(reading.name, reading)
    return list(by_name.values())


def _is_usual(reading: Reading) -> bool:
    """Whether its candidates lie along the axis on which its maker puts them."""
    if not (reading.layout and reading.name.startswith(("yolov5", "yolov8"))):
        return True
    return reading.layout.is_transposed == reading.name.startswith("yolov8")


def _is_known(reading: Reading, hints: Hints, recipe: Recipe) -> bool:
    """Whether it is worth trying, though nobody has named it."""
    if reading.name == "rfdetr":  # other DETRs have its shapes, and need a softmax
        return [x.name for x in reading.tensors[:2]] == ["dets", "labels"]
    may_be_turned = reading.name == "yolov8" and recipe.preset != "yolov5"
    is_likely = _has_more_candidates(reading) and (_is_usual(reading) or may_be_turned)
    return is_likely or bool(hints.labels)


def _has_more_candidates(reading: Reading) -> bool:
    """Than values for each, as all but the smallest inputs give."""
    if not reading.layout or len(reading.tensors) > 1:
        return True
    rows, columns = reading.tensors[0].dims[1:]
    return reading.layout.is_transposed == (rows < columns)


def _tried(
    reading: Reading, runs: Runs, hints: Hints, is_named: bool
) -> tuple[Reading, str | None]:
    """With what the samples tell of its boxes' units and form, and any reason against it."""
    if reading.layout and reading.layout.undecoded == "offsets":
        plain = replace(reading, layout=reading.layout.model_copy(update={"undecoded": None}))
        if not _lie_in_a_corner(_samples(plain, runs, hints)[0].boxes, max(hints.canvas)):
            return _tried(plain, runs, hints, True) if is_named else (plain, "it is decoded")
    parts, classes = _samples(reading, runs, hints)
    if not len(boxes := parts.boxes):
        is_in_fractions = reading.name in _IN_FRACTIONS
        return replace(
            reading, in_fractions=is_in_fractions
        ), None if is_named else "it gave no box"
    in_fractions = np.mean(np.abs(boxes).max(1) <= _LARGEST_FRACTION) >= _MOST_BOXES
    reading = replace(reading, in_fractions=bool(in_fractions))
    if reading.name in ("yolov5", "yolov8") and reading.layout and _are_corners(boxes):
        reading = replace(reading, layout=reading.layout.model_copy(update={"has_centres": False}))
    fault = _fault(reading, parts, classes, max(hints.canvas))
    return reading, fault if is_named else fault or _doubt(reading, parts, classes, hints.labels)


def _samples(reading: Reading, runs: Runs, hints: Hints) -> tuple[Parts, np.ndarray]:
    """The boxes that are not blank, as the file gives them, and for rows their classes."""
    found = []
    for outputs in ([run[x.name] for x in reading.tensors] for run in runs):
        if reading.layout:
            parts = split([x[0] for x in outputs], reading.layout, hints.canvas)
            found.append((*parts, np.zeros(len(parts.boxes))))
        else:
            columns: list[Column] = [
                "box" if x == "centre_and_size" else x for x in reading.columns or ()
            ]
            rows, extras = finished(outputs[0], columns, 0, hints.batch)
            found.append((rows.xyxy, rows.confidence[:, None], extras, rows.class_id))
    boxes, scores, extras, classes = map(np.concatenate, zip(*found, strict=True))
    is_real = (boxes != boxes[:, :1]).any(1) & (bool(reading.layout) | (scores[:, 0] != 0))
    return Parts(boxes[is_real], scores[is_real], extras[is_real]), classes[is_real]


def _fault(reading: Reading, parts: Parts, classes: np.ndarray, side: int) -> str | None:
    """What shows that a reading is wrong, whoever named it."""
    boxes, scores, extras = parts
    if not _are_whole(classes) or classes.min() < -1:
        return "its classes are not whole numbers"
    if not _are_shares(scores) or (
        reading.extras == "keypoints" and not _are_shares(extras[:, 2::3])
    ):
        return "its scores are not all from 0 to 1"
    sides = boxes[:, 2:] if reading.has_centres else boxes[:, 2:] - boxes[:, :2]
    if np.mean((sides >= 0).all(1)) < _MOST_BOXES:
        return "many boxes have a negative size, so they are not decoded"
    if reading.layout and _lie_in_a_corner(boxes, 1 if reading.in_fractions else side):
        return "its boxes all lie in one corner, so they are not decoded"
    if reading.name in _IN_FRACTIONS and reading.has_centres and not reading.in_fractions:
        return "its boxes are not in fractions"
    if reading.extras in ("keypoints", "keypoints_xy") and reading.in_fractions:
        return "its keypoints are not in pixels"
    return None


def _doubt(reading: Reading, parts: Parts, classes: np.ndarray, labels: list[str]) -> str | None:
    """What speaks against a reading that nobody named."""
    boxes, scores, extras = parts
    if labels and classes.max() >= len(labels):
        return f"it gives class {classes.max():.0f}, but has only {counted(len(labels), 'label')}"
    if reading.layout and reading.tensors[0].shape[-1] == 6 and _are_whole(scores[:, -1]):
        return "its last score is a class's number"
    if reading.name == "rtdetr" and _are_corners(boxes):
        return "its boxes are corners"
    if reading.extras == "keypoints" and _are_shares(extras):
        return "its keypoints look like scores"
    if reading.extras == "angle":
        # Most candidates score next to nothing, and have an angle all the same.
        is_faint = np.median(extras) <= 10 * np.median(scores) and bool(reading.layout)
        if (is_faint and _are_shares(extras)) or np.abs(extras).max() > 4 * np.pi:
            return "its last value is no angle"
    return None


def _are_whole(values: np.ndarray) -> bool:
    return np.allclose(values, values.round(), rtol=0, atol=1e-12)


def _are_shares(values: np.ndarray) -> bool:
    return bool(((values >= 0) & (values <= 1)).all())


def _are_corners(boxes: np.ndarray) -> bool:
    """Of centres and sizes, many boxes would be smaller than their distance from the corner."""
    return bool(len(boxes) >= _ENOUGH_BOXES and (boxes[:, 2:] >= boxes[:, :2]).mean() > 0.999)


def _lie_in_a_corner(boxes: np.ndarray, side: int) -> bool:
    """Offsets from a grid look like boxes but for this."""
    return len(boxes) >= _ENOUGH_BOXES and np.quantile(boxes[:, :2], _MOST_BOXES) < _CORNER * side
