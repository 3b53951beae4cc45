"""Frames, classes, crops, a second model and tracks: in Python and on the command line."""

import json
import pickle
import shutil
import signal
import subprocess
import time
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import deploy
from deploy.card.selection import Vocabulary
from deploy.cli.app import app
from deploy.media import stream_frames, url_names, urls
from deploy.media.pictures.decoding import decode, save
from deploy.media.sources import frames
from tests.media.cameras import HttpCamera, stamp_of, wait_until, write_video
from tests.server.serving import DEPLOY
from tests.site.shop import BLUE, GREEN, RED, clip, passing, picture
from tests.tiny_models import colour_classifier, colour_segmenter, flat, node, tiny_model

THREE = picture({RED: (50, 100), GREEN: (150, 100), BLUE: (250, 100)})  # at 0.9, 0.8 and 0.6


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(Path("a.png"), THREE)


@pytest.fixture(scope="module")
def detector(blocks_onnx):
    return deploy.Detector(blocks_onnx, precision="f32")


def predict(*arguments):
    run = CliRunner().invoke(app, ["predict", "--precision", "f32", *map(str, arguments)])
    if run.exception:
        raise run.exception
    return [json.loads(line) for line in run.stdout.splitlines()]


def test_results_know_their_frames(detector):
    write_video("b.mp4", THREE, 3)
    told = [x.frame for x in detector.stream(["a.png", "b.mp4", THREE])]
    assert [(x.source, x.index, x.time) for x in told] == [
        ("a.png", 0, None),
        *(("b.mp4", i, pytest.approx(i / 25)) for i in range(3)),
        ("picture 2", 4, None),
    ]
    assert [stamp_of(x.image) for x in told[1:4]] == [0, 1, 2]
    assert np.array_equal(told[0].image, THREE) and detector.predict(THREE).frame is None
    assert pickle.loads(pickle.dumps(next(detector.stream("b.mp4"))))[:1].frame.source == "b.mp4"


def test_a_list_of_results_holds_few_pixels_and_files_are_read_again(detector, monkeypatch):
    monkeypatch.setattr(stream_frames, "MOST_BYTES_KEPT", 2_000_000)
    write_video("b.mp4", THREE, 9)
    told = [x.frame for x in detector.stream([THREE, "a.png", "b.mp4"])]
    assert sum(x._picture is not None for x in told) == 2
    assert np.array_equal(told[1].image, THREE) and stamp_of(told[5].image) == 3
    with pytest.raises(deploy.InputError, match="when its result comes"):
        assert told[0].image


@pytest.mark.parametrize(
    ("options", "scores"),
    [
        ({"classes": ["cart"]}, [0.6]),
        ({"classes": "person", "threshold": 0.85}, [0.9]),
        ({"classes": [1, "0"]}, [0.9, 0.8, 0.6]),
        ({"threshold": {"person": 0.85}}, [0.9, 0.6]),
        ({"threshold": {"*": 0.85, "cart": 0.1}}, [0.9, 0.6]),
        ({"threshold": {"cart": 0.7}}, [0.9, 0.8]),
    ],
)
def test_classes_and_thresholds(options, scores, blocks_onnx, detector):
    own = deploy.Detector(blocks_onnx, precision="f32", **options)
    for found in (own.predict(THREE), next(own.stream(THREE)), detector.predict(THREE, **options)):
        assert found.confidence == pytest.approx(scores)


def test_they_are_the_same_on_the_command_line(blocks_onnx):
    def scores(*flags):
        return [x["score"] for x in predict(blocks_onnx, "a.png", *flags)[0]["results"]]

    assert scores("--threshold", "cart=0.1", "--threshold", 0.85) == [0.9, 0.6]
    assert scores("--classes", "cart, person", "--threshold", "person=0.85") == [0.9, 0.6]
    assert scores("--classes", "person") == [0.9, 0.8]


