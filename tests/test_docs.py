"""The manual's examples run and print what it shows, its flags exist, and its links lead somewhere.

Every `deploy` command in the README and in the pages of its table of guides is run. A command that
is added there needs its input files in `workplace`, and a new kind of command needs an outcome.
"""

import json
import logging
import os
import re
import shlex
import shutil
import subprocess
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

import deploy
from deploy.cli.app import COMMANDS, app
from deploy.media.pictures.decoding import decode, save
from deploy.site.config import read_site
from tests.foreign import constant
from tests.helpers import run_deploy
from tests.media.cameras import wait_until, write_video
from tests.server.serving import serving
from tests.site.shop import RED, clip, passing, picture
from tests.text import paddleocr, pages
from tests.tiny_models import colour_classifier, colour_segmenter, node, tiny_model

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [*sorted(ROOT.glob("[CR]*.md")), *sorted((ROOT / "docs").glob("*.md"))]
GUIDE_TABLE = re.search(r"^\| Guide .*?\n\n", README.read_text("utf-8"), re.DOTALL | re.MULTILINE)
GUIDES = [ROOT / link for link in re.findall(r"\]\((.*?)\)", GUIDE_TABLE[0])]
A_COMMAND = rf"(?<![\w/.-])deploy (?:{'|'.join(COMMANDS)})\b"
A_DECIMAL = r"\d+(?:\.\d+)?e-\d+|\d+\.\d+"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def shell_lines(page):
    """Each line's words, and for the last line of a block any output that is shown below it."""
    pattern = r"```(?:sh|bash)\n(.*?)```\n(?:\n```(?:text|json)\n(.*?)```)?"
    for code, shown in re.findall(pattern, page.read_text("utf-8"), re.DOTALL):
        *others, last = code.replace("\\\n", " ").splitlines()
        for line, output in [*((line, "") for line in others), (last, shown)]:
            if words := shlex.split(line, comments=True):
                yield words, output


def commands(page):
    return [words[1:] for words, _ in shell_lines(page) if words[0] == "deploy"]


def value_of(words, flag):
    return words[words.index(flag) + 1]


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def one_box_yolo(folder):
    table = constant.raw([32, 32, 20, 20, 0.9, 0])
    return constant.source(folder, {"y": table}, **constant.ultralytics("detect"))


@pytest.fixture(scope="module")
def example_files(demo_folder, demo_onnx, scene, tmp_path_factory):
    """The files that the examples name."""
    folder, made = tmp_path_factory.mktemp("examples"), tmp_path_factory.mktemp("made")
    shutil.copytree(demo_folder, folder / "yolov3_folder")
    shutil.copy(demo_onnx, folder / "yolov3.onnx")
    (folder / "photos").mkdir()
    for name in ("street.jpg", "photos/a.jpg", "photos/b.jpg"):
        shutil.copy(scene, folder / name)
    shutil.copy(colour_classifier(made / "a"), folder / "classifier.onnx")
    shutil.copy(colour_segmenter(made / "b"), folder / "segmenter.onnx")
    shutil.copy(colour_classifier(made / "c", task="embedding"), folder / "embedder.onnx")
    relu = [node("Relu", ["x"], ["y"])]
    shutil.copy(tiny_model(made / "d", relu, task="pose"), folder / "pose.onnx")
    shutil.copy(one_box_yolo(made), folder / "yolo11n.onnx")
    write_video(folder / "door.mp4", decode(scene), 3)
    return folder


@pytest.fixture
def workplace(example_files, tmp_path, monkeypatch):
    shutil.copytree(example_files, tmp_path, dirs_exist_ok=True)
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    monkeypatch.chdir(tmp_path)
    return tmp_path


