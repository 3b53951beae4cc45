"""`deploy demo`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import deploy
from deploy.cli.options import Device, settle_on
from deploy.demo import MODEL, SCENE
from deploy.support.wording import counted

log = logging.getLogger(__name__)


def demo(
    picture: Annotated[
        Path | None, Argument(help="A picture of your own. Default: a bundled one.")
    ] = None,
    save: Annotated[Path, Option(metavar="DIR", help="Where the model and the drawing go.")] = Path(
        "out"
    ),
    device: Device = "AUTO",
) -> None:
    """Export the bundled YOLOv3, which finds QR codes, ArUco markers and barcodes, and run it.

    Example: deploy demo
    """
    from deploy.media.pictures import decoding

    model = deploy.export(MODEL, save / "demo.onnx")
    log.info("Exported the bundled Paddle model to %s.", model)
    detector = deploy.Detector(model, device)
    settle_on(detector)
    source = picture or SCENE
    found = detector.predict(source)
    for row in found.to_list():
        print(f"{row['label']:13} {row['score']:.2f}  {[round(corner) for corner in row['box']]}")
    drawing = save / f"{source.stem}_found.jpg"
    decoding.save(drawing, found.draw(source))
    log.info("Drew %s in %s.", counted(len(found), "object"), drawing)
