import itertools
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from deploy.errors import InputError
from deploy.media.sources import Frame, Unreadable, frames, frames_and_failures, is_live
from tests.media.cameras import write_video

GREY = np.full((8, 8, 3), 128, np.uint8)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def names(source):
    return [frame.source for frame in frames(source)]


def test_a_picture_file_is_left_undecoded():
    assert list(frames("a.jpg")) == [Frame("a.jpg", Path("a.jpg"))]


@pytest.mark.parametrize("picture", [GREY, b"bytes", bytearray(b"bytes"), Image.new("L", (2, 2))])
def test_a_picture_in_memory_is_one_frame(picture):
    (frame,) = frames(picture)
    assert frame.picture is picture
    assert (frame.source, frame.index) == ("picture 0", None)


def test_a_folder_gives_its_pictures_in_order_and_in_depth():
    touch("d/b.JPG", "d/a 猫.png", "d/c/e.webp", "d/notes.txt", "d/._b.JPG", "d/.git/f.png")
    Path("d/loop").symlink_to("..")
    assert names("d") == ["d/a 猫.png", "d/b.JPG", "d/c/e.webp"]


def test_patterns_give_each_file_once():
    touch("d/a.jpg", "d/a.txt", "d/e/b.jpg", "d/e/c.png")
    assert names("d/**/*.jpg") == ["d/a.jpg", "d/e/b.jpg"]
    assert names("d/**") == names("d/*") == names("d/**/*") == ["d/a.jpg", "d/e/b.jpg", "d/e/c.png"]


def test_a_file_wins_over_a_pattern_or_a_camera_of_the_same_name():
    touch("a[1].jpg", "a1.jpg", "0/b.jpg")
    assert names(["a[1].jpg", "0"]) == ["a[1].jpg", "0/b.jpg"]
    assert not is_live("0")


def test_an_endless_iterable_is_read_lazily():
    counter = itertools.count()
    assert next(frames(f"{number}.jpg" for number in counter)).source == "0.jpg"
    assert next(counter) == 1


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("empty", "empty holds no pictures or videos"),
        ("*.png", r"\*.png matches no picture"),
        ("missing.mp4", "cannot read missing.mp4: No such file"),
        ("hollow.mp4", "cannot open hollow.mp4. It is not a video"),
        (os.fsdecode(b"\xff.mp4"), "not UTF-8. Rename it"),
        (97, "cannot open camera 97.*'video' group"),
    ],
)
def test_an_unreadable_source_is_explained(source, message):
    touch("empty/notes.txt", "hollow.mp4", os.fsdecode(b"\xff.mp4"))
    with pytest.raises(InputError, match=message):
        names(source)


def test_sources_after_an_unreadable_one_can_still_be_read():
    items = list(frames_and_failures(["a.jpg", "missing.mp4", "b.jpg"]))
    assert [type(item) for item in items] == [Frame, Unreadable, Frame]


def test_closing_releases_the_file():
    def is_open():
        return any(os.path.realpath(link) == str(video) for link in Path("/proc/self/fd").iterdir())

    video = write_video(Path("a.mp4").resolve(), GREY, 5)
    reading = frames(video)
    next(reading)
    assert is_open()
    reading.close()
    assert not is_open()


@pytest.mark.parametrize(
    "source",
    [0, "1", "/dev/video0", "RTSP://cam/a.mp4", "http://cam/video", "http://cam/a.mjpg", ["a", 0]],
)
def test_live_sources(source):
    assert is_live(source)


@pytest.mark.parametrize(
    "source",
    ["a.mp4", Path("0"), "https://cam/a.MP4?b=c", "http://u:p#/@cam/a.jpg", GREY, b"0",
     "http://host/logo@2x.png", "http://u:p@host:80/logo@2x.png", "http://host:80/a.jpg?to=b@c.org"],
)  # fmt: skip
def test_sources_that_wait_for_the_reader(source):
    assert not is_live(source)


def test_a_folder_skips_no_recording_in_silence():
    touch("d/a.264", "d/b.DAV", "d/c.asf", "d/d.raw", "d/labels.json")
    with pytest.warns(UserWarning, match=r"end in \.raw are skipped") as warned:
        found = [item.source for item in frames_and_failures("d")]
    assert (found, len(warned)) == (["d/a.264", "d/b.DAV", "d/c.asf"], 1)