class Reader:
    """Follows a page from top to bottom, and checks what each command leaves behind."""

    def __init__(self, caplog):
        self._caplog, self._url = caplog, None
        self.files = {}  # that stand for those which the page names
        self.printed = {}  # stdout, by the command's words

    def follow(self, page, at_the_end=lambda url: None):
        """Give each output that the page shows, with the real one."""
        pairs = []
        with ExitStack() as self._servers, self._caplog.at_level(logging.INFO, "deploy"):
            for words, shown in shell_lines(page):
                if words[0] == "deploy":
                    real = self._deploy([self.files.get(word, word) for word in words[1:]])
                elif words[0] in ("mkdir", "cp", "mv") and page.name == "offline-box.md":
                    real = subprocess.check_output(words, text=True)
                elif words[0] == "curl" and shown:
                    real = self._post(words)
                else:
                    assert not re.search(A_COMMAND, " ".join(words)), f"cannot run {words}"
                    continue
                if shown:
                    pairs.append((shown, real))
            at_the_end(self._url)
        return pairs

    def _deploy(self, words):
        if ">" in words:
            words = words[: words.index(">")]
        if words[0] == "serve":
            _, self._url = self._servers.enter_context(serving(*on_a_free_port(words[1:])))
            return ""
        if words[0] == "run" and "--check" not in words:  # it writes to the process's own stdout
            run = run_deploy(*on_a_free_port(words))
            assert run.returncode == 0, (words, run.stderr)
            messages = run.stderr
        else:
            self._caplog.clear()
            run = CliRunner().invoke(app, words)
            messages = run.stderr + "\n".join(self._caplog.messages)
            if words[0] == "counts" and "--recordings" not in words:  # the camera is a video here
                assert "add --recordings" in f"{messages}{run.exception}"
                return ""
            assert run.exit_code == 0, (words, messages, run.exception)
        OUTCOMES[words[0]](words, run.stdout)
        self.printed[" ".join(words)] = run.stdout
        return run.stdout or messages

    def _post(self, words):
        image = Path(value_of(words, "--data-binary").removeprefix("@")).read_bytes()
        with urlopen(self._url + urlsplit(words[-1]).path, image, timeout=60) as response:
            return response.read().decode()


def on_a_free_port(words):
    return [*words, "--port", "0"] if "--port" in words else words


def exported(words, _):
    assert deploy.load(value_of(words, "-o"), tune=False).labels


def predicted(words, stdout):
    if "coco" in words:
        assert json.loads(stdout)["annotations"]
        return
    assert stdout
    for record in json_lines(stdout) if "text" not in words else ():
        assert record["results"]
        assert "--save" not in words or Path(record["saved"]).is_file()


def verified(words, stdout):
    oracle = "ONNX Runtime" if value_of(words, "--against").endswith(".onnx") else "Paddle"
    assert stdout.splitlines()[-1].startswith(f"Same as {oracle}")


def evaluated(words, stdout):
    assert re.search(r"(AP50|line_accuracy)\s+(1\.0|100)", stdout)
    assert "--report" not in words or Path(value_of(words, "--report"), "index.html").is_file()


def compared(words, stdout):
    assert "all classes" in stdout and Path(value_of(words, "--report"), "index.html").is_file()


def ran(words, stdout):
    if "--check" in words:
        assert Path(json.loads(stdout)["saved"]).is_file()
    else:
        assert "crossed" in {event["event"] for event in json_lines(stdout)}


def counted(_, stdout):
    counts = Counter()
    for row in json_lines(stdout):
        counts[row["direction"]] += row["count"]
    assert counts == {"in": 1, "out": 1}


OUTCOMES = {
    "export": exported,
    "predict": predicted,
    "verify": verified,
    "eval": evaluated,
    "compare": compared,
    "run": ran,
    "counts": counted,
}


def assert_same_output(shown, real):
    """The words are the same, and the numbers differ by no more than they do between CPUs."""
    shown, real = (re.sub(r'"model_id": "[0-9a-f]{12}"', "an id", x) for x in (shown, real))
    assert re.sub(A_DECIMAL, "#", shown).strip() == re.sub(A_DECIMAL, "#", real).strip()
    numbers = [[float(x) for x in re.findall(A_DECIMAL, text)] for text in (shown, real)]
    np.testing.assert_allclose(*numbers, atol=0.002, rtol=0.001)


def follow_count_people(page, reader, blocks_onnx):
    shutil.copy(blocks_onnx, "people.onnx")
    Path("site.yml").write_text(blocks(page, "yaml")[0])
    clip(os.environ["DOOR_CAMERA"], passing())
    ((shown, _),) = reader.follow(page)
    assert Path("site-check/door.jpg").is_file() and any(Path("evidence").iterdir())
    rows = json_lines(reader.printed["counts site.yml --recordings"])
    assert set(json_lines(shown)[0]) <= set(rows[0])


