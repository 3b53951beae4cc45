"""`deploy counts`."""

import json
import logging
from datetime import date, datetime, time, timedelta
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from deploy.errors import ConfigError
from deploy.support.spreadsheets import csv_line

log = logging.getLogger(__name__)

_DAYS_AGO = {"today": 0, "yesterday": 1}


class By(str, Enum):
    hour = "hour"
    day = "day"


class RowFormat(str, Enum):
    jsonl = "jsonl"
    csv = "csv"


def counts(
    site_file: Annotated[Path, typer.Argument(metavar="SITE.yml", help="As for `deploy run`.")],
    by: Annotated[By, typer.Option(help="The period of a row, in local time.")] = By.hour,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="2026-03-01, today or yesterday.")
    ] = None,
    form: Annotated[
        RowFormat, typer.Option("--format", help="JSON lines or CSV.")
    ] = RowFormat.jsonl,
    recordings: Annotated[
        bool, typer.Option("--recordings", help="The counts of video files, not of live cameras.")
    ] = False,
) -> None:
    """Print a site's counts, while it runs or is stopped.

    `watched` is the share of the period in which the camera was seen. Where it was not seen at all,
    there is no count.

    Example: deploy counts shop.yml --by day --since yesterday
    """
    from deploy.site.config import record_file
    from deploy.site.record import reader

    start, is_empty = _unix_time(since) if since else 0, True
    with reader.opened(record_file(site_file)) as base:
        if form == RowFormat.csv:
            print(csv_line(reader.COLUMNS))
        for row in reader.rows(base, "day" if by == By.day else "hour", start, recordings):
            is_csv, is_empty = form == RowFormat.csv, False
            print(csv_line(row.values()) if is_csv else json.dumps(row, ensure_ascii=False))
        if is_empty and not recordings and any(reader.rows(base, "day", start, True)):
            log.warning("No live camera was counted. For the video files, add --recordings.")


def _unix_time(typed: str) -> float:
    if (days := _DAYS_AGO.get(typed.strip().lower())) is not None:
        return datetime.combine(date.today() - timedelta(days), time()).timestamp()
    try:
        return datetime.fromisoformat(typed.strip()).timestamp()
    except (ValueError, OverflowError):
        raise ConfigError(
            f"--since takes a date with the year first, such as 2026-03-01, not {typed!r}"
        ) from None
