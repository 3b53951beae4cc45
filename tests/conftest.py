"""Fixtures that all tests share."""

import os

os.environ.update(CI="true", ORT_DISABLE_TELEMETRY="1", RAY_USAGE_STATS_ENABLED="0")
os.environ.pop("DEPLOY_DEVICE", None)
# Tests run side by side, and these libraries' threads spin while they wait for a core.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import fcntl
import gc
import sys
import tarfile
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

import deploy
from tests.helpers import export_reference

ROOT = Path(__file__).parents[1]
# Built once for all tests and runs, whichever cache each uses.
os.environ["DEPLOY_KERNELS"] = str(ROOT / "build" / "kernels")
DEMO = ROOT / "deploy" / "demo" / "model"
SLOW_FILES = (
    "test_more_models", "test_reference_models", "test_answers", "test_gpu", "test_vpus",
    "test_operators", "test_onnx_cases", "test_verify", "test_verify_faults", "test_models",
    "test_toolkits", "test_page", "test_watch", "test_run", "test_ray",
)  # fmt: skip

gc.set_threshold(50_000)  # as the command line does

# Paddle's MKL passes over AVX2 on AMD's processors, and then takes three times as long.
CPU = Path("/proc/cpuinfo")
if CPU.exists() and {"AuthenticAMD", "avx2"} <= set(CPU.read_text().split()):
    os.environ["MKL_DEBUG_CPU_TYPE"] = "5"


def pytest_configure(config):
    """One folder for this run, which the workers inherit."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["DEPLOY_TEST_RUN"] = folder.name


@pytest.fixture(scope="session")
def made_once():
    """The path of a file or folder that `make(path)` writes, once for all workers."""

    def made(name, make):
        path = Path(os.environ["DEPLOY_TEST_RUN"], name)
        with Path(f"{path}.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (done := Path(f"{path}.done")).exists():
                make(path)
                done.touch()
        return path

    return made


@pytest.fixture(scope="session", autouse=True)
def programs_get_the_usual_allocator():
    """scripts/test sets this for pytest alone, since some tests measure a program's memory."""
    os.environ.pop("GLIBC_TUNABLES", None)


@pytest.fixture(scope="session", autouse=True)
def private_cache():
    """Of this run. The workers share it, so that each network is compiled once."""
    os.environ["DEPLOY_CACHE"] = f"{os.environ['DEPLOY_TEST_RUN']}/cache"
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder
        yield


@pytest.fixture(scope="module", autouse=True)
def memory_is_kept():
    """Collecting what earlier files imported, and faulting freed pages in again, cost a minute."""
    gc.collect()
    gc.freeze()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("deploy.support.memory.give_back", lambda: None)
        yield


@pytest.fixture
def uncached(monkeypatch):
    """For large networks that no other test loads in that form."""
    monkeypatch.setattr("deploy.backend.compile.compiler._Compilation.store", lambda *_: None)


@pytest.fixture(autouse=True)
def quick_outside_the_backend(request, monkeypatch):
    """The sharing of work among threads has tests of its own."""
    from deploy.backend.openvino_api import core

    folder = request.path.parent.name
    threads = 0 if folder in ("backend", "kernels", "devices", "server", "tasks") else 1
    core().set_property("CPU", {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False})
    if oracle := sys.modules.get("deploy.evaluation.verify.paddle_runner"):
        monkeypatch.setattr(oracle, "cores", SimpleNamespace(usable=lambda: 1))


def pytest_sessionstart(session):
    """Before the workers start, or each would build the kernels. Their own tests tell a failure."""
    from deploy.backend.kernels import build
    from tests.kernels.strict import build_strictly

    if build.usable() and not hasattr(session.config, "workerinput"):
        for wanted in build.PARTS:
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
def shared_model(shared, made_once):
    """Unpack a reference model by name."""

    def unpack(folder):
        with tarfile.open(next(shared.glob(f"*models/{folder.name}.tar.xz"))) as archive:
            archive.extractall(folder.parent, filter="data")

    return lambda name: made_once(name, unpack)


@pytest.fixture(scope="session")
def exported(shared_model, made_once):
    """Export a reference model by name, at the size of its recorded input."""
    return lambda name: made_once(f"{name}.onnx", partial(export_reference, shared_model(name)))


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
