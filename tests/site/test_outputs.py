"""Outputs at their limits."""

import json
import threading
from contextlib import closing

import numpy as np
import pytest

from deploy.pipelines.cameras import _Turns
from deploy.pipelines.site.outputs import dispatch
from deploy.pipelines.site.outputs.dispatch import Dispatch
from deploy.pipelines.site.schema import Site
from tests.media.cameras import PASSWORD, wait_until
from tests.site.shop import Broker, Hook


@pytest.fixture
def outputs(tmp_path, monkeypatch):
    monkeypatch.setattr(dispatch, "_PARTING_SECONDS", 0.1)

    def start(write=lambda line: None, spool=(), **keys):
        fields = {"model": "m", "cameras": {"a": "0"}, "spool": {"file": "spool", **dict(spool)}}
        site = Site.model_validate(fields | keys, context={"folder": tmp_path})
        return closing(Dispatch(site, write, is_patient=False))

    return start


def event(number):
    time = "2026-03-01T14:00:07.120+01:00"
    return {"time": time, "camera": "a", "event": "crossed", "id": f"{number:032x}"}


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


@pytest.mark.parametrize(("status", "lost", "kept"), [(422, 1, 0), (401, 0, 1), (302, 0, 1)])
def test_only_a_refusal_of_the_event_itself_drops_it(status, lost, kept, outputs, caplog):
    with closing(Hook(status)) as hook, outputs(webhook={"url": hook.url}) as out:
        out.emit([event(0)], None)
        wait_until(lambda: f"it answered {status}" in caplog.text)
    assert (out.losses.by_output["webhook"], out.senders[0].waiting) == (lost, kept)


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
