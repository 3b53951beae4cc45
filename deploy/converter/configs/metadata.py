"""What Ultralytics and RF-DETR say of a model in its ONNX file's metadata."""

import ast
from collections.abc import Collection
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple, cast

from pydantic import BaseModel, BeforeValidator, Field, PositiveFloat, PositiveInt, ValidationError

from deploy.card import Size, first_problem
from deploy.converter.configs.labels import dictionary_in
from deploy.converter.configs.recipe import Declaration, OutputsName, Recipe
from deploy.converter.configs.transforms import Pair
from deploy.errors import NotUnderstoodError

_RFDETR = "rfdetr_inference"
_HEADS = {"detect": "", "segment": "_seg", "pose": "_pose", "obb": "_obb"}
_GREY = 114.0
_MOST_CLASSES = 100_000
# The keys of a config of one's own that belong together, and the fields of a recipe that they set.
_GROUPS = {
    "fit short_side max_side multiple pad_value": "fittings stride canvas canvas_is_nominal",
    "scale mean std": "mean std",
    "colour": "colour",
}


class Traits(NamedTuple):
    """Of the ONNX file."""

    metadata: dict[str, str]
    operators: Collection[str]
    output: tuple[int | None, ...]  # the first one's shape
    is_open: bool


def _literal(text: Any) -> Any:
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError) as error:
        raise ValueError("it is damaged") from error


_Literal = BeforeValidator(_literal)


class _Ultralytics(BaseModel):
    task: str
    imgsz: Annotated[Pair, _Literal]
    head: str | None = None
    stride: PositiveInt = 32
    kpt_shape: Annotated[tuple[PositiveInt, Literal[2, 3]] | None, _Literal] = None


class _RfDetr(BaseModel, allow_inf_nan=False):
    schema_version: Literal[1] = 1
    task: Literal["detect", "segment"]
    means: list[float]
    stds: list[PositiveFloat]
    class_names: list[str] = []
    class_id_to_name: dict[Annotated[int, Field(ge=0, lt=_MOST_CLASSES)], str] = {}
    num_select: PositiveInt = 300
    resize_antialias: Literal[False] = False


def names_in(metadata: dict[str, str]) -> list[str]:
    """The classes' names: Ultralytics leaves a Python literal in the file, and RapidAI lines."""
    if (text := metadata.get("names")) is None:
        return dictionary_in(metadata.get("character", ""))
    try:
        names = _literal(text)
        return [] if isinstance(names, str) else [str(names[i]) for i in range(len(names))]
    except (ValueError, TypeError, LookupError):
        return []


def read(file: Traits, size: Size | None = None) -> Recipe | None:
    """None if the file does not say what it is. `size` takes the place of its own."""
    try:
        if _RFDETR in file.metadata:
            return _of_rfdetr(_RfDetr.model_validate_json(file.metadata[_RFDETR]), size)
        if file.metadata.keys() >= {"task", "imgsz"}:
            return _of_ultralytics(_Ultralytics.model_validate(file.metadata), file, size)
    except ValidationError as error:
        raise NotUnderstoodError(f"in the file's metadata, {first_problem(error)}") from error
    return None


def _of_ultralytics(told: _Ultralytics, file: Traits, stated: Size | None) -> Recipe:
    recipe, size = Recipe("detection", names_in(file.metadata)), stated or told.imgsz
    if told.task == "classify":
        recipe.task = "classification"
        if size[0] == size[1]:
            recipe.keep_ratio("pil_linear", short_side=size[0], rounding="torchvision")
            recipe.crop(size)
        else:
            recipe.stretch(size, "pil_linear")
    elif told.task not in _HEADS:
        raise NotUnderstoodError(f"Ultralytics' task {told.task} is not supported")
    elif _is_detr(told, file, len(recipe.labels)):
        recipe.declared = Declaration(("rtdetr", "rtdetr_scores"))
        recipe.stretch(size, "linear")
    else:
        # Older files do not say whether their rows are finished, and the shapes always do.
        layouts = (cast(OutputsName, x + _HEADS[told.task]) for x in ("yolov8", "rows"))
        recipe.declared, recipe.keypoints = Declaration(tuple(layouts)), told.kpt_shape
        recipe.keep_ratio("linear", within=size)
        recipe.pad([_GREY], None if file.is_open and not stated else size, told.stride)
        recipe.amend(centred="letterbox")
    recipe.scale(1 / 255)
    return recipe


def _is_detr(told: _Ultralytics, file: Traits, classes: int) -> bool:
    """Older files name no head."""
    if told.head or told.task != "detect":
        return told.head == "RTDETRDecoder"
    return "GridSample" in file.operators or (file.output[2:] == (4 + classes,) != (6,))


def _of_rfdetr(told: _RfDetr, size: Size | None) -> Recipe:
    names = told.class_id_to_name or dict(enumerate(told.class_names))
    labels = [names.get(i, str(i)) for i in range(max(names, default=-1) + 1)]
    declared = Declaration(("rfdetr",), told.num_select)
    recipe = Recipe("detection", labels, declared=declared, reads_floats=True, canvas=size)
    recipe.scale(1 / 255)
    recipe.normalise(told.means, told.stds)
    return recipe


def beneath(own: Recipe, told: Recipe) -> Recipe:
    """A config of one's own, with what the file says wherever that is silent."""
    silent = [names for keys, names in _GROUPS.items() if own.keys.isdisjoint(keys.split())]
    merged = replace(own, **{x: getattr(told, x) for names in silent for x in names.split()})
    merged.reads_floats = told.reads_floats
    for key in own.keys & {"interpolation", "rounding"}:
        merged.fittings = merged.fittings or own.fittings
        merged.amend(**{key: getattr(own.fittings[-1], key)})
    if own.task in (None, told.task):
        merged.task, merged.declared = told.task, told.declared
        merged.labels, merged.keypoints = own.labels or told.labels, own.keypoints or told.keypoints
    return merged
