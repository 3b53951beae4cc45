"""What is said of one picture, the same from the command line, the server and Ray."""

import json
from datetime import datetime

import numpy as np

from deploy.media.pictures.opencv import Reduced
from deploy.media.sources import Frame
from deploy.tasks.base.result import Record, Result


def result_record(frame: Frame, result: Result, **more: str) -> Record:
    """The frame is decoded."""
    height, width = size_of(frame)
    when = {"time": local_time(frame.received)} if frame.received else {}
    about = _place(frame.source, frame.index) | when | {"width": width, "height": height}
    return about | more | {"results": result.to_list()}


def error_record(source: str, error: Exception, frame: int | None = None) -> Record:
    return _place(source, frame) | {"error": str(error)}


def size_of(frame: Frame) -> tuple[int, int]:
    picture = frame.picture
    assert isinstance(picture, Reduced | np.ndarray)
    return picture.size if isinstance(picture, Reduced) else (picture.shape[0], picture.shape[1])


def local_time(unix_time: float) -> str:
    return datetime.fromtimestamp(unix_time).astimezone().isoformat(timespec="milliseconds")


def json_line(record: Record | str) -> str:
    # The bytes of a file name that is not UTF-8 become JSON escapes.
    return json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace").decode()


def _place(source: str, frame: int | None) -> Record:
    return {"source": source} if frame is None else {"source": source, "frame": frame}
