"""The package works from a wheel, away from the checkout. scripts/check-install tries more ways."""

import json
import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

from deploy.backend.kernels import build
from tests.helpers import run_python
from tests.tiny_models import one_large_convolution

ROOT = Path(__file__).parents[1]


def unpacked_wheel(folder, **variables):
    """Gives its name."""
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(command, cwd=ROOT, env=os.environ | variables, check=True, capture_output=True)
    with zipfile.ZipFile(path := next(folder.glob("openvino_deploy-*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return path.name


def test_the_wheel_runs_the_demo_and_finds_its_presets(tmp_path):
    assert unpacked_wheel(tmp_path, CXX="none").endswith("-py3-none-any.whl")
    assert (tmp_path / "site/deploy/py.typed").is_file()
    for source in (ROOT / "deploy/backend/kernels/source").iterdir():
        assert (tmp_path / "site" / source.relative_to(ROOT)).is_file()

    code = """
import os, sys
os.chdir(sys.argv[1]); sys.path[0] = "site"
import deploy.cli, deploy.demo
print(deploy.__file__)
deploy.export(deploy.demo.MODEL, "preset.onnx", 64, config="yolov3_coco")
sys.argv[1:] = ["demo"]
deploy.cli.main()
"""
    run = run_python("-c", code, tmp_path)
    assert run.returncode == 0, run.stderr
    assert str(ROOT) not in run.stdout and "qr_code" in run.stdout


TUNE = """
import sys
sys.path[0] = sys.argv[1]
import deploy
print(deploy.Embedder(sys.argv[2], "CPU", precision="f32").tuning)
"""


def test_the_wheels_kernels_need_no_compiler(kernels, tmp_path):
    # To save time, the two widths are those that were built for this run.
    (compiler := tmp_path / "compiler").write_text(f"""#!/bin/sh
for last; do :; done
case "$*" in
*-mavx2*) cp "$DEPLOY_KERNELS/${{last##*/}}" "$last" || touch "$last" ;;
*) exec {shlex.join(build.compiler())} "$@" -O0 ;;
esac""")
    compiler.chmod(0o755)
    assert re.search(
        r"-py3-none-manylinux_2_\d+_x86_64", unpacked_wheel(tmp_path, CXX=str(compiler))
    )
    model, cache = one_large_convolution(tmp_path), tmp_path / "cache"
    bare = {"PATH": "", "CXX": "", "DEPLOY_KERNELS": ""}
    run = run_python("-c", TUNE, tmp_path / "site", model, DEPLOY_CACHE=str(cache), **bare)
    assert "Winograd" in run.stdout and "kernels" not in run.stdout + run.stderr
    assert not list(cache.glob("*.so"))

    # As if OpenVINO had since changed a class.
    path = tmp_path / "site/deploy/backend/kernels/built/layout.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"fields in core/node.hpp": []}))
    run = run_python("-c", TUNE, tmp_path / "site", model, DEPLOY_CACHE=f"{cache}2", **bare)
    assert "no kernels: no C++ compiler" in run.stdout
