"""Label files: one name a line, or "index name"."""

import re
from collections import Counter
from pathlib import Path

from deploy import limits
from deploy.errors import ConfigError
from deploy.files import read_text

_NUMBER = r"([0-9]{1,9})"
_NUMBERED = re.compile(_NUMBER + r"(?:\s*[:,;]\s*|\s+)(.+)")


def read_labels(path: Path, delimiter: str | None = None) -> list[str]:
    """`delimiter` is given where a config says that the file numbers its names."""
    lines = [line.strip() for line in read_text(path, limits.CONFIG_BYTES).split("\n")]
    lines = [line for line in lines if line]
    if not lines:
        raise ConfigError(f"{path} holds no labels")
    if delimiter:
        lines = [re.sub(f"^{_NUMBER}{re.escape(delimiter)}", r"\1: ", line) for line in lines]
    matches = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    if _are_amounts(matches):
        return lines
    if len(matches) < len(lines):
        if len(matches) > 1 and [int(match[1]) for match in matches] == list(range(len(matches))):
            odd = next(line for line in lines if not _NUMBERED.fullmatch(line))
            raise ConfigError(f"{path} numbers its labels, but not the line {odd!r}. Remove it.")
        return lines

    numbered = sorted((int(match[1]), match[2]) for match in matches)
    first = min(numbered[0][0], 1)
    for expected, (index, _) in enumerate(numbered, first):
        if index != expected:
            raise ConfigError(
                f"{path}: every line starts with a number, but {index} stands where {expected} "
                "should. Number the labels from 0 with no gaps; names that begin with a number "
                "need an index before them."
            )
    return [name for _, name in numbered]


def _are_amounts(matches: list[re.Match[str]]) -> bool:
    """Whether the numbers belong to the names, as in `2 yuan`: most are alike without them."""
    if any(match[0] != f"{match[1]} {match[2]}" for match in matches):
        return False
    repeated = sum(count for count in Counter(m[2] for m in matches).values() if count > 1)
    return 2 * repeated > len(matches)
