"""Which tensors hold each task's answer, and how to read them."""

from typing import Any, Literal

from deploy.card.part import Part

Scores = Literal["logits", "independent_logits", "probabilities"]

_BY_TASK: dict[str | None, type["Readout"]] = {}


class Readout(Part):
    """A task that stores more than this has a subclass, which names the task."""

    tensors: list[str]
    classes: int | None = None
    threshold: float | None = None  # the config's, which a user's replaces
    # The graph multiplies shares of the whole canvas by a size that it is told.
    spans_canvas: bool = False

    def __init_subclass__(cls, task: str, **options: Any) -> None:
        super().__init_subclass__(**options)
        _BY_TASK[task] = cls


def readout_of(task: str | None) -> type[Readout]:
    return _BY_TASK.get(task, Readout)


class DetectionReadout(Readout, task="detection"):
    """`tensors` are the rows and, at a batch above 1, how many belong to each picture."""

    values: Literal["rows"] = "rows"
    boxes_in: Literal["picture", "canvas", "fractions"] = "picture"
    first_class: int = 0
    background_is_last: bool = False


class ClassificationReadout(Readout, task="classification"):
    values: Scores
    # If set, the answer is one class, and this one if the threshold is not reached.
    fallback_class: int | None = None


class SegmentationReadout(Readout, task="segmentation"):
    values: Scores | Literal["labels"]
    class_axis: int = 1


class EmbeddingReadout(Readout, task="embedding"):
    values: Literal["vector", "raw_unit_vector"]
