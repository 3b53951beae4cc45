"""The card: what an exported file says about itself. It is all that converter and runtime share.

Users keep exported files, so a change here needs a new `VERSION` and a migration in `parse`.
"""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError

from deploy.errors import ModelError

KEY = "deploy.card"
VERSION = 2

Task = Literal["detection", "classification", "segmentation", "embedding"]
Role = Literal[
    "pixels", "resized_size", "scale", "picture_size", "resized_info", "padded_info", "picture_info"
]
Colour = Literal["RGB", "BGR", "GREY"]
Interpolation = Literal[
    "nearest", "linear", "cubic", "area", "lanczos",
    "pil_nearest", "pil_linear", "pil_cubic", "pil_box", "pil_lanczos", "pil_hamming",
]  # fmt: skip
Values = Literal[
    "rows", "logits", "independent_logits", "probabilities", "labels", "vector", "raw_unit_vector"
]
Size = tuple[PositiveInt, PositiveInt]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)


class Fitting(Part):
    """How a picture is scaled, and then padded or cropped to `size`."""

    size: Size | None = None  # None leaves the picture as large as it was scaled
    fit: Literal["stretch", "pad", "crop"] = "stretch"
    # Limits on a picture that keeps its proportions.
    short_side: PositiveInt | None = None
    long_side: PositiveInt | None = None
    within: Size | None = None
    only: Literal["shrink", "enlarge"] | None = None
    rounding: Literal["nearest", "down", "short_down"] = "nearest"
    longest: PositiveInt | None = None  # a second limit, on the sides once they are whole
    # Each scaled side is then stretched to a multiple of this.
    multiple: PositiveInt = 1
    to_multiple: Literal["up", "nearest"] = "up"
    tiny_side: PositiveInt | None = None
    crop_from: Size | None = None
    interpolation: Interpolation = "linear"
    resize_by_factors: bool = False
    resize_floats: bool = False
    # In grey levels, in the network's channel order.
    pad_value: list[float] = [0.0, 0.0, 0.0]


class Preprocess(Fitting):
    """How a picture becomes the network's input: (pixel − mean) / std, on a canvas of `size`."""

    size: Size
    earlier: list[Fitting] = []  # for a config that resizes or pads more than once
    colour: Colour = "RGB"
    layout: Literal["NCHW", "NHWC"] = "NCHW"
    # In grey levels, in the network's channel order.
    mean: list[float] = [0.0, 0.0, 0.0]
    std: list[float] = [1.0, 1.0, 1.0]


class Native(Part):
    """Nodes of the file that together are one OpenVINO operator."""

    op: Literal["resize", "hard_swish", "normalize_l2", "deformable_conv", "roi_align"]
    inputs: list[str]
    output: str
    attrs: dict[str, Any] = {}


class Subgraph(Part):
    """A piece of the file's graph, run by OpenVINO on the device or, in f32, on the host."""

    kind: Literal["device", "host"]
    inputs: list[str]
    outputs: list[str]
    # Set where the first axis counts proposals: the device then runs this many at a time.
    rows: PositiveInt | None = None


class YoloHead(Part):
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


class Suppression(Part):
    """The arguments of Paddle's multiclass_nms (method "hard") or matrix_nms."""

    method: Literal["hard", "linear", "gaussian"] = "hard"
    score_threshold: float
    nms_top_k: int
    keep_top_k: int
    normalized: bool = True
    background_label: int = -1
    nms_threshold: float = 0.0
    post_threshold: float = 0.0
    gaussian_sigma: float = 2.0


class Nms(Part):
    """Decoding on the host, from YOLO heads or else from the boxes and scores in `inputs`."""

    kind: Literal["nms"] = "nms"
    inputs: list[str]
    outputs: list[str]  # rows, and how many belong to each picture
    heads: list[YoloHead] = []
    suppression: Suppression


Stage = Annotated[Subgraph | Nms, Field(discriminator="kind")]


class Readout(Part):
    """Which tensors hold the answer, and how to read them."""

    tensors: list[str]
    values: Values
    classes: int | None = None
    class_axis: int = 1
    threshold: float | None = None  # the config's, which a user's replaces
    # Classification only: the answer is one class, and this one if the threshold is not reached.
    fallback_class: int | None = None
    # Detection only.
    boxes_in: Literal["picture", "canvas", "fractions"] = "picture"
    first_class: int = 0
    background_is_last: bool = False
    # The graph multiplies shares of the whole canvas by a size that it is told, as YOLO does.
    spans_canvas: bool = False


class Card(Part):
    version: int = VERSION
    task: Task | None = None
    # Why the file can be run only as a plain graph, if that is so.
    cannot_predict: str | None = None
    labels: list[str] = []
    batch: PositiveInt = 1
    inputs: dict[str, Role] = {}
    preprocess: Preprocess | None = None
    natives: list[Native] = []
    stages: list[Stage] = []
    readout: Readout | None = None

    @property
    def pixels(self) -> str:
        """The name of the picture input."""
        return next(name for name, role in self.inputs.items() if role == "pixels")

    def dump(self) -> str:
        # ASCII only, so that labels survive every tool that copies metadata.
        return json.dumps(self.model_dump(exclude_none=True))


def parse(text: str, origin: object) -> Card:
    try:
        fields = json.loads(text)
        if fields["version"] > VERSION:
            raise ModelError(
                f"{origin} has a card of version {fields['version']}, newer than the version "
                f"{VERSION} that this release reads. Upgrade openvino-deploy, or export again."
            )
        return Card.model_validate(_from_version_1(fields) if fields["version"] == 1 else fields)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else error
        raise ModelError(f"{origin} has a damaged card ({cause}). Export it again.") from error


def _from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    if "readout" in fields:
        fields["readout"]["spans_canvas"] = any(
            "heads" in s and s["heads"] for s in fields["stages"]
        )
    return fields | {"version": 2}


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    return f"{place}: {problem['msg']}" if place else problem["msg"]
