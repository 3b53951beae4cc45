"""Any boxes, however they are spelled, are read back; any damage is read or explained."""

import json
from contextlib import suppress
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings, strategies as st

import deploy
from deploy.evaluation.labels.boxes import read_boxes
from deploy.evaluation.labels.matching import plain_name

QUICK = settings(max_examples=60, derandomize=True, deadline=None, database=None)
NAMES = ["qr code", "条码", "a & <b>", "007"]
SPELLINGS = [str, str.upper, " {} ".format, lambda name: name.replace(" ", "_")]
SIDES = st.integers(0, 4000).map(lambda quarters: quarters / 4)
BOXES = st.lists(st.tuples(st.sampled_from(NAMES), st.tuples(SIDES, SIDES, SIDES, SIDES)))
SAVING = {
    "encoding": st.sampled_from(["utf-8", "utf-8-sig"]),
    "newline": st.sampled_from(["\n", "\r\n"]),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, scene):
    folder = tmp_path_factory.mktemp("labelled")
    (folder / "街 1.JPG").write_bytes(scene.read_bytes())
    return folder


def read_back(path):
    ground_truth = read_boxes(path, path.parent, [])
    (boxes,) = ground_truth.boxes.values()
    assert len(set(map(plain_name, ground_truth.categories))) == len(ground_truth.categories)
    return [(plain_name(ground_truth.categories[box.category]), box.xywh) for box in boxes]


def as_voc(boxes, random=None):
    objects = []
    for name, (x, y, width, height) in boxes:
        xs = [x, x + width]
        if random:
            name, xs = random.choice(SPELLINGS)(name), random.sample(xs, 2)
        corners = {"xmin": xs[0], "xmax": xs[1], "ymin": y, "ymax": y + height}
        box = "\n".join(f"<{key}> {value} </{key}>" for key, value in corners.items())
        objects.append(f"<object><name>{escape(name)}</name><bndbox>{box}</bndbox></object>")
    return f"<annotation>{''.join(objects)}</annotation>"


def as_coco(boxes, number=lambda value: value, **style):
    entries = [
        {"image_id": number(7), "category_id": number(NAMES.index(n)), "bbox": [*map(number, box)]}
        for n, box in boxes
    ]
    categories = [{"id": i, "name": name} for i, name in enumerate(NAMES)][::-1]
    images = [{"id": 7, "file_name": "..\\old\\街 1.JPG"}]
    return json.dumps({"images": images, "annotations": entries, "categories": categories}, **style)


@QUICK
@given(boxes=BOXES, random=st.randoms(), **SAVING)
def test_voc(folder, boxes, random, encoding, newline):
    (folder / "街 1.xml").write_text(as_voc(boxes, random), encoding, newline=newline)
    assert read_back(folder / "街 1.xml") == boxes


@QUICK
@given(boxes=BOXES, quoted=st.booleans(), ascii_only=st.booleans(), **SAVING)
def test_coco(folder, boxes, quoted, ascii_only, encoding, newline):
    text = as_coco(boxes, *[str] * quoted, indent=2, ensure_ascii=ascii_only)
    (folder / "coco.json").write_text(text, encoding, newline=newline)
    assert read_back(folder / "coco.json") == boxes


@pytest.mark.parametrize(("name", "write"), [("街 1.xml", as_voc), ("coco.json", as_coco)])
@QUICK
@given(place=st.floats(0, 1), junk=st.binary(max_size=4), lost=st.integers(0, 4))
def test_damage_is_read_or_explained(folder, name, write, place, junk, lost):
    whole = write([("qr code", (1, 2, 3, 4))]).encode()
    start = int(place * len(whole))
    (folder / name).write_bytes(whole[:start] + junk + whole[start + lost :])
    with suppress(deploy.DeployError):
        assert all(min(box[2:]) >= 0 for _, box in read_back(folder / name))
