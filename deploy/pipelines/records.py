"""What is said of one picture, the same from the command line, the server and Ray."""

import json

from deploy.tasks.base.result import Record, Result


def result_record(source: str, result: Result, frame: int | None = None, **more: str) -> Record:
    return _place(source, frame) | more | {"results": result.to_list()}


def error_record(source: str, error: Exception, frame: int | None = None) -> Record:
    return _place(source, frame) | {"error": str(error)}


def json_line(record: Record) -> str:
    # The bytes of a file name that is not UTF-8 become JSON escapes.
    return json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace").decode()


def _place(source: str, frame: int | None) -> Record:
    return {"source": source} if frame is None else {"source": source, "frame": frame}
