"""Whether a new track is an object that was hidden, and went on, stopped or turned back."""

import numpy as np

from deploy.card import Size
from deploy.pipelines.tracking.track import Track

TRIAL_SECONDS = 0.3  # long enough to see which way the new one goes
# In the object's own size, and in sizes a second.
_NEAR, _STRAYING, _BRISK = 0.75, 0.75, 0.5
_MOST_GROWTH = 1.5
_AT_EDGE = 0.1


def could_be(old: Track, new: Track, picture: Size | None) -> float:
    """From 0 to 1, by how near it began to the old one's way, ahead or back."""
    # What covers an object shortens one of its sides.
    is_alike = (abs(np.log(new.first[2:].clip(1e-3) / _sides(old))) < np.log(_MOST_GROWTH)).any()
    if old.class_id != new.class_id or not is_alike or (picture and _has_gone_out(old, picture)):
        return 0
    seconds = new.born - old.seen
    moved, way = new.first[:2] - old.last[:2], old.velocity * seconds
    along = np.clip(moved @ way / max(way @ way, 1e-9), -1, 1)
    reach = _size(old) * (_NEAR + _STRAYING * seconds)
    return max(1 - float(np.linalg.norm(moved - along * way)) / reach, 0)


def moves_as(old: Track, new: Track) -> bool:
    """One that comes up from behind, as the next in a queue does, is another."""
    moved, size = new.first[:2] - old.last[:2], _size(old)
    if (distance := np.linalg.norm(moved)) < _NEAR * size:
        return True
    velocity = (new.last[:2] - new.first[:2]) / (new.seen - new.born)
    brisk = _BRISK * size * distance
    return bool(old.velocity @ moved > brisk or -velocity @ moved < brisk)


def _has_gone_out(track: Track, picture: Size) -> bool:
    """It was last seen at the picture's edge, on its way out."""
    centre, half = track.last[:2], track.last[2:] / 2 + _AT_EDGE * _size(track)
    is_quick = abs(track.velocity) > _BRISK * _size(track)
    is_at_edge = np.where(track.velocity < 0, centre < half, centre + half > picture[::-1])
    return bool((is_quick & is_at_edge).any())


def _sides(track: Track) -> np.ndarray:
    return track.whole.clip(1e-3)


def _size(track: Track) -> float:
    return float(np.sqrt(_sides(track).prod()))
