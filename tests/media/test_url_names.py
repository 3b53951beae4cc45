"""A URL's name shows only what is harmless, and still tells it from the others."""

import re
from pathlib import Path

import pytest

from deploy.media import url_names
from deploy.media.sources import frames_and_failures, name_of
from deploy.pipelines.output_names import file_name
from tests.media.cameras import HttpCamera, free_port

KEY = "k3y"
NAMES = {
    "http://cam/video?jwt={}": "http://cam/video?***#TAG",
    "http://cam/a.jpg?psw={}": "http://cam/a.jpg?***#TAG",
    "http://cam/a.jpg?channel=1&p={}": "http://cam/a.jpg?***#TAG",
    "http://cam/a.jpg?{}": "http://cam/a.jpg?***#TAG",
    "http://cam/a.jpg#{}": "http://cam/a.jpg?***#TAG",
    "http://cam.local?{}": "http://cam.local?***#TAG",
    "rtsps://10.0.0.1:7441/{}": "rtsps://10.0.0.1:7441/***#TAG",
    "rtmp://[::1]/live/{}.flv": "rtmp://[::1]/***.flv#TAG",
    "http://u:p@cam/{}/snapshot.jpg": "http://***@cam/***.jpg#TAG",
    "http://cam/video.{}": "http://cam/***#TAG",
    "rtsp://cam/stream;{}": "rtsp://cam/***#TAG",
    "rtsp://cam/user=a_password={}_channel=1": "rtsp://cam/***#TAG",
    "rtsp://admin:s@e/c#r?{}@cam/1": "rtsp://***#TAG",
    "http://{}:12/34@cam/a.png": "http://***.png#TAG",
    "http://cam/a?p=a@{}": "http://***#TAG",
    "rtsp://admin:{}": "rtsp://***#TAG",
    "rtsp:/admin:{}@cam/1": "***#TAG",
    " http://cam/{}": "***#TAG",
    "admin:{}@cam/1": "***#TAG",
    "cam/video?jwt={}": "***#TAG",
}


@pytest.fixture(autouse=True)
def a_key_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    url_names._key.cache_clear()
    yield
    url_names._key.cache_clear()


@pytest.mark.parametrize(("url", "shown"), NAMES.items())
def test_a_key_is_hidden_wherever_it_is_and_two_sources_stay_apart(url, shown):
    one, other = name_of(url.format(KEY)), name_of(url.format("0ther"))
    assert re.sub("#[0-9a-f]{12}$", "#TAG", one) == shown
    assert one != other and file_name(one).stem != file_name(other).stem


@pytest.mark.parametrize(
    "rest",
    ["cam", "cam:554/stream1", "cam/Streaming/Channels/101", "cam/h264Preview_01_main",
     "cam/cam/realmonitor?channel=2&subtype=0", "cam/axis-cgi/mjpg/video.cgi?resolution=640x480"],
)  # fmt: skip
def test_a_cameras_usual_address_is_shown_whatever_its_login(rest):
    assert name_of(f"rtsp://{rest}") == f"rtsp://{rest}"
    assert name_of(f"rtsp://admin:p@ss=@{rest}") == f"rtsp://***@{rest}"


@pytest.mark.parametrize("rest", ["/1234", "/12/34", "/live/abc", "/a?channel=1234", "/a?p=1"])
def test_a_short_key_is_not_taken_for_a_channel(rest):
    assert "***" in name_of(f"rtsp://cam{rest}")


def test_a_name_lasts_between_runs_and_cannot_be_worked_out_elsewhere(tmp_path, monkeypatch):
    def in_a_new_run():
        url_names._key.cache_clear()
        return name_of("http://cam/video?p=1234")

    first = in_a_new_run()
    monkeypatch.setenv("DEPLOY_CACHE", str(tmp_path / "cache"))
    assert in_a_new_run() == first
    (key,) = tmp_path.glob("*/url-key")
    assert key.stat().st_mode & 0o077 == 0
    monkeypatch.setenv("XDG_STATE_HOME", str(key))  # where no folder can be made
    assert in_a_new_run() == in_a_new_run() != first


@pytest.mark.parametrize(
    ("url", "old"),
    [
        ("http://cam/k3y/a.jpg?jwt=k3y", "http://cam/k3y/a.jpg?jwt=k3y"),
        ("rtsp://admin:s@e/c#r?et@cam/1", "rtsp://***@cam/1"),
        ("http://host:8000/logo@2x.png?v=1", "http://host:8000/logo@2x.png?v=1"),
        ("http://admin:se/cret@host/logo@2x.png", "http://***@host/logo@2x.png"),
        ("http://cam/a?user=b&Pwd=secret&c=1", "http://cam/a?user=b&Pwd=***&c=1"),
        ("http://cam/a?password=sec@ret", "http://***@"),
    ],
)
def test_old_shards_names_are_known(url, old):
    assert url_names.name_in_old_shards(url) == old


def test_no_failure_quotes_the_key(capfd, caplog):
    (server := HttpCamera(None)).start()
    roots = [server.root, f"http://127.0.0.1:{free_port()}", f"rtsp://127.0.0.1:{free_port()}"]
    ends = [f"/{KEY}", f"/{KEY}/a.jpg", f"/a.mp4?p={KEY}", f"/a.jpg?p={KEY} x"]
    sources = [root + end for root in roots for end in ends]
    failures = list(frames_and_failures([*sources, Path(sources[0])]))
    server.stop()
    assert len({failure.source for failure in failures}) == len(sources) + 1
    told = [f"{failure.source} {failure.error}" for failure in failures]
    assert KEY not in "".join([*told, caplog.text, *capfd.readouterr()])
