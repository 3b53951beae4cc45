"""`deploy eval`."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import deploy
from deploy.cli.options import (
    Annotations,
    Bits,
    Device,
    Images,
    Json,
    Model,
    Orientation,
    Precision,
    ReducedDecode,
    Then,
    Threads,
    Thresholds,
    Tune,
    print_table,
    settle_on,
)
from deploy.errors import ConfigError
from deploy.support.wording import counted

if TYPE_CHECKING:
    from deploy.evaluation.metrics.base import Accuracy

log = logging.getLogger(__name__)


def evaluate(
    model: Model,
    images: Images,
    annotations: Annotations = None,
    as_json: Json = False,
    report: Annotated[
        Path | None,
        Option(metavar="DIR", file_okay=False, help="Write a page that shows the mistakes here."),
    ] = None,
    then: Then = None,
    orientation: Orientation = None,
    threshold: Thresholds = None,
    device: Device = "AUTO",
    precision: Precision = None,
    threads: Threads = None,
    tune: Tune = True,
    bits: Bits = None,
    reduced_decode: ReducedDecode = False,
) -> None:
    """Measure accuracy: COCO AP, top-1 and top-5, mIoU, or for text H-mean and error rates.

    Example: deploy eval yolov3.onnx --images val/ --annotations val.json
    """
    from deploy.card.selection import thresholds_from
    from deploy.evaluation.evaluate import analysis_for, evaluate, load_to_score, metric_for
    from deploy.pipelines.chain import chain_of
    from deploy.tasks.base.predictor import runner_of

    options: dict[str, Any] = {
        "threads": threads,
        "tune": tune,
        "bits": bits,
        "reduced_decode": reduced_decode,
    }
    least = thresholds_from(threshold or [])
    predictor = load_to_score(
        model,
        device=device,
        threshold=least,
        precision=precision,
        orientation=None if then else orientation,
        **options,
    )
    metric = metric_for(predictor, images, annotations)
    chain = chain_of(
        predictor,
        [then] if then else [],
        orientation,
        device=device,
        precision=precision,
        threads=threads,
        tune=tune,
    )
    if chain and not (metric.scores_lines and isinstance(chain.second, deploy.TextRecognizer)):
        raise ConfigError("--then scores a text recogniser, after a text detector")
    if (
        threshold
        and not metric.scores_lines
        and runner_of(predictor).threshold_for_all is not None
        and not (report and runner_of(predictor).gives_objects)
    ):
        raise ConfigError(
            "--threshold only affects a detector's --report: AP and top-1 do not depend on it. "
            "Leave it out."
        )
    settle_on(predictor)
    analysis = analysis_for(predictor, metric) if report else None
    accuracy = evaluate(chain or predictor, metric, analysis)
    if as_json:
        figures: dict[str, Any] = {
            **accuracy.overall,
            "pictures": accuracy.pictures,
            "classes": accuracy.by_class,
        }
        figures["model_id"] = predictor.model_id
        print(json.dumps(figures, ensure_ascii=False))
    else:
        _print(accuracy)
    if report and analysis:
        from deploy.evaluation.report import write_report

        log.info("Wrote %s.", write_report(report, model, accuracy, analysis))


def _print(accuracy: "Accuracy") -> None:
    by_class = {name: accuracy.shown(figures) for name, figures in accuracy.by_class.items()}
    rows = [[name, *map(_figure, figures.values())] for name, figures in by_class.items()]
    print_table([["class", *next(iter(by_class.values()))], *rows])
    overall = (f"{name} {_figure(x)}" for name, x in accuracy.shown(accuracy.overall).items())
    print(f"\n{counted(accuracy.pictures, 'picture')}: {', '.join(overall)}")


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"
