"""Outputs at their limits."""

import json
import re
import resource
import sqlite3
import threading
import time
from contextlib import closing, contextmanager
from email.utils import formatdate
from functools import partial

import numpy as np
import pytest

import deploy
from deploy.site.cameras import _Turns
from deploy.site.outputs import dispatch
from deploy.site.outputs.snapshots import Snapshots
from deploy.site.schema import SnapshotsSection
from tests.media.cameras import PASSWORD, wait_until
from tests.site.shop import GATE, Broker, Hook, event, picture

SENSOR = r"homeassistant/sensor/[A-Za-z0-9_-]+/config"


def test_a_full_spool_keeps_the_newest_and_counts_the_rest(outputs):
    with (
        closing(Hook(503)) as hook,
        outputs(spool={"max_events": 3}, webhook={"url": hook.url}) as out,
    ):
        out.emit([event(i) for i in range(10)], None)
        wait_until(lambda: out.losses.by_output["webhook"] == 7 and not out.senders[0].is_up)
        hook.status = 200
        wait_until(lambda: not out.senders[0].waiting)
    assert hook.events == [event(i) for i in (7, 8, 9)]


@pytest.mark.parametrize(("status", "refused", "kept"), [(422, 1, 0), (401, 0, 1), (302, 0, 1)])
def test_only_a_refusal_of_the_event_itself_sets_it_aside(status, refused, kept, outputs, caplog):
    with closing(Hook(status)) as hook, outputs(webhook={"url": hook.url}) as out:
        out.emit([event(0)], None)
        wait_until(lambda: f"it answered {status}" in caplog.text)
    assert (out.senders[0].refused, out.senders[0].waiting) == (refused, kept)


def test_refused_events_are_kept_shown_and_sent_again(outputs, caplog):
    events = [event(i) for i in range(12)]
    with closing(Hook(400)) as hook:
        with outputs(webhook={"url": hook.url}) as out:
            out.emit(events, None)
            wait_until(lambda: out.senders[0].refused == 12 and not out.senders[0].waiting)
            (shown,) = out.overview()["receivers"]
        assert (shown["refused"], shown["lost"], shown["problem"]) == (12, 0, "it answered 400")
        assert shown["refused_events"][0] == events[-1] and "--resend" in caplog.text
        hook.status = 200
        with outputs(webhook={"url": hook.url}) as out:
            assert (out.senders[0].refused, out.senders[0].waiting) == (12, 0)
        with outputs(webhook={"url": hook.url}, resends=True) as out:
            wait_until(lambda: not out.senders[0].waiting)
    assert hook.events == events and not out.senders[0].refused


@pytest.mark.parametrize("bad", [[1], [0, 1, 2, 3, 4], [3, 5, 23]])
def test_an_event_that_always_fails_blocks_no_other(bad, outputs):
    events = [event(i) for i in range(25)]
    with (
        closing(Hook(lambda x: 500 if events.index(x) in bad else 200)) as hook,
        outputs(webhook={"url": hook.url}) as out,
    ):
        out.emit(events, None)
        wait_until(lambda: len(hook.events) == 25 - len(bad) and not out.senders[0].waiting)
        assert out.overview()["receivers"][0]["refused_events"] == [events[i] for i in bad[::-1]]
    assert sorted(map(events.index, hook.events)) == sorted({*range(25)} - {*bad})


@pytest.mark.parametrize("failures", range(6, 10))
def test_a_receiver_that_fails_for_a_while_has_nothing_set_aside(failures, outputs):
    with closing(Hook()) as hook, outputs(webhook={"url": hook.url}) as out:
        hook.status = lambda _: 500 if hook.requests <= failures else 200
        out.emit([event(i) for i in range(9)], None)
        wait_until(lambda: len(hook.events) == 9 and not out.senders[0].waiting)
    assert not out.senders[0].refused and len({x["id"] for x in hook.events}) == 9


