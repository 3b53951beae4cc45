"""`deploy verify`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from deploy.cli.options import Bits, Model


def verify(
    model: Model,
    against: Annotated[str, Option(metavar="PADDLE_DIR", help="The model that was exported.")],
    images: Annotated[
        Path | None, Option(metavar="DIR", help="Pictures. Default: a bundled one.")
    ] = None,
    limit: Annotated[int, Option(metavar="N", min=1, help="How many of the pictures to run.")] = 16,
    bits: Bits = None,
) -> None:
    """Compare an export with Paddle itself. Exits with 1 on a mismatch.

    Example: deploy verify yolov3.onnx --against yolov3_folder --images photos/
    """
    from deploy.tools.verify import verify

    verdict = verify(model, against, images, limit, bits)
    print(*verdict.lines, sep="\n")
    raise Exit(0 if verdict.passed else 1)
