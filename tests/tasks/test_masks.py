"""Objects' masks: as COCO's text, in tiles, on a drawing, in memory, and scored."""

import json
import tracemalloc

import cv2
import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import deploy
from deploy.card.readouts import MaskStep, Pasting
from deploy.evaluation.metrics.detection import BoxMetric
from deploy.geometry.placement import Placement
from deploy.tasks.detection import tiling
from deploy.tasks.detection.masks import Patch, paste


def objects(masks, class_id=None, confidence=None):
    boxes = np.float32([Patch.of(mask).xyxy for mask in masks]).reshape(-1, 4)
    class_id = np.zeros(len(masks), int) if class_id is None else np.array(class_id)
    confidence = np.full(len(masks), 0.9, "f") if confidence is None else confidence
    return deploy.Detections(boxes, confidence, class_id, list(map(str, class_id)), mask=masks)


def ellipse(centre, axes, size=(120, 160)):
    sheet = np.zeros(size, np.uint8)
    return cv2.ellipse(sheet, np.int32(centre), np.int32(axes), 30, 0, 360, 1, -1).view(bool)


def encoded(mask):
    rle = coco_mask.encode(np.asfortranarray(mask, np.uint8))
    return rle | {"counts": rle["counts"].decode()}


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999, 1])
@pytest.mark.parametrize("size", [(1, 1), (1, 9), (9, 1), (37, 53), (300, 400)])
def test_json_holds_what_pycocotools_encodes(size, share):
    masks = np.random.default_rng(size).random((3, *size)) < share
    found = json.loads(objects(masks).to_json())
    assert [x["mask"] for x in found] == list(map(encoded, masks))


def test_masks_follow_their_rows_before_and_after_they_are_read():
    masks = np.stack([ellipse((20 + 30 * i, 50), (9, 20)) for i in range(4)])
    found = objects(masks, [0, 1, 0, 1])
    found.set_patches(found.patches, masks.shape[1:])
    assert np.array_equal(found.only(1).mask, masks[1::2])
    assert np.array_equal(found.mask, masks)
    assert np.array_equal(found[::-1].mask, masks[::-1])


def test_a_hundred_masks_of_12_megapixels_stay_small():
    size, rng = (3000, 4000), np.random.default_rng(0)
    steps = [MaskStep(op="resize", y=size[0], x=size[1])]
    tensors = {"maps": rng.random((100, 28, 28), np.float32)}  # each spans the whole picture
    pasting, placement = (
        Pasting(maps="maps", steps=steps, above=0.5),
        Placement.unscaled(size, size),
    )
    tracemalloc.start()
    patches = list(paste(pasting, tensors, np.arange(100), placement, False))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 250e6
    expected = cv2.resize(tensors["maps"][99], size[::-1]) > 0.5
    assert np.mean(patches[99].flags != expected[patches[99].window]) < 1e-5


def test_a_mask_that_tiles_cut_is_whole_again():
    whole = np.zeros((100, 260), bool)
    whole[30:60, 50:210] = True

    def predict(piece):
        is_seen = piece.shape != whole.shape and piece.any()
        return objects(piece[None][: int(is_seen)])

    found = tiling.detect_in_tiles(whole, (100, 100), predict)
    assert found.xyxy.tolist() == [[50, 30, 210, 60]]
    assert np.array_equal(found.mask, whole[None])


def test_a_drawing_tints_the_mask_and_not_its_box():
    mask, picture = ellipse((80, 70), (60, 20)), np.full((120, 160, 3), 90, np.uint8)
    changed = (objects(mask[None]).draw(picture) != picture).any(2)
    assert changed[mask].all() and not changed[95, 40]
    with pytest.raises(deploy.InputError, match="this picture is"):
        objects(mask[None]).draw(picture[:50])


@pytest.mark.parametrize("as_polygons", [False, True])
def test_mask_ap_is_pycocotools(as_polygons, tmp_path):
    rng, results, expected, found = np.random.default_rng(0), [], [], []
    for image in range(6):
        cv2.imwrite(str(tmp_path / f"{image}.png"), np.zeros((120, 160), np.uint8))
        shapes, classes = rng.integers([30, 30, 8, 8], [130, 90, 60, 50], (5, 4)), [0, 1, 0, 1, 0]
        truth, ours = (
            np.stack([ellipse(x[:2], x[2:]) for x in each])
            for each in (shapes, shapes + rng.integers(-4, 5, shapes.shape))
        )
        results.append(objects(ours, classes, rng.random(5, np.float32)))
        for mask, category, row in zip(truth, classes, results[-1].to_list(), strict=True):
            place = {"image_id": image, "category_id": category + 1}
            outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, 2)
            outline = [x.ravel().tolist() for x in outlines] if as_polygons else encoded(mask)
            box = list(cv2.boundingRect(mask.view(np.uint8)))
            expected.append(place | {"segmentation": outline, "bbox": box, "area": int(mask.sum())})
            found.append(place | {"segmentation": row["mask"], "score": row["score"]})
    labels = {
        "info": {},
        "images": [
            {"id": i, "file_name": f"{i}.png", "height": 120, "width": 160} for i in range(6)
        ],
        "categories": [{"id": 1, "name": "0"}, {"id": 2, "name": "1"}],
        "annotations": [x | {"id": i + 1, "iscrowd": 0} for i, x in enumerate(expected)],
    }
    (path := tmp_path / "labels.json").write_text(json.dumps(labels))
    ours = BoxMetric(tmp_path, path, ["0", "1"]).score(results).overall
    theirs = COCOeval(truth := COCO(str(path)), truth.loadRes(found), "segm")
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    figures = [-1 if x is None else x for key, x in ours.items() if key.startswith("mask_")]
    assert 0.1 < figures[0] < 0.9
    assert figures == pytest.approx(theirs.stats[:6], abs=1e-6)
