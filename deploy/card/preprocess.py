"""How a picture becomes a graph's inputs."""

from typing import Literal

from pydantic import PositiveInt

from deploy.card.base import CardSection, Size

Role = Literal[
    "pixels", "resized_size", "scale", "picture_size", "resized_info", "padded_info", "picture_info"
]
Colour = Literal["RGB", "BGR", "GREY"]
Interpolation = Literal[
    "nearest", "linear", "cubic", "area", "lanczos",
    "pil_nearest", "pil_linear", "pil_cubic", "pil_box", "pil_lanczos", "pil_hamming",
]  # fmt: skip


class Fitting(CardSection):
    """How a picture is scaled, and then padded or cropped to `size`."""

    size: Size | None = None  # None: it follows each picture, as that is scaled and padded
    fit: Literal["stretch", "pad", "crop", "warp"] = "stretch"
    # Where a padded picture lies, if not at the top left. The padding before it is
    # (size − scaled) // 2 in a letterbox, and size // 2 − scaled // 2 for `middles`.
    centred: Literal["letterbox", "middles"] | None = None
    warp_spans: Literal["width", "long_side"] = "width"  # what fills the canvas's width
    height: PositiveInt | None = None  # of a line of text, which is squeezed if it is too long
    # Limits on a picture that keeps its proportions.
    short_side: PositiveInt | None = None
    long_side: PositiveInt | None = None
    within: Size | None = None
    only: Literal["shrink", "enlarge"] | None = None
    rounding: Literal["nearest", "down", "short_down", "torchvision"] = "nearest"
    longest: PositiveInt | None = None  # a second limit, on the sides once they are whole
    # Each scaled side is then stretched to a multiple of this.
    multiple: PositiveInt = 1
    to_multiple: Literal["up", "down", "nearest"] = "up"
    # Without a `size`, the scaled picture is padded to at least this, and to a multiple of that.
    least_size: Size | None = None
    stride: PositiveInt | None = None
    always_padded: Literal[True] | None = None  # even where it is a multiple already
    tiny_side: PositiveInt | None = None
    crop_from: Size | None = None
    interpolation: Interpolation = "linear"
    resize_by_factors: bool = False
    resize_floats: bool = False
    # In grey levels, in the network's channel order.
    pad_value: list[float] = [0.0, 0.0, 0.0]

    @property
    def can_pad(self) -> bool:
        return self.fit == "pad" and bool(self.size or self.least_size or self.stride)


class Preprocess(Fitting):
    """How a picture becomes the network's input: (pixel − mean) / std, once it is fitted."""

    earlier: list[Fitting] = []  # for a config that resizes or pads more than once
    colour: Colour = "RGB"
    layout: Literal["NCHW", "NHWC"] = "NCHW"
    # In grey levels, in the network's channel order.
    mean: list[float] = [0.0, 0.0, 0.0]
    std: list[float] = [1.0, 1.0, 1.0]

    @property
    def height_axis(self) -> int:
        return 1 if self.layout == "NHWC" else 2
