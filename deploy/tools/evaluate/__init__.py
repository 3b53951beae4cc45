"""Accuracy against labels: COCO AP, top-1 and top-5, or mIoU."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from deploy.errors import ConfigError, InputError
from deploy.results import names_of
from deploy.runtime.predictor import Predictor
from deploy.tools.evaluate.boxes import BoxExam
from deploy.tools.evaluate.classes import ClassExam
from deploy.tools.evaluate.exam import Accuracy, Exam
from deploy.tools.evaluate.masks import MaskExam
from deploy.tools.progress import progress


def exam_for(predictor: Predictor[Any], images: Path, annotations: Path | None) -> Exam:
    readout = predictor.card.readout
    labels = predictor.labels or names_of([], np.arange((readout and readout.classes) or 0))
    if predictor.task == "classification":
        return ClassExam(annotations or images, labels)
    if predictor.task == "embedding":
        raise ConfigError("an embedding model has no accuracy to measure against labels")
    if annotations is None:
        raise ConfigError(
            "give --annotations: COCO JSON, or a folder of Pascal VOC XML or of masks"
        )
    if not annotations.exists():
        raise InputError(f"{annotations} does not exist")
    return (BoxExam if predictor.task == "detection" else MaskExam)(images, annotations, labels)


def evaluate(predictor: Predictor[Any], exam: Exam) -> Accuracy:
    return exam.score(
        progress(every_answer(predictor, exam.pictures), len(exam.pictures), "Evaluating")
    )


def every_answer(predictor: Predictor[Any], pictures: list[Path]) -> Iterator[Any]:
    """Results with even the faintest boxes and classes, which AP and top-5 count."""
    return predictor.stream(pictures, predictor.threshold_for_all)
