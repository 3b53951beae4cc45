"""For scripts/soak: a site that is killed again and again, and the record of a busy year."""

import json
import random
import sqlite3
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from deploy.site.config import read_site
from deploy.site.record.writer import SiteRecord
from tests.media.cameras import PASSWORD, HttpCamera
from tests.server.serving import DEPLOY
from tests.site.shop import GATE, RED, TILL, Broker, Hook, block_detector, clip, passing, picture

MOST_COUNTS_SECONDS = 2
YEAR_SECONDS = 365 * 86400
PLACES = {"lines": {"gate": GATE}, "zones": {"till": TILL}}


class _Walker(HttpCamera):
    def frame(self) -> np.ndarray:
        return picture({RED: (40 + 240 * abs(time.monotonic() % 1.6 / 0.8 - 1), 120)})


def _come_and_go(away: Callable[[], None], back: Callable[[], None], stop: threading.Event) -> None:
    while not stop.wait(random.uniform(2, 12)):
        away()
        stop.wait(random.uniform(0.2, 5))
        back()


def _series(event: dict[str, Any]) -> tuple[str, str, str] | None:
    if event["event"] == "crossed":
        return event["camera"], event["line"], event["direction"]
    return (event["camera"], event["zone"], "entered") if event["event"] == "entered" else None


def _counts(path: Path, *flags: str) -> Counter[tuple[str, str, str]]:
    totals = Counter[tuple[str, str, str]]()
    printed = subprocess.check_output([*DEPLOY, "counts", path, "--by", "day", *flags])
    for row in map(json.loads, printed.splitlines()):
        totals[row["camera"], row["place"], row["direction"]] += row["count"] or 0
    return +totals


def _killed_run(path: Path) -> list[dict[str, Any]]:
    """One in five is killed as it starts, and the others some time after their first event."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*DEPLOY, "run", path, "--no-tune"], **pipes) as process:
        assert process.stdout
        first = process.stdout.readline() if random.random() > 0.2 else b""
        time.sleep(random.uniform(0, 3 if first else 1.5))
        if process.poll() is not None:
            raise SystemExit(f"deploy run ended by itself, with {process.returncode}")
        process.kill()
        return list(map(json.loads, (first + process.stdout.read()).split(b"\n")[:-1]))


def site(kills: int, seed: int, scratch: Path) -> dict[str, Any]:
    """Kill a site at random moments, while its cameras and receivers come and go."""
    random.seed(seed)
    cameras, broker, hook = [_Walker(None), _Walker(None)], Broker(scratch), Hook()
    recording = {"trial": {"source": str(clip(scratch / "a.avi", passing() * 6)), **PLACES}}
    fields = {
        "model": str(block_detector(scratch)),
        "cameras": {f"door {i}": {"source": x.url, **PLACES} for i, x in enumerate(cameras)},
        "snapshots": {"folder": "evidence", "max_size": "2MB"},
        "mqtt": {"url": f"mqtt://shop:{PASSWORD}@127.0.0.1:{broker.port}"},
        "webhook": {"url": hook.url},
    }
    fields["cameras"] |= recording
    (path := scratch / "site.yml").write_text(json.dumps(fields))
    outages = [(part.stop, part.start) for part in (broker, *cameras)]
    outages.append(
        (
            lambda: setattr(hook, "status", random.choice([400, 429, 500, 503])),
            lambda: setattr(hook, "status", 200),
        )
    )
    with ExitStack() as stack:
        stack.callback(hook.close)
        for part in (broker, *cameras):
            part.start()
            stack.callback(part.stop)
        stop = threading.Event()
        threads = [threading.Thread(target=_come_and_go, args=(*x, stop)) for x in outages]
        try:
            for thread in threads:
                thread.start()
            printed = [event for _ in range(kills) for event in _killed_run(path)]
        finally:
            stop.set()
            for thread in threads:
                thread.join()
        # A last run, on the recording alone, ends by itself once all is sent.
        path.write_text(json.dumps(fields | {"cameras": recording}))
        last = subprocess.check_output([*DEPLOY, "run", path, "--no-tune", "--resend"])
        printed += map(json.loads, last.splitlines())
        time.sleep(1)
    return _verdict(
        path, printed, {"webhook": hook.events, "mqtt": [x for _, x in broker.messages]}
    )


def _verdict(
    path: Path, printed: list[dict[str, Any]], received: dict[str, list[dict[str, Any]]]
) -> dict[str, Any]:
    """A kill can come between storing an event and printing it, so more may be stored."""
    with closing(sqlite3.connect(path.with_suffix(".record"))) as base:
        stored = [json.loads(line) for (line,) in base.execute("SELECT line FROM events")]
    by_id, stored_ids = {x["id"]: x for x in printed}, Counter(x["id"] for x in stored)
    live = {k for k, x in by_id.items() if x["camera"] != "trial"}
    of_recording = Counter(filter(None, (_series(x) for k, x in by_id.items() if k not in live)))
    faults = {
        "not_in_record": len(live - stored_ids.keys()),
        "twice_in_record": sum(count > 1 for count in stored_ids.values()),
        "live_counts_differ": _counts(path) != Counter(filter(None, map(_series, stored))),
        "recording_counts_differ": _counts(path, "--recordings") != of_recording,
    } | {
        f"not_at_{name}": len(by_id.keys() - {x["id"] for x in events})
        for name, events in received.items()
    }
    return {
        "live_events": len(live),
        "live_counts": sum(_counts(path).values()),
        "recording_counts": sum(of_recording.values()),
        "stored_but_not_printed": len(stored_ids.keys() - live),
        **faults,
        "passed": bool(live and of_recording) and not any(faults.values()),
    }


def year(events: int, scratch: Path) -> dict[str, Any]:
    """Write a year of eight busy cameras to a record of the default size, and read it by day."""
    cameras = {f"door {i}": {"source": str(i), **PLACES} for i in range(8)}
    (path := scratch / "site.yml").write_text(json.dumps({"model": "none", "cameras": cameras}))
    about = {"track": 1234, "label": "person", "score": 0.912345, "box": [123.45] * 4}
    started, largest, steps = time.time() - YEAR_SECONDS, 0, YEAR_SECONDS // 900
    with closing(SiteRecord(loaded := read_site(path))) as record:
        for step in range(steps):
            now = started + step * 900
            when = datetime.fromtimestamp(now).astimezone().isoformat(timespec="milliseconds")
            batch = [
                {"time": when, "camera": f"door {i % 8}", "event": "crossed", "line": "gate"}
                | {
                    "direction": ("left", "right")[i // 8 % 2],
                    **about,
                    "frame": i,
                    "id": f"{i:032x}",
                }
                for i in range(events * step // steps, events * (step + 1) // steps)
            ]
            for camera in record.cameras.values():
                camera.saw(now, 60)
            record.add(batch, list(map(json.dumps, batch)))
            largest = max(largest, sum(x.stat().st_size for x in scratch.glob("site.record*")))
    seconds = []
    for _ in range(3):
        before, counted = time.monotonic(), sum(_counts(path).values())
        seconds.append(round(time.monotonic() - before, 2))
    return {
        "counted": counted,
        "largest_mb": largest / 1e6,
        "counts_by_day_seconds": seconds,
        "passed": counted == events
        and largest <= loaded.record.max_size
        and max(seconds) < MOST_COUNTS_SECONDS,
    }
