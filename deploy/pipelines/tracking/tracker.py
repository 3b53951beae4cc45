"""ByteTrack (Zhang and others, 2022): sure boxes choose tracks first, and faint ones the rest."""

from collections.abc import Callable, Mapping
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from deploy.card import Size
from deploy.card.selection import Selection, Threshold, Vocabulary
from deploy.geometry.matching import best_pairs
from deploy.geometry.overlap import area, iou
from deploy.pipelines.tracking.track import TRIAL_SECONDS, Track, could_be, moves_as

if TYPE_CHECKING:
    import deploy

_FAINTEST = 0.1
_USUAL_STEP_SECONDS = 0.04
_LEAST_OVERLAP, _LEAST_FAINT_OVERLAP = 0.2, 0.5
PATIENCE = 3.0
LEAST_MISSES = 3  # before a track ends, however slow the frames
_LONGEST_LEAP, _MOST_GROWTH = 2.0, 1.5  # in the box's own size


class Tracker:
    """Numbers the objects of one camera, from 1.

    A box below `threshold` can continue a track, but starts none. A track that is not seen for
    `patience` seconds ends.
    """

    def __init__(self, threshold: Threshold | Selection = 0.0, patience: float = PATIENCE) -> None:
        self._threshold, self._patience = threshold, patience
        self._tracks: list[Track] = []
        self._numbers, self.time = count(1), 0.0
        self._size: Size | None = None

    @property
    def faintest(self) -> float:
        """The threshold at which the detector should run."""
        least = self._threshold
        if isinstance(least, Mapping):
            return min([_FAINTEST, *least.values()])
        return min(_FAINTEST, least.floor if isinstance(least, Selection) else least)

    @property
    def confirmed(self) -> set[int]:
        """The tracks that were seen more than once, and have not ended."""
        return {track.number for track in self._tracks if track.is_confirmed}

    @property
    def is_settled(self) -> bool:
        """No track is new or missing."""
        return all(track.is_confirmed and not track.misses for track in self._tracks)

    def has(self, number: int) -> bool:
        return any(track.number == number for track in self._tracks)

    def number_after(self, last: int) -> None:
        """For a run that goes on with another's tracks in its output."""
        self._numbers = count(last + 1)

    def change_model(self, selection: Selection, old: list[str], new: list[str]) -> None:
        """Tracks go on under their classes' names, from the `old` labels to the `new`."""
        self._threshold = selection
        for track in self._tracks if old and new else ():
            name = old[track.class_id] if 0 <= track.class_id < len(old) else None
            if new[track.class_id : track.class_id + 1] != [name]:
                track.class_id = new.index(name) if name in new else -1

    def reset(self) -> None:
        """End all tracks. Their numbers are not used again."""
        self._tracks = []

    def fit(self, size: Size) -> tuple[float, float]:
        """Follow the picture to this height and width. Gives the factors for x and y."""
        (height, width), self._size = self._size or size, size
        factors = size[1] / width, size[0] / height
        for track in self._tracks if factors != (1, 1) else ():
            track.scale(*factors)
        return factors

    def update(self, found: "deploy.Detections", time: float | None = None) -> "deploy.Detections":
        """The boxes that belong to a track, with `tracker_id`.

        `time` is in seconds. The default is the result's frame's, or else 25 frames a second.
        """
        self._advance(found.frame.clock if time is None and found.frame else time)
        is_sure, boxes = self._is_sure(found), found.xyxy.reshape(-1, 4)
        numbers = np.zeros(len(found), np.int64)

        def match(
            is_open: np.ndarray,
            takes_part: Callable[[Track], bool],
            likeness: Callable[[list[Track], np.ndarray], np.ndarray],
        ) -> None:
            rows = np.flatnonzero(is_open & (numbers == 0))
            tracks = [track for track in self._tracks if track.misses and takes_part(track)]
            if len(rows) and tracks:
                is_akin = np.equal.outer([x.class_id for x in tracks], found.class_id[rows])
                for i, j in best_pairs(np.nan_to_num(likeness(tracks, boxes[rows])) * is_akin):
                    tracks[i].see(boxes[rows[j]], self.time)
                    numbers[rows[j]] = tracks[i].number

        match(is_sure, lambda x: x.sightings > 1, _overlap(_LEAST_OVERLAP))
        match(~is_sure, lambda x: x.sightings > 1, _overlap(_LEAST_FAINT_OVERLAP))
        match(is_sure, lambda x: x.sightings == 1, _overlap(_LEAST_OVERLAP))
        match(is_sure, lambda x: x.misses <= LEAST_MISSES, _nearness)
        for new, old in self._end_trials().items():
            numbers[numbers == new] = old
        for row in np.flatnonzero(is_sure & (numbers == 0)):
            numbers[row] = number = next(self._numbers)
            track = Track(number, found.class_id[row], boxes[row], self.time)
            track.is_on_trial = any(self._could_be(old, track) for old in self._tracks)
            self._tracks.append(track)
        self._tracks = [track for track in self._tracks if self._lives(track)]
        tracked = found[numbers > 0]
        tracked.tracker_id = numbers[numbers > 0]
        return tracked

    def _could_be(self, old: Track, new: Track) -> float:
        is_missing = old.is_confirmed and 0 < new.born - old.seen <= self._patience
        return could_be(old, new, self._size) if is_missing else 0

    def _end_trials(self) -> dict[int, int]:
        """A new track that proves to be a missing one takes its place, and its number."""
        due = [
            x
            for x in self._tracks
            if x.is_on_trial and x.sightings > 1 and (x.misses or x.seen - x.born >= TRIAL_SECONDS)
        ]
        if not due:
            return {}
        missing, numbers = [x for x in self._tracks if x.is_confirmed and x.misses], {}
        gains = [[self._could_be(old, new) * moves_as(old, new) for new in due] for old in missing]
        for i, j in best_pairs(np.reshape(gains, (-1, len(due)))):
            self._tracks.remove(missing[i])
            numbers[due[j].number] = missing[i].number
        for track in due:
            track.number, track.is_on_trial = numbers.get(track.number, track.number), False
        return numbers

    def _advance(self, time: float | None) -> None:
        # Some files have no clock, and a caller's may be set back.
        step = _USUAL_STEP_SECONDS if time is None else time - self.time
        if step <= 0 and self._tracks:
            step = _USUAL_STEP_SECONDS
        for track in self._tracks:
            track.advance(step)
        self.time += step

    def _is_sure(self, found: "deploy.Detections") -> np.ndarray:
        if not isinstance(self._threshold, Selection):
            vocabulary = found.vocabulary or Vocabulary([])
            self._threshold = Selection(0.5).changed(vocabulary, self._threshold)
        return self._threshold.passes(found.class_id, found.confidence)

    def _lives(self, track: Track) -> bool:
        if not track.is_confirmed:
            return track.misses <= 1
        if track.misses <= LEAST_MISSES or self.time - track.seen <= self._patience:
            return True
        return any(new.is_on_trial and self._could_be(track, new) for new in self._tracks)


def _overlap(least: float) -> Callable[[list[Track], np.ndarray], np.ndarray]:
    def likeness(tracks: list[Track], boxes: np.ndarray) -> np.ndarray:
        overlap = iou(np.array([track.box for track in tracks])[:, None], boxes)
        return np.where(overlap >= least, overlap, 0)

    return likeness


def _nearness(tracks: list[Track], boxes: np.ndarray) -> np.ndarray:
    """Between far frames, a box may not overlap its track at all. ByteTrack lacks this step."""
    expected = np.array([track.box for track in tracks])[:, None]
    size = np.sqrt(area(expected))
    reach = size * np.minimum([[3 * track.doubt] for track in tracks], _LONGEST_LEAP)
    moved = np.linalg.norm(
        (expected - boxes).reshape(*expected.shape[:1], -1, 2, 2).mean(2), axis=2
    )
    growth = np.sqrt(area(boxes)) / size
    is_alike = (growth < _MOST_GROWTH) & (growth > 1 / _MOST_GROWTH)
    return (1 - moved / reach).clip(0) * is_alike
