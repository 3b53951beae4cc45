"""No output lands on another."""

import unicodedata

import numpy as np

import deploy
from deploy.card.selection import Vocabulary
from deploy.media.sources import Frame
from deploy.pipelines.batch.saving import CropSaver, Saver
from deploy.pipelines.output_names import Names

GREY = np.full((16, 16, 3), 128, np.uint8)
PLAIN = ["A+", "A-", "C#", "C++", "a", "Person", "行人", "a-b", "1.5"]
ODD = ["A", "a b", "a/b", "a\\b", "..", ".", "", " ", "../x", "/x", "NUL", "aux.x", "a.", "\0",
       "猫" * 200 + "1", "猫" * 200 + "2", "\u00e9", "e\u0301"]  # fmt: skip
LABELS = [*PLAIN, *ODD, "traffic light"]


def found(labels):
    ids = np.array([LABELS.index(label) for label in labels], np.int64)
    boxes = np.tile(np.float32([0, 0, 8, 8]), (len(ids), 1))
    result = deploy.Detections(boxes, np.ones(len(ids), np.float32), ids, labels)
    result.vocabulary = Vocabulary(LABELS)
    return result


def folders(root, labels):
    paths = CropSaver(root, Names([])).save(Frame("a.jpg", GREY), found(labels))
    assert all(path.parent.parent == root and path.is_file() for path in paths)
    return {label: path.parent.name for label, path in zip(labels, paths, strict=True)}


def test_each_class_has_its_own_folder_in_every_run(tmp_path):
    every = folders(tmp_path, LABELS)
    names = {unicodedata.normalize("NFD", name).casefold() for name in every.values()}
    assert len(names) == len(LABELS)
    assert not any(x.startswith((".", "aux.")) or x.endswith(".") or x == "nul" for x in names)
    assert [every[label] for label in (*PLAIN, "traffic light")] == [*PLAIN, "traffic-light"]
    assert all(folders(tmp_path, [label]) == {label: every[label]} for label in LABELS)


def test_two_cameras_of_one_name_both_keep_their_recordings(tmp_path):
    savers = {host: Saver(tmp_path, Names([])) for host in ("door", "yard")}
    for host, saver in savers.items():
        saver.save(Frame(f"rtsp://{host}/stream", GREY, 0, received=1.0), found([]))
    for saver in savers.values():
        saver.close()
    assert [path.suffix for path in tmp_path.iterdir()] == [".mp4"] * 2
