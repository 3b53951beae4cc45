"""Accuracy against labels, by the task's own metric."""

from pathlib import Path
from typing import Any

import numpy as np

from deploy.errors import ConfigError
from deploy.progress import progress
from deploy.tasks import quality_of
from deploy.tasks.base.metric import Accuracy, Metric
from deploy.tasks.base.predictor import Predictor
from deploy.tasks.base.result import names_of


def metric_for(predictor: Predictor[Any], images: Path, annotations: Path | None) -> Metric:
    if (metric := quality_of(predictor.task).metric) is None:
        raise ConfigError(f"this {predictor.task} model has no accuracy to measure against labels")
    classes = predictor.card.readout and predictor.card.readout.classes
    return metric(images, annotations, predictor.labels or names_of([], np.arange(classes or 0)))


def evaluate(predictor: Predictor[Any], metric: Metric) -> Accuracy:
    return metric.score(progress(metric.answers(predictor), len(metric.pictures), "Evaluating"))