def test_an_unknown_name_suggests_the_nearest(detector, blocks_onnx, tmp_path):
    for attempt in (
        lambda: deploy.Detector(blocks_onnx, classes=["Persons"]),
        lambda: detector.predict(THREE, {"persn": 0.3}),
        lambda: detector.predict(THREE).only("peron"),
        lambda: predict(blocks_onnx, "a.png", "--classes", "cart,persons"),
    ):
        with pytest.raises(deploy.ConfigError, match="nearest is 'person'"):
            attempt()
    with pytest.raises(deploy.ConfigError, match="ids are below 2"):
        detector.predict(THREE, classes=[2])
    with pytest.raises(deploy.ConfigError, match="for detectors and classifiers"):
        deploy.load(colour_segmenter(tmp_path), classes=["red"])


def test_a_classifier_chooses_its_classes_before_its_top(tmp_path):
    classifier = deploy.load(colour_classifier(tmp_path), top_k=1, classes=["green", "blue"])
    assert classifier.predict(flat(200, 10, 90)).names == ["blue"]


def test_crops_are_whole_pixels_and_may_be_empty(detector, tmp_path):
    boxes = np.float32([[36, 30, 64, 100], [-5, -5, 2.2, 3], [400, 0, 500, 9], [9.5, 9, 9.5, 20]])
    found = deploy.Detections(boxes, np.ones(4, "f"), np.zeros(4, int), ["a"] * 4)
    crops = found.crops("a.png")
    assert [x.shape[:2] for x in crops[:2]] == [(70, 28), (3, 3)] and (
        crops[0][..., RED] == 230
    ).all()
    assert [x.size for x in crops[2:]] == [0, 0] and found[:0].crops(THREE) == []
    second = deploy.load(colour_classifier(tmp_path))
    assert [x is None for x in deploy.Chain(detector, second).complete(found, THREE).then] == [
        False,
        False,
        True,
        True,
    ]


def test_a_second_model_sees_each_box(detector, blocks_onnx, tmp_path):
    colours = colour_classifier(tmp_path / "colours")
    (line,) = predict(blocks_onnx, "a.png", "--then", colours, "--save-crops", "c", "--save", "out")
    assert [x["then"][0]["label"] for x in line["results"]] == ["red", "green", "blue"]
    crops = [x["crop"] for x in line["results"]]
    assert crops == ["c/person/a-0.jpg", "c/person/a-1.jpg", "c/cart/a-2.jpg"]
    assert decode(crops[2]).shape == (70, 28, 3)

    pose = tiny_model(tmp_path / "pose", [node("Relu", ["x"], ["y"])], size=(64, 48), task="pose")
    (found,) = deploy.Chain(detector, deploy.load(pose)).stream("a.png")
    x, y = found.only("cart").then[0].xy[0, 2]
    assert 236 <= x <= 264 and 30 <= y <= 100
    with pytest.raises(deploy.ConfigError, match="--then needs a detector"):
        predict(colours, "a.png", "--then", colours)


def test_a_second_detectors_boxes_are_in_the_pictures_pixels(detector, tmp_path):
    wide = deploy.Detections(np.float32([[140, 20, 300, 110]]), np.ones(1), np.zeros(1, int), ["a"])
    (inner,) = deploy.Chain(detector, detector).complete(wide, THREE).then
    np.testing.assert_allclose(inner.only("cart").xyxy, [[236, 30, 264, 100]], atol=2)

    colours = deploy.load(colour_classifier(tmp_path), top_k=1)
    found = deploy.Chain(detector, deploy.Chain(detector, colours)).predict(THREE)
    assert [x.then[0].names for x in found.then] == [["red"], ["green"], ["blue"]]
    np.testing.assert_allclose([x.xyxy[0] for x in found.then], found.xyxy, atol=2)
    assert found.to_list()[2]["then"][0]["then"][0]["label"] == "blue"
    assert (
        deploy.Chain(detector, detector).complete(wide, THREE).draw(THREE) != wide.draw(THREE)
    ).any()
    with pytest.raises(deploy.ConfigError, match=r"Chain\(a, Chain"):
        deploy.Chain(deploy.Chain(detector, detector), colours)


