"""`deploy export`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from deploy.cli.options import Thresholds, parse_size

log = logging.getLogger(__name__)


def export(
    model: Annotated[
        str,
        Argument(
            metavar="MODEL", help="A Paddle inference folder, hf://owner/name, or an ONNX file."
        ),
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT.onnx", help="The file to write.")
    ],
    size: Annotated[
        str | None,
        Option(
            metavar="HxW|any",
            help="Fix the input's height and width, or leave them open. Default: as the config's "
            "toolkit has them, which is often each picture's own.",
        ),
    ] = None,
    batch: Annotated[
        int | None, Option(metavar="N", help="Batch size. Default: the graph's own, or 1.")
    ] = None,
    config: Annotated[
        str | None,
        Option(
            metavar="FILE_OR_PRESET",
            help="A config to use instead of the model's own: a file, or one of the presets "
            "embedding, imagenet, ppocr_cls, ppocr_cls_v2, ppocr_det, ppocr_rec, rfdetr, "
            "segmenter, ssd_rows, yolonas_rows, yolov3_coco, yolov5, yolov7_rows, yolov8, yolox.",
        ),
    ] = None,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="A file with one class name on each line.")
    ] = None,
    threshold: Thresholds = None,
    model_version: Annotated[
        str | None, Option(metavar="TEXT", help="Your own name for this version of the model.")
    ] = None,
    keep_opset: Annotated[
        bool, Option("--keep-opset", help="Keep an ONNX file's own nodes and opset.")
    ] = False,
    network_only: Annotated[
        bool,
        Option("--network-only", help="Write only the static network, without decoding or NMS."),
    ] = False,
    single_input: Annotated[
        bool,
        Option("--single-input", help="For other runtimes: make the picture the only input."),
    ] = False,
) -> None:
    """Convert a model to opset-10 ONNX.

    Example: deploy export yolov3_folder -o yolov3.onnx --size 416x416
    """
    from deploy.card.selection import thresholds_from
    from deploy.converter.export import export

    path = export(
        model,
        output,
        "any" if size and size.strip().lower() == "any" else parse_size(size),
        batch=batch,
        config=config,
        labels=labels,
        keep_opset=keep_opset,
        network_only=network_only,
        single_input=single_input,
        threshold=thresholds_from(threshold or []),
        model_version=model_version,
    )
    log.info("Wrote %s (%.1f MB).", path, path.stat().st_size / 1e6)
