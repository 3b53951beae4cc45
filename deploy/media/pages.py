"""Files that hold several pictures."""

from collections.abc import Iterator
from itertools import count

from PIL import Image

# TIFF's tags.
_SUBFILE_TYPE, _THUMBNAIL_OR_MASK = 254, 0b101
_OLD_SUBFILE_TYPE, _OLD_THUMBNAIL = 255, 2


def has_pages(image: Image.Image) -> bool:
    """A phone's JPEG holds previews, which are no pages."""
    if image.format == "MPO" or not getattr(image, "is_animated", False):
        return False
    place, pages = image.tell(), turn_pages(image)
    try:
        return next(pages, None) is not None and next(pages, None) is not None
    finally:
        image.seek(place)


def turn_to_first_page(image: Image.Image) -> None:
    """Of a file just opened, whose thumbnail may come first."""
    if _is_extra(image) and next(turn_pages(image), None) is None:
        image.seek(0)


def turn_pages(image: Image.Image) -> Iterator[Image.Image]:
    """The same object each time, at its next page."""
    for place in count():
        try:
            image.seek(place)
        except EOFError:
            return
        if not _is_extra(image):
            yield image


def _is_extra(image: Image.Image) -> bool:
    tags = getattr(image, "tag_v2", {})
    is_old_thumbnail = tags.get(_OLD_SUBFILE_TYPE) == _OLD_THUMBNAIL
    return bool(is_old_thumbnail or tags.get(_SUBFILE_TYPE, 0) & _THUMBNAIL_OR_MASK)
