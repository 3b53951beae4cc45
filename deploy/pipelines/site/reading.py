"""Read a site's file, and name the key in each complaint."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from deploy import limits
from deploy.errors import ConfigError, DeployError
from deploy.files import read_text
from deploy.pipelines.site.schema import CameraSection, Section, Site
from deploy.recipes.yaml_file import parse_yaml
from deploy.tasks.base.selection import OTHERS

# Braces mean something to YAML, so a variable passes through it between private characters.
_TYPED, _MARKED = re.compile(r"\$\{(\w+)\}"), re.compile("\ue000(\\w+)\ue001")
_MOST_PROBLEMS = 10
_WORDS = {
    "missing": "it is missing",
    "model_type": "it should hold keys and their values",
    "dict_type": "it should hold names and their values",
    "too_short": "it is empty",
    "string_pattern_mismatch": "it is empty, or has a character that is not allowed here",
}


def read_site(path: Path) -> Site:
    text = _TYPED.sub("\ue000\\1\ue001", read_text(path, limits.CONFIG_BYTES))
    fields = _expanded(parse_yaml(text, path), path, "")
    try:
        site = Site.model_validate(fields, context={"folder": path.absolute().parent})
    except ValidationError as error:
        problems = (f"{path}: {_problem(x)}" for x in error.errors()[:_MOST_PROBLEMS])
        raise ConfigError("\n".join(problems)) from None
    site.spool = site.spool.model_copy(
        update={"file": site.spool.file or path.with_suffix(".spool")}
    )
    return site


@contextmanager
def blaming(key: str) -> Iterator[None]:
    """For what can be checked only by trying it."""
    try:
        yield
    except DeployError as error:
        raise type(error)(f"{key}: {error}") from error


def _expanded(value: Any, path: Path, key: str) -> Any:
    if isinstance(value, dict):
        return {
            _expanded(name, path, key): _expanded(each, path, f"{key}.{name}")
            for name, each in value.items()
        }
    if isinstance(value, list):
        return [_expanded(each, path, key) for each in value]

    def variable(match: re.Match[str]) -> str:
        if (given := os.environ.get(match[1])) is None:
            raise ConfigError(f"{path}: {key[1:]}: the environment has no variable {match[1]}")
        is_in_login = "://" in value[: match.start()] and "@" in value[match.end() :]
        return quote(os.fsencode(given), safe="") if is_in_login else given

    return _MARKED.sub(variable, value) if isinstance(value, str) else value


def _problem(error: ErrorDetails) -> str:
    """It never quotes a value, which may be a password."""
    words = _WORDS.get(error["type"], error["msg"].removeprefix("Value error, "))
    if error["type"] == "extra_forbidden":
        typed = str(error["loc"][-1])
        sections: list[type[Section]] = [Site, CameraSection, *Section.__subclasses__()]
        known = {key for section in sections for key in section.model_fields}
        words = "there is no such key here"
        if typed in known:
            words += ". Check its indentation."
        elif nearest := get_close_matches(typed.lower(), known, 1):
            words += f". The nearest is `{nearest[0]}`."
    key = ".".join(str(part) for part in error["loc"] if part not in (OTHERS, "[key]"))
    return f"{key}: {words}" if key else words
