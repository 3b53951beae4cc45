"""Which tensors hold each task's answer, and how to read them."""

from typing import Annotated, Any, Literal

from pydantic import Field

from deploy.card.base import CardSection

Scores = Literal["logits", "independent_logits", "probabilities"]
Thresholds = Literal["none", "one", "by_class"]

_BY_TASK: dict[str | None, type["Readout"]] = {}


class Readout(CardSection):
    """A task that stores more than this has a subclass, which names the task."""

    tensors: list[str]
    classes: int | None = None
    threshold: float | None = None  # a predictor's default
    class_thresholds: dict[int, Annotated[float, Field(ge=0, le=1)]] | None = None
    # The graph multiplies shares of the whole canvas by a size that it is told.
    spans_canvas: bool = False
    # The graph takes a centred picture's margins off its boxes by itself.
    expects_centred: bool = False

    def __init_subclass__(cls, task: str, **options: Any) -> None:
        super().__init_subclass__(**options)
        _BY_TASK[task] = cls

    @property
    def thresholds(self) -> Thresholds:
        """How many it can take."""
        return "none"


def readout_of(task: str | None) -> type[Readout]:
    return _BY_TASK.get(task, Readout)


class MaskStep(CardSection):
    """One step from an object's small map to its mask. Names are of tensors.

    `resize` and `cut` take a size. `weigh` and `sample` take, for each object, a factor or a
    coordinate from −1 to 1 for each row and for each column.
    """

    op: Literal["resize", "cut", "weigh", "sample"]
    y: int | str | None = None
    x: int | str | None = None


class Pasting(CardSection):
    """The end of the graph that makes masks, which the host does for the objects that it keeps."""

    maps: str  # one for each row
    steps: list[MaskStep]
    above: float  # a pixel is the object's above this

    @property
    def tensors(self) -> list[str]:
        operands = (operand for step in self.steps for operand in (step.y, step.x))
        return [self.maps, *(operand for operand in operands if isinstance(operand, str))]


ExtraValues = Literal["angle", "keypoints", "keypoints_xy", "mask_weights", "mask_logits"]


class Extras(CardSection):
    """What a detector from elsewhere gives for each box, beside its class and its score."""

    tensor: str  # with a row for each
    values: ExtraValues
    prototypes: str | None = None  # the maps that `mask_weights` weigh


class DetectionReadout(Readout, task="detection"):
    """`tensors` are the rows and, at a batch above 1, how many belong to each picture.

    With `columns` they are the classes and the scores, and the masks give the boxes.
    """

    values: Literal["rows", "box_first_rows", "columns"] = "rows"
    boxes_in: Literal["picture", "canvas", "fractions"] = "picture"
    first_class: int = 0
    background_is_last: bool = False
    clips: bool = False  # boxes are cut at the picture's edges, as the model's own scripts do
    keeps_outside: bool = False  # even a box of which that leaves nothing
    keeps_order: bool = False  # the rows are in reading order
    masks: Pasting | None = None
    extras: Extras | None = None

    @property
    def thresholds(self) -> Thresholds:
        return "by_class"


class ClassificationReadout(Readout, task="classification"):
    values: Scores
    # If set, the answer is one class, and this one if the threshold is not reached.
    fallback_class: int | None = None

    @property
    def thresholds(self) -> Thresholds:
        return "by_class" if self.fallback_class is None else "one"


class SegmentationReadout(Readout, task="segmentation"):
    values: Scores | Literal["labels", "anomaly_scores"]
    class_axis: int = 1
    # The radius of a disc. Marks in which it does not fit are dropped.
    opening: Annotated[int, Field(gt=0, le=100)] | None = None

    @property
    def thresholds(self) -> Thresholds:
        return "none" if self.values == "labels" else "one"


class EmbeddingReadout(Readout, task="embedding"):
    values: Literal["vector", "raw_unit_vector"]


class PoseReadout(Readout, task="pose"):
    """`tensors` is the heat maps."""

    joints: int

    @property
    def thresholds(self) -> Thresholds:
        return "one"


class TextDetectionReadout(Readout, task="text_detection"):
    """`tensors` is the map of text. `threshold` is the least mean of a box's pixels in it."""

    pixel_threshold: float = 0.3
    unclip: float = 1.5  # a box grows by so many times its area over its perimeter
    dilates: bool = False
    scores_outline: bool = False  # in place of the rectangle round it

    @property
    def thresholds(self) -> Thresholds:
        return "by_class"


class TextRecognitionReadout(Readout, task="text_recognition"):
    """`tensors` is a score for each step and label. The first label is CTC's blank."""

    values: Scores
