"""The manual's examples run, its commands exist, and its links lead somewhere."""

import json
import re
import shlex
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import typer

import deploy
from deploy.cli.app import app
from deploy.media.pictures.decoding import decode
from deploy.site.file import read_site
from tests.helpers import run_deploy
from tests.media.cameras import free_port, write_video
from tests.site.shop import clip, passing
from tests.tiny_models import colour_classifier, colour_segmenter, node, tiny_model

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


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
    relu = [node("Relu", ["x"], ["y"])]
    shutil.copy(tiny_model(tmp_path / "d", relu, task="pose"), tmp_path / "pose.onnx")
    write_video(tmp_path / "door.mp4", decode(scene), 3)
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


def test_the_onnx_runtime_example_gives_our_boxes(workplace):
    page, variables = ROOT / "docs/other-runtimes.md", {}
    assert run_deploy(*commands(page)[0]).returncode == 0
    exec(blocks(page, "python")[0], variables)
    ours = deploy.load("single.onnx", precision="f32", tune=False).predict("street.jpg")
    assert len(ours) >= 3
    np.testing.assert_allclose(
        sorted(variables["corners"].tolist()), sorted(ours.xyxy.tolist()), atol=0.5
    )


def test_people_are_counted_as_the_how_to_says(blocks_onnx, tmp_path, monkeypatch):
    page = ROOT / "docs/count-people.md"
    monkeypatch.chdir(tmp_path)
    shutil.copy(blocks_onnx, "people.onnx")
    Path("site.yml").write_text(blocks(page, "yaml")[0])
    door = str(clip(tmp_path / "door.avi", passing()))
    check = run_deploy("run", "site.yml", "--check", DOOR_CAMERA=door)
    assert Path(json.loads(check.stdout)["saved"]) == Path("site-check/door.jpg")
    run, of_cameras, of_recordings = commands(page)[:3]
    assert run_deploy(*run[:-1], free_port(), DOOR_CAMERA=door).returncode == 0
    counts = Counter()
    for row in map(json.loads, run_deploy(*of_recordings).stdout.splitlines()):
        counts[row["direction"]] += row["count"]
    assert counts == {"in": 1, "out": 1} and any(Path("evidence").iterdir())
    assert "add --recordings" in run_deploy(*of_cameras).stderr


def test_the_commented_site_is_sound(monkeypatch):
    monkeypatch.setenv("DOOR_PASSWORD", "a")
    assert len(read_site(ROOT / "configs/site/shop.yml").cameras) == 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_flags_and_links_exist(page):
    for name, *arguments in commands(page):
        parameters = typer.main.get_command(app).commands[name].params
        known = {flag for p in parameters for flag in p.opts + p.secondary_opts} | {"--help"}
        assert {word for word in arguments if word.startswith("--")} <= known
    for target, part in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if part:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert part in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in titles]
