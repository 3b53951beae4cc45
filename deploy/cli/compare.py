"""`deploy compare`."""

import json
import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from deploy.cli.options import (
    Annotations,
    Bits,
    Device,
    Images,
    Json,
    Precision,
    Threads,
    Tune,
    print_table,
    settle_on,
)
from deploy.support.wording import counted

log = logging.getLogger(__name__)


def compare(
    old: Annotated[str, Argument(metavar="OLD", help="The model in use.")],
    new: Annotated[str, Argument(metavar="NEW", help="The one that may replace it.")],
    images: Images,
    annotations: Annotations = None,
    max_loss: Annotated[
        float | None,
        Option(
            min=0,
            max=1,
            metavar="LOSS",
            help="Fail only if accuracy, or without labels agreement, falls by more than this. "
            "Default: by more than chance explains.",
        ),
    ] = None,
    report: Annotated[
        Path | None,
        Option(
            metavar="DIR", file_okay=False, help="Write a page of the largest differences here."
        ),
    ] = None,
    as_json: Json = False,
    device: Device = "AUTO",
    precision: Precision = None,
    threads: Threads = None,
    tune: Tune = True,
    bits: Bits = None,
) -> None:
    """Tell whether a new model is better than an old one. Exits with 1 if it is worse.

    Example: deploy compare old.onnx new.onnx --images val/ --annotations val.json
    """
    from deploy.evaluation.compare import models, output
    from deploy.evaluation.evaluate import load_to_score

    options: dict[str, Any] = {
        "precision": precision,
        "threads": threads,
        "tune": tune,
        "bits": bits,
    }
    before, after = (load_to_score(model, device=device, **options) for model in (old, new))
    settle_on(after)
    change = models.compare(before, after, images, annotations)
    passed, verdict = change.verdict(max_loss)
    if as_json:
        about = {
            "passed": passed,
            "verdict": verdict,
            "old": before.model_id,
            "new": after.model_id,
        }
        print(json.dumps(about | output.as_data(change), ensure_ascii=False))
    else:
        for table in output.tables_of(change).values():
            print_table(table)
            print()
        print(f"{counted(len(change.pictures), 'picture')}. {verdict}")
    if report:
        titled = [(f"{Path(x).name} ({y.model_id})", y) for x, y in ((old, before), (new, after))]
        log.info("Wrote %s.", output.write_report(report, change, verdict, titled))
    raise Exit(0 if passed else 1)
