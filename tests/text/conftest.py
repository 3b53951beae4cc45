import pytest

import deploy
from tests.text import paddleocr


@pytest.fixture(scope="session")
def ppocr(made_once):
    """Export a trained network, with no config."""

    def exported(kind, version="v4"):
        source = paddleocr.weights(version, kind)
        return made_once(f"{version}_{kind}.onnx", lambda path: deploy.export(source, path))

    return exported


@pytest.fixture(scope="session")
def reader(ppocr):
    return deploy.TextReader(ppocr("det"), ppocr("rec"), precision="f32")
