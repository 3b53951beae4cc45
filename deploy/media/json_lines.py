"""The JSON line for one picture, the same from the command line, the server and Ray."""

import json


def result_line(source: str, results_json: str, frame: int | None = None, **more: str) -> str:
    fields = {"source": source} if frame is None else {"source": source, "frame": frame}
    return f'{_dump({**fields, **more})[:-1]}, "results": {results_json}}}'


def error_line(source: str, error: Exception) -> str:
    return _dump({"source": source, "error": str(error)})


def _dump(fields: object) -> str:
    # The bytes of a file name that is not UTF-8 become JSON escapes.
    return json.dumps(fields, ensure_ascii=False).encode(errors="backslashreplace").decode()
