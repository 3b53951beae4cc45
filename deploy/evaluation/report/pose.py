"""A pose estimator's mistakes. Its classes are the joints."""

from collections import Counter
from pathlib import Path

import numpy as np

from deploy.evaluation.report.error_analysis import ErrorAnalysis
from deploy.media.pictures.decoding import Pixels
from deploy.tasks.base.predictor import runner_of
from deploy.tasks.pose.result import Keypoints


class KeypointAnalysis(ErrorAnalysis):
    unit = "joints"
    rule = "A joint is right at a keypoint similarity of 0.5. Unlabelled joints do not count."

    def add(self, picture: Path, result: Keypoints) -> None:
        pairs, joints = Counter[tuple[int, int]](), np.arange(result.xy.shape[1])
        people, sigmas = self._metric.people[picture], self._metric.sigmas(len(joints))
        for person, xy, heat in zip(people, result.xy, result.confidence, strict=True):
            ground_truth = np.reshape(person.keypoints, (-1, 3))
            is_labelled = ground_truth[:, 2] > 0
            spread = 8 * np.square(sigmas) * max(person.area, 1)
            likeness = np.exp(-np.square(xy[:, None] - ground_truth[:, :2]).sum(2) / spread)
            is_sure = heat >= self.predictor.threshold
            pairs += self._match(
                picture,
                joints[is_labelled],
                joints,
                heat,
                likeness[:, is_labelled],
                is_sure,
                ~is_labelled,
            ).pairs
        self._names: list[str] = self._metric.joint_names(len(joints))
        self._note_pairs(picture, pairs)

    def drawings(self, picture: Path) -> tuple[Pixels, Pixels]:
        pixels = runner_of(self.predictor).decode(picture)
        found = self._metric.answer(self.predictor, picture)
        labels = np.array([person.keypoints for person in self._metric.people[picture]], "f")
        labels = labels.reshape(len(found), -1, 3)
        ground_truth = Keypoints(labels[..., :2], labels[..., 2], found.class_id, found.names)
        return ground_truth.draw(pixels), found.draw(pixels)

    def name(self, class_id: int) -> str:
        return self._names[class_id]


ANALYSIS = KeypointAnalysis
