"""A site's camera through the faults that it meets, on made-up clocks."""

import json
import shutil
from contextlib import closing
from itertools import count
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import yaml

import deploy
from deploy.media.pictures.decoding import decode
from deploy.media.sources import Frame
from deploy.pipelines.batch.job import LaterSteps
from deploy.pipelines.batch.saving import Saver
from deploy.pipelines.output_names import Names
from deploy.site.camera_events import SiteWatcher
from deploy.site.cameras import Camera, Cameras, Watcher
from deploy.site.config import read_site
from deploy.site.record.writer import SiteRecord
from deploy.site.running import running
from deploy.site.stills import save_stills
from tests.media.cameras import HttpCamera, wait_until
from tests.site.shop import GATE, HEIGHT, RED, WIDTH, clip, passing, picture

PLACES = {
    "lines": {"gate": {"points": GATE, "left": "in", "right": "out"}},
    "zones": {"till": [[0, 0], [100, 0], [100, 180], [0, 180]]},
}
THROUGH, STEP = range(50, 260, 10), 0.2


@pytest.fixture(scope="module")
def detector(blocks_onnx):
    return deploy.load(blocks_onnx, precision="f32", tune=False)


def site_in(folder, source, patience=None, **own):
    fields = {"model": "m.onnx", "patience": patience}
    fields["cameras"] = {"door": {"source": str(source), **PLACES, **own}}
    (folder / "site.yml").write_text(yaml.safe_dump(fields))
    return read_site(folder / "site.yml")


class Door:
    """One run of a site with one live camera, whose frames are handed in."""

    def __init__(self, detector, site):
        self.record, self.events, self.watched = SiteRecord(site), [], 0
        own = self.record.cameras["door"]
        own.saw = self._saw
        self.watcher = SiteWatcher("door", site, detector, None, self._emit, own)
        self.wall, self.steady, self._numbers = 1.8e9, 100.0, count()

    def _saw(self, _, seconds):
        self.watched += seconds

    def _emit(self, events, _):
        self.events += events
        self.record.add(events, list(map(json.dumps, events)))

    def show(self, pixels, seconds=STEP):
        self.wall, self.steady = self.wall + seconds, self.steady + seconds
        frame = Frame("door", pixels, next(self._numbers), received=self.wall, steady=self.steady)
        self.watcher.report(self.watcher.look(frame))

    def walk(self, xs, size=(HEIGHT, WIDTH)):
        for x in xs:
            self.show(cv2.resize(picture({RED: (x, 120)}), size[::-1]))

    def drop(self, seconds):
        self.watcher.note("lost")
        self.watcher.wait(seconds)
        self.wall, self.steady = self.wall + seconds, self.steady + seconds

    @property
    def story(self):
        return " ".join(x.get("direction", x["event"]) for x in self.events)


@pytest.fixture
def start(detector, tmp_path):
    """Each call is a restart."""
    doors = []

    def started(source="rtsp://127.0.0.1/unopened", **own):
        if doors:
            doors.pop().record.close()
        doors.append(Door(detector, site_in(tmp_path, source, **own)))
        return doors[0]

    yield started
    doors.pop().record.close()


@pytest.mark.parametrize("size", [(1080, 1920), (90, 160), (1088, 1920), (480, 640)])
def test_places_and_tracks_follow_the_picture(size, start):
    (door := start()).walk(THROUGH[:4])
    door.walk(THROUGH[4:], size)
    is_other, about = size == (480, 640), door.watcher.about()
    assert door.story == f"appeared entered {'camera_resized ' * is_other}exited in"
    assert (about["size"], about["has_other_shape"]) == ([*size], is_other)
    assert about["places"][0]["points"] == [[size[1] / 2, 0], [size[1] / 2, size[0]]]


def test_a_stated_size_comes_before_the_first_picture(start):
    (door := start(size=[HEIGHT, WIDTH])).walk(THROUGH, (90, 160))
    assert door.story == "appeared entered exited in"


