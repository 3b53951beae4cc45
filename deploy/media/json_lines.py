"""The JSON line for one picture, the same from the command line, the server and Ray."""

import json


def result_line(source: str, results_json: str, frame: int | None = None, **more: str) -> str:
    return f'{_dump(_place(source, frame) | more)[:-1]}, "results": {results_json}}}'


def error_line(source: str, error: Exception, frame: int | None = None) -> str:
    return _dump(_place(source, frame) | {"error": str(error)})


def _place(source: str, frame: int | None) -> dict[str, object]:
    return {"source": source} if frame is None else {"source": source, "frame": frame}


def _dump(fields: object) -> str:
    # The bytes of a file name that is not UTF-8 become JSON escapes.
    return json.dumps(fields, ensure_ascii=False).encode(errors="backslashreplace").decode()
