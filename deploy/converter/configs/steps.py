"""Run a config's list of steps on a recipe. A step is a function whose signature is its schema."""

from collections.abc import Callable, Mapping
from typing import Any

from pydantic import ValidationError, validate_call

from deploy.card import first_problem
from deploy.converter.configs.recipe import Recipe
from deploy.errors import ConfigError

Transform = Callable[..., None]


def apply(recipe: Recipe, steps: Mapping[str, Transform], name: object, arguments: Any) -> None:
    """A step that cannot be followed is noted, and the rest are read for what they still tell."""
    if not isinstance(name, str) or name not in steps:
        return recipe.refuse(f"the step {name} is not supported")
    if not isinstance(arguments or {}, dict):
        return recipe.refuse(f"the step {name} should hold settings, not {arguments!r}")
    settings = {str(key): value for key, value in (arguments or {}).items()}
    try:
        validate_call(config={"arbitrary_types_allowed": True})(steps[name])(recipe, **settings)
    except ValidationError as error:
        recipe.refuse(f"the step {name}: {first_problem(error)}")
    except ConfigError as error:
        recipe.refuse(f"the step {name}: {error}")


def apply_typed(
    recipe: Recipe, steps: Mapping[str, Transform], entries: list[dict[str, Any]]
) -> None:
    """Steps written as `- {type: Name, setting: value}`."""
    for entry in entries:
        apply(recipe, steps, entry.get("type"), {k: v for k, v in entry.items() if k != "type"})


def apply_named(
    recipe: Recipe, steps: Mapping[str, Transform], entries: list[dict[str, Any]]
) -> None:
    """Steps written as `- Name: {setting: value}`."""
    for entry in entries:
        for name, arguments in entry.items():
            apply(recipe, steps, name, arguments)


def no_effect(recipe: Recipe, **_: Any) -> None:
    """A step that only decodes, moves the channels first, or concerns training labels."""
