"""Pair pictures with their label files, and categories with a model's classes."""

import logging
import os
import re
import unicodedata
from collections import defaultdict, deque
from collections.abc import Sequence
from pathlib import Path

from deploy.errors import InputError
from deploy.media.sources import pictures_in
from deploy.support.wording import counted

log = logging.getLogger(__name__)

_BETWEEN_WORDS = re.compile(r"_|(?<=\w)-(?=\w)")
_MOST_NAMED = 8


def by_stem(folder: Path, *suffixes: str) -> dict[str, Path]:
    """Files by their path in the folder, less the suffix."""
    files = (
        p for p in folder.rglob("*") if p.suffix.lower() in suffixes and not p.name.startswith(".")
    )
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in files}


def file_for(picture: Path, images: Path, files: dict[str, Path]) -> Path | None:
    inside = picture.relative_to(images).with_suffix("").as_posix() if picture != images else ""
    return files.get(inside) or files.get(picture.stem)


def picture_named(images: Path, name: str) -> Path:
    """Labelling tools often record the folder that the picture once lay in."""
    parts = name.replace("\\", "/").split("/")
    for start in range(len(parts)):
        path = images.joinpath(*parts[start:])
        # Path.is_file would raise on a name that is too long.
        if ".." not in parts[start:] and os.path.isfile(path):  # noqa: PTH113
            return path
    raise InputError(f"the annotations name {name!r}, which is not in {images}")


def paired(images: Path, files: dict[str, Path], kind: str) -> dict[Path, Path]:
    pictures = pictures_in(images)
    pairs = {picture: file for picture in pictures if (file := file_for(picture, images, files))}
    if not pairs:
        raise InputError(f"no picture in {images} has a {kind} of the same name")
    if left_out := len(pictures) - len(pairs):
        log.warning(
            "Left out %s of %d, for lack of a %s.",
            counted(left_out, "picture"),
            len(pictures),
            kind,
        )
    return pairs


def match_categories(
    categories: Sequence[str], labels: Sequence[str], is_ordered: bool = True
) -> list[int]:
    """The model's class for each category: by name, and the rest by order where that is sound.

    Without `is_ordered`, the order of the categories is only the alphabet's.
    """
    free: dict[str, deque[int]] = defaultdict(deque)
    for place, label in enumerate(labels):
        free[plain_name(label)].append(place)
    found = [free[name].popleft() if free[name] else None for name in map(plain_name, categories)]
    unknown = [name for name, match in zip(categories, found, strict=True) if match is None]
    in_place = [match == place for place, match in enumerate(found) if match is not None]
    is_one_order = all(in_place) and (is_ordered or len(in_place) >= len(unknown))
    if unknown and not (len(categories) == len(labels) and (is_one_order or len(unknown) == 1)):
        cause = "nothing shows that its classes and the categories are in the same order"
        if len(categories) != len(labels):
            cause = f"the counts differ: {len(labels)} in the model, {len(categories)} labelled"
        raise InputError(
            f"the model has no class named {_some(list(map(repr, unknown)))}, and {cause}. "
            "Export it with --labels that spell them the same way, or take what the model does "
            "not know out of the annotations."
        )
    spare = iter(sorted(place for places in free.values() for place in places))
    matches = [next(spare) if match is None else match for match in found]
    if unknown:
        rows = zip(categories, found, matches, strict=True)
        pairs = [f"{name!r} is {labels[i]!r}" for name, match, i in rows if match is None]
        log.warning("Names that the model lacks are matched by order: %s.", _some(pairs))
    return matches


def _some(words: list[str]) -> str:
    rest = len(words) - _MOST_NAMED
    return ", ".join(words[:_MOST_NAMED]) + f" and {rest} more" * (rest > 0)


def plain_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name)  # macOS spells accents apart in folder names
    return " ".join(_BETWEEN_WORDS.sub(" ", name).casefold().split())
