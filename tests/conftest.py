"""Fixtures that all tests share."""

import os

os.environ.update(CI="true", ORT_DISABLE_TELEMETRY="1", RAY_USAGE_STATS_ENABLED="0")
os.environ.pop("DEPLOY_DEVICE", None)
# Tests run side by side, and these libraries' threads spin while they wait for a core.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import sys
import tarfile
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest

import deploy
from tests.helpers import clock_for_tuning, export_reference

ROOT = Path(__file__).parents[1]
# Built once for all tests and runs, whichever cache each uses.
os.environ["DEPLOY_KERNELS"] = str(ROOT / "build" / "kernels")
DEMO = ROOT / "deploy" / "demo" / "model"
SLOW_FILES = ("test_more_models", "test_reference_models", "test_answers", "test_gpu", "test_vpus")


@pytest.fixture(scope="session", autouse=True)
def private_cache():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DEPLOY_CACHE"] = folder
        os.environ["XDG_STATE_HOME"] = f"{folder}/state"
        yield Path(folder)


@pytest.fixture(scope="session", autouse=True)
def every_rewrite_wins():
    """So that every model goes through the kernels, and rounds the same way in every run."""
    from deploy.backend import probe
    from deploy.support import cores

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(probe, "seconds_each", clock_for_tuning(0.5))
        patch.setattr(cores.Contention, "was_busy", False)  # nothing disturbs that clock
        patch.setattr(cores, "are_idle", lambda _: False)
        yield


@pytest.fixture(autouse=True)
def quick_outside_the_backend(request, monkeypatch):
    """The tuner's search and the sharing of work among threads have tests of their own."""
    from deploy.backend.compile import tuner
    from deploy.backend.openvino_api import core

    folder = request.path.parent.name
    if folder not in ("backend", "kernels"):
        # The made-up clock picks it too, but only after each variant of each layer is compiled.
        monkeypatch.setattr(tuner, "fastest_variant", lambda _, __, variants, ___: variants[0])
    threads = 0 if folder in ("backend", "kernels", "devices", "server", "tasks") else 1
    core().set_property("CPU", {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False})
    if oracle := sys.modules.get("deploy.evaluation.verify.paddle_runner"):
        monkeypatch.setattr(oracle, "cores", SimpleNamespace(usable=lambda: 1))


def pytest_sessionstart(session):
    """Before the workers start, or each would build the kernels. Their own tests tell a failure."""
    from deploy.backend.kernels import build
    from tests.kernels.strict import build_strictly

    if build.usable() and not hasattr(session.config, "workerinput"):
        for wanted in build.INSTRUCTION_SETS:
            with suppress(build.BuildError):
                build_strictly(wanted)


def pytest_collection_modifyitems(items):
    """The longest files first, so that no core is left with one at the end."""
    items.sort(key=lambda item: item.path.stem not in SLOW_FILES)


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
            with tarfile.open(next(shared.glob(f"*models/{name}.tar.xz"))) as archive:
                archive.extractall(folder, filter="data")
            return Path(folder, name)

        yield unpack


@pytest.fixture(scope="session")
def exported(shared_model):
    """Export a reference model by name, at the size of its recorded input."""

    @cache
    def export(name):
        return export_reference(folder := shared_model(name), folder.with_suffix(".onnx"))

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


@pytest.fixture(scope="session")
def kernels():
    """The library for the widest instructions that this CPU has."""
    from deploy.backend.kernels import library

    if isinstance(loaded := library.load(), str):
        required = os.environ.get("DEPLOY_REQUIRE_KERNELS") == "1"
        (pytest.fail if required else pytest.skip)(f"needs the kernels, but {loaded}")
    return loaded


@pytest.fixture(scope="session")
def blocks_onnx(tmp_path_factory):
    from tests.site.shop import block_detector

    return block_detector(tmp_path_factory.mktemp("blocks"))
