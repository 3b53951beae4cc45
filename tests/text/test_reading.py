"""Trained PP-OCR networks, against PaddleOCR's own steps and against the pages' known text."""

import pickle
import random
from copy import copy

import cv2
import numpy as np
import pytest

import deploy
from deploy.backend.runtime.pool import Pool
from deploy.card.readouts import TextDetectionReadout
from deploy.geometry import text_lines
from deploy.geometry.matching import edit_distance
from deploy.tasks.base.predictor import runner_of
from tests.text import paddleocr, pages


def bare(texts):
    return [text.replace(" ", "") for text in texts]


@pytest.mark.parametrize("version", ["v4", "v6"])
def test_pages_read_as_in_paddleocr(ppocr, reader, version):
    if version != "v4":
        reader = deploy.TextReader(ppocr("det", version), ppocr("rec", version), precision="f32")
    for seed in (1, 2, 5):
        page = pages.random_page(seed, 480)
        ours, theirs = reader.predict(page.pixels), paddleocr.read(version, page.pixels)
        assert ours.text == theirs.text and bare(ours.text) == bare(page.text)
        np.testing.assert_allclose(ours.corners, theirs.corners, atol=1)
        np.testing.assert_allclose(ours.confidence, theirs.confidence, atol=0.002)


def blots(seed):
    """A map with turned bars that touch, have holes, and run over its edges."""
    rng, scores = np.random.default_rng(seed), np.zeros((160, 224), np.float32)
    for _ in range(14):
        box = rng.uniform(0, (224, 160)), rng.uniform(1, (70, 12)), rng.choice([0, 0, 45, 7, -80])
        corners = cv2.boxPoints((tuple(box[0]), tuple(box[1]), float(box[2])))
        cv2.fillPoly(scores, [corners.astype(np.int32)], rng.uniform(0.5, 1))
    return scores * (rng.random(scores.shape) > 0.02)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"dilates": True, "unclip": 2}, {"use_dilation": True, "unclip_ratio": 2}),
        ({"scores_outline": True, "pixel_threshold": 0.7}, {"score_mode": "slow", "thresh": 0.7}),
    ],
)
def test_boxes_order_and_crops_are_paddleocrs(ours, theirs):
    rule = TextDetectionReadout(tensors=[], **ours)
    picture = np.random.default_rng(0).integers(0, 256, (160, 224, 3), np.uint8)
    for scores in map(blots, range(25)):
        corners, confidence = map(np.array, zip(*text_lines.traced(scores, rule, 0.6), strict=True))
        order = text_lines.reading_order(corners := corners.round().clip(0, (224, 160)))
        expected, their_confidence = paddleocr.boxes_in(scores[None, None], (160, 224), **theirs)
        np.testing.assert_array_equal(corners[order], expected)
        np.testing.assert_allclose(confidence[order], their_confidence, atol=1e-6)
        crops = paddleocr.modules()[3].CropByPolys()(picture, expected)
        for box, crop in zip(corners[order], crops, strict=True):
            np.testing.assert_array_equal(text_lines.straightened(picture, box), crop)


def test_a_detector_gives_corners_and_a_network_the_map(ppocr, reader):
    page, detector = pages.label(), deploy.Detector(ppocr("det"), precision="f32")
    found = detector.predict(page.pixels)
    assert (detector.task, detector.threshold, found.names) == ("text_detection", 0.6, ["text"] * 3)
    np.testing.assert_allclose(found.corners, paddleocr.read("v4", page.pixels).corners, atol=1)
    middle = float(np.median(found.confidence))
    assert len(detector.predict(page.pixels, middle - 1e-4)) == 2
    (scores,) = deploy.Network(ppocr("det"), tune=False).predict(page.pixels).tensors.values()
    assert scores.shape[-2:] == (256, 480)


def test_a_line_does_not_depend_on_its_neighbours(ppocr, reader, tmp_path):
    rng = random.Random(0)
    lines = [pages.written((40, 17 * n), [(pages.sentence(rng, n), 4, 4, 26)]) for n in (9, 40, 12)]
    alone = [reader.recognizer.predict(line.pixels) for line in lines]
    assert [x.text for x in alone] == [paddleocr.recognise("v4", x.pixels)[0] for x in lines]
    in_fours = deploy.export(paddleocr.weights("v4", "rec"), tmp_path / "rec.onnx", batch=4)
    together = deploy.TextRecognizer(in_fours, tune=False).predict([x.pixels for x in lines])
    for a, b in zip(alone, together, strict=True):
        assert a.text == b.text and a.confidence == pytest.approx(b.confidence, abs=1e-4)


def test_a_tall_line_is_turned(reader):
    page = pages.label()
    assert sorted(bare(reader.predict(np.rot90(page.pixels, -1)).text)) == sorted(bare(page.text))


