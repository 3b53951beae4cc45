"""`deploy verify`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from deploy.cli.options import Bits, Json, Model


def verify(
    model: Model,
    against: Annotated[
        str, Option(metavar="SOURCE", help="The Paddle folder or ONNX file that was exported.")
    ],
    images: Annotated[
        Path | None, Option(metavar="DIR", help="Pictures. Default: a bundled one.")
    ] = None,
    limit: Annotated[int, Option(metavar="N", min=1, help="How many of the pictures to run.")] = 16,
    bits: Bits = None,
    device: Annotated[
        str | None, Option(metavar="NAME", help="Also report what this device does to the answers.")
    ] = None,
    precision: Annotated[
        str | None, Option(metavar="P", help="f32, f16 or bf16, for --device or else for the CPU.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Compare an export with its source, run by Paddle or ONNX Runtime. Exits with 1 on a mismatch.

    Example: deploy verify yolov3.onnx --against yolov3_folder --images photos/
    """
    from deploy.evaluation.verify import verify

    result = verify(model, against, images, limit, bits, device, precision)
    print(json.dumps(result.figures) if as_json else "\n".join(result.lines))
    raise Exit(0 if result.passed else 1)
