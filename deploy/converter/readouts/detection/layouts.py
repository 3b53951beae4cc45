"""Tell a foreign detector's layout by its shapes, the count of labels, and a run on samples."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import permutations
from typing import NamedTuple

import numpy as np

from deploy.card import Layout
from deploy.converter.graph.builder import Tensor
from deploy.converter.graph.shapes import describe
from deploy.converter.readouts.base import is_background
from deploy.errors import ConfigError, ModelError
from deploy.geometry.detector_outputs import WIDTH, Rows, split
from deploy.support.wording import counted

Runs = list[dict[str, np.ndarray]]

_FRACTIONS = "_fractions"
_LARGEST_FRACTION = 2  # boxes overhang the canvas
_MOST_BOXES = 0.9  # of the boxes, since a network's faintest ones can be anything
_ENOUGH_BOXES = 50
_CORNER = 0.05  # of the canvas's side
_DESCRIPTIONS = {
    "yolov5": "a box, an objectness and class scores for each candidate",
    "yolov8": "a box and class scores for each candidate",
    "boxes_scores": "boxes, and class scores apart from them",
    "rows": "finished rows of box, score and class",
    "paddle_rows": "finished rows of class, score and box",
}
_REMEDY = (
    "Name its layout under `outputs` in a config of your own: "
    f"{', '.join(_DESCRIPTIONS)} (each with {_FRACTIONS} for boxes from 0 to 1), or yolov3 "
    "with its `anchors`. deploy.Network gives the raw outputs."
)


class ClassNames(NamedTuple):
    names: list[str]
    is_guess: bool  # a preset's

    @property
    def are_certain(self) -> bool:
        return bool(self.names) and not self.is_guess


@dataclass(frozen=True)
class Guess:
    name: str
    tensors: list[Tensor]
    layout: Layout | None = None  # None for rows, which need no NMS
    classes: int | None = None
    first_class: int = 0
    in_fractions: bool = False
    is_usual: bool = True  # or else only the count of labels can speak for it

    def __str__(self) -> str:
        box = "centre and size" if self.layout and self.layout.has_centres else "corners"
        facts = [
            *([counted(self.classes, "class", "classes")] if self.classes else []),
            *(["a background first"] if self.first_class else []),
            f"{box} in {'fractions' if self.in_fractions else 'pixels'}",
        ]
        name = self.name + _FRACTIONS * self.in_fractions
        return f"{name}: {_DESCRIPTIONS[self.name]} ({', '.join(facts)})"


def choose(
    outputs: list[Tensor],
    picture: Tensor,
    labels: ClassNames,
    stated: str | None,
    run: Callable[[], Runs],
) -> Guess:
    """A ModelError says why no layout fits, and a ConfigError that `stated` does not."""
    batch, side = picture.dims[0], max(picture.dims[1:])
    shapes = ", ".join(describe(x.shape) for x in outputs)
    guesses = list(_by_shape([x for x in outputs if x.is_float], batch, labels))
    if stated:
        guesses = [x for x in guesses if x.name == stated.removesuffix(_FRACTIONS)]
        if not guesses:
            raise ConfigError(f"the config has `outputs: {stated}`, which does not fit {shapes}")
    if not guesses:
        raise ModelError(f"its outputs ({shapes}) are in no layout that is known. {_REMEDY}")
    fitting = [x for x in guesses if x.classes in (None, _count(labels, x))]
    fitting = [x for x in fitting if x.is_usual or labels.are_certain]
    if not (stated or labels.are_certain or any(x.layout for x in fitting)):
        fitting = [x for x in guesses if x.is_usual]
    if not (guesses := fitting or guesses[: bool(stated)]):
        given = counted(len(labels.names), "label")
        raise ModelError(f"its outputs ({shapes}) do not fit {given}. {_REMEDY}")

    runs = run()
    if stated:
        guess = _refined(guesses[0], *_sample_boxes(guesses[0], runs)[:1])
        return replace(guess, in_fractions=True) if stated.endswith(_FRACTIONS) else guess
    reasons = []
    for guess in guesses:
        boxes, scores, classes = _sample_boxes(guess, runs)
        guess = _refined(guess, boxes)
        reason = _why_implausible(guess, boxes, scores, classes, labels)
        if not (reason := reason or _not_decoded(guess, boxes, side)):
            return guess
        reasons.append(f"as {guess.name}, {reason}")
    raise ModelError(
        f"on sample pictures, its outputs ({shapes}) fit no layout: {'; '.join(reasons)}. {_REMEDY}"
    )


def _count(labels: ClassNames, guess: Guess) -> int:
    return len(labels.names) - bool(guess.first_class and is_background(labels.names[0]))


def _by_shape(outputs: list[Tensor], batch: int, labels: ClassNames) -> Iterator[Guess]:
    """The likelier first."""
    tables = [x for x in outputs if x.rank == 3]
    if tables and not set.intersection(*({*x.shape[1:]} for x in tables)):
        return  # each level of a pyramid has its own, still to be decoded
    pairs = [
        guess
        for boxes, scores in permutations(outputs, 2)
        if boxes.is_static and scores.is_static and boxes.dims[2:] in ((4,), (1, 4))
        for guess in _boxes_and_scores(boxes, scores, labels)
    ]
    if pairs:
        yield from pairs
        return
    for x in outputs:
        if x.shape[-1:] == (WIDTH,) and (x.shape[:-2] == (batch,) or x.rank - 1 == batch == 1):
            yield from (Guess(name, [x]) for name in ("rows", "paddle_rows"))
    for x in (x for x in outputs if x.rank == 3 and x.is_static and x.shape[0] == batch):
        is_wide = x.dims[1] < x.dims[2]
        usual = "yolov8" if is_wide else "yolov5"
        for is_transposed in (is_wide, not is_wide):
            for name in sorted(("yolov5", "yolov8"), key=lambda name: name != usual):
                has_objectness = name == "yolov5"
                layout = Layout(
                    has_objectness=has_objectness, has_centres=True, is_transposed=is_transposed
                )
                if (classes := x.dims[2 - is_transposed] - 4 - has_objectness) > 0:
                    is_usual = (name, is_transposed) == (usual, is_wide)
                    yield Guess(name, [x], layout, classes, is_usual=is_usual)


def _boxes_and_scores(boxes: Tensor, scores: Tensor, labels: ClassNames) -> Iterator[Guess]:
    for is_transposed in (False, True) if scores.rank == 3 else ():
        if scores.dims[1 + is_transposed] == boxes.dims[1]:
            columns, names = scores.dims[2 - is_transposed], labels.names
            has_background = bool(names) and (
                columns == len(names) + 1 or (columns == len(names) and is_background(names[0]))
            )
            layout = Layout(is_transposed=is_transposed)
            classes = columns - has_background
            yield Guess("boxes_scores", [boxes, scores], layout, classes, int(has_background))


def _sample_boxes(guess: Guess, runs: Runs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The boxes that are not blank, with their scores and, for rows, their classes."""
    parts = []
    for run in runs:
        outputs = [run[x.name] for x in guess.tensors]
        if guess.layout:
            boxes, scores = split([x[0] for x in outputs], guess.layout.is_transposed)
            parts.append((boxes, scores, np.zeros(len(boxes))))
        else:
            rows = Rows.unpack(outputs[0].reshape(-1, WIDTH), guess.name == "rows")
            parts.append((rows.xyxy, rows.confidence, rows.class_id))
    boxes, scores, classes = map(np.concatenate, zip(*parts, strict=True))
    is_real = (boxes != boxes[:, :1]).any(1)
    return boxes[is_real], scores[is_real], classes[is_real]


