"""Where a graph is cut, and which of its nodes may be run as one."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, PositiveInt

from deploy.card.base import CardSection


class Restorable(CardSection):
    """Nodes of the file that together are one OpenVINO operator.

    It is only a hint: a release that does not know all of it runs the nodes themselves.
    """

    model_config = ConfigDict(extra="allow")

    op: str
    inputs: list[str]
    output: str
    attrs: dict[str, Any] = {}


class Subgraph(CardSection):
    """A piece of the file's graph, run by OpenVINO on the device or, in f32, on the host."""

    kind: Literal["device", "host"]
    inputs: list[str]
    outputs: list[str]
    # Set where the first axis counts proposals: the device then runs this many at a time.
    rows: PositiveInt | None = None


class YoloHead(CardSection):
    """The arguments of Paddle's yolo_box."""

    tensor: str
    anchors: list[float]
    class_num: PositiveInt
    conf_thresh: float
    downsample_ratio: PositiveInt
    clip_bbox: bool
    scale_x_y: float
    iou_aware: bool
    iou_aware_factor: float


class Suppression(CardSection):
    """The arguments of Paddle's multiclass_nms (method "hard") or matrix_nms.

    With "probiou", a rotated box goes if any better one overlaps it, even one that went itself.
    """

    method: Literal["hard", "linear", "gaussian", "probiou", "none"] = "hard"
    across_classes: Literal[True] | None = None
    score_threshold: float
    nms_top_k: int
    keep_top_k: int
    normalized: bool = True
    background_label: int = -1
    nms_threshold: float = 0.0
    post_threshold: float = 0.0
    gaussian_sigma: float = 2.0


class Layout(CardSection):
    """How a detector that was made elsewhere lists its candidates.

    The values of each are a box, an objectness if there is one, the classes' scores, and any
    extras. The box may stand apart, as the first of two tensors, and the extras as a third.
    """

    has_objectness: bool = False
    has_centres: bool = False  # centre and size, in place of two corners
    is_transposed: bool = False  # the candidates lie along the last axis
    classes: PositiveInt | None = None  # if other values follow their scores
    has_logits: bool = False
    best_class_only: bool = False
    # Boxes that are still to be decoded, for the cells of a grid at each of the strides. With
    # "distributions", each stride has two tensors of its own.
    undecoded: Literal["offsets", "distributions"] | None = None
    strides: list[PositiveInt] = []


class Nms(CardSection):
    """Decoding on the host, from YOLO heads, by a layout, or from Paddle's boxes and scores."""

    kind: Literal["nms"] = "nms"
    inputs: list[str]
    # Rows, how many belong to each picture, and perhaps each one's candidate or a layout's extras.
    outputs: list[str]
    heads: list[YoloHead] = []
    layout: Layout | None = None
    suppression: Suppression


Column = Literal["picture", "box", "centre_and_size", "score", "class", "order"]


class Table(CardSection):
    """Finished boxes in an order of columns that is not Paddle's. Any further ones are extras."""

    kind: Literal["table"] = "table"
    inputs: list[str]
    outputs: list[str]  # as of an NMS with a layout
    columns: list[Column]


Stage = Annotated[Subgraph | Nms | Table, Field(discriminator="kind")]
