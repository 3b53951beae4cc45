"""Each picture's class: by its folder, or by a list as PaddleClas has them."""

from pathlib import Path

from deploy.errors import InputError
from deploy.evaluation.labels.matching import match_categories, picture_named
from deploy.media.sources import pictures_in
from deploy.support.files import read_text
from deploy.support.wording import counted


def read_class_folders(images: Path, labels: list[str]) -> tuple[dict[Path, str], dict[str, int]]:
    """Each picture's folder directly under `images`, and each folder's class."""
    places = {path: path.relative_to(images).parts for path in pictures_in(images)}
    if loose := [path for path, parts in places.items() if len(parts) < 2]:
        raise InputError(
            f"{loose[0]} is in no class folder. Use a folder for each class, as in "
            f"{images}/cat/1.jpg, or give a list of pictures and classes as --annotations."
        )
    # Shorter numbers first, so that folders named 2 and 10 keep their order.
    folders = sorted(
        {parts[0] for parts in places.values()}, key=lambda n: (len(n) * n.isdecimal(), n)
    )
    classes = dict(zip(folders, match_categories(folders, labels), strict=True))
    return {path: parts[0] for path, parts in places.items()}, classes


def read_list(
    file: Path, images: Path, labels: list[str]
) -> tuple[dict[Path, str], dict[str, int]]:
    """A line is a picture's path, which may hold spaces, and its class's number."""
    classes: dict[Path, int] = {}
    for number, line in enumerate(read_text(file).splitlines(), 1):
        if not (words := line.strip().rsplit(maxsplit=1)):
            continue
        place = f"{file}, line {number}"
        if len(words) < 2 or not words[1].isdecimal() or len(words[1]) > 9:
            raise InputError(f"{place}: give a picture, a space, and the number of its one class")
        if (class_id := int(words[1])) >= len(labels):
            classes_in_all = counted(len(labels), "class", "classes")
            raise InputError(f"{place}: the model has {classes_in_all}, counted from 0")
        if classes.setdefault(picture_named(images, words[0].strip('"')), class_id) != class_id:
            raise InputError(f"{place}: {words[0]} was given another class before")
    if not classes:
        raise InputError(f"{file} lists no pictures")
    # Two classes may share a label.
    names = {
        i: labels[i] + f" ({i})" * (labels.index(labels[i]) != i)
        for i in sorted({*classes.values()})
    }
    return {path: names[i] for path, i in classes.items()}, {name: i for i, name in names.items()}
