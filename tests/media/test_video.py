import resource
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest

from deploy import limits
from deploy.errors import InputError, TooLargeError
from deploy.media.sources import Frame, frames, frames_and_failures
from deploy.media.video import mp4
from deploy.media.video.writer import VideoWriter
from deploy.pipelines.batch.saving import Recording
from tests.helpers import run_python
from tests.media.cameras import FPS, stamp_of, stamped, write_video

ROTATED = "data/cases/rotated.mp4"
NOISE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "mp4v"), ("街 1.AVI", "MJPG"), ("12:30.mkv", "mp4v")]
)
def test_a_file_gives_every_frame_in_order(tmp_path, monkeypatch, name, codec):
    write_video(tmp_path / name, NOISE, 20, codec)
    monkeypatch.chdir(tmp_path)
    found = [(frame.index, stamp_of(frame.picture), frame.fps) for frame in frames(name)]
    assert found == [(number, number, FPS) for number in range(20)]


def ffmpeg(options, folder):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs ffmpeg")
    subprocess.run(["ffmpeg", "-v", "error", *options.split()], cwd=folder, check=True)


@pytest.mark.parametrize("name", ["a.avi", "a.mkv", "-movflags faststart a.mp4"])
def test_a_file_cut_short_gives_its_frames_and_an_error(name, tmp_path):
    ffmpeg(f"-f lavfi -i testsrc=duration=4:size=64x48 -c:v mjpeg {name}", tmp_path)
    (video,), found = tmp_path.iterdir(), []
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 95 // 100])
    with pytest.raises(InputError, match="is cut short after frame"):
        found.extend(frames(video))
    assert 90 < len(found) < 100


@pytest.mark.parametrize("name", ["a.avi", "a.mkv", "a.mp4"])
def test_a_longer_sound_track_or_an_appended_note_is_no_cut(name, tmp_path, caplog):
    ffmpeg(
        f"-f lavfi -i testsrc=duration=1:size=64x48 -f lavfi -i sine=d=3 -c:a aac {name}", tmp_path
    )
    with (tmp_path / name).open("ab") as file:
        file.write(b"a note from the phone")
    assert len(list(frames(tmp_path / name))) == 25 and not caplog.text


def test_the_frames_after_damage_are_read_and_the_damage_is_reported(tmp_path):
    video = write_video(tmp_path / "a.mov", NOISE, 40, "jpeg")
    content = bytearray(video.read_bytes())
    quarter = len(content) // 4
    content[quarter : 2 * quarter] = bytes(quarter)
    video.write_bytes(content)
    found = []
    with pytest.raises(InputError, match=r"is damaged: \d+ of its frames"):
        found.extend(frames(video))
    assert stamp_of(found[-1].picture) == 39


