from dataclasses import replace

import numpy as np
import pytest

import deploy
from deploy.geometry.overlap import shared_sides
from deploy.media.drawing_style import Sheet

NAMES, IDS, SCORES = ["person", "car", "person"], np.array([0, 2, 0]), np.float32([0.9, 0.8, 0.7])
RESULTS = [
    deploy.Detections(np.arange(12, dtype="f").reshape(3, 4), SCORES, IDS, NAMES),
    deploy.Classes(IDS, SCORES, NAMES),
]


@pytest.mark.parametrize("found", RESULTS)
@pytest.mark.parametrize(
    ("classes", "rows"), [(["person"], [0, 2]), (["car", 0], [0, 1, 2]), (["dog"], []), ([], [])]
)
def test_only_keeps_the_rows_of_some_classes(found, classes, rows):
    assert found.only(*classes).to_list() == [found.to_list()[row] for row in rows]
    assert not len(found[:0].only(*classes))


@pytest.mark.parametrize("found", RESULTS)
def test_comparing_the_list_of_names_is_no_index(found):
    for index in (found.names == "person", found.names != "person", "person"):
        with pytest.raises(deploy.DeployError, match=r"found\.only"):
            found[index]
    with pytest.raises(deploy.DeployError, match="one by one"):
        found.only(["person"])


def with_columns(**columns):
    return deploy.Detections(
        **{"xyxy": np.zeros((3, 4)), "confidence": SCORES, "class_id": IDS, "names": NAMES}
        | columns
    )


def test_optional_columns_follow_their_rows():
    assert (RESULTS[0].mask, RESULTS[0][:1].corners, RESULTS[0].tracker_id) == (None, None, None)
    mask, corners = np.arange(12).reshape(3, 2, 2) > 5, np.arange(24).reshape(3, 4, 2)
    found = with_columns(mask=mask, corners=corners, tracker_id=np.array([7, 8, 9]))
    both = deploy.Detections.joined([found.only("person"), found[1]])
    assert (both.tracker_id.tolist(), both.names) == ([7, 9, 8], ["person", "person", "car"])
    np.testing.assert_array_equal(both.mask, mask[[0, 2, 1]])
    np.testing.assert_array_equal(both.corners, corners[[0, 2, 1]])
    with pytest.raises(deploy.InputError, match="all need corners"):
        deploy.Detections.joined([found, with_columns(mask=mask)])

    scaled = replace(both, confidence=both.confidence / 2)
    assert [x | {"score": 0} for x in scaled.to_list()] == [
        x | {"score": 0} for x in both.to_list()
    ]
    assert {"mask", "corners", "track"} <= scaled.to_list()[0].keys()
    with pytest.raises(deploy.InputError, match="mask has the shape"):
        replace(both, mask=mask[:2])


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("xyxy", (3, 6)),
        ("xyxy", (2, 4)),
        ("confidence", (3, 1)),
        ("class_id", (4,)),
        ("mask", (3, 5)),
        ("corners", (3, 8)),
        ("tracker_id", (0,)),
    ],
)
def test_a_column_of_the_wrong_shape_is_refused(name, shape):
    with pytest.raises(deploy.DeployError, match=f"{name} has the shape"):
        with_columns(**{name: np.zeros(shape)})


def test_an_empty_result_may_be_made_of_empty_lists():
    assert deploy.Detections(*[np.array([])] * 3, []).to_list() == []


def test_labels_in_a_crowd_cover_neither_each_other_nor_heads(monkeypatch):
    tags = []

    def note(sheet, x, y, *words):
        tags.append([x, y, x + sheet.tag_width(*words), y + sheet.tag_height])

    monkeypatch.setattr(Sheet, "tag", note)
    boxes = np.float32([[x, y, x + 50, y + 140] for x, y in [(60, 30), (70, 60), (100, 62)]])
    crowd = deploy.Detections(boxes, SCORES, np.zeros(3, int), ["person"] * 3)
    crowd.draw(np.zeros((300, 300, 3), np.uint8))
    heads = boxes + np.array([10, 0, -10, -105])
    covered = shared_sides(np.array(tags)[:, None], np.vstack([tags, heads])).clip(0).prod(2)
    assert np.array_equal(covered > 0, np.eye(3, 6))
