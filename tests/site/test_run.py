"""`deploy run` as a process, with real cameras, a real broker and a real webhook on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import islice

import httpx
import pytest
import yaml
from typer.testing import CliRunner

from deploy.cli.app import app
from deploy.media.pictures.decoding import decode
from tests.helpers import run_deploy
from tests.media.cameras import PASSWORD, HttpCamera, wait_until
from tests.server.serving import DEPLOY, serving
from tests.site.shop import GATE, RED, TILL, Broker, Hook, clip, passing, picture
from tests.tiny_models import colour_classifier

ODD_NAME, ODD_PASSWORD = "../a/#+ 门", "p@ss/w#rd: ü"


@pytest.fixture
def site(blocks_onnx, tmp_path):
    def write(**keys):
        fields = {"model": str(blocks_onnx), "classes": ["person"], "precision": "f32"} | keys
        (path := tmp_path / "site.yml").write_text(
            yaml.safe_dump(fields, allow_unicode=True), "utf-8"
        )
        return path

    clip(tmp_path / "door.avi", passing())
    return write


def events_of(run):
    assert run.returncode == 0, run.stderr
    return [json.loads(line) for line in run.stdout.splitlines()]


def test_counts_are_exact_when_people_pass_and_frames_are_dropped(site, tmp_path):
    clip(tmp_path / "half.avi", passing()[::2], fps=12.5)
    places = {"lines": {"gate": GATE}, "zones": {"till": TILL}}
    cameras = {name: {"source": f"{name}.avi", **places} for name in ("door", "half")}
    cameras["carts"] = {"source": "door.avi", "classes": "cart", "lines": {"gate": GATE}}
    cameras["sure"] = {"source": "door.avi", "threshold": {"person": 0.85}}
    path = site(cameras=cameras, then=str(colour_classifier(tmp_path / "colours")))
    events = events_of(run_deploy("run", path))

    def story(camera, track):
        own = [x for x in events if (x["camera"], x["track"]) == (camera, track)]
        return " ".join(x.get("direction", x["event"]) for x in own), own[0]["then"][0]["label"]

    for camera in ("door", "half"):
        assert story(camera, 1) == ("appeared entered exited left left", "red")
        assert story(camera, 2) == ("appeared right entered exited left", "green")
    assert story("carts", 1) == ("appeared left left", "blue")
    assert Counter(x["camera"] for x in events) == {"door": 10, "half": 10, "carts": 3, "sure": 2}
    assert len({x["id"] for x in events}) == len(events)
    crossed = next(x for x in events if x["event"] == "crossed")
    assert " ".join(crossed).startswith("time camera event line direction track label score box")
    assert abs(datetime.fromisoformat(crossed["time"]).timestamp() - time.time()) < 120


def test_every_output_gets_every_event_and_names_stay_text(site, tmp_path):
    (evidence := tmp_path / "evidence").mkdir()
    old = [
        evidence / "20200101T000000Z-door-crossed-{}.jpg".format("0" * 32),
        evidence / "mine.jpg",
    ]
    for file in old:
        file.touch()
        os.utime(file, (0, 0))
    (broker := Broker(tmp_path, ODD_PASSWORD)).start()
    with closing(Hook()) as hook:
        path = site(
            cameras={ODD_NAME: {"source": "door.avi", "lines": {"gate": GATE}}},
            snapshots={"folder": "evidence", "keep": "7d"},
            mqtt={"url": f"mqtt://shop:${{WORD}}@127.0.0.1:{broker.port}", "topic": "shop/1"},
            webhook={"url": hook.url, "headers": {"X-Key": "${KEY}"}},
        )
        try:
            events = events_of(run := run_deploy("run", path, WORD=ODD_PASSWORD, KEY="k"))
            wait_until(lambda: len(broker.messages) >= len(events))
        finally:
            broker.stop()
    assert len(events) == 6 and hook.events == events
    assert (hook.headers["X-Key"], hook.headers["Authorization"]) == ("k", "Basic ZXJwOmh1bnRlcjI=")
    assert broker.messages == [(f"shop/1/..%2Fa%2F%23%2B 门/{x['event']}", x) for x in events]
    shots = {x["snapshot"] for x in events if x["event"] != "left"}
    assert set(map(str, evidence.iterdir())) == {*shots, str(old[1])}
    assert all(decode(shot).shape == (180, 320, 3) for shot in shots)
    assert PASSWORD not in run.stdout + run.stderr and "p@ss" not in run.stdout + run.stderr


def test_check_saves_stills_and_names_a_camera_that_is_away(site, tmp_path):
    away = f"rtsp://admin:{PASSWORD}@127.0.0.1:{HttpCamera(None).port}/a"
    lines = {"gate": GATE, "far": [[0, 0], [999, 9]]}
    path = site(cameras={ODD_NAME: {"source": "door.avi", "lines": lines}, "yard": away})
    run = run_deploy("run", path, "--check")
    errors = {x["camera"]: x.get("error") for x in map(json.loads, run.stdout.splitlines())}
    assert run.returncode == 1 and not errors[ODD_NAME] and "cameras.yard.source" in errors["yard"]
    assert "far reaches outside the picture" in run.stderr
    assert PASSWORD not in run.stdout + run.stderr
    (still,) = (tmp_path / "site-check").iterdir()
    assert decode(still)[20:40, 160].max() > 150


class Pacer(HttpCamera):
    """Someone walks to and fro through the gate, or stands."""

    is_walking = True

    def frame(self):
        phase = abs(time.monotonic() % 2 - 1) if self.is_walking else 0
        return picture({RED: (100 + 120 * phase, 120)})


@contextmanager
def running(path, *options):
    """Gives the process, and readers of its events and of a metric."""
    with (
        (printed := path.with_suffix(".jsonl")).open("w") as stdout,
        serving(path, *options, command="run", stdout=stdout) as (process, url),
    ):

        def events(camera=None, kind=None):
            lines = map(json.loads, printed.read_text().split("\n")[:-1])
            return [
                x for x in lines if camera in (None, x["camera"]) and kind in (None, x["event"])
            ]

        def metric(name):
            text = httpx.get(f"{url}/metrics").text
            return float(text.partition(f"\ndeploy_{name} ")[2].split()[0])

        yield process, events, metric


@pytest.fixture
def pacers():
    cameras = [Pacer(None), Pacer(None)]
    yield cameras
    for camera in cameras:
        camera.stop()


def test_a_camera_that_is_away_affects_no_other_and_is_retried(site, pacers):
    door, yard = pacers
    door.start()
    with socket.create_server(("127.0.0.1", 0)) as silent, closing(Hook(None)) as hanging:
        cameras = {"a": f"rtsp://127.0.0.1:{silent.getsockname()[1]}/a", "yard": yard.url}
        cameras["door"] = {"source": door.url, "lines": {"gate": GATE}}
        with running(site(cameras=cameras, webhook={"url": hanging.url})) as (job, events, metric):
            wait_until(lambda: events("yard") and len(events("door", "crossed")) >= 2)
            assert not events("a")  # it is still waiting for its first answer
            assert metric('camera_connected{camera="yard"}') == 0
            assert metric('line_crossings_total{camera="door",direction="left",line="gate"}') >= 1
            assert metric('output_waiting{output="webhook"}') >= 3
            silent.close()
            yard.start()
            wait_until(lambda: events("yard", "appeared"))
            yard.stop()
            wait_until(lambda: len(events("yard", "camera_lost")) == 2)
            job.terminate()
            assert job.wait(60) == 0 and PASSWORD not in job.stderr.read()
    kinds = [x["event"] for x in events("yard")]
    assert kinds == ["camera_lost", "camera_back", "appeared", "camera_lost", "left"]


def test_a_still_scene_spares_the_network_and_loses_nobody(site, pacers):
    for camera in pacers:
        camera.is_walking = False
        camera.start()
    with running(site(cameras={"door": pacers[0].url}, patience="0.5s")) as (_, events, metric):
        wait_until(lambda: metric('camera_frames_total{camera="door"}') > 120)
        frames, runs = (
            metric(f'camera_{x}_total{{camera="door"}}') for x in ("frames", "inferences")
        )
        assert 3 <= runs < frames / 8
        assert [x["event"] for x in events()] == ["appeared"]


def test_kill_9_loses_no_event_or_snapshot(site, pacers, tmp_path):
    for camera in pacers:
        camera.start()
    broker = Broker(tmp_path)
    outputs = {
        "mqtt": {"url": f"mqtt://shop:{PASSWORD}@127.0.0.1:{broker.port}"},
        "snapshots": {"folder": "evidence"},
    }
    with closing(Hook(503)) as hook:
        outputs["webhook"] = {"url": hook.url}
        door = {"source": pacers[0].url, "lines": {"gate": GATE}}
        with running(path := site(cameras={"door": door}, **outputs)) as (process, events, _):
            wait_until(lambda: len(events()) >= 3)
            assert "another `deploy run`" in run_deploy("run", path).stderr
            process.kill()
            process.wait()
        hook.status = 200
        broker.start()
        try:
            later = events_of(run_deploy("run", site(cameras={"door": "door.avi"}, **outputs)))
            wait_until(lambda: broker.messages and broker.messages[-1][1] == later[-1])
        finally:
            broker.stop()
    before = events()
    assert hook.events[: len(before)] == before and hook.events[-len(later) :] == later
    assert [event for _, event in broker.messages] == hook.events
    assert all(decode(x["snapshot"]).size for x in before if "snapshot" in x)
    assert 0 <= sum(counted(path).values()) - len(events("door", "crossed")) <= 1  # not yet printed


def counted(path, *flags):
    run = CliRunner().invoke(app, ["counts", str(path), *flags], catch_exceptions=False)
    totals = Counter()
    for row in map(json.loads, run.stdout.splitlines()):
        totals[row["direction"]] += row["count"] or 0
    return totals


def test_counts_go_on_after_a_kill_which_mqtt_tells(site, pacers, tmp_path):
    for camera in pacers:
        camera.start()
    (broker := Broker(tmp_path)).start()
    mqtt = {"url": f"mqtt://shop:{PASSWORD}@127.0.0.1:{broker.port}"}
    path = site(cameras={"door": {"source": pacers[0].url, "lines": {"gate": GATE}}}, mqtt=mqtt)
    try:
        with running(path) as (process, events, _):
            wait_until(lambda: len(events("door", "crossed")) >= 2)
            assert counted(path)["left"] >= 1 and broker.states["deploy/status"] == "online"
            process.kill()
        wait_until(lambda: broker.states["deploy/status"] == "offline")
        pacers[0].is_walking, before = False, counted(path)
        with serving(path, command="run", stdout=subprocess.DEVNULL) as (_, url):
            (gate,) = httpx.get(f"{url}/model").json()["cameras"][0]["places"]
            metrics = httpx.get(f"{url}/metrics").text
    finally:
        broker.stop()
    assert (gate["left"], gate["right"]) == (before["left"], before["right"])
    assert 'crossings_total{camera="door",direction="left",line="gate"} 0.0' in metrics


def test_a_recording_that_is_played_again_counts_once(site, tmp_path):
    clip(tmp_path / "long.avi", (passing(20) + passing(20)[::-1]) * 5)
    path = site(cameras={"door": {"source": "long.avi", "lines": {"gate": GATE}}})
    with subprocess.Popen([*DEPLOY, "run", path], stdout=subprocess.PIPE) as process:
        first = list(islice((x for x in map(json.loads, process.stdout) if "line" in x), 7))
        process.kill()
    assert sum(counted(path, "--recordings").values()) >= 7
    again = [x for x in events_of(run_deploy("run", path)) if "line" in x]
    assert [x["id"] for x in first] == [x["id"] for x in again[:7]] and len(again) == 20
    assert counted(path, "--recordings") == {"left": 10, "right": 10} and not counted(path)


@pytest.mark.parametrize("trouble", ["mount -o remount,ro $0", "cat /dev/zero >$0/all; true"])
def test_it_runs_and_delivers_where_nothing_can_be_written(trouble, site, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    script = f'mount -t tmpfs -o size=64k disk $0 && {trouble} && exec "$@"'
    isolated = ["unshare", "--mount", "sh", "-c", script, disk]
    if subprocess.run(["env", *isolated, "true"], capture_output=True).returncode:
        pytest.skip("needs unshare, and the right to mount")
    files = {name: {"file": f"disk/{name}"} for name in ("record", "spool")}
    with closing(Hook()) as hook:
        path = site(
            cameras={"door": {"source": "door.avi", "lines": {"gate": GATE}}},
            snapshots={"folder": "disk/evidence"},
            webhook={"url": hook.url},
            **files,
        )
        run = subprocess.run([*isolated, *DEPLOY, "run", path], capture_output=True, text=True)
    assert hook.events == events_of(run) != [] and "keeps no record" in run.stderr


def test_a_closed_stdout_ends_it_quietly(site):
    path = site(cameras={"door": "door.avi"})
    command = f"set -o pipefail; {sys.executable} -m deploy run {path} | true"
    run = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
    assert run.returncode == 1 and "Traceback" not in run.stderr


def test_with_stay_the_page_outlasts_a_recording(site):
    with running(site(cameras={"door": "door.avi"}), "--stay") as (process, events, metric):
        wait_until(lambda: events(kind="left") and not metric('camera_connected{camera="door"}'))
        time.sleep(0.5)
        assert metric('camera_frames_total{camera="door"}') == 50
        process.terminate()
        assert process.wait(60) == 0
