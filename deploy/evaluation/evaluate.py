"""`deploy eval`: run a predictor on labelled pictures, and score it by its task's metric."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from deploy.errors import ConfigError
from deploy.evaluation.metrics.base import Accuracy, Metric
from deploy.evaluation.report.error_analysis import ErrorAnalysis
from deploy.loading import load
from deploy.pipelines.chain import Chain
from deploy.support.progress import progress
from deploy.tasks.base.predictor import Predictor
from deploy.tasks.base.result import names_of


def _defined_for(task: str, package: str, name: str) -> Any:
    """From the task's module in that package. None if the task has no module there."""
    module = f"{__package__}.{package}.{task}"
    return getattr(import_module(module), name) if find_spec(module) else None


def load_to_score(model: str, **options: Any) -> Predictor[Any]:
    return load(model, hint="throughput", **options)


def classes_of(predictor: Predictor[Any]) -> list[str]:
    count = predictor.card.readout and predictor.card.readout.classes
    return predictor.labels or names_of([], np.arange(count or 0))


def metric_for(
    predictor: Predictor[Any], images: Path, annotations: Path | None, labels: Sequence[str] = ()
) -> Metric:
    """By default, the labels are the predictor's."""
    if (metric := _defined_for(predictor.task, "metrics", "METRIC")) is None:
        raise ConfigError(f"this {predictor.task} model has no accuracy to measure against labels")
    return metric.for_model(
        predictor.card, images, annotations, list(labels) or classes_of(predictor)
    )


def analysis_for(predictor: Predictor[Any], metric: Metric) -> ErrorAnalysis:
    if (analysis := _defined_for(predictor.task, "report", "ANALYSIS")) is None:
        raise ConfigError(f"this {predictor.task} model has no report. Leave out --report.")
    return analysis(metric, predictor)


def evaluate(
    predictor: Predictor[Any] | Chain, metric: Metric, analysis: ErrorAnalysis | None = None
) -> Accuracy:
    """Each result is also added to the error analysis, if there is one."""

    def results() -> Iterator[Any]:
        for picture, result in zip(metric.pictures, metric.answers(predictor), strict=True):
            if analysis:
                analysis.add(picture, result)
            yield result

    return metric.score(progress(results(), len(metric.pictures), "Evaluating"))
