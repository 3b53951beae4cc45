"""The manual's examples run, its commands exist, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

from deploy.cli.app import app
from tests.helpers import run_deploy
from tests.tiny_models import colour_classifier, colour_segmenter

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "(?:sh|bash)")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("deploy ")]


@pytest.fixture
def workplace(demo_folder, demo_onnx, scene, tmp_path, monkeypatch):
    """A folder with the files that the examples name."""
    shutil.copytree(demo_folder, tmp_path / "yolov3_folder")
    shutil.copy(demo_onnx, tmp_path / "yolov3.onnx")
    (tmp_path / "photos").mkdir()
    for name in ("street.jpg", "photos/a.jpg", "photos/b.jpg"):
        shutil.copy(scene, tmp_path / name)
    shutil.copy(colour_classifier(tmp_path / "a"), tmp_path / "classifier.onnx")
    shutil.copy(colour_segmenter(tmp_path / "b"), tmp_path / "segmenter.onnx")
    shutil.copy(colour_classifier(tmp_path / "c", task="embedding"), tmp_path / "embedder.onnx")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", ["README.md", "docs/python.md"])
def test_python_examples_run(name, workplace):
    variables = {}
    for code in blocks(ROOT / name, "python"):
        exec(code, variables)
    assert len(variables["found"]) >= 3


def test_the_readmes_commands_run(workplace):
    for arguments in commands(ROOT / "README.md"):
        run = run_deploy(*arguments)
        assert run.returncode == 0, run.stderr
    assert (workplace / "out/street.jpg").is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_flags_and_links_exist(page):
    for name, *arguments in commands(page):
        parameters = typer.main.get_command(app).commands[name].params
        known = {flag for p in parameters for flag in p.opts + p.secondary_opts} | {"--help"}
        assert {word for word in arguments if word.startswith("--")} <= known
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
