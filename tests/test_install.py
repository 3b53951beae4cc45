"""The package works from a wheel, away from the checkout. scripts/check-install tries more ways."""

import subprocess
import sys
import zipfile
from pathlib import Path

from tests.helpers import run_python

ROOT = Path(__file__).parents[1]


def test_the_wheel_runs_the_demo_and_finds_its_presets(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("openvino_deploy-*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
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