def test_a_refused_change_changes_nothing(blocks_onnx):
    detector = deploy.Detector(blocks_onnx, threshold=0.55, classes=["cart"])
    for name, wrong in [("classes", ["persn"]), ("classes", []), ("threshold", {"*": 1, "x": 0})]:
        with pytest.raises(deploy.ConfigError):
            setattr(detector, name, wrong)
        assert detector.predict(THREE).names == ["cart"]
    detector.classes = None
    assert len(detector.predict(THREE)) == 3


def test_a_result_that_is_made_of_others_knows_their_classes_and_frame(detector):
    (found,) = detector.stream("a.png")
    for made in (replace(found, xyxy=found.xyxy + 1), deploy.Detections.joined([found[:1], found])):
        assert made.frame.source == "a.png" and made.only("cart").names == ["cart"]
        with pytest.raises(deploy.ConfigError, match="nearest is 'person'"):
            made.only("persn")
    other = replace(found[:1], names=["van"], vocabulary=Vocabulary(["van", "bus"]))
    both = deploy.Detections.joined([found, other])
    assert [len(both.only(name)) for name in ("person", "van", "bus")] == [2, 1, 0]


def test_a_tracker_takes_an_empty_table_of_thresholds(detector):
    tracker = deploy.Tracker({})
    found = tracker.update(detector.predict(THREE, tracker.faintest))
    assert found.tracker_id.tolist() == [1, 2, 3]


def test_tracks_last_through_a_meeting_and_end_with_their_video(blocks_onnx):
    clip("b.avi", passing(30))
    lines = predict(blocks_onnx, "b.avi", "b.avi", "--track")
    tracks = [[x["track"] for x in line["results"]] for line in lines]
    assert tracks == [[1, 2, 3]] * 30 + [[4, 5, 6]] * 30


def test_segments_of_a_video_hold_each_frame_once(blocks_onnx):
    write_video("b.mp4", THREE, 60)
    predict(blocks_onnx, "b.mp4", "--save", "out", "--segment", 1, "--threshold", 1)
    names = sorted(path.name for path in Path("out").iterdir())
    assert names == [f"b-00h00m0{second}s.mp4" for second in range(3)]
    assert [stamp_of(frame.picture) for frame in frames("out")] == list(range(60))


def test_a_restart_after_kill_9_loses_no_recording_or_line(blocks_onnx):
    (camera := HttpCamera(THREE)).start()
    Path("out").mkdir()
    Path("out/stream.mp4").write_text("earlier")
    command = [*DEPLOY, "predict", blocks_onnx, camera.url, "--save", "out", "--shards", "lines"]
    with subprocess.Popen([*command, "--segment", "0.5"]) as process:
        wait_until(
            lambda: len([*Path("out").glob("stream-*")]) > 1 and [*Path().glob("lines/part*")]
        )
        process.kill()
    complete = {path: path.read_bytes() for path in Path().glob("*/[sp]*")}
    with subprocess.Popen([*command, "--resume"]) as process:
        wait_until(Path("lines/part-000001.jsonl").exists)
        process.send_signal(signal.SIGTERM)
    camera.stop()
    (aside,) = Path("out").glob("stream-until-*Z.mp4")
    complete[aside] = complete.pop(Path("out/stream.mp4"))
    assert all(path.read_bytes() == content for path, content in complete.items())
    assert all(next(frames(path)) for path in Path("out").glob("*.mp4") if path != aside)
    first = json.loads(Path("lines/part-000000.jsonl").read_text().splitlines()[0])
    assert abs(datetime.fromisoformat(first["time"]).timestamp() - time.time()) < 120


@pytest.mark.parametrize("done", [0, 1, 2, 3, 5, 6, 7])
def test_resuming_gives_the_lines_of_a_run_that_was_not_stopped(done, blocks_onnx):
    write_video("b.mp4", THREE, 4)
    Path("broken.jpg").write_text("text")
    sources = ["a.png", "broken.jpg", "b.mp4", "a.png"]
    command = ["predict", str(blocks_onnx), *sources, "--shards", "lines", "--resume"]
    CliRunner().invoke(app, command)
    whole = (shard := Path("lines/part-000000.jsonl")).read_text().splitlines(True)
    shard.write_text("".join(whole[:done]))
    CliRunner().invoke(app, command)
    assert len(whole) == 7
    assert "".join(path.read_text() for path in sorted(Path().glob("lines/p*"))) == "".join(whole)


