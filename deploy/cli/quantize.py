"""`deploy quantize`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from deploy.cli.options import Bits, Images, Model, print_table
from deploy.support.wording import counted


def quantize(
    model: Model,
    images: Images,
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT.xml", help="The IR to write, beside its .bin.")
    ],
    judge_images: Annotated[
        Path | None,
        Option(metavar="DIR", help="Judge on these pictures, and calibrate on all of --images."),
    ] = None,
    annotations: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="Labels to judge by, as for eval. Default: the float model's answers.",
        ),
    ] = None,
    max_loss: Annotated[
        float | None,
        Option(
            metavar="LOSS",
            min=0,
            max=1,
            help="Layers return to float until the loss is within this.",
        ),
    ] = None,
    bits: Bits = None,
) -> None:
    """Quantise to INT8, and say what that gains and costs on this machine.

    Example: deploy quantize yolov3.onnx --images calibration/ -o yolov3_int8.xml
    """
    from deploy.quantization.quantize import quantize

    report = quantize(model, images, output, annotations, max_loss, bits, judge_images)
    print_table(
        [
            ["", "float", "INT8"],
            ["size, MB", *(f"{size / 1e6:.2f}" for size in report.size)],
            ["latency, ms", *(f"{seconds * 1000:.1f}" for seconds in report.seconds)],
            [f"accuracy: {report.metric_name}", *(f"{figure:.4f}" for figure in report.accuracy)],
        ]
    )
    print(
        f"\nCalibrated on {counted(report.calibrated_on, 'picture')} and judged on "
        f"{counted(report.judged_on, 'other')}. "
        f"{counted(len(report.float_layers), 'layer was', 'layers were')} returned to float."
    )
    print(report.conclusion)
