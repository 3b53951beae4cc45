"""Counts by the hour or the day, in this machine's time zone."""

import json
import math
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime, timezone
from itertools import chain, count, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from deploy.errors import DeployError
from deploy.site.record.tables import QUARTER_SECONDS, check_version

if TYPE_CHECKING:
    from deploy.site.schema import Site

Period = Literal["hour", "day"]
COLUMNS = ("period", "camera", "place", "direction", "count", "watched")

# A longer one comes of a clock that was wrong, and its empty rows would run into millions.
_LONGEST_GAP_QUARTERS = 366 * 96
_LONGEST_SILENCE_SECONDS = 30  # of a site that is running


@contextmanager
def opened(path: Path) -> Iterator[sqlite3.Connection]:
    """For reading, while the site runs or not."""
    if not path.is_file():
        raise DeployError(f"there is no record at {path}. `deploy run` writes it.")
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as base:
            check_version(dict(base.execute("SELECT * FROM facts")), path)
            yield base
    except sqlite3.Error as error:
        raise DeployError(f"cannot read {path}: {error}") from error


def rows(
    base: sqlite3.Connection, by: Period, since: float = 0, of_recordings: bool = False
) -> Iterator[dict[str, Any]]:
    """From the period that holds `since`. Where nothing was watched, the count is None."""
    table, now = "recording_counts" if of_recordings else "counts", _now(base)
    series = base.execute("SELECT * FROM series ORDER BY camera, place, direction").fetchall()
    # A series has rows from its first period to its last, or until now if the site still has it.
    marks = {
        i: [int(moment // QUARTER_SECONDS) for moment in (began, now if is_current else began)]
        for i, *_, began, is_current in series
        if began is not None and not of_recordings
    }
    ends = base.execute(f"SELECT (SELECT min(quarter) FROM {table}), max(quarter) FROM {table}")
    if not (known := [x for x in chain(*ends, *marks.values()) if x is not None]):
        return
    first, sums = max(min(known), int(since // QUARTER_SECONDS)), {}
    for start, end in _periods(base, table, by, first, max(known)):
        query = (
            f"SELECT series, sum(count), sum(seconds) FROM {table} "
            "WHERE quarter >= ? AND quarter < ? GROUP BY series"
        )
        found = {i: rest for i, *rest in base.execute(query, (start, end))}
        if found or not of_recordings:  # between two trials there is no gap to tell of
            sums[start, end] = found
        for i in found:
            marks.setdefault(i, []).append(start)
    spans = {i: (min(each), max(each)) for i, each in marks.items()}
    for (start, end), found in sums.items():
        began, ended = start * QUARTER_SECONDS, end * QUARTER_SECONDS
        length = (now if began < now < ended and not of_recordings else ended) - began
        period = datetime.fromtimestamp(began, timezone.utc).astimezone().isoformat()
        for i, *names, _, _ in series:
            if i in spans and spans[i][0] < end and start <= spans[i][1]:
                number, seconds = found.get(i, (None, 0))
                # Up, so that 0 means never.
                watched = min(math.ceil(round(seconds / length * 1e4, 3)) / 1e4, 1.0)
                yield dict(zip(COLUMNS, (period, *names, number, watched), strict=True))


def _now(base: sqlite3.Connection) -> float:
    """A running site has told what it saw only up to its last write."""
    written = dict(base.execute("SELECT * FROM facts")).get("written", 0)
    return float(written if 0 <= time.time() - written < _LONGEST_SILENCE_SECONDS else time.time())


def _periods(
    base: sqlite3.Connection, table: str, by: Period, first: int, last: int
) -> Iterator[tuple[int, int]]:
    """Each one's first quarter, and the first after it. A day may have 23 or 25 hours."""

    def period_of(quarter: int) -> tuple[int, ...]:
        local = time.localtime(quarter * QUARTER_SECONDS)
        return local[:3] if by == "day" else (*local[:4], local.tm_gmtoff)

    def next_with_counts(quarter: int) -> int:
        query = f"SELECT min(quarter) FROM {table} WHERE quarter >= ?"
        (found,) = base.execute(query, (quarter,)).fetchone()
        return last if found is None else int(found)

    while first <= last:
        if (ahead := next_with_counts(first)) - first > _LONGEST_GAP_QUARTERS:
            first = ahead
        while first > 0 and period_of(first - 1) == period_of(first):
            first -= 1
        for _, quarters in groupby(count(first), period_of):
            start, *rest = quarters
            yield start, (first := start + 1 + len(rest))
            if first > ahead:
                break


def size_in(
    base: sqlite3.Connection, camera: str, place: str, points: Any
) -> tuple[int, int] | None:
    query = "SELECT height, width FROM sizes WHERE camera = ? AND place = ? AND points = ?"
    return next(base.execute(query, (camera, place, as_text(points))), None)


def as_text(points: Any) -> str:
    return json.dumps([[round(float(x), 2), round(float(y), 2)] for x, y in points])


def recorded_size(site: "Site", camera: str, place: str, points: Any) -> tuple[int, int] | None:
    """Of the first picture on which a place had these points."""
    assert site.record.file
    with suppress(DeployError), opened(site.record.file) as base:
        return size_in(base, camera, place, points)
    return None