def follow_find_mistakes(page, reader, blocks_onnx):
    shutil.copy(blocks_onnx, "yolov3.onnx")
    shutil.rmtree("photos")
    for folder in ("val", "photos", "new"):
        save(Path(folder, "a.png"), picture({RED: (160, 125)}))
    Path("labels").mkdir()
    Path("labels/a.txt").write_text(f"0 0.5 0.5 {28 / 320} {70 / 180}\n")
    reader.follow(page)
    assert all(
        Path("report", name).is_file() for name in re.findall(r"\w+\.csv", page.read_text("utf-8"))
    )


def follow_offline_box(page, reader, _):
    """scripts/check-install runs its commands for pip."""
    shutil.copytree("yolov3_folder", "retrained_folder")
    shutil.copytree("photos", "val")
    Path("labels").mkdir()
    Path("labels/a.txt").write_text("2 0.483 0.127 0.094 0.176\n")

    def is_replaced(url):
        with urlopen(f"{url}/model", timeout=60) as response:
            about = json.load(response)
        return (about["version"], about["threshold"]) == ("1.1", 0.4)

    reader.follow(page, lambda url: wait_until(lambda: is_replaced(url)))


def follow_other_runtimes(page, reader, _):
    reader.follow(page)
    exec(blocks(page, "python")[0], variables := {})
    ours = deploy.load("single.onnx", precision="f32", tune=False).predict("street.jpg")
    assert len(ours) >= 3
    np.testing.assert_allclose(
        sorted(variables["corners"].tolist()), sorted(ours.xyxy.tolist()), atol=0.5
    )


def follow_read_text(page, reader, _):
    """The folders' places are taken by RapidOCR's files, as the page allows."""
    for kind in ("det", "rec", "cls"):
        reader.files[f"{kind}_folder"] = str(paddleocr.weights("v4", kind))
    label = pages.parcel_label()
    for name in ("label.png", "pages/a.png"):
        save(Path(name), label.pixels)
    Path("Label.txt").write_text(f"a.png\t{json.dumps(label.label())}")
    follow_and_compare(page, reader, _)
    exec(blocks(page, "python")[0], variables := {})
    assert variables["lines"].text == label.text


def follow_and_compare(page, reader, _):
    for shown, real in reader.follow(page):
        assert_same_output(shown, real)


WITH_OWN_STEPS = {
    "count-people.md": follow_count_people,
    "find-mistakes.md": follow_find_mistakes,
    "offline-box.md": follow_offline_box,
    "other-runtimes.md": follow_other_runtimes,
    "read-text.md": follow_read_text,
}


@pytest.mark.parametrize("page", [README, *GUIDES], ids=lambda page: page.name)
def test_every_command_of_a_guide_runs(page, workplace, blocks_onnx, caplog, monkeypatch):
    languages = set(re.findall(r"^ *```.*", page.read_text("utf-8"), re.MULTILINE)[::2])
    assert commands(page) and languages <= {
        f"```{name}" for name in ("sh", "text", "json", "yaml", "python")
    }, "a command in another kind of block would not be run"
    monkeypatch.setenv("DOOR_CAMERA", str(workplace / "door.avi"))
    monkeypatch.setenv("DEPLOY_DEVICE", "CPU")
    WITH_OWN_STEPS.get(page.name, follow_and_compare)(page, Reader(caplog), blocks_onnx)


@pytest.mark.parametrize("name", ["README.md", "docs/python.md"])
def test_python_examples_run(name, workplace):
    variables = {}
    for code in blocks(ROOT / name, "python"):
        exec(code, variables)
    assert len(variables["found"]) >= 3


def test_the_commented_site_is_sound(monkeypatch):
    monkeypatch.setenv("DOOR_PASSWORD", "a")
    assert len(read_site(ROOT / "configs/site/shop.yml").cameras) == 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_flags_and_links_exist(page):
    in_prose = re.findall(rf"`({A_COMMAND}[^`]*)`", page.read_text("utf-8"))
    for name, *arguments in [*commands(page), *(text.split()[1:] for text in in_prose)]:
        parameters = typer.main.get_command(app).commands[name].params
        known = {flag for p in parameters for flag in p.opts + p.secondary_opts} | {"--help"}
        assert {word for word in arguments if word.startswith("--")} <= known
    for target, part in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if part:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert part in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in titles]