def _refined(guess: Guess, boxes: np.ndarray) -> Guess:
    """With what the boxes tell of their units and their form."""
    if not len(boxes):
        return guess
    in_fractions = np.mean(np.abs(boxes).max(1) <= _LARGEST_FRACTION) >= _MOST_BOXES
    layout = guess.layout
    # Of centres and sizes, many boxes would be smaller than their distance from the corner.
    if layout and len(boxes) >= _ENOUGH_BOXES and (boxes[:, 2:] >= boxes[:, :2]).mean() > 0.999:
        layout = layout.model_copy(update={"has_centres": False})
    return replace(guess, layout=layout, in_fractions=bool(in_fractions))


def _why_implausible(
    guess: Guess, boxes: np.ndarray, scores: np.ndarray, classes: np.ndarray, labels: ClassNames
) -> str | None:
    if not len(boxes):
        return "it gave no box"
    if (classes % 1).any() or classes.min() < -1:
        return "its classes are not whole numbers"
    if labels.are_certain and classes.max() >= len(labels.names):
        given = counted(len(labels.names), "label")
        return f"it gives class {classes.max():.0f}, but has only {given}"
    if not ((scores >= 0) & (scores <= 1)).all():
        return "its scores are not all from 0 to 1"
    has_centres = guess.layout and guess.layout.has_centres
    sides = boxes[:, 2:] if has_centres else boxes[:, 2:] - boxes[:, :2]
    if np.mean((sides >= 0).all(1)) < _MOST_BOXES:
        return "many boxes have a negative size, so they are not decoded"
    return None


def _not_decoded(guess: Guess, boxes: np.ndarray, side: int) -> str | None:
    """Offsets from a grid, as YOLOX gives them, look like boxes but for this."""
    is_in_corner = np.quantile(boxes[:, :2], _MOST_BOXES) < _CORNER * (
        1 if guess.in_fractions else side
    )
    if guess.layout and len(boxes) >= _ENOUGH_BOXES and is_in_corner:
        return "its boxes all lie in one corner, so they are not decoded"
    return None