def test_resuming_replaces_no_drawing_of_the_earlier_run(blocks_onnx):
    save(Path("d/a.png"), picture({}))
    predict(blocks_onnx, "a.png", "--shards", "lines", "--save", "out")
    predict(blocks_onnx, "a.png", "d", "--shards", "lines", "--save", "out", "--resume")
    assert sorted(path.name for path in Path("out").iterdir()) == ["a-2.png", "a.png"]


def sources_in(folder):
    lines = (
        x for path in sorted(Path(folder).glob("part*")) for x in path.read_text().splitlines()
    )
    return [(Path(x["source"]).name, x.get("frame")) for x in map(json.loads, lines)]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--classes", "cart"], r"--classes was not given, and is now \[1\]"),
        (["--threshold", "cart=0.1", "--tile"], "--threshold was not .*; --tile was not given"),
        (["--then", "model.onnx"], "--then was not given"),
        ([], "the model was another file"),
    ],
)
def test_resuming_with_other_settings_is_refused(flags, message, blocks_onnx):
    shutil.copy(blocks_onnx, "model.onnx")
    predict("model.onnx", "a.png", "--shards", "lines")
    if not flags:
        deploy.export(blocks_onnx, "model.onnx", labels=["cart", "person"])
    with pytest.raises(deploy.ConfigError, match=message):
        predict("model.onnx", "a.png", "a.png", "--shards", "lines", "--resume", *flags)
    assert sources_in("lines") == [("a.png", None)]
    predict(blocks_onnx, "a.png", "a.png", "--shards", "lines", "--resume", "--no-tune")
    assert len(sources_in("lines")) == 2


@pytest.mark.parametrize("has_manifest", [True, False], ids=["today's", "with no manifest"])
@pytest.mark.parametrize("spelling", ["{}/d", "./d/../d/", "link"])
def test_resuming_knows_a_file_by_any_path(spelling, has_manifest, blocks_onnx, tmp_path):
    save(Path("d/a.png"), THREE)
    write_video("d/b.mp4", THREE, 3)
    Path("link").symlink_to("d")
    predict(blocks_onnx, "d", "--shards", "lines", "--track")
    whole = sources_in("lines")
    shard = Path("lines/part-000000.jsonl")
    shard.write_text("".join(shard.read_text().splitlines(True)[:2]))
    if not has_manifest:
        Path("lines/.run.json").unlink()
    for each in (spelling.format(tmp_path), "d"):
        predict(blocks_onnx, each, "--shards", "lines", "--track", "--resume")
        assert sources_in("lines") == whole
    line = json.loads(Path("lines/part-000001.jsonl").read_text().splitlines()[0])
    assert min(entry["track"] for entry in line["results"]) > 3


def test_resuming_from_elsewhere_tells_files_of_one_name_apart(blocks_onnx, monkeypatch):
    predict(blocks_onnx, "a.png", "--shards", "lines")
    save(Path("d/a.png"), THREE)
    monkeypatch.chdir("d")
    for source, count in [("../a.png", 1), ("a.png", 2), ("a.png", 2)]:
        predict(blocks_onnx, source, "--shards", "../lines", "--resume")
        assert len(sources_in("../lines")) == count


def test_resuming_knows_urls_by_their_old_names_and_by_their_key(blocks_onnx, monkeypatch):
    monkeypatch.setattr(urls, "download", lambda *_: Path("a.png").read_bytes())
    both = [f"http://127.0.0.1/{name}.png?token=abc" for name in "ab"]
    Path("lines").mkdir()
    line = {"source": "http://127.0.0.1/a.png?token=***", "results": []}
    Path("lines/part-000000.jsonl").write_text(json.dumps(line) + "\n")
    for _ in range(2):
        predict(blocks_onnx, *both, "--shards", "lines", "--resume")
        assert len(sources_in("lines")) == 2
    monkeypatch.setattr(url_names, "_key", lambda: bytes(32))
    with pytest.raises(deploy.ConfigError, match="by another key"):
        predict(blocks_onnx, *both, "--shards", "lines", "--resume")
