"""What is said of one picture, with its drawing and its mask if those are asked for."""

from base64 import b64encode
from collections.abc import Callable
from typing import cast

import cv2

from deploy.errors import ConfigError
from deploy.media.pictures.decoding import Picture, Pixels, decode
from deploy.media.sources import Frame
from deploy.pipelines.records import result_record
from deploy.server.options import Options
from deploy.tasks.base.result import Record, Result

LONGEST_DRAWN_SIDE = 1920
_LEAST_LABELLED_SIDE = 480


def answer(
    frame: Frame, result: Result, options: Options, draw: Callable[[], Pixels] | None = None
) -> Record:
    record = result_record(frame, result, model_id=str(result.model_id))
    if options.mask:
        if (png := result.to_png()) is None:
            raise ConfigError("mask is for segmenters. Objects' masks are always in their results.")
        record["mask"] = _data_url("png", png)
    if options.draw:
        if _are_only_labels(record["results"]):
            drawing = result.draw(_with_room_for_labels(decode(frame.picture)))
        else:
            drawing = draw() if draw else result.draw(frame.picture)
        record["drawing"] = _data_url("jpeg", jpeg(drawing))
        record["colours"] = result.colours()
    return record


def jpeg(picture: Picture) -> bytes:
    pixels = decode(picture)
    if (shrink := LONGEST_DRAWN_SIDE / max(pixels.shape[:2])) < 1:
        pixels = _scaled(pixels, shrink, cv2.INTER_AREA)
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def _are_only_labels(entries: list[Record]) -> bool:
    """They say nothing of where, so they fit the picture at any size."""
    return bool(entries) and entries[0].keys() == {"label", "class_id", "score"}


def _with_room_for_labels(pixels: Pixels) -> Pixels:
    shorter, longer = sorted(pixels.shape[:2])
    growth = min(_LEAST_LABELLED_SIDE / shorter, LONGEST_DRAWN_SIDE / longer)
    return _scaled(pixels, growth, cv2.INTER_CUBIC) if growth > 1 else pixels


def _scaled(pixels: Pixels, factor: float, interpolation: int) -> Pixels:
    size = [max(1, round(side * factor)) for side in pixels.shape[1::-1]]
    return cast(Pixels, cv2.resize(pixels, size, interpolation=interpolation))


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"
