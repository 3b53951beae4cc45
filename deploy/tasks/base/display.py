"""A result in a notebook: its drawing, or a short table."""

from html import escape
from typing import Any

import cv2

from deploy.media.pictures.decoding import Pixels

_LONGEST_SIDE = 1280
_MOST_ROWS, _LONGEST_CELL = 10, 60


def png_of(drawing: Pixels) -> bytes:
    if (shrink := _LONGEST_SIDE / max(drawing.shape[:2])) < 1:
        size = [max(1, round(side * shrink)) for side in drawing.shape[1::-1]]
        drawing = cv2.resize(drawing, size, interpolation=cv2.INTER_AREA)
    return bytes(cv2.imencode(".png", drawing)[1])


def html_table(title: str, rows: list[dict[str, Any]]) -> str:
    lines = [f"<table><caption>{escape(title)}</caption>"]
    if rows:
        lines += [_line("th", rows[0]), *(_line("td", row.values()) for row in rows[:_MOST_ROWS])]
    if (more := len(rows) - _MOST_ROWS) > 0:
        lines.append(f'<tr><td colspan="{len(rows[0])}">and {more} more</td></tr>')
    return "".join(lines) + "</table>"


def _line(tag: str, cells: Any) -> str:
    texts = (x if len(x) <= _LONGEST_CELL else f"{x[:_LONGEST_CELL]}…" for x in map(str, cells))
    return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>"