def test_the_pixel_limit_holds_for_video(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PICTURE_PIXELS", 1000)
    with pytest.raises(TooLargeError, match="640×480"):
        next(frames(write_video(tmp_path / "a.mp4", NOISE, 1)))


@pytest.mark.parametrize("codec", [b"avc1", b"mp4v"])
def test_a_written_video_appears_whole_and_keeps_frames_of_any_size(codec, tmp_path, monkeypatch):
    if codec == b"mp4v":
        monkeypatch.setitem(sys.modules, "av", None)
    else:
        pytest.importorskip("av")
    path = tmp_path / "a.mp4"
    with closing(VideoWriter(path, 29.97, 47, 63)) as writer:
        writer.write(NOISE[:47, :63])
        writer.write(NOISE[:20])
        assert not path.exists()
    written = list(frames(path))
    assert [frame.picture.shape for frame in written] == [(48, 64, 3)] * 2
    assert written[0].fps == pytest.approx(29.97)
    assert list(tmp_path.iterdir()) == [path] and codec in path.read_bytes()


@pytest.mark.parametrize("first", ["", "import sys; sys.modules['av'] = None"])
def test_a_full_disk_is_an_error_and_keeps_the_earlier_video(first, tmp_path):
    Path(tmp_path, "a.mp4").write_text("earlier")
    script = """
import numpy, pathlib
from deploy.media.video.writer import VideoWriter
writer = VideoWriter(pathlib.Path("a.mp4"), 25, 200, 200)
for _ in range(20):
    writer.write(numpy.random.randint(0, 256, (200, 200, 3), "uint8"))
writer.close()
"""
    run = subprocess.run(
        [sys.executable, "-B", "-c", first + script],
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
        capture_output=True,
        text=True,
    )
    assert "DeployError: cannot write all of a.mp4" in run.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


RECORD = """
import numpy, os, pathlib, signal
from deploy.media.video.writer import VideoWriter
from tests.media.cameras import stamped
writer = VideoWriter(pathlib.Path(sys.argv[1]), 5, 480, 640)
for number in range(37):  # so still that it would all fit a write buffer
    writer.write(stamped(numpy.zeros((8, 8, 3), "uint8"), number))
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.parametrize("first", ["", "sys.modules['av'] = None"])
def test_a_killed_recording_plays_and_outlasts_the_next_run(first, tmp_path):
    path = tmp_path / "a.mp4"
    assert run_python("-c", f"import sys; {first}{RECORD}", path).returncode == -signal.SIGKILL
    with closing(VideoWriter(path, 5, 48, 64)) as writer:
        for _ in range(11):
            writer.write(NOISE)
    killed = tmp_path / "a.unfinished.m4v"
    assert set(tmp_path.iterdir()) == {path, killed}
    found = [(stamp_of(frame.picture), frame.seconds) for frame in frames(killed)]
    assert found == [(number, pytest.approx(number / 5)) for number in range(30)]
    for each in (path, killed):
        ffmpeg(f"-xerror -i {each.name} -f null -", tmp_path)


@pytest.mark.parametrize("has_av", [True, False])
def test_a_complete_recording_has_one_index_and_can_be_sought(has_av, tmp_path, monkeypatch):
    if not has_av:
        monkeypatch.setitem(sys.modules, "av", None)
    with closing(VideoWriter(path := tmp_path / "a.mp4", 5, 480, 640)) as writer:
        for number in range(25):
            writer.write(stamped(NOISE, number))
    content = path.read_bytes()
    start = content.index(b"mdat") - 4
    end = start + int.from_bytes(content[start + 8 : start + 16], "big")
    assert b"moov" not in content[:start] and content[end + 4 : end + 8] == b"moov"
    video = cv2.VideoCapture(str(path))
    video.set(cv2.CAP_PROP_POS_FRAMES, 22)
    assert (stamp_of(video.read()[1]), video.get(cv2.CAP_PROP_FRAME_COUNT)) == (22, 25)


def test_a_signal_between_two_clips_loses_no_frame(tmp_path, monkeypatch):
    def interrupted(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(mp4, "_Stored", interrupted)
    with pytest.raises(KeyboardInterrupt), closing(VideoWriter(tmp_path / "a.mp4", 2, 48, 64)) as x:
        for _ in range(9):
            x.write(NOISE)
    assert len(list(frames(tmp_path / "a.mp4"))) == 4


def test_a_disk_that_fills_up_keeps_what_was_recorded(tmp_path):
    script = """
import numpy, pathlib, resource, sys
from deploy.media.video.writer import VideoWriter
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
writer = VideoWriter(pathlib.Path(sys.argv[1]), 1, 64, 64)
for _ in range(200):
    writer.write(numpy.random.randint(0, 256, (64, 64, 3), "uint8"))
"""
    kept = tmp_path / "a.unfinished.m4v"
    assert f"recorded is in {kept}" in run_python("-B", "-c", script, tmp_path / "a.mp4").stderr
    assert sum(isinstance(x, Frame) for x in frames_and_failures(kept)) > 10


def test_a_phones_video_comes_upright():
    shapes = {frame.picture.shape for frame in frames(Path(__file__).parents[1] / ROTATED)}
    assert shapes == {(64, 32, 3)}


def recorded(source, path):
    first, *rest = source
    with closing(Recording(path, first, first.picture)) as recording:
        for frame in rest:
            recording.add(frame, frame.picture)
    return list(frames(path))


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        ([0, 0.1, 0.2], [0, 1, 2]),
        ([0, 0.1, 0.5, 0.6], [0, 1, 1, 1, 1, 2, 3]),
        ([0, 0.01, 0.02, 0.5], [0, 1, 2, 2, 2, 3]),
        ([0, 0, 0], [0, 1, 2]),
        ([n / 100 for n in range(11)], [0, 1, 2, 3, 4, 5, 10]),
    ],
)
def test_a_recording_keeps_to_its_sources_clock(seconds, expected, tmp_path):
    source = [Frame("a", stamped(NOISE, i), i, 10, time) for i, time in enumerate(seconds)]
    assert [stamp_of(frame.picture) for frame in recorded(source, tmp_path / "a.mp4")] == expected


@pytest.mark.parametrize(
    ("name", "options", "seconds"),
    [("a.mkv", "-vf setpts=5*PTS -vsync vfr", 4.8), ("a.264", "", 0.96), ("a.asf", "", 0.96)],
)
def test_recorders_files_are_saved_at_their_length(name, options, seconds, tmp_path):
    ffmpeg(f"-f lavfi -i testsrc=duration=1:rate=25:size=64x48 {options} {name}", tmp_path)
    source = list(frames(tmp_path))
    assert len(source) == 25
    assert recorded(source, tmp_path / "b.mp4")[-1].seconds == pytest.approx(seconds, abs=0.05)
