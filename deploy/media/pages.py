"""Files that hold several pictures."""

from collections.abc import Iterator
from itertools import count

from PIL import Image

_SUBFILE_TYPE, _THUMBNAIL_OR_MASK = 254, 0b101


def has_pages(image: Image.Image) -> bool:
    """Of a file just opened. A phone's JPEG holds previews, which are no pages."""
    if image.format == "MPO" or not getattr(image, "is_animated", False):
        return False
    pages = turn_pages(image)
    try:
        return next(pages, None) is not None and next(pages, None) is not None
    finally:
        image.seek(0)


def turn_pages(image: Image.Image) -> Iterator[Image.Image]:
    """The same object each time, at its next page."""
    for place in count():
        try:
            image.seek(place)
        except EOFError:
            return
        if not (place and getattr(image, "tag_v2", {}).get(_SUBFILE_TYPE, 0) & _THUMBNAIL_OR_MASK):
            yield image
