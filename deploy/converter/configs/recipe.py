"""What a config says about a model, gathered step by step."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from deploy.card import Colour, Fitting, Interpolation, Role, Size, Suppression, Task
from deploy.card.selection import Threshold
from deploy.errors import ConfigError
from deploy.geometry.scaling import fitted, rounded_up, scaled

OutputsName = Literal[
    "yolov3", "yolov5", "yolov5_seg", "yolov8", "yolov8_seg", "yolov8_pose", "yolov8_obb",
    "rows", "rows_seg", "rows_pose", "rows_obb", "paddle_rows", "boxes_scores", "yolox", "picodet",
    "rtdetr", "rtdetr_scores", "rfdetr", "yolov7_rows", "yolonas_rows", "ssd_rows",
    "yolov5_fractions", "yolov8_fractions", "rows_fractions", "paddle_rows_fractions",
    "boxes_scores_fractions",
]  # fmt: skip


class Declaration(NamedTuple):
    """What a detector's own file says of its outputs."""

    layouts: tuple[OutputsName, ...]  # of which their shapes tell the right one
    most_objects: int = 300


@dataclass
class Recipe:
    task: Task | None  # None: the graph decides
    labels: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # what could not be followed
    notes: list[str] = field(default_factory=list)  # for whoever exports by this config
    missing_labels: str | None = None  # the name of a label file that is not there
    is_own: bool = False  # in this project's layout, so there is no toolkit to depart from
    keys: frozenset[str] = frozenset()  # that a config in that layout states
    preset: str | None = None  # its name; its size and labels are only guesses about this model
    roles: dict[str, Role] = field(default_factory=dict)

    # The last of these has no size where the toolkit's input differs from picture to picture.
    fittings: list[Fitting] = field(default_factory=list)
    stride: int = 0  # such an input is padded to a multiple of this, if at all
    is_always_padded: bool = False  # even where it is a multiple already
    canvas: Size | None = None  # a size that the config states apart from its steps
    canvas_is_nominal: bool = False  # the graph was saved for it, and the toolkit feeds it others
    long_side_is_a_cap: bool = False  # one that usual pictures are far from reaching
    tells_padded_size: bool = False  # in `im_info`, where other toolkits tell the resized one
    resize_by_factors: bool = False
    reads_floats: bool = False  # the toolkit turns a picture into floats before any step
    is_normalised: bool = False  # by the steps so far

    colour: Colour = "RGB"
    mean: list[float] = field(default_factory=lambda: [0.0] * 3)
    std: list[float] = field(default_factory=lambda: [1.0] * 3)

    threshold: float | None = None  # the toolkit's
    own_threshold: Threshold | None = None  # the user's, which may name classes
    fallback_class: int | None = None
    multi_label: bool = False
    unit_length: bool = False
    opening: int | None = None  # of an anomaly detector's marks; its scores get no sigmoid
    tracing: dict[str, Any] = field(default_factory=dict)  # a text detector's, for its readout
    has_reading_order: bool = False  # in the last columns of a detector's rows
    suppression: Suppression | None = None  # for a detector exported without NMS
    # For a detector that was made elsewhere.
    outputs: OutputsName | None = None
    declared: Declaration | None = None
    keypoints: tuple[int, int] | None = None  # how many, and the values of each
    anchors: list[list[float]] = field(default_factory=list)
    nms_threshold: float | None = None

    @property
    def size(self) -> Size | None:
        """The size that every picture has after the steps so far, if they all have one."""
        return self.fittings[-1].size if self.fittings else None

    @property
    def stated_size(self) -> Size | None:
        """The one size that the config names, though its toolkit may depart from it."""
        return self.canvas or self.size or (self.fittings[-1].least_size if self.fittings else None)

    @property
    def follows_picture(self) -> bool:
        """Whether the input's size differs from picture to picture."""
        is_warped = bool(self.fittings) and self.fittings[-1].fit == "warp"
        return not (self.size or is_warped or (self.canvas and not self.canvas_is_nominal))

    @property
    def line_height(self) -> int | None:
        return self.fittings[-1].height if self.fittings else None

    @property
    def states_limits(self) -> bool:
        """Whether any step bounds or rounds a size that follows the picture."""
        return self.stride > 1 or any(f.long_side or f.multiple > 1 for f in self.fittings)

    @property
    def states_decoding(self) -> bool:
        return not self.preset and bool(self.outputs or self.nms_threshold is not None)

    def refuse(self, problem: str) -> None:
        self.problems.append(problem)

    def stretch(self, size: Size, interpolation: Interpolation, **settings: Any) -> None:
        self._resize(Fitting(size=size, **settings), interpolation)

    def keep_ratio(self, interpolation: Interpolation, **limits: Any) -> None:
        """`limits` are a `Fitting`'s."""
        fitting = Fitting(fit="pad", **limits)
        if self.size:
            self.stretch(scaled(self.size, fitting)[0], interpolation)
        else:
            self._resize(fitting, interpolation)

    def _resize(self, fitting: Fitting, interpolation: Interpolation) -> None:
        if self.size and self.size == fitting.size:
            return
        self._end_padding()
        holds_floats = self.reads_floats or self.is_normalised
        is_padded = any(f.can_pad for f in self.fittings)
        if interpolation.startswith("pil_") and (holds_floats or is_padded):
            raise ConfigError("Pillow cannot resize a picture that was normalised or padded")
        self.fittings.append(fitting)
        self.amend(
            interpolation=interpolation,
            resize_by_factors=self.resize_by_factors,
            resize_floats=holds_floats,
        )

    def _end_padding(self) -> None:
        """Before another step, a padding to a stride goes into the fitting that it follows."""
        if self.stride:
            self.amend(stride=self.stride, always_padded=self.is_always_padded or None)
            self.stride, self.is_always_padded = 0, False

    def warp(self, size: Size, **settings: Any) -> None:
        """Scale about the middle, by OpenCV's affine warp."""
        if self.fittings or self.is_normalised:
            raise ConfigError("a warp is supported only as the first step")
        self.fittings.append(Fitting(size=size, fit="warp", **settings))

    def amend(self, **changes: Any) -> None:
        self.fittings[-1] = self.fittings[-1].model_copy(update=changes)

    def crop(self, size: Size) -> None:
        if size == self.size:
            return
        last = self.fittings[-1] if self.fittings else None
        if last is None or self.stride or (last.size and last.fit != "stretch"):
            raise ConfigError("a crop is supported only straight after a resize")
        source = last.size or (last.short_side or 0,) * 2
        if source[0] < size[0] or source[1] < size[1]:
            raise ConfigError(f"it crops {size[0]}×{size[1]} from a picture that can be smaller")
        self.amend(fit="crop", crop_from=last.size, size=size)

    def pad(self, value: list[float], size: Size | None = None, stride: int = 1) -> None:
        """Pad at the right and the bottom, with a value in the units reached so far."""
        levels = self._in_grey_levels(value)
        if self.size:
            rows, columns = size or rounded_up(self.size, stride)
            size = max(rows, self.size[0]), max(columns, self.size[1])
            if size == self.size:
                return
        elif size is None and self.stride and self.stride % stride == 0:
            return
        last = self.fittings[-1] if self.fittings else None
        is_other = last and self.stride and (levels != last.pad_value or stride % self.stride)
        if last is None or last.size or last.least_size or is_other:
            self._end_padding()
            self.fittings.append(Fitting(fit="pad", only="shrink"))
        self.amend(size=size, pad_value=levels)
        self.stride = 0 if size else stride

    def pad_at_least(self, value: list[float], size: Size) -> None:
        """A larger picture stays as large as it is."""
        self.pad(value, size)
        if self.can_outgrow_padding:
            self.amend(size=None, least_size=size)

    @property
    def can_outgrow_padding(self) -> bool:
        """A very long picture shows it, or a very large one. A line is squeezed instead."""
        if not self.size or self.fittings[-1].fit != "pad" or self.line_height:
            return False
        *earlier, last = self.fittings
        for size in (100, 10_000), (10_000, 100), (10_000, 10_000):
            for fitting in (*earlier, last.model_copy(update={"size": None})):
                size = fitted(size, fitting)
            if size[0] > self.size[0] or size[1] > self.size[1]:
                return True
        return False

    def normalise(self, mean: list[float], std: list[float]) -> None:
        if not all(std):
            raise ConfigError("it divides by a deviation or a range of 0")
        self.mean = self._in_grey_levels(mean)
        self.std = [a * b for a, b in zip(self.std, _per_channel(std), strict=True)]
        self.is_normalised = True

    def scale(self, factor: float) -> None:
        self.normalise([0.0], [1 / factor if factor else 0.0])

    def swap_red_and_blue(self) -> None:
        self.colour = "BGR" if self.colour == "RGB" else "RGB"
        self.mean, self.std = self.mean[::-1], self.std[::-1]
        self.fittings = [
            f.model_copy(update={"pad_value": f.pad_value[::-1]}) for f in self.fittings
        ]

    def _in_grey_levels(self, values: list[float]) -> list[float]:
        return [
            m + v * s for m, v, s in zip(self.mean, _per_channel(values), self.std, strict=True)
        ]


def _per_channel(values: list[float]) -> list[float]:
    if len(values) not in (1, 3):
        raise ConfigError(f"{values} should hold one value, or one for each of three channels")
    return values * (3 // len(values))
