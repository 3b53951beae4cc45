"""Labels for pictures of another size, and very many classes."""

import json

import pytest
from PIL import Image

import deploy
from deploy.evaluation.labels import matching
from deploy.evaluation.metrics.detection import BoxMetric


def coco(folder, width, height):
    content = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": width, "height": height}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 1, 5, 5]}],
        "categories": [{"id": 1, "name": "cat"}],
    }
    (folder / "a.json").write_text(json.dumps(content))
    return folder / "a.json"


def voc(folder, width, height):
    box = "<xmin>1</xmin><ymin>1</ymin><xmax>6</xmax><ymax>6</ymax>"
    (folder / "a.xml").write_text(
        f"<annotation><size><width>{width}</width><height>{height}</height></size>"
        f"<object><name>cat</name><bndbox>{box}</bndbox></object></annotation>"
    )
    return folder


@pytest.mark.parametrize("write", [coco, voc])
@pytest.mark.parametrize(
    ("size", "orientation", "message"),
    [
        ((40, 30), 1, None),
        ((" 40.0 ", "30"), 1, None),
        ((0, 0), 1, None),
        (("", None), 1, None),
        ((30, 40), 6, None),
        ((80, 60), 1, "a.jpg is 40×30, but .* at 80×60. It was resized"),
        ((40, 30), 6, "a.jpg is 30×40, but .* at 40×30. It was turned"),
    ],
)
def test_pictures_must_have_the_size_that_was_labelled(write, size, orientation, message, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new("RGB", (40, 30)).save(tmp_path / "a.jpg", exif=exif)
    if message:
        with pytest.raises(deploy.InputError, match=message):
            BoxMetric(tmp_path, write(tmp_path, *size), ["cat"])
    else:
        assert len(BoxMetric(tmp_path, write(tmp_path, *size), ["cat"]).pictures) == 1


def test_names_are_matched_without_comparing_every_pair(monkeypatch):
    comparisons = []

    class Counted(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            comparisons.append(other)
            return str.__eq__(self, other)

    monkeypatch.setattr(matching, "plain_name", Counted)
    names = [f"class {number}" for number in range(2000)]
    assert matching.match_categories(names[::-1], names) == list(range(2000))[::-1]
    assert len(comparisons) <= 4 * len(names)