@pytest.mark.parametrize(
    ("header", "pause"), [("30", 30), (partial(formatdate, usegmt=True), 30), ("soon", 0.01)]
)
def test_retry_after_is_obeyed(header, pause, outputs):
    with closing(Hook(429)) as hook, outputs(webhook={"url": hook.url}) as out:
        hook.retry_after = header(time.time() + 30) if callable(header) else header
        stopped, pauses = out.senders[0]._stopped, []
        stopped.wait = lambda seconds: pauses.append(seconds) or threading.Event.wait(stopped)
        out.emit([event(0), event(1)], None)
        wait_until(lambda: pauses)
    assert pauses == [pytest.approx(pause, rel=0.3)] and hook.requests == 1


@contextmanager
def full_disk():
    """No write to any file succeeds."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_with_a_full_disk_events_are_sent_from_memory_and_counted_later(outputs, tmp_path):
    events = [event(i) for i in range(32)]
    with closing(Hook(503)) as hook, outputs(webhook={"url": hook.url}) as out:
        out.emit(events[:5], None)
        wait_until(lambda: out.senders[0].waiting == 5)
        with full_disk():
            out.emit(events[5:30], None)
            wait_until(lambda: out.senders[0].waiting == 30)
            hook.status = 200
            wait_until(lambda: not out.senders[0].waiting)
            problem = out.record.problem
        out.emit(events[30:], None)
        wait_until(lambda: len(hook.events) == 32)
    assert hook.events == events and not any(out.losses.by_output.values()) and problem
    with outputs(webhook={"url": hook.url}) as out:
        assert not out.senders[0].waiting and out.record.cameras["a"].totals["gate", "left"] == 32


def released_spool(path, count):
    """As the first release with sites wrote it."""
    with closing(sqlite3.connect(path)) as base, base:
        base.executescript(
            "PRAGMA journal_mode = WAL;"
            "CREATE TABLE waiting (place INTEGER PRIMARY KEY AUTOINCREMENT, receiver, line);"
            "CREATE INDEX by_receiver ON waiting (receiver, place);"
        )
        rows = [("webhook", json.dumps(event(i))) for i in range(count)]
        base.executemany("INSERT INTO waiting VALUES (NULL, ?, ?)", rows)


@pytest.mark.parametrize(
    ("damage", "saved"),
    [
        (lambda whole: whole, range(200, 201)),
        (lambda whole: whole[: len(whole) // 8192 * 4096], range(20, 200)),
        (lambda whole: whole[:-100], range(150, 201)),
        (lambda whole: whole[:50], range(1)),
        (lambda whole: bytes(len(whole)), range(1)),
    ],
    ids=["released", "half", "in a page", "in its header", "zeros"],
)
def test_a_spool_opens_and_a_damaged_one_is_kept(damage, saved, outputs, tmp_path, caplog):
    released_spool(path := tmp_path / "site.spool", 200)
    path.write_bytes(content := damage(whole := path.read_bytes()))
    with closing(Hook()) as hook, outputs(webhook={"url": hook.url}) as out:
        out.emit([event(999)], None)
        wait_until(lambda: event(999) in hook.events)
    assert len(hook.events) - 1 in saved
    assert hook.events[:-1] == [x for x in map(event, range(200)) if x in hook.events]
    kept = [x.read_bytes() for x in tmp_path.glob("site.spool.damaged-*Z")]
    assert kept == [content] * (content != whole) and ("was damaged" in caplog.text) == bool(kept)


def test_another_kind_of_file_is_not_taken_for_a_damaged_spool(outputs, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(deploy.DeployError, match="another kind of file"):
        outputs(spool={"file": "notes.txt"}, webhook={"url": "http://127.0.0.1/"})
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_mqtt_retains_the_status_the_counts_and_their_discovery(outputs, tmp_path):
    (broker := Broker(tmp_path)).start()
    mqtt = {"url": f"mqtt://shop:{PASSWORD}@127.0.0.1:{broker.port}", "discovery": True}
    try:
        with outputs(mqtt=mqtt) as out:
            wait_until(lambda: broker.states.get("deploy/status") == "online")  # with no event
            out.emit([event(0), event(1), event(2) | {"event": "entered", "zone": "till"}], None)
            broker.publish("deploy/status", "offline")  # the last will of a run that lost power
            wait_until(lambda: broker.retained()["deploy/status"] == "online")
        with outputs(mqtt=mqtt, lines={"gate": GATE}, zones={}) as out:
            out.emit([event(3)], None)
            wait_until(lambda: len(broker.messages) == 4)
            assert broker.states["deploy/a/counts/till/entered"] == ""
        retained = broker.retained()
    finally:
        broker.stop()
    sensors = [json.loads(retained.pop(k)) for k in list(retained) if re.fullmatch(SENSOR, k)]
    counts = {"deploy/a/counts/gate/left": "3", "deploy/a/counts/gate/right": "0"}
    assert retained == counts | {"deploy/status": "offline"}
    assert {x["state_topic"] for x in sensors} == {*counts} and len(sensors) == 2
    assert {x["availability_topic"] for x in sensors} == {"deploy/status"}


def test_a_wrong_login_is_named_and_keeps_its_events(outputs, tmp_path, caplog):
    (broker := Broker(tmp_path, "another")).start()
    try:
        with outputs(mqtt={"url": f"mqtt://shop:{PASSWORD}@127.0.0.1:{broker.port}"}) as out:
            out.emit([event(0)], None)
            wait_until(lambda: "Not authorized" in caplog.text)
    finally:
        broker.stop()
    assert out.senders[0].waiting == 1 and PASSWORD not in caplog.text


def test_a_stdout_that_nobody_reads_stalls_no_other_output(outputs, monkeypatch):
    monkeypatch.setattr(dispatch, "_MOST_WAITING", 5)
    stuck = threading.Event()
    with closing(Hook()) as hook, outputs(lambda _: stuck.wait(), webhook={"url": hook.url}) as out:
        out.emit([event(i) for i in range(20)], None)
        wait_until(lambda: len(hook.events) == 20 and out.losses.by_output["stdout"] >= 14)
        stuck.set()


def test_snapshots_keep_to_their_size_and_spare_other_files(outputs, tmp_path):
    (folder := tmp_path / "evidence").mkdir()
    (mine := folder / "20260301T130007Z-holiday.jpg").write_bytes(bytes(200_000))
    noise, lines = np.random.default_rng(0).integers(0, 256, (150, 150, 3), np.uint8), []
    with outputs(lines.append, snapshots={"folder": "evidence", "max_size": "70kB"}) as out:
        for number in range(8):
            out.emit([event(number)], lambda: noise)
    ours = sorted(set(folder.iterdir()) - {mine})
    assert mine.exists() and 35_000 < sum(path.stat().st_size for path in ours) <= 70_000
    assert list(map(str, ours)) == [json.loads(line)["snapshot"] for line in lines[-len(ours) :]]


DAY = 86400


def test_a_jump_of_the_clock_deletes_no_snapshot_at_once(tmp_path, monkeypatch):
    def move(wall, steady=0):
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + wall * DAY)
        monkeypatch.setattr(time, "monotonic", lambda now=time.monotonic: now() + steady * DAY)

    def left(snapshots):
        snapshots.prune()
        return sorted(int(path.stem[-32:], 16) for path in section.folder.iterdir())

    section = SnapshotsSection.model_validate(
        {"folder": "shots", "keep": "7d"}, context={"folder": tmp_path}
    )
    Snapshots(section).save(event(0), picture({}))
    (running := Snapshots(section)).save(event(1), picture({}))
    last_run = time.time()
    move(8)
    assert left(running) == left(Snapshots(section, last_run)) == [0, 1]
    move(1.1, 1.1)  # by now the new time is believed, and the one of this run is a day old
    assert left(running) == left(Snapshots(section)) == [1]
    move(6, 6)
    assert left(running) == []


def test_turns_go_round():
    turns, order = _Turns(1), []

    def camera(name):
        for _ in range(5):
            with turns.taking():
                wait_until(lambda: turns._asked >= min(len(order) + 3, 15))
                order.append(name)

    threads = [threading.Thread(target=camera, args=(name,)) for name in "abc"]
    for act in (threading.Thread.start, threading.Thread.join):
        list(map(act, threads))
    assert order == order[:3] * 5 and len({*order[:3]}) == 3
