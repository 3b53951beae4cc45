"""A site's record, and `deploy counts`."""

import csv
import json
import time
from datetime import datetime

import pytest
from typer.testing import CliRunner

import deploy
from deploy.cli.app import app
from tests.site.shop import GATE, event


@pytest.fixture
def counts(tmp_path):
    def printed(*flags):
        arguments = ["counts", str(tmp_path / "site.yml"), *flags]
        lines = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout.splitlines()
        if "csv" in flags:
            return list(csv.reader(lines))
        rows = (x for x in map(json.loads, lines) if x["direction"] == "left")
        return [(x["period"], x["count"], x["watched"]) for x in rows]

    return printed


@pytest.fixture
def set_clock(monkeypatch):
    def set_to(when, zone="CET-1CEST,M3.5.0,M10.5.0/3"):
        monkeypatch.setenv("TZ", zone)
        time.tzset()
        monkeypatch.setattr(time, "time", lambda: unix(when))

    yield set_to
    monkeypatch.undo()
    time.tzset()


def unix(when):
    return datetime.fromisoformat(when).timestamp()


def watch(out, start, end):
    for moment in range(int(unix(start)), int(unix(end)), 30):
        out.record.cameras["a"].saw(moment + 30, 30)


def test_a_gap_is_not_a_zero(outputs, counts, set_clock):
    set_clock("2026-03-01T09:00+01:00")
    with outputs() as out:
        watch(out, "2026-03-01T09:00+01:00", "2026-03-01T11:15+01:00")
        out.emit([event(i, "2026-03-01T09:59:59.999+01:00") for i in range(3)], None)
    set_clock("2026-03-01T13:30+01:00")
    with outputs() as out:
        assert out.record.cameras["a"].totals["gate", "left"] == 3
        assert out.record.cameras["a"].since == unix("2026-03-01T09:00+01:00")
        watch(out, "2026-03-01T13:00+01:00", "2026-03-01T13:30+01:00")
        out.record.add([late := event(9, "2026-03-01T13:10+01:00")], [json.dumps(late)])
        hours, shown = counts(), out.overview()  # while it runs
    assert [(x[0][11:], *x[1:]) for x in hours] == [
        ("09:00:00+01:00", 3, 1),
        ("10:00:00+01:00", 0, 1),
        ("11:00:00+01:00", 0, 0.25),
        ("12:00:00+01:00", None, 0),
        ("13:00:00+01:00", 1, 1),
    ]
    assert [x["id"][-1] for x in shown["events"]] == list("9210")
    set_clock("2026-03-03T12:00+01:00")
    assert counts("--by", "day") == [
        ("2026-03-01T00:00:00+01:00", 4, 0.1146),
        ("2026-03-02T00:00:00+01:00", None, 0),
        ("2026-03-03T00:00:00+01:00", None, 0),
    ]
    assert counts("--by", "day", "--since", "2026-03-03", "--format", "csv")[:2] == [
        ["period", "camera", "place", "direction", "count", "watched"],
        ["2026-03-03T00:00:00+01:00", "a", "gate", "left", "", "0.0"],
    ]


def test_periods_are_local_over_a_change_of_the_clock(outputs, counts, set_clock):
    set_clock("2026-10-25T00:00+02:00")
    with outputs() as out:
        watch(out, "2026-10-25T00:00+02:00", "2026-10-26T00:00+01:00")
        times = ["02:30+02:00", "02:30+01:00", "02:45+01:00", "23:59+01:00"]
        out.emit([event(i, f"2026-10-25T{each}") for i, each in enumerate(times)], None)
    set_clock("2026-10-25T23:59:59.999+01:00")
    assert counts("--by", "day") == [("2026-10-25T00:00:00+02:00", 4, 1)]
    assert len(hours := counts()) == 25
    assert hours[2:4] == [("2026-10-25T02:00:00+02:00", 1, 1), ("2026-10-25T02:00:00+01:00", 2, 1)]
    set_clock("2026-10-25T23:59+01:00", "NPT-5:45")
    assert counts("--since", "2026-10-25T07:20")[0] == ("2026-10-25T07:00:00+05:45", 2, 1)


