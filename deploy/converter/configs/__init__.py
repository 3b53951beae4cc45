"""The toolkits' config files, each read into one `Recipe`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from deploy.card import first_problem
from deploy.converter.configs import custom, paddleclas, paddledet, paddleocr, paddleseg, paddlex
from deploy.converter.configs.recipe import Recipe
from deploy.errors import ConfigError, NotUnderstoodError
from deploy.support.files import PathLike
from deploy.support.yaml_file import read_yaml

PRESETS = Path(__file__).parents[2] / "presets"
_USUAL_STEMS = ("infer_cfg", "model", "deploy", "inference")

# The key that marks each layout.
_READERS: dict[str, Callable[[dict[str, Any], Path], Recipe]] = {
    "Preprocess": paddledet.read,
    "Transforms": paddlex.read,
    "Deploy": paddleseg.read,
    "PreProcess": paddleclas.read,
    "RecPreProcess": paddleclas.read,
    "task": custom.read,
}


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yml"))


def config_beside(folder: Path) -> Path | None:
    names = (stem + suffix for stem in _USUAL_STEMS for suffix in (".yml", ".yaml"))
    return next((folder / name for name in names if (folder / name).is_file()), None)


def find_config(config: PathLike) -> Path:
    """The file that a path or a preset's name stands for."""
    path = Path(config)
    if path.is_file():
        return path
    if (name := str(config).removesuffix(".yml")) in preset_names():
        return PRESETS / f"{name}.yml"
    raise ConfigError(f"{config} is neither a file nor a preset ({', '.join(preset_names())})")


def read_config(path: Path) -> Recipe:
    """A toolkit's step that cannot be followed is no error: the recipe lists it as a problem."""
    fields = read_yaml(path)
    layout = next((key for key in _READERS if isinstance(fields, dict) and key in fields), None)
    if layout is None and isinstance(fields, dict) and custom.is_its_layout(fields):
        layout = "task"
    refusal = paddlex.refusal(fields)
    if refusal and layout in (None, "task"):
        return Recipe("network", problems=[refusal])
    if layout is None:
        raise NotUnderstoodError(
            f"{path} is not a model config: it has none of the keys {', '.join(_READERS)}"
        )
    is_ocr = layout == "PreProcess" and paddleocr.is_its_layout(fields)
    failure = ConfigError if layout == "task" else NotUnderstoodError
    try:
        recipe = (paddleocr.read if is_ocr else _READERS[layout])(fields, path.parent)
    except ValidationError as error:
        raise failure(f"{path}: {first_problem(error)}") from error
    except ConfigError as error:
        raise failure(f"{path}: {error}") from error
    if refusal:  # its steps may still tell the input's size
        recipe.problems = [refusal]
    recipe.preset = path.stem if path.parent.resolve() == PRESETS.resolve() else None
    return recipe


def read_leniently(named: PathLike | None, beside: Path | None) -> tuple[Recipe | None, str | None]:
    """The recipe as far as it could be read, and what in the config is not understood."""
    path = find_config(named) if named else beside
    try:
        recipe = read_config(path) if path else None
    except NotUnderstoodError as error:
        if named:
            raise
        return None, str(error).replace(str(path), path.name if path else "")
    return recipe, "; ".join(recipe.problems) if recipe and recipe.problems else None
