"""Tracks, lines and zones, on paths whose events are known."""

from itertools import pairwise

import numpy as np
import pytest
import supervision as sv
from scipy.optimize import linear_sum_assignment

import deploy
from deploy.geometry.matching import best_pairs
from tests.site.shop import RED, picture
from tests.site.walkers import STORIES, is_counted_rightly
from tests.toolkits.wheels import on_path


def people(feet, scores=None):
    boxes = np.float32([[x - 20, y - 100, x + 20, y] for x, y in feet]).reshape(-1, 4)
    scores = np.float32([0.9] * len(boxes) if scores is None else scores)
    return deploy.Detections(boxes, scores, np.zeros(len(boxes), int), ["person"] * len(boxes))


def told(path, places, step=0.04, **options):
    """The events of one person's path, in which None is a frame without them."""
    scene, events = deploy.Scene(places, **options), []
    for number, feet in enumerate(path):
        events += scene.update(people([feet] if feet else []), number * step)
    return events + scene.end()


def words(events):
    return [event.get("direction", event["event"]) for event in events[1:-1]]


def walk(*stops, pace=5):
    points = []
    for start, end in pairwise(stops):
        count = round(np.linalg.norm(np.subtract(end, start)) / pace)
        points += map(tuple, np.linspace(start, end, count, endpoint=False))
    return [*points, stops[-1]]


@pytest.mark.parametrize("seed", range(40))
def test_pairs_are_as_good_as_scipys(seed):
    rng = np.random.default_rng(seed)
    gain = (rng.random(rng.integers(0, 12, 2)) - 0.4).clip(0).round(seed % 3 + 1)
    pairs = best_pairs(gain)
    assert len({*(i for i, _ in pairs)}) == len({*(j for _, j in pairs)}) == len(pairs)
    assert sum(map(gain.item, pairs)) == pytest.approx(gain[linear_sum_assignment(-gain)].sum())


def crowd(seed):
    """Eight who cross each other's ways, with trembling boxes that are at times faint or missed."""
    rng = np.random.default_rng(seed)
    start, speed = rng.uniform([100, 150], [700, 500], (8, 2)), rng.normal(0, [5, 1.5], (8, 2))
    for number in range(120):
        seen = np.flatnonzero((rng.random(8) > 0.08) | (number < 6))
        feet = start + speed * number + rng.normal(0, 1, (8, 2))
        scores = np.where((rng.random(8) < 0.15) & (number >= 6), 0.3, 0.9) + np.arange(8) / 1e3
        yield number, people(feet[seen], scores[seen])


def switches(tracked):
    """Each person is told by their score's last digit. Theirs gives no ids on the first frame."""
    ids = [set() for _ in range(8)]
    for found in list(tracked)[1:]:
        for score, number in zip(found.confidence, found.tracker_id, strict=True):
            ids[round(score * 1e3) % 10].add(number)
    return sum(abs(len(each - {-1}) - 1) for each in ids)


@pytest.mark.parametrize("every", [1, 2, 5])
def test_ids_are_as_steady_as_those_of_roboflows_bytetrack(every):
    with on_path("trackers==2.6.1"):
        from trackers import ByteTrackTracker
    ours = theirs = 0
    for seed in range(8):
        frames = list(crowd(seed))[::every]
        tracker, other = deploy.Tracker(0.5), ByteTrackTracker(frame_rate=25)
        ours += switches(tracker.update(found, number / 25) for number, found in frames)
        theirs += switches(
            other.update(sv.Detections(x.xyxy, None, x.confidence, x.class_id), timestamp=n / 25)
            for n, x in frames
        )
    assert ours <= min(theirs, 2)


def test_a_faint_box_continues_a_track_and_starts_none():
    tracker = deploy.Tracker(0.5)
    assert not len(tracker.update(people([(50, 200)], [0.3])))
    ids = [tracker.update(people([(50, 200)], [x])).tracker_id.tolist() for x in (0.9, 0.9, 0.3)]
    assert ids == [[1]] * 3


def test_boxes_that_never_overlap_are_still_one_track():
    events = told(walk((0, 200), (600, 200), pace=50), [], step=0.4)
    assert [(x["event"], x["track"]) for x in events] == [("appeared", 1), ("left", 1)]


def test_a_short_absence_is_bridged_and_a_slip_is_no_event():
    here = [(50, 200)] * 5
    assert len(told([*here, *[None] * 70, *here], [])) == 2
    assert [x["track"] for x in told([*here, *[None] * 80, *here], [])] == [1, 1, 2, 2]
    assert told([None, (50, 200), None, None, None], []) == []


DOWN, RIGHTWARD = [[300, 0], [300, 400]], [[0, 200], [600, 200]]
SWAYING = [(300 + 8 * np.sin(i), 200) for i in range(100)]


