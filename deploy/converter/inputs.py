"""A model's inputs: what each one is, and their shapes for a size and a batch."""

import logging
from dataclasses import dataclass
from typing import Literal

import onnx

from deploy.card import Card, Preprocess, Role, Size
from deploy.converter.configs.canvas import preprocess
from deploy.converter.configs.recipe import Recipe
from deploy.converter.graph.builder import Tensor
from deploy.converter.graph.shapes import Shape, describe, shape_of
from deploy.converter.paddle.program import Declared, Program, Ref
from deploy.errors import ConfigError

log = logging.getLogger(__name__)

_LENGTHS: dict[Role, int] = {
    "resized_size": 2,
    "scale": 2,
    "picture_size": 2,
    "resized_info": 3,
    "padded_info": 3,
    "picture_info": 3,
}
_BY_NAME: dict[str, tuple[Role, ...]] = {
    "im_shape": ("resized_size", "picture_info"),
    "scale_factor": ("scale",),
    "im_size": ("picture_size",),
    "im_info": ("resized_info",),
}
# By operator and operand. The input's length chooses among the roles.
_BY_READER: dict[tuple[str, int], tuple[Role, ...]] = {
    ("yolo_box", 1): ("picture_size",),
    ("generate_proposals", 2): ("resized_size", "resized_info"),
    ("box_clip", 1): ("picture_info",),
}
_SAME_VALUES = ("cast", "assign")

Sides = tuple[int | None, int | None]  # height and width; None is open


def roles_of(
    inputs: dict[str, Declared], program: Program | None = None, recipe: Recipe | None = None
) -> dict[str, Role]:
    """Inputs that a predictor could not fill are left out."""
    stated = recipe.roles if recipe else {}
    for name, role in stated.items():
        _check_stated(inputs, name, role)
    roles: dict[str, Role] = {}
    pictures = [name for name, declared in inputs.items() if len(declared.shape) == 4]
    if pictures and "pixels" not in stated.values():
        roles["image" if "image" in pictures else pictures[0]] = "pixels"
    by_use = _by_use(program) if program else {}
    for name, declared in inputs.items():
        guesses = (*by_use.get(name, ()), *_BY_NAME.get(name, ()))
        if fitting := [role for role in guesses if declared.shape[1:] == (_LENGTHS[role],)]:
            is_padded = fitting[0] == "resized_info" and recipe and recipe.tells_padded_size
            roles[name] = "padded_info" if is_padded else fitting[0]
    return roles | stated


def _check_stated(inputs: dict[str, Declared], name: str, role: Role) -> None:
    if name not in inputs:
        raise ConfigError(
            f"the config names the input '{name}', but the model's are {', '.join(inputs)}"
        )
    shape = inputs[name].shape
    if not (len(shape) == 4 if role == "pixels" else shape[1:] == (_LENGTHS[role],)):
        raise ConfigError(f"the input '{name}' is {describe(shape)}, which does not fit {role}")


def _by_use(program: Program) -> dict[str, list[Role]]:
    origin = {name: name for name in program.inputs}  # the input that each variable repeats
    found: dict[str, list[Role]] = {name: [] for name in program.inputs}
    for op in program.body.walk():
        read = [origin.get(x.name) if isinstance(x, Ref) else None for x in op.operands]
        if op.type in _SAME_VALUES and read and read[0]:
            origin |= dict.fromkeys(op.writes(), read[0])
        # PaddleDetection gets the picture's size back by this division.
        if op.type == "divide" and len(read) == 2 and read[0] and read[1]:
            found[read[0]].append("resized_size")
            found[read[1]].append("scale")
        for place, name in enumerate(read):
            if name:
                found[name] += _BY_READER.get((op.type, place), ())
    return found


def _layout_of(shape: Shape) -> Literal["NCHW", "NHWC"]:
    return "NHWC" if shape[3] in (1, 3) and shape[1] not in (1, 3) else "NCHW"


def channels_first(shape: Shape) -> Shape:
    return shape if _layout_of(shape) == "NCHW" else (shape[0], shape[3], shape[1], shape[2])


def preprocess_of(recipe: Recipe, picture: Tensor) -> Preprocess:
    _, channels, height, width = channels_first(picture.shape)
    if channels == 1 and len({*zip(recipe.mean, recipe.std, strict=True)}) > 1:
        log.warning("The network takes grey, so the first channel's mean and deviation are used.")
    size = (height, width) if height and width else None
    return preprocess(recipe, size, _layout_of(picture.shape), channels or 3)


@dataclass
class Inputs:
    """Whatever is `own` is what the graph declares."""

    declared: dict[str, Declared]
    roles: dict[str, Role]
    recipe: Recipe | None = None

    @property
    def picture(self) -> str | None:
        return next((name for name, role in self.roles.items() if role == "pixels"), None)

    @property
    def own_sides(self) -> Sides:
        shape = channels_first(self.declared[self.picture].shape) if self.picture else None
        return (shape[2], shape[3]) if shape else (None, None)

    @property
    def own_size(self) -> Size | None:
        height, width = self.own_sides
        return (height, width) if height and width else None

    @property
    def own_batch(self) -> int:
        return (self.declared[self.picture].shape[0] if self.picture else None) or 1

    def shapes(self, size: Sides | None, batch: int | None) -> dict[str, Shape]:
        shapes = {}
        for name, declared in self.declared.items():
            shape = declared.shape
            if shape and (name in self.roles or shape[0] is None):
                shape = (batch or self.own_batch, *shape[1:])
            if name == self.picture:
                if size is None:
                    raise ConfigError(
                        f"the input '{name}' is {describe(declared.shape)}, and no config gives "
                        "its size. Choose one with --size HEIGHTxWIDTH, such as --size 512x512 "
                        "(size=(512, 512) in Python)."
                    )
                channels = shape[1] or (1 if self.recipe and self.recipe.colour == "GREY" else 3)
                is_planar = _layout_of(shape) == "NCHW"
                shape = (shape[0], channels, *size) if is_planar else (shape[0], *size, shape[3])
            elif None in shape:
                raise ConfigError(
                    f"the input '{name}' is {describe(declared.shape)}, and --size fixes only a "
                    "picture. Give it a fixed shape when you save the model."
                )
            shapes[name] = shape
        return shapes


def name_open_sides(model: onnx.ModelProto, card: Card) -> bool:
    """Gives whether the picture has any.

    Runtimes take sides of one name to be equal, so those of an output have names of their own.
    """
    picture = next((x for x in model.graph.input if card.inputs.get(x.name) == "pixels"), None)
    if picture is None or None not in (shape := shape_of(picture.type)):
        return False
    first = 2 if channels_first(shape) == shape else 1
    for axis, name in enumerate(("height", "width"), first):
        if shape[axis] is None:
            picture.type.tensor_type.shape.dim[axis].dim_param = name
    for output in model.graph.output:
        sides = output.type.tensor_type.shape.dim
        axes = [axis for axis, side in enumerate(shape_of(output.type)) if side is None and axis]
        if len(sides) > 2 and len(axes) == 2 and axes[1] == axes[0] + 1:
            prefix = "output" if len(model.graph.output) == 1 else output.name
            for axis, name in zip(axes, ("height", "width"), strict=True):
                sides[axis].dim_param = f"{prefix}_{name}"
    return True
