"""The record's format. Every later release must read it."""

from deploy.errors import DeployError
from deploy.site.database import DatabaseFormat

VERSION = 1
# Counts are kept by the quarter of an hour, in UTC: every zone's hours and days begin on one.
QUARTER_SECONDS = 900
PAGE_BYTES = 4096

_TABLES = """
-- What is counted: one side of a line, or the entries to a zone.
CREATE TABLE IF NOT EXISTS series (
    id INTEGER PRIMARY KEY, camera TEXT, place TEXT, direction TEXT,
    since REAL, is_current INTEGER DEFAULT 0, UNIQUE (camera, place, direction));
-- `seconds` is how long the camera was seen.
CREATE TABLE IF NOT EXISTS counts (
    quarter INTEGER, series INTEGER, count INTEGER, seconds REAL,
    PRIMARY KEY (quarter, series)) WITHOUT ROWID;
-- The same for video files. A file's latest play takes the place of its earlier ones.
CREATE TABLE IF NOT EXISTS recording_counts (
    quarter INTEGER, series INTEGER, count INTEGER, seconds REAL,
    camera TEXT, recording TEXT, play TEXT, frame INTEGER);
CREATE INDEX IF NOT EXISTS by_play ON recording_counts (camera, recording, play, frame);
CREATE INDEX IF NOT EXISTS by_quarter ON recording_counts (quarter);
-- The size of the first picture on which a place had these points.
CREATE TABLE IF NOT EXISTS sizes (
    camera TEXT, place TEXT, points TEXT, height INTEGER, width INTEGER,
    PRIMARY KEY (camera, place, points));
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value);
CREATE TABLE IF NOT EXISTS events (place INTEGER PRIMARY KEY, line TEXT);
"""


def layout(log_bytes: int) -> DatabaseFormat:
    """`log_bytes` is how far SQLite's write-ahead log grows before it is emptied."""
    set_up = f"""
        PRAGMA page_size = {PAGE_BYTES};
        PRAGMA auto_vacuum = INCREMENTAL;
        PRAGMA journal_mode = WAL;
        PRAGMA synchronous = FULL;
        PRAGMA secure_delete = FAST;
        PRAGMA wal_autocheckpoint = {max(log_bytes // PAGE_BYTES, 1)};
        PRAGMA journal_size_limit = {log_bytes};
        BEGIN IMMEDIATE;
        {_TABLES}
        INSERT OR IGNORE INTO facts VALUES ('version', {VERSION});
        COMMIT;
    """
    counted = "count IS NOT NULL AND seconds IS NOT NULL"
    salvaged = {"series": "direction IS NOT NULL", "counts": counted, "recording_counts": counted}
    return DatabaseFormat(
        ".record", set_up, salvaged | {"sizes": "width", "events": "json_valid(line)"}
    )


def check_version(facts: dict[str, float], path: object) -> None:
    if facts.get("version", VERSION) > VERSION:
        raise DeployError(f"{path} was written by a newer release. Upgrade openvino-deploy.")
