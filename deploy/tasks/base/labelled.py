"""Pair pictures with their label files, and categories with a model's classes."""

import logging
import os
from collections import defaultdict, deque
from collections.abc import Sequence
from pathlib import Path

from deploy.errors import InputError
from deploy.media.sources import pictures_in

log = logging.getLogger(__name__)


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
    if len(pairs) < len(pictures):
        log.warning(
            "%d of %d pictures have no %s, and are left out.",
            len(pictures) - len(pairs),
            len(pictures),
            kind,
        )
    return pairs


def match_categories(categories: Sequence[str], labels: Sequence[str]) -> list[int]:
    """The model's class for each category: by name, and the rest by order if counts agree."""
    free: dict[str, deque[int]] = defaultdict(deque)
    for place, label in enumerate(labels):
        free[plain_name(label)].append(place)
    found = [free[name].popleft() if free[name] else None for name in map(plain_name, categories)]
    unknown = [name for name, match in zip(categories, found, strict=True) if match is None]
    if unknown and len(categories) != len(labels):
        raise InputError(
            f"the model has no class named {', '.join(map(repr, unknown[:5]))}, and its "
            f"{len(labels)} classes cannot be matched in order to {len(categories)} categories. "
            "Export it with --labels that spell them the same way."
        )
    spare = iter(sorted(place for places in free.values() for place in places))
    matches = [next(spare) if match is None else match for match in found]
    if unknown:
        example = labels[matches[categories.index(unknown[0])]]
        log.warning(
            "%d category names are not among the model's labels. The counts agree, so they are "
            "matched by order: %r is taken for %r.",
            len(unknown),
            unknown[0],
            example,
        )
    return matches


def plain_name(name: str) -> str:
    return " ".join(name.replace("_", " ").casefold().split())
