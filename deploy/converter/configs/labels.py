"""Label files: one name a line, perhaps with its index, as typed or as a spreadsheet saves them."""

import csv
import logging
import re
from collections import Counter
from pathlib import Path

from deploy import limits
from deploy.errors import ConfigError
from deploy.support.files import read_text

log = logging.getLogger(__name__)

_SEPARATORS = ",;\t"
_EMPTY_CELLS = _SEPARATORS + " "
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_QUOTED_BLANK = re.compile(r'(?<![^,;\t])""(?![^,;\t])')
_BROKEN_CELL = re.compile(r'(?:^|[,;\t])"(\w[^"\n]*\n[^"]*)"(?=[,;\t]|$)', re.MULTILINE)
_INDEX = r'"?(?P<index>[0-9]{1,9})"?'
_INDEX_FIRST = re.compile(_INDEX + r"(?P<gap>\s*[:,;]\s*|\s+)(?P<name>.+)")
_INDEX_LAST = re.compile(r"(?P<name>.+)(?P<gap>[,;\t]) *" + _INDEX)

_Numbered = list[re.Match[str]]


def read_labels(path: Path, delimiter: str | None = None) -> list[str]:
    """`delimiter` is given where a config says that the file numbers its names."""
    text = read_text(path, limits.CONFIG_BYTES).replace("\xa0", " ")
    if broken := _BROKEN_CELL.search(text):
        raise ConfigError(f"{path} has a line break inside the name {broken[1]!r}. Remove it.")
    rows = _rows(text)
    if not rows:
        raise ConfigError(f"{path} holds no labels")
    if delimiter:
        rows = [re.sub(f'^("?[0-9]+){re.escape(delimiter)}', r"\1: ", row) for row in rows]
    # A spreadsheet of one column quotes a whole line, with any index that it starts with.
    lines = [_unquoted(row) for row in rows]
    numbered = _index_column(lines) or _leading_indices(path, lines)
    if numbered:
        numbered.sort(key=lambda match: int(match["index"]))
        is_whole = dict(zip(lines, map(_QUOTED.fullmatch, rows), strict=True))
        rows = [
            _quoted(x["name"]) if is_whole[x[0]] else x["name"].strip(_EMPTY_CELLS) or x["name"]
            for x in numbered
        ]
    if not delimiter:
        _refuse_more_columns(path, rows)
    return [_unquoted(row) for row in rows]


def read_dictionary(path: Path) -> list[str]:
    return dictionary_in(read_text(path, limits.CONFIG_BYTES))


def dictionary_in(text: str) -> list[str]:
    """A recogniser's, with one entry a line. A space or a comma is an entry like any other."""
    return text.replace("\r\n", "\n").rstrip("\n").split("\n") if text else []


def _rows(text: str) -> list[str]:
    """Without the empty rows and columns that a spreadsheet leaves round the names."""
    lines = [line.strip() for line in text.split("\n")]
    if re.fullmatch("sep=.?", lines[0]):  # Excel's way to name the separator
        del lines[0]
    rows = [_QUOTED_BLANK.sub("", line).strip(_EMPTY_CELLS) for line in lines]
    # In a list of characters, a lone comma is a name.
    has_columns = any(mark in line for line in lines if len(line) > 1 for mark in _SEPARATORS)
    return [row for row in (rows if has_columns else lines) if _unquoted(row)]


def _unquoted(cell: str) -> str:
    return match[1].replace('""', '"').strip() if (match := _QUOTED.fullmatch(cell)) else cell


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _misnumbered(numbered: _Numbered) -> tuple[int, int] | None:
    """The first index that is out of step, counting from 0 or 1, and the one that is due."""
    indices = sorted(int(match["index"]) for match in numbered)
    steps = enumerate(indices, min(indices[0], 1))
    return next(((index, due) for due, index in steps if index != due), None)


def _index_column(lines: list[str]) -> _Numbered:
    """The rows of a table that has its indices before or after the names, and perhaps a heading."""
    for pattern in (_INDEX_FIRST, _INDEX_LAST):
        first, *others = map(pattern.fullmatch, lines)
        numbered = [match for match in (first, *others) if match and match["gap"] != " "]
        if not numbered or len(numbered) < len(others) + bool(first) or _misnumbered(numbered):
            continue
        mark = numbered[0]["gap"].strip(" ")
        if first or (len(numbered) > 1 and mark and mark in lines[0]):
            return numbered
    return []


def _leading_indices(path: Path, lines: list[str]) -> _Numbered:
    """Empty, if the numbers that lines start with belong to the names."""
    numbered = [match for line in lines if (match := _INDEX_FIRST.fullmatch(line))]
    if not numbered:
        return []
    is_spaced, fault = all(match["gap"] == " " for match in numbered), _misnumbered(numbered)
    starts_at_0 = any(int(match["index"]) == 0 for match in numbered)
    example = numbered[0]
    if is_spaced and _are_amounts(numbered):
        if len(numbered) == len(lines) and not fault:
            log.warning(
                "%s: the numbers are taken for part of the names, as in %r. If they are indices, "
                "put a colon after each, as in '%s: %s'.",
                *(path, example[0], example["index"], example["name"]),
            )
        return []
    if len(numbered) < len(lines):
        if len(numbered) > 1 and not fault and (starts_at_0 or not is_spaced):
            odd = next(line for line in lines if not _INDEX_FIRST.fullmatch(line))
            raise ConfigError(f"{path} numbers its labels, but not the line {odd!r}. Remove it.")
        return []
    if fault:
        raise ConfigError(
            f"{path}: every line starts with a number, but {fault[0]} stands where {fault[1]} "
            "should. Number the labels from 0 with no gaps; names that begin with a number "
            "need an index before them."
        )
    log.log(
        logging.INFO if starts_at_0 else logging.WARNING,  # few names count from 0
        "%s: the numbers are taken for indices, so %r names the class %r. If they are part of the "
        "names, put an index before each, as in '0: %s'.",
        *(path, example[0], example["name"], example[0]),
    )
    return numbered


def _are_amounts(numbered: _Numbered) -> bool:
    """As in `1 star` and `2 stars`: without their numbers and plurals, most names are alike."""
    stems = Counter(re.sub("(ies|es|s|y|e)$", "", x["name"].casefold()) for x in numbered)
    return 2 * sum(count for count in stems.values() if count > 1) > len(numbered)


def _refuse_more_columns(path: Path, rows: list[str]) -> None:
    """A name's own comma, as in `tench, Tinca tinca`, has a space after it."""
    for mark in _SEPARATORS:
        try:
            table = [next(csv.reader([row], delimiter=mark)) for row in rows]
        except csv.Error as error:
            raise ConfigError(f"{path} is not a list of names: {error}") from error
        if len(rows) > 1 and all(len(x) > 1 and not x[1].startswith(" ") for x in table):
            raise ConfigError(
                f"{path} has more than one column that could hold the names, as in {rows[0]!r}. "
                "Keep only the names and their indices, or put each whole name in double quotes."
            )