def test_a_clock_that_began_in_1970_gives_few_rows(outputs, counts, set_clock):
    set_clock("1970-01-01T00:00:20+00:00", "UTC")
    with outputs() as out:
        out.emit([event(0, "1970-01-01T00:00:30+00:00"), event(1)], None)
    set_clock("2026-03-01T14:30+01:00", "UTC")
    assert [x[:2] for x in counts()] == [
        ("1970-01-01T00:00:00+00:00", 1),
        ("2026-03-01T13:00:00+00:00", 1),
    ]


def test_a_place_has_rows_only_while_the_site_has_it(outputs, counts, set_clock):
    for hour, lines in [(9, {}), (10, {"gate": GATE}), (11, {})]:
        set_clock(f"2026-03-01T{hour:02}:00+01:00")
        with outputs(lines=lines) as out:
            watch(out, f"2026-03-01T{hour:02}:00+01:00", f"2026-03-01T{hour + 1}:00+01:00")
    assert counts() == [("2026-03-01T10:00:00+01:00", 0, 1)]


def test_events_keep_to_the_size_and_counts_stay(outputs, counts, tmp_path, set_clock):
    def size():
        return sum(path.stat().st_size for path in tmp_path.glob("site.record*"))

    set_clock("2026-03-01T14:30+01:00")
    with outputs(record={"max_size": "600kB"}) as out:
        for start in range(0, 6000, 30):
            events = [event(start + i, note="x" * 150) for i in range(30)]
            out.record.add(events, list(map(json.dumps, events)))
            assert size() <= 600_000
    assert size() > 300_000
    with outputs(record={"max_size": "200kB"}) as out:
        assert out.overview()["events"][0] == events[-1]
    assert size() <= 200_000 and counts()[0][1] == 6000


def test_a_later_play_of_a_recording_takes_the_earlier_ones_place(outputs, counts, tmp_path):
    def play(frames, is_whole, recording="one"):
        with outputs(source="a.mp4") as out:
            camera = out.record.camera("a", recording)
            for frame in frames:
                out.emit([event(frame, frame=frame)], None)
            if is_whole:
                camera.finish()
        return sum(row[1] for row in counts("--recordings"))

    (tmp_path / "a.mp4").touch()
    assert [play([1, 5], False), play([1, 5, 9], True), play([1], False)] == [2, 3, 3]
    assert [play([2, 6], True), play([2], True, "another")] == [2, 3]  # the line was moved
    assert counts() == []


def test_a_damaged_record_is_kept_and_its_counts_are_saved(outputs, tmp_path, caplog):
    with outputs() as out:
        out.emit([event(i) for i in range(500)], None)
    path = tmp_path / "site.record"
    path.write_bytes(path.read_bytes()[:-20_000])
    with outputs() as out:
        assert out.record.cameras["a"].totals["gate", "left"] == 500 and not out.record.problem
    assert "was damaged" in caplog.text and any(tmp_path.glob("site.record.damaged-*"))


def test_a_second_run_would_count_twice_and_is_refused(outputs):
    with outputs(), pytest.raises(deploy.DeployError, match="another `deploy run`"):
        outputs()


def test_counts_need_no_password_and_name_mistakes(outputs, counts, tmp_path):
    with outputs(record={"file": "else/where"}) as out:
        out.emit([event(0)], None)
    site = "cameras: {a: 'rtsp://a:${NOT_SET}@b'}\n"
    (tmp_path / "site.yml").write_text(site + "record: {file: else/where}")
    assert counts("--by", "day")[0][1] == 1
    with pytest.raises(deploy.ConfigError, match="year first"):
        counts("--since", "01/03/2026")
    (tmp_path / "site.yml").write_text(site)
    with pytest.raises(deploy.DeployError, match="there is no record"):
        counts()
