"""Dictionaries, presets and CTC, on small recognisers whose answers are known."""

import numpy as np
import onnx
import pytest
import yaml

import deploy
from deploy.backend.model_file import ModelFile
from tests.text import paddleocr, pages
from tests.tiny_models import node, tiny_model

LINE = np.zeros((48, 320, 3), np.uint8)


@pytest.fixture
def saying(tmp_path):
    """A recogniser of five classes, whose best at each step is given with its probability."""

    def export(steps, probability=0.8, metadata=None, **options):
        best = np.broadcast_to(probability, len(steps))[:, None]
        logits = np.log(np.where(np.eye(5)[steps], best, (1 - best) / 4))
        nodes = [
            node("ReduceMean", ["x"], ["mean"], axes=[1, 2, 3], keepdims=0),
            node("Add", ["logits", "mean"], ["y"]),
        ]
        tiny_model(tmp_path, nodes, {"logits": np.float32([logits])}, (48, 320), 1, task="network")
        model = onnx.load(tmp_path / "in.onnx")
        onnx.helper.set_model_props(model, {"character": metadata} if metadata else {})
        onnx.save(model, tmp_path / "in.onnx")
        path = deploy.export(
            tmp_path / "in.onnx", tmp_path / "r.onnx", config="ppocr_rec", **options
        )
        return deploy.load(path, tune=False)

    return export


def test_repeats_merge_and_blanks_go(saying):
    steps, probability = [1, 1, 0, 1, 2, 2, 4, 0, 3], [0.9, 0.3, 0.3, 0.8, 0.7, 0.3, 0.6, 0.3, 0.5]
    read = saying(steps, probability, labels=list("abc")).predict(LINE)
    assert (read.text, read.confidence) == ("aab c", pytest.approx(0.7, abs=1e-4))
    nothing = saying([0, 0], labels=list("abc")).predict(LINE)
    assert (nothing.text, nothing.confidence) == ("", 0)


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("\u3000\n,\n1\n".encode(), "\u3000,1 "),
        (b'\xef\xbb\xbf"\r\n \r\n#', '" # '),
        ("é\n中\nx\ny\n\n".encode(), "é中xy"),
    ],
)
def test_a_dictionarys_entries_are_kept_as_they_are(saying, tmp_path, content, text):
    (path := tmp_path / "keys.txt").write_bytes(content)
    assert saying([1, 2, 3, 4], metadata="a\nb\nc", labels=path).predict(LINE).text == text


def test_a_dictionary_must_be_there_and_fit(saying):
    assert saying([3, 4, 1], metadata="a\nb\nc\n").predict(LINE).text == "c a"
    with pytest.raises(deploy.ConfigError, match="needs its dictionary"):
        saying([1])
    for entries in ("ab", "abcde", "abcdef"):
        with pytest.raises(deploy.ConfigError, match=f"has {len(entries)} entries, but .* 5 class"):
            saying([1], labels=list(entries))


def test_arabic_is_read_from_the_right(saying, monkeypatch):
    monkeypatch.setattr("deploy.tasks.text_recognition.predictor._ARABIC_LETTERS", 2)
    assert saying([3, 4, 2, 1], labels=list("اب7")).predict(LINE).text == "اب 7"


def test_paddles_folder_with_no_config_is_told_by_its_graph(shared_model):
    folder = shared_model("trained_ppocr_det")
    found = deploy.load(folder, tune=False).predict(folder / "table.jpg")
    assert len(found) > 10 and found.corners.shape == (len(found), 4, 2)
    card = deploy.load(shared_model("trained_ppocr_cls"), tune=False).card
    assert (card.labels, card.preprocess.size) == (["0_degree", "180_degree"], (48, 192))


def test_a_config_of_ones_own(ppocr, reader, tmp_path):
    def found(**keys):
        (tmp_path / "own.yml").write_text(yaml.safe_dump({"task": "text_detection"} | keys))
        path = deploy.export(ppocr("det"), tmp_path / "own.onnx", config=tmp_path / "own.yml")
        return deploy.load(path, tune=False).predict(pages.label().pixels), ModelFile(path).card

    usual = reader.detector.predict(pages.label().pixels).xyxy
    np.testing.assert_allclose(found()[0].xyxy, usual, atol=1)
    assert (found(unclip=2.5)[0].xyxy[:, 1] < usual[:, 1] - 3).all()
    assert len(found(pixel_threshold=1)[0]) == 0
    smaller, card = found(max_side=320)
    assert card.preprocess.longest == 320 and len(smaller) == 3
    with pytest.raises(deploy.ConfigError, match="unclip is for `task: text_detection`"):
        found(task="segmentation", unclip=2)


def test_a_fixed_size_for_an_npu(ppocr, tmp_path):
    det = deploy.export(paddleocr.weights("v4", "det"), tmp_path / "det.onnx", (320, 640))
    rec = deploy.export(paddleocr.weights("v4", "rec"), tmp_path / "rec.onnx", (48, 480))
    lines = deploy.TextReader(det, rec, tune=False).predict((page := pages.label()).pixels)
    assert "".join(lines.text).replace(" ", "") == "".join(page.text).replace(" ", "")
    np.testing.assert_allclose(lines.corners, page.corners, atol=10)