@pytest.mark.parametrize("generation", [2, 3])
def test_lines_that_are_upside_down(ppocr, reader, shared_model, tmp_path, generation):
    classifier = ppocr("cls")
    if generation == 3:
        folder = shared_model("trained_pplcnet_textline_json")
        classifier = deploy.export(folder, tmp_path / "cls.onnx", config="ppocr_cls")
    size = deploy.Classifier(classifier, tune=False).card.preprocess.size
    assert size == {2: (48, 192), 3: (80, 160)}[generation]
    page, turning = pages.label(), deploy.TextReader(ppocr("det"), ppocr("rec"), classifier)
    assert bare(turning.predict(page.pixels).text) == bare(page.text)
    assert bare(turning.predict(page.pixels[::-1, ::-1]).text) == bare(page.text)[::-1]
    assert not set(reader.predict(page.pixels[::-1, ::-1]).text) & set(page.text)
    if generation == 3:
        line = page.pixels[20:85, 20:400][::-1, ::-1]
        theirs = paddleocr.modules()[4].rotate_image(line.copy(), 180)
        np.testing.assert_array_equal(runner_of(turning.recognizer)._upright(line), theirs)


def test_an_orientation_model_has_two_classes(ppocr, tmp_path):
    from tests.tiny_models import colour_classifier

    with pytest.raises(deploy.ConfigError, match="has 2 classes"):
        deploy.TextRecognizer(ppocr("rec"), orientation=colour_classifier(tmp_path))


@pytest.mark.parametrize("size", [(300, 400), (1, 1), (2, 4000), (4000, 2)])
def test_a_page_with_no_text(reader, size):
    picture = np.full((*size, 3), 255, np.uint8)
    lines = reader.predict(picture)
    assert (lines.text, lines.confidence.shape, lines.corners.shape) == ([], (0,), (0, 4, 2))
    assert repr(lines) == "TextLines(no text)" and (lines.draw(picture) == picture).all()
    assert reader.recognizer.predict(picture).text.strip() == ""


def test_a_line_of_300_characters(reader):
    """PaddleOCR squeezes it to 3,200 pixels, and loses letters."""
    text = pages.sentence(random.Random(1), 305)
    page = pages.written((96, 3200), [(text, 20, 36, 19)])
    (truth,), read = bare(page.text), "".join(bare(reader.predict(page.pixels).text))
    assert len(text) >= 300 and edit_distance(read, truth) <= 1
    line = page.pixels[36:60]
    assert edit_distance(*bare([reader.recognizer.predict(line).text, text])) <= 1
    assert edit_distance(*bare([paddleocr.recognise("v4", line)[0], text])) > 3


def test_more_lines_than_paddleocr_keeps():
    scores = np.zeros((1000, 1200), np.float32)
    scores.reshape(50, 20, 40, 30)[:, 6:12, :, 5:25] = 0.9
    corners = np.array(
        [x for x, _ in text_lines.traced(scores, TextDetectionReadout(tensors=[]), 0.6)]
    )
    middles = corners[text_lines.reading_order(corners)].mean(1) // (30, 20)
    assert middles.tolist() == [[column, row] for row in range(50) for column in range(40)]


def test_the_lines_as_a_result(reader, tmp_path):
    cv2.imwrite(str(path := tmp_path / "label.png"), (page := pages.label()).pixels)
    lines, streamed = reader.predict(path), next(reader.stream(tmp_path))
    assert streamed.text == lines.text == pickle.loads(pickle.dumps(lines)).text
    assert streamed.frame.source == str(path) and lines[1:].text == lines.text[1:]
    assert list(lines.to_list()[0]) == ["text", "score", "box", "corners"]
    assert lines.to_pandas()["text"].tolist() == lines.text
    assert repr(lines).startswith("TextLines(3 lines: 'Express")
    strict = copy(reader)
    strict.threshold = float(lines.confidence.max())
    assert strict.predict(path).text == [lines.text[lines.confidence.argmax()]]
    other = lines[:]
    other.names = [lines.text[0], "上海市浦东区 88 号", lines.text[2]]
    assert (other.draw(page.pixels) != lines.draw(page.pixels)).any()


def test_attention_runs_on_our_kernel(reader, kernels):
    """OpenVINO's would keep half a megabyte for each width of line."""
    assert "4 products of attention" in reader.recognizer.tuning


def test_two_cores_read_many_lines_with_one_network(ppocr, monkeypatch):
    monkeypatch.setattr("deploy.support.cores.usable", lambda: 2)
    monkeypatch.setattr(Pool, "_new_copy", lambda _: pytest.fail("a second network"))
    recognizer = deploy.TextRecognizer(ppocr("rec"), precision="f32")
    line = pages.parcel_label().pixels[20:70]
    assert [x.text for x in recognizer.predict([line] * 16)] == ["Parcel-20417"] * 16
