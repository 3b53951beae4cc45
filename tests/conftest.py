"""Fixtures that all tests share."""

import os

os.environ.update(CI="true", ORT_DISABLE_TELEMETRY="1", RAY_USAGE_STATS_ENABLED="0")
os.environ.pop("DEPLOY_DEVICE", None)

import tarfile
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import deploy

ROOT = Path(__file__).parents[1]
DEMO = ROOT / "deploy" / "demo" / "model"
# For the shared models that come without a config.
PRESETS = {
    "v2_embedding": "embedding",
    "v3_embedding": "embedding",
    "v3_resnet18": "imagenet",
    "trained_ppocr_cls": "imagenet",
    "trained_ppocr_det": "segmenter",
}


@pytest.fixture(scope="session", autouse=True)
def private_cache():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DEPLOY_CACHE"] = folder
        yield Path(folder)


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "models").is_dir():
        reason = "needs the reference models and pictures in ../shared"
        if os.environ.get("DEPLOY_REQUIRE_SHARED") == "1":
            pytest.fail(reason)
        pytest.skip(reason)
    return folder


@pytest.fixture(scope="session")
def shared_model(shared):
    """Unpack a reference model by name."""
    with tempfile.TemporaryDirectory() as folder:

        @cache
        def unpack(name):
            with tarfile.open(shared / "models" / f"{name}.tar.xz") as archive:
                archive.extractall(folder, filter="data")
            return Path(folder, name)

        yield unpack


@pytest.fixture(scope="session")
def exported(shared_model):
    """Export a reference model by name, at the size of its recorded input."""

    @cache
    def export(name):
        folder = shared_model(name)
        with np.load(folder / "reference.npz") as recorded:
            inputs = [recorded[key] for key in recorded if key.startswith("in_")]
        size = next(x.shape[2:] for x in inputs if x.ndim == 4)
        return deploy.export(folder, folder.with_suffix(".onnx"), size, config=PRESETS.get(name))

    return export


@pytest.fixture(scope="session")
def demo_folder():
    return DEMO


@pytest.fixture(scope="session")
def demo_onnx(tmp_path_factory):
    return deploy.export(DEMO, tmp_path_factory.mktemp("demo") / "demo.onnx")


@pytest.fixture(scope="session")
def scene():
    return DEMO / "scene.jpg"