def test_counts_and_the_first_size_outlive_a_restart(start, tmp_path):
    (first := start()).walk(THROUGH)
    (door := start()).walk(THROUGH, (360, 640))
    about = json.loads(json.dumps(door.watcher.about()))
    assert [x["counts"] for x in about["places"]] == [
        {"in": 2, "out": 0},
        {"entered": 2, "inside": 0},
    ]
    assert about["since"] == first.watcher.about()["since"]
    assert door.watcher.places[0].counts == {"in": 1, "out": 0}

    writer = cv2.VideoWriter(
        str(tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 5, (640, 360)
    )
    writer.write(np.zeros((360, 640, 3), np.uint8))
    writer.release()
    (still,) = save_stills(site_in(tmp_path, "a.avi"), tmp_path / "stills")
    assert (decode(still["saved"])[40:80, [160, 320]].max((0, 2)) > 150).tolist() == [False, True]


def test_tracks_outlive_a_short_drop_and_not_a_long_one(start):
    (door := start()).walk([50] * 3)
    door.drop(2.5)
    door.walk([50] * 3)
    assert door.story == "appeared entered camera_lost camera_back"
    assert door.watched == pytest.approx(4 * STEP)
    door.drop(3.1)
    assert door.story.endswith("camera_back camera_lost exited left")


def test_silence_ends_tracks_unless_the_camera_is_always_slow(start):
    for seconds, end in [(STEP, " exited left"), (5, "")]:
        door = start()
        for _ in range(3):
            door.show(picture({RED: (50, 120)}), seconds)
        door.watcher.wait(4)
        assert door.story == "appeared entered" + end


def test_a_real_loss_ends_tracks_with_no_frame_to_come(start):
    (source := HttpCamera(None)).frame = lambda: picture({RED: (50, 120)})
    source.start()
    door = start(source.url, patience="0.5s")
    with closing(Cameras(1)) as cameras:
        camera = Camera("door", source.url, door.watcher)
        assert camera.age is None and Watcher(None).about() == {"places": []}
        cameras.add(camera)
        try:
            wait_until(lambda: "entered" in door.story)
        finally:
            source.stop()
        wait_until(lambda: {"left", "camera_lost"} <= set(door.story.split()))
        assert camera.age >= 0.5 and not cameras.failure


def noisy(seed):
    noise = np.random.default_rng(seed).integers(0, 4, (HEIGHT, WIDTH, 3), np.uint8)
    return picture({}) + noise


def test_a_frozen_camera_is_reported_and_not_watched(start):
    door = start()
    for seed in [*range(5), *[4] * 49]:
        door.show(noisy(seed), 1)
    assert door.story == "camera_frozen" and door.watcher.about()["is_frozen"]
    door.drop(1)
    door.show(noisy(4))
    door.walk(THROUGH)
    assert door.story == (
        "camera_frozen camera_lost camera_frozen camera_back appeared entered exited in"
    )
    assert door.watched == pytest.approx(4 + STEP * (len(THROUGH) - 1))


def test_a_clean_picture_and_rare_key_frames_are_not_frozen(start):
    (door := start()).walk(THROUGH)
    for _ in range(30):
        door.show(picture({RED: (THROUGH[-1], 120)}), 1)
    assert "frozen" not in door.story and door.watched == pytest.approx(34)
    door = start()
    for number in range(36):
        door.show(noisy(number // 6), 5)
    assert not door.story


@pytest.mark.parametrize("jump", [8 * 86400, -3600])
def test_setting_the_clock_moves_only_the_events_times(jump, start):
    (door := start()).walk(THROUGH[:4])
    door.wall += jump
    door.walk(THROUGH[4:])
    assert door.story == "appeared entered exited in"
    assert door.events[2]["seconds"] == pytest.approx(5 * STEP)
    assert door.events[0]["time"][:13] != door.events[-1]["time"][:13]


def test_a_stream_is_tracked_and_recorded_by_a_steady_clock(detector, tmp_path):
    frames = [
        Frame(
            "cam", picture({RED: (x, 120)}), i, 5, received=1.8e9 + 9e5 * (i > 3), steady=1 + i / 5
        )
        for i, x in enumerate(THROUGH[:8])
    ]
    tracker = deploy.Tracker()
    with closing(Saver(tmp_path, Names([]), 60)) as saver:
        steps = LaterSteps(deploy.Tracker(), saver=saver)
        for frame, found in zip(frames, detector.stream(frames), strict=True):
            assert tracker.update(found).tracker_id.tolist() == [1]
            assert steps.record(frame, found)["results"][0]["track"] == 1
    assert len(list(tmp_path.glob("*.mp4"))) == 1


def test_a_files_events_have_the_same_ids_in_every_run(detector, tmp_path):
    def ids(name):
        events = []
        with closing(SiteRecord(site := site_in(tmp_path, name))) as record:
            dispatch = SimpleNamespace(record=record, emit=lambda new, _: events.extend(new))
            with running(site, detector, None, dispatch) as cameras:
                wait_until(lambda: not cameras.are_running)
            assert record.cameras["door"].is_finished
        assert len({x["id"] for x in events}) == len(events) > 10
        return [x["id"] for x in events]

    shutil.copy(clip(tmp_path / "a.avi", passing(20)), tmp_path / "copy.avi")
    first = ids("a.avi")
    assert first == ids("copy.avi") and {len(bytes.fromhex(x)) for x in first} == {16}
    clip(tmp_path / "a.avi", [*passing(20), {}])
    assert not set(first) & set(ids("a.avi"))
