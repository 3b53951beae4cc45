"""One object's path, by a Kalman filter that counts in seconds, and its return from hiding."""

import numpy as np

from deploy.card import Size

# In units of the box's own size, which makes one filter serve all four of its numbers.
_MEASURING_VARIANCE = 0.05**2
_FIRST_SPEED_VARIANCE = 4.0**2
_ACCELERATION_DENSITY = 1.0
_SIZE_MEMORY_SECONDS = 2.0

TRIAL_SECONDS = 0.3  # long enough to see which way the new one goes
# In the object's own size, and in sizes a second.
_NEAR, _STRAYING, _BRISK = 0.75, 0.75, 0.5
_MOST_GROWTH = 1.5
_AT_EDGE = 0.1


class Track:
    def __init__(self, number: int, class_id: int, box: np.ndarray, time: float) -> None:
        self.number, self.class_id = number, class_id
        self.seen, self.sightings, self.misses = time, 1, 0
        self._state = np.stack([_centre_and_sides(box), np.zeros(4)])  # the values, their speeds
        self._covariance = np.diag([_MEASURING_VARIANCE, _FIRST_SPEED_VARIANCE])
        self.born, self.first, self.last = time, self._state[0].copy(), self._state[0].copy()
        self.whole = self.first[2:].copy()  # its sides, before anything began to cover it
        self.is_on_trial = False  # it may be a missing track's object

    @property
    def is_confirmed(self) -> bool:
        return self.sightings > 1 and not self.is_on_trial

    @property
    def velocity(self) -> np.ndarray:
        return self._state[1, :2]

    @property
    def box(self) -> np.ndarray:
        centre, half = self._state[0, :2], self._state[0, 2:].clip(1e-3) / 2
        return np.concatenate([centre - half, centre + half])

    @property
    def doubt(self) -> float:
        """The standard deviation of its place, in its own sizes."""
        return float(np.sqrt(self._covariance[0, 0] + _MEASURING_VARIANCE))

    def advance(self, seconds: float) -> None:
        if self.misses:  # a hidden box would shrink to nothing
            self._state[1, 2:] = 0
        step = np.array([[1, seconds], [0, 1]])
        drift = np.array([[seconds**3 / 3, seconds**2 / 2], [seconds**2 / 2, seconds]])
        self._state = step @ self._state
        self._covariance = step @ self._covariance @ step.T + _ACCELERATION_DENSITY * drift
        self.misses += 1

    def see(self, box: np.ndarray, time: float) -> None:
        gain = self._covariance[:, 0] / self.doubt**2
        self._state += np.outer(gain, _centre_and_sides(box) - self._state[0])
        self._covariance -= np.outer(gain, self._covariance[0])
        self.last = _centre_and_sides(box)
        fading = np.exp((self.seen - time) / _SIZE_MEMORY_SECONDS)
        self.whole = np.maximum(self.whole * fading, self._state[0, 2:])
        self.seen, self.sightings, self.misses = time, self.sightings + 1, 0

    def scale(self, x: float, y: float) -> None:
        for values in (self._state, self.first, self.last):
            values *= (x, y, x, y)
        self.whole *= (x, y)


def _centre_and_sides(box: np.ndarray) -> np.ndarray:
    return np.concatenate([(box[:2] + box[2:]) / 2, box[2:] - box[:2]], dtype=float)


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
