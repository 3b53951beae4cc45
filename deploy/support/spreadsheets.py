"""Rows of CSV in which users' text stays text."""

import csv
import io
from collections.abc import Iterable


def csv_line(cells: Iterable[object]) -> str:
    """Without its line end."""
    csv.writer(line := io.StringIO()).writerow(map(_as_text, cells))
    return line.getvalue().removesuffix("\r\n")


def _as_text(cell: object) -> object:
    """A spreadsheet would run a name such as `=1+1` as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
