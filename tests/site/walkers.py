"""Seeded people at a line, in metres, as a detector with trembling boxes would see them."""

import numpy as np

import deploy

SIZE, PIXELS_A_METRE = (720, 1280), 60
_BODIES = {"bottom": (0.55, 1.7), "centre": (0.6, 0.6)}  # from the side, and from above


def _walk(rng, *stops):
    """Times, and metres past the line. A pair is a pause, with its seconds."""
    speed, times, places = rng.uniform(0.8, 1.6), [0], [stops[0]]
    for stop in stops[1:]:
        place, seconds = stop if isinstance(stop, tuple) else (stop, abs(stop - places[-1]) / speed)
        times.append(times[-1] + seconds)
        places.append(place)
    return np.array(times), np.array(places)


def _plain(rng, *stops, start=0.0, aside=0.0):
    times, places = _walk(rng, *stops)
    return lambda t: (
        (np.interp(t - start, times, places), aside) if 0 <= t - start <= times[-1] else None
    )


def _hidden(rng, turns_back):
    speed, edge = rng.uniform(0.8, 1.6), rng.uniform(-0.3, 0.3)
    gone = (3 + edge) / speed
    if turns_back:
        turn = rng.uniform(0, 1)
        stops = [0, gone + turn, 2 * (gone + turn)], [-3, edge + speed * turn, -3]
    else:
        pause = rng.choice([0, rng.uniform(0, 2)])
        stops = [0, gone, gone + pause, gone + pause + 5 / speed], [-3, edge, edge, edge + 5]
    end = max(stops[0][-1], gone + 3)
    return lambda t: None if gone < t < gone + 2 or t > end else (np.interp(t, *stops), 0)


def _swaying(rng, end):
    period = rng.uniform(1, 4)
    times, places = _walk(rng, -2, 0, (0, 3 * period), end)

    def at(t):
        sway = 0.25 * np.sin(2 * np.pi * (t - times[1]) / period) * (times[1] < t < times[2])
        return (np.interp(t, times, places) + sway, 0) if t <= times[-1] else None

    return at


def _queue(rng, first, last):
    starts = np.cumsum(rng.uniform(1.2, 3.5, 3))
    return [_plain(rng, first, last, start=x, aside=rng.uniform(-0.3, 0.3)) for x in starts]


# Each gives its people, and how many cross forwards and back.
STORIES = {
    "crosses": lambda rng: ([_plain(rng, -3, 3)], (1, 0)),
    "returns": lambda rng: ([_plain(rng, -2, x := rng.uniform(0.7, 2), (x, 0.5), -2)], (1, 1)),
    "hidden, goes on": lambda rng: ([_hidden(rng, False)], (1, 0)),
    "hidden, turns back": lambda rng: ([_hidden(rng, True)], (0, 0)),
    "sways, goes on": lambda rng: ([_swaying(rng, 2)], (1, 0)),
    "sways, turns back": lambda rng: ([_swaying(rng, -2)], (0, 0)),
    "queue into a doorway": lambda rng: (_queue(rng, -3, 0.7), (3, 0)),
    "queue out of a doorway": lambda rng: (_queue(rng, -0.7, 3), (3, 0)),
    "meet in a doorway": lambda rng: (
        [_plain(rng, -2, 0.7), _plain(rng, 0.7, -2, start=rng.uniform(3.5, 6))],
        (1, 1),
    ),
    "four pass": lambda rng: (
        [
            _plain(rng, -3 * way, 3 * way, start=rng.uniform(0, 3), aside=i - 1.5)
            for i, way in enumerate([1, -1, 1, -1])
        ],
        (2, 2),
    ),
    "leaves the picture, returns": lambda rng: (
        [_plain(rng, -2, 1.2, (1.2, rng.uniform(0.5, 4)), -2)],
        (1, 1),
    ),
}


def is_counted_rightly(story, seed, fps, anchor):
    rng = np.random.default_rng(seed)
    people, expected = STORIES[story](rng)
    way, middle = np.exp(2j * np.pi * rng.random()), complex(*SIZE[::-1]) / 2
    if "picture" in story:  # the line is half a metre from its edge
        way, middle = 1, complex(SIZE[1] - PIXELS_A_METRE / 2, middle.imag)
    ends = (middle + side * way * 3j * PIXELS_A_METRE for side in (-1, 1))
    line = deploy.Line("gate", [[end.real, end.imag] for end in ends])
    scene, body = deploy.Scene([line], anchor=anchor), np.multiply(_BODIES[anchor], PIXELS_A_METRE)
    corners = np.tile(body, 2) * (
        [-0.5, -1, 0.5, 0] if anchor == "bottom" else [-0.5, -0.5, 0.5, 0.5]
    )
    last = max(t for t in np.arange(0, 20, 0.25) if any(person(t) for person in people))
    for t in np.arange(rng.random() / fps, last + 0.5, 1 / fps):
        seen = [at for person in people if (at := person(t)) and rng.random() > 0.03]
        feet = [middle + complex(*at) * way * PIXELS_A_METRE for at in seen]
        boxes = np.reshape([corners + [x.real, x.imag] * 2 for x in feet], (-1, 4))
        boxes = (boxes + rng.normal(0, 0.03, boxes.shape) * np.tile(body, 2)).clip(
            0, SIZE[::-1] * 2
        )
        boxes = np.float32(boxes[boxes[:, 2] - boxes[:, 0] > body[0] / 4])
        count = len(boxes)
        found = deploy.Detections(boxes, np.ones(count, "f"), np.zeros(count, int), ["a"] * count)
        scene.update(found, t, SIZE)
    scene.end()
    return (line.counts["left"], line.counts["right"]) == expected
