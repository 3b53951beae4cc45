"""Intel's real software with no device, from scripts/devices, and a fake for the rest."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import deploy.tasks.base.predictor  # noqa: F401  (the fake must find every user of OpenVINO)
from tests.devices.fake_box import Box

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("DEPLOY_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def box(monkeypatch):
    return lambda names=None, **faults: Box(names or {}, faults).install(monkeypatch)


def _run(script, *arguments, **variables):
    command = [ROOT / "scripts/devices" / script, *map(str, arguments)]
    env = os.environ | variables
    return subprocess.run(command, capture_output=True, text=True, env=env, cwd=ROOT, timeout=900)


def _stand_in(script, needs, *trial):
    if missing := [name for name in needs if not shutil.which(name)]:
        reason = f"scripts/devices/{script} needs {' and '.join(missing)}"
    elif (run := _run(script, *trial)).returncode:
        reason = f"scripts/devices/{script} cannot be set up: {(run.stdout + run.stderr)[-300:]}"
    else:
        return partial(_run, script)
    (pytest.fail if os.environ.get("DEPLOY_REQUIRE_STAND_INS") == "1" else pytest.skip)(reason)


@pytest.fixture(scope="session")
def gpu_python():
    """Run Python where OpenVINO's GPU plugin finds a device. FAULTY="1" gives it a bad driver."""
    code = "from deploy.backend.devices.finding import full_name; full_name('GPU')"
    run = _stand_in("with-gpu", ["micromamba", "gcc"], sys.executable, "-c", code)
    # Optimising the kernels takes far longer than running them a few times. A wide network in f16
    # then also needs CL_CONFIG_CPU_O0_VECTORIZATION="1", or this runtime gives it wrong numbers.
    return partial(run, sys.executable, MORE_CL_OPTIONS="-cl-opt-disable")


@pytest.fixture(scope="session")
def gpu_deploy(gpu_python):
    return partial(gpu_python, "-m", "deploy")


@pytest.fixture(scope="session")
def windows_python():
    return _stand_in("windows-python", ["micromamba", "/usr/lib/wine/wine64"], "-c", "")


@pytest.fixture(scope="session")
def myriad_compile():
    return _stand_in("myriad-compile", ["micromamba"])
