"""Read a site's file, and name the key in each complaint."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from deploy import limits
from deploy.card.selection import OTHERS
from deploy.errors import ConfigError, DeployError
from deploy.site.schema import CameraSection, RecordSection, Section, Site
from deploy.support.files import read_text
from deploy.support.yaml_file import parse_yaml

S = TypeVar("S", bound=Section)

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
    site = _validated(Site, _fields_in(path), path)
    site.spool = site.spool.model_copy(
        update={"file": site.spool.file or path.with_suffix(".spool")}
    )
    site.record = site.record.model_copy(update={"file": _record_file(site.record, path)})
    if os.path.realpath(str(site.record.file)) == os.path.realpath(str(site.spool.file)):
        raise ConfigError(f"{path}: record.file: it is the spool's file. Name another.")
    return site


class _OnlyRecord(Section):
    record: RecordSection = RecordSection()


def record_file(path: Path) -> Path:
    """It needs none of the passwords and files that the rest of the site does."""
    if not isinstance(fields := _fields_in(path), dict):
        raise ConfigError(f"{path}: {_WORDS['model_type']}")
    return _record_file(
        _validated(_OnlyRecord, {"record": fields.get("record")}, path).record, path
    )


def _record_file(section: RecordSection, site_file: Path) -> Path:
    return section.file or site_file.with_suffix(".record")


def _fields_in(path: Path) -> Any:
    return parse_yaml(_TYPED.sub("\ue000\\1\ue001", read_text(path, limits.CONFIG_BYTES)), path)


def _validated(kind: type[S], fields: Any, path: Path) -> S:
    try:
        context = {"folder": path.absolute().parent}
        return kind.model_validate(_expanded(fields, path, ""), context=context)
    except ValidationError as error:
        problems = (f"{path}: {_problem(x)}" for x in error.errors()[:_MOST_PROBLEMS])
        raise ConfigError("\n".join(problems)) from None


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