@pytest.mark.parametrize(
    ("points", "path", "expected"),
    [
        (DOWN, walk((200, 200), (400, 200)), ["left"]),  # facing down, one's left is on the right
        (DOWN[::-1], walk((200, 200), (400, 200)), ["right"]),
        (RIGHTWARD, walk((300, 300), (300, 100)), ["left"]),
        (DOWN, walk((200, 200), (400, 200), (200, 200)), ["left", "right"]),
        (DOWN, walk((200, 200), (300, 200)) + SWAYING + walk((300, 200), (400, 200)), ["left"]),
        (DOWN, walk((200, 200), (300, 200)) + SWAYING + walk((300, 200), (200, 200)), []),
        (DOWN, walk((200, 200), (200, 450), (400, 450), (400, 200)), []),  # round its end
        (DOWN, walk((200, 200), (304, 200)), ["left"]),  # and gone through the door
        (DOWN, walk((297, 200), (400, 200)), ["left"]),
    ],
)
def test_crossings(points, path, expected):
    for every in (1, 2):
        line = deploy.Line("gate", points)
        assert words(told([*path[::every], path[-1]], [line], 0.04 * every)) == expected
        assert line.counts == {side: expected.count(side) for side in ("left", "right")}


@pytest.mark.parametrize("story", STORIES)
def test_walkers_are_counted_rightly(story):
    for seed, (fps, anchor) in enumerate([(5, "bottom"), (8, "centre"), (15, "bottom")]):
        assert is_counted_rightly(story, seed, fps, anchor)


@pytest.mark.parametrize(("end", "expected"), [(500, ["left"]), (100, [])])
def test_one_who_slides_behind_a_pillar_on_the_line_keeps_their_track(end, expected):
    scene, events = deploy.Scene([deploy.Line("gate", DOWN)]), []
    path = walk((100, 200), (300, 200), pace=3) + [(300, 200)] * 45
    for number, feet in enumerate(path + walk((300, 200), (end, 200), pace=3)):
        found = people([feet])
        found.xyxy[:, ::2] = found.xyxy[:, ::2].clip(*((0, 275) if feet[0] < 300 else (325, 999)))
        events += scene.update(found[found.xyxy[:, 2] - found.xyxy[:, 0] > 8], number / 25)
    assert words(events + scene.end()) == expected


def test_sides_may_be_named():
    line = deploy.Line("gate", DOWN, left="in", right="out")
    assert words(told(walk((200, 200), (400, 200)), [line])) == ["in"]
    assert line.counts == {"in": 1, "out": 0}


def test_counts_are_supervisions_where_nobody_lingers():
    line = deploy.Line("gate", [[350, -999], [450, 1999]])
    scene, bottom = deploy.Scene([line]), [sv.Position.BOTTOM_CENTER]
    other = sv.LineZone(sv.Point(350, -999), sv.Point(450, 1999), bottom, 3)
    for number, found in crowd(1):
        scene.update(found, number / 25)
        other.trigger(sv.Detections(scene.found.xyxy, tracker_id=scene.found.tracker_id))
    scene.end()  # one has only just passed the line
    assert sorted(line.counts.values()) == sorted([other.in_count, other.out_count]) != [0, 0]


TILL = [[250, 150], [350, 150], [350, 400], [250, 400]]


def test_a_stay_has_its_length_and_an_edge_is_no_revolving_door():
    at_edge = [(350 + 6 * np.sin(i), 200) for i in range(50)]
    path = walk((200, 200), (350, 200)) + at_edge + walk((350, 200), (450, 200))
    events = told(path, [zone := deploy.Zone("till", TILL)])
    assert words(events) == ["entered", "exited"]
    assert events[2]["seconds"] == pytest.approx(2.8, abs=0.1)
    assert zone.counts == {"entered": 1, "inside": 0}


def test_the_anchor_decides_and_one_who_vanishes_inside_exits():
    assert words(told([(300, 180)] * 5, [deploy.Zone("till", TILL)])) == ["entered", "exited"]
    assert words(told([(300, 180)] * 5, [deploy.Zone("till", TILL)], anchor="centre")) == []


def test_feet_below_the_picture_are_in_a_zone_that_reaches_its_edge():
    scene = deploy.Scene([deploy.Zone("till", TILL)])
    events = [x for _ in range(2) for x in scene.update(people([(300, 430)]), size=(400, 600))]
    assert [x["event"] for x in events] == ["appeared", "entered"]


def test_noise_is_no_motion_and_creeping_is():
    rng, motion = np.random.default_rng(0), deploy.Motion(look_again=2)

    def is_due(x, time):
        noise = rng.normal(0, 3, (180, 320, 3))
        return motion.is_due((picture({RED: (x, 120)}) + noise).astype(np.uint8), time)

    assert [time for time in np.arange(0, 5, 0.25) if is_due(100, time)] == [0, 2, 4]
    assert any(is_due(100 + i / 10, 5) for i in range(20))
