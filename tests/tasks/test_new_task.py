"""A task is a package, a converter module and three lines. `toy/` is laid over a copy of ours."""

import json
import re
import shutil
from pathlib import Path

import cv2
import httpx
import pytest

import deploy
from deploy.converter.readouts import reader_of
from deploy.evaluation.verify.tasks import criteria_of
from deploy.task_table import TASKS
from deploy.tasks import predictor_class
from tests.helpers import run_deploy, run_python
from tests.paddle_programs import save_program
from tests.server.serving import serving
from tests.tiny_models import flat

SOURCE = Path(deploy.__file__).parent
THREE_LINES = {
    "task_table.py": 'TASKS["brightness"] = PublicNames("LightMeter", "Brightness")\n',
    "card/readouts.py": 'class BrightnessReadout(Readout, task="brightness"):\n    gain: float\n',
}
ANSWER = [{"level": 20.0}]


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    """Python takes `deploy` from the current folder first."""
    folder = tmp_path_factory.mktemp("toy")
    for tree in (SOURCE, Path(__file__).with_name("toy")):
        shutil.copytree(tree, folder / "deploy", dirs_exist_ok=True)
    for name, lines in THREE_LINES.items():
        with (folder / "deploy" / name).open("a") as file:
            file.write(lines)
    save_program(
        lambda b: [b.normal(1, 3, 8, 8).mean([2, 3]).mean(1, True)], folder / "paddle", "json"
    )
    (folder / "paddle/inference.yml").write_text("task: brightness\n")
    cv2.imwrite(str(folder / "grey.png"), flat(51, 51, 51))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run = run_deploy("export", "paddle", "-o", "toy.onnx")
        assert run.returncode == 0, run.stderr
        yield folder


def test_it_predicts_and_saves(workplace):
    run = run_deploy("predict", "toy.onnx", "grey.png", "--precision", "f32", "--save", "out")
    assert json.loads(run.stdout)["results"] == ANSWER, run.stderr
    assert cv2.imread("out/grey.png").min() == 204
    code = "from deploy import *; print(type(load('toy.onnx').predict('grey.png')) is Brightness)"
    assert run_python("-c", code).stdout == "True\n"


def test_it_is_verified(workplace):
    run = run_deploy("verify", "toy.onnx", "--against", "paddle")
    assert run.returncode == 0 and "The fast path: largest error" in run.stdout, run.stderr

    code = """
import deploy, deploy.evaluation.verify as tool
deploy.LightMeter.predict = lambda *_: deploy.Brightness(1.0)
print(tool.verify("toy.onnx", "paddle").lines[-1])
"""
    assert run_python("-c", code).stdout.startswith("MISMATCH")


def test_it_is_served(workplace):
    with serving("toy.onnx", "--precision", "f32") as (_, url):
        answer = httpx.post(
            f"{url}/predict?draw=true", content=Path("grey.png").read_bytes()
        ).json()
        assert httpx.get(f"{url}/model").json()["task"] == "brightness"
    assert answer["results"] == ANSWER and answer["drawing"]


def test_a_release_without_it_says_so(workplace):
    with pytest.raises(deploy.ModelError, match=r"brightness.*Upgrade"):
        deploy.load("toy.onnx")


@pytest.mark.parametrize("task", TASKS)
def test_every_task_has_all_its_parts(task):
    assert predictor_class(task).task == task
    assert predictor_class(task) is getattr(deploy, TASKS[task].predictor)
    assert callable(reader_of(task).read) and 0 < criteria_of(task).most_disagreement < 1
    assert f"{TASKS[task].result} as {TASKS[task].result}" in (SOURCE / "__init__.py").read_text()


@pytest.mark.parametrize("task", TASKS)
def test_nothing_else_asks_which_task_it_has(task):
    # A toolkit's config says which task its model is for, and so do the recipes that read them.
    homes = (
        "task_table.py",
        "card/readouts.py",
        "converter/configs/",
        f"tasks/{task}",
        f"converter/readouts/{task}",
    )
    if task == "embedding":  # which is also the name of one of Paddle's operators
        homes += (
            "converter/ops/indexing.py",
            "converter/ops/attributes.py",
            "converter/paddle/legacy",
        )
    files = (path for path in SOURCE.rglob("*") if path.suffix in (".py", ".html"))
    naming = [p for p in files if re.search(f"[\"']{task}[\"']", p.read_text("utf-8"))]
    assert naming
    assert not [p for p in naming if not p.relative_to(SOURCE).as_posix().startswith(homes)]
