"""`deploy eval`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import deploy
from deploy.cli.options import (
    Bits,
    Device,
    Images,
    Json,
    Model,
    Precision,
    ReducedDecode,
    Threads,
    Tune,
    print_table,
    settle_on,
)


def evaluate(
    model: Model,
    images: Images,
    annotations: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="COCO JSON, or a folder of Pascal VOC XML or of masks. Classifiers need none.",
        ),
    ] = None,
    as_json: Json = False,
    device: Device = "AUTO",
    precision: Precision = None,
    threads: Threads = None,
    tune: Tune = True,
    bits: Bits = None,
    reduced_decode: ReducedDecode = False,
) -> None:
    """Measure accuracy: COCO AP, top-1 and top-5 from class folders, or mIoU.

    Example: deploy eval yolov3.onnx --images val/ --annotations val.json
    """
    from deploy.tools.evaluate import evaluate, metric_for

    options: dict[str, Any] = {
        "threads": threads,
        "tune": tune,
        "bits": bits,
        "reduced_decode": reduced_decode,
    }
    predictor = deploy.load(model, device, None, precision, hint="throughput", **options)
    settle_on(predictor)
    accuracy = evaluate(predictor, metric_for(predictor, images, annotations))
    if as_json:
        report = {**accuracy.overall, "pictures": accuracy.pictures, "classes": accuracy.by_class}
        print(json.dumps(report, ensure_ascii=False))
        return
    columns = list(next(iter(accuracy.by_class.values())))
    rows = [[name, *map(_figure, figures.values())] for name, figures in accuracy.by_class.items()]
    print_table([["class", *columns], *rows])
    overall = ", ".join(f"{name} {_figure(value)}" for name, value in accuracy.overall.items())
    print(f"\n{accuracy.pictures} pictures: {overall}")


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"
