import logging
import threading
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from deploy.errors import InputError
from deploy.media.sources import frames
from deploy.media.video import live
from deploy.media.video.live import LiveReader
from deploy.media.video.reader import VideoReader
from tests.media.cameras import (
    HAS_RTSP_TOOLS,
    PASSWORD,
    HttpCamera,
    RtspCamera,
    clock_ms,
    free_port,
    stamp_of,
    wait_until,
    write_video,
)

GREY = np.full((8, 8, 3), 128, np.uint8)


@pytest.fixture
def http_camera():
    camera = HttpCamera(GREY)
    camera.start()
    yield camera
    camera.stop()


@pytest.fixture
def rtsp_camera(tmp_path):
    if not HAS_RTSP_TOOLS:
        pytest.skip("needs ffmpeg and mediamtx on PATH")
    camera = RtspCamera(GREY, tmp_path)
    camera.start()
    yield camera
    camera.stop()


def test_a_slow_reader_gets_the_newest_frame_and_drops_are_counted(http_camera):
    with closing(LiveReader(http_camera.url, "camera")) as reader:
        pictures = iter(reader)
        first = next(pictures).number
        wait_until(lambda: reader.received > first + 10)
        second = next(pictures).number
    assert second >= first + 10
    assert reader.dropped + 2 + len(list(pictures)) == reader.received


def test_frames_that_nobody_will_take_are_not_converted(http_camera, monkeypatch):
    converted, convert = [], VideoReader.grabbed
    monkeypatch.setattr(VideoReader, "grabbed", lambda video: converted.append(1) or convert(video))
    with closing(LiveReader(http_camera.url, "camera")) as reader:
        for count, (index, *_) in enumerate(reader):
            wait_until(lambda index=index: reader.received > index + 15)
            if count == 6:
                break
    assert 6 <= len(converted) < reader.received * 0.7


@pytest.mark.parametrize("kind", ["http_camera", "rtsp_camera"])
def test_a_stream_outlives_its_server_and_keeps_its_password(kind, request, caplog, capfd):
    camera = request.getfixturevalue(kind)
    caplog.set_level(logging.INFO, "deploy")
    with closing(frames(camera.url)) as stream:
        before = next(stream)
        camera.stop()
        wait_until(lambda: "stopped; reconnecting" in caplog.text)
        restarted = clock_ms()
        camera.start()
        after = next(frame for frame in stream if stamp_of(frame.picture) >= restarted)
    assert after.index > before.index
    assert "is back" in caplog.text
    assert "dropped" in caplog.text
    assert PASSWORD not in after.source + caplog.text + "".join(capfd.readouterr())


@pytest.mark.parametrize(
    ("hurry", "expected"), [(0, [0.25, 0.5, 1, 2, 4, 8, 8]), (600, [0.25] * 7)]
)
def test_retries_back_off_unless_tracks_are_waiting(hurry, expected, monkeypatch):
    delays = []

    class Dying:
        fps = None

        def __init__(self, *_, **__):
            if delays:
                raise InputError("down")

        def catch_up(self):
            return GREY if hurry else None

        def grab(self):
            return False

        def close(self):
            pass

    class Impatient(threading.Event):
        def wait(self, timeout=None):
            if timeout is None:
                return super().wait()
            delays.append(timeout)
            return len(delays) == 7

    monkeypatch.setattr(live, "VideoReader", Dying)
    monkeypatch.setattr(threading, "Event", Impatient)
    assert len(list(LiveReader(0, "camera", hurry_seconds=hurry))) == bool(hurry)
    assert delays == expected


def test_the_time_that_an_opening_takes_is_not_time_away(monkeypatch):
    now, opening, failing = [100.0], threading.Event(), threading.Event()

    def slow(*_, **__):
        opening.set()
        failing.wait()
        raise InputError("down")

    monkeypatch.setattr(live, "VideoReader", slow)
    monkeypatch.setattr(live, "time", SimpleNamespace(monotonic=lambda: now[0]))
    with closing(LiveReader(0, "camera", is_patient=True)) as reader:
        opening.wait()
        away = [reader.away for now[0] in (102, 110)]
        failing.set()
    assert away == [0, 7]


def test_frames_that_piled_up_are_passed_over(tmp_path):
    # A file is all backlog: its frames come as fast as they are asked for.
    with closing(VideoReader(write_video(tmp_path / "a.mp4", GREY, 5), "a.mp4")) as video:
        assert stamp_of(video.catch_up()) > 0


def test_closing_hangs_up(http_camera):
    threads = set(threading.enumerate())
    with closing(frames(http_camera.url)) as stream:
        name = next(stream).source
        assert http_camera.viewers == 1
    assert name not in [thread.name for thread in set(threading.enumerate()) - threads]
    wait_until(lambda: http_camera.viewers == 0)


@pytest.mark.parametrize(
    "url", ["rtsp://{}/a", "http://{}/a", "http://{}/a.mp4", "http://{}/a.jpg"]
)
def test_a_wrong_address_is_an_error_without_the_password(url, capfd):
    with pytest.raises(InputError, match=r"cannot \w+ \w+://\*\*\*@127.0.0.1") as caught:
        next(frames(url.format(f"admin:{PASSWORD}@127.0.0.1:{free_port()}")))
    assert PASSWORD not in str(caught.value) + "".join(capfd.readouterr())


def test_files_behind_a_url_end_and_drop_nothing(http_camera, tmp_path):
    video = write_video(tmp_path / "a.mkv", GREY, 30)
    http_camera.files = {"/a.mkv": video.read_bytes(), "/a.jpg": b"a picture"}
    *clip, snapshot = frames([f"{http_camera.root}/a.mkv", f"{http_camera.root}/a.jpg"])
    assert [stamp_of(frame.picture) for frame in clip] == list(range(30))
    assert (snapshot.picture, snapshot.index) == (b"a picture", None)
