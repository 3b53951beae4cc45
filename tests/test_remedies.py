"""Each message that advises a remedy is provoked, and its advice is followed to the letter."""

import json
import logging
import re
import shlex
import shutil
import sys
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from typer.testing import CliRunner

import deploy
from deploy.cli.app import app
from deploy.media.pictures.decoding import save
from deploy.support.extras import require
from tests.site.shop import BLUE, RED, picture
from tests.tiny_models import colour_classifier, colour_segmenter, flat, node, tiny_model

ROOT = Path(__file__).parents[1]
OWN = "task: classification\nscale: 1\n"
CLAS = """PreProcess: {transform_ops: [{ResizeImage: {size: 8}}, {ToCHWImage: null}]}
PostProcess: {main_indicator: Topk, Topk: {class_id_map_file: absent.txt}}"""
BOXES = "0 .156 .361 .088 .389\n1 .781 .361 .088 .389"
VOC = "<object><name>{}</name><bndbox><xmin>36</xmin><ymin>30</ymin><xmax>64</xmax><ymax>100</ymax>"
SHAPE = {"label": "lawn", "shape_type": "rectangle", "points": [[0, 0], [4, 4]]}


def voc(*names):
    return (
        f"<annotation>{''.join(VOC.format(x) + '</bndbox></object>' for x in names)}</annotation>"
    )


TEXTS = {
    "own.yml": OWN,
    "three.txt": "red\nlawn\nblue",
    "two.txt": "shopper\ntrolley",
    "short.yml": OWN + "labels: [a, b]",
    "long.yml": OWN + "labels: [a, b, c, d]",
    "clas.yml": CLAS,
    "untasked.yml": "scale: 1",
    "levels.yml": "task: classification\nmean: [124, 116, 104]\nstd: [58, 57, 57]",
    "scaled.yml": OWN + "mean: [124, 116, 104]\nstd: [58, 57, 57]",
    "tab.yml": OWN + "mean:\n\t- 0",
    "spaces.yml": OWN + "mean:\n  - 0",
    "padded.yml": OWN + "fit: stretch\npad_value: 9",
    "pad.yml": OWN + "fit: pad\npad_value: 9",
    "own_size.yml": "task: detection\nsize: [64, 64]",
    "sixteen.yml": OWN + "size: [16, 16]",
    "headed.txt": "0 a\n1 b\n2 c\nend",
    "numbered.txt": "0 a\n1 b\n2 c",
    "list.txt": "a.png 0",
    "yolo/a.txt": BOXES,
    "commas/a.txt": BOXES.replace(".", "0,"),
    "voc/a.xml": voc("shopper", "trolley"),
    "more/a.xml": voc("person", "cart", "dog"),
    "known/a.xml": voc("person", "cart"),
    "shapes/a.json": json.dumps({"shapes": [SHAPE]}),
    "model.pt": "weights",
}
EVAL = "eval detector.onnx --images shop --annotations"
EXPORT = "export raw.onnx -o out.onnx --config"
RUN = "; predict out.onnx flat/a.png"

# The words of the advice: what provokes it, and then what it advises.
COMMANDS = {
    "deploy export MODEL.onnx --config FILE_OR_PRESET": (
        "predict raw.onnx flat/a.png", f"{EXPORT} imagenet{RUN}"),
    "Export it again with --config": (
        "export raw.onnx -o bare.onnx", f"export bare.onnx -o out.onnx --config imagenet{RUN}"),
    "Export it to ONNX first": ("predict model.pt flat/a.png", f"{EXPORT} own.yml{RUN}"),
    "such as --size 512x512": (
        "export open.onnx -o out.onnx --config own.yml --network-only",
        f"export open.onnx -o out.onnx --config own.yml --network-only --size 512x512{RUN}"),
    "--size takes HEIGHTxWIDTH, such as 416x640": (
        "export open.onnx -o out.onnx --size big",
        "export open.onnx -o out.onnx --config own.yml --size 416x640"),
    "--size chooses another": (f"{EXPORT} sixteen.yml", f"{EXPORT} sixteen.yml --size 8x8{RUN}"),
    "To keep it, add --size 8x8": (
        "export classifier.onnx -o out.onnx --config sixteen.yml",
        f"export classifier.onnx -o out.onnx --config sixteen.yml --size 8x8{RUN}"),
    "For a batch of 2, export from the source": (
        "export classifier.onnx -o out.onnx --batch 2", f"{EXPORT} own.yml --batch 2{RUN}"),
    "try another --size or --batch": (
        "export mixed.onnx -o out.onnx --config embedding --batch 2",
        f"export mixed.onnx -o out.onnx --config embedding --batch 1{RUN}"),
    "--single-input needs a batch of 1": (
        f"{EXPORT} own.yml --single-input --batch 2", f"{EXPORT} own.yml --single-input{RUN}"),
    "Leave --config out": (
        "export folder -o out.onnx --config yolov3_coco", "export folder -o out.onnx"),
    "Give this model's own config with --config": (
        "export folder -o out.onnx --config imagenet",
        "export folder -o out.onnx --config folder/infer_cfg.yml"),
    "Run `deploy export` on it first": (
        "predict torn flat/a.png", f"export torn -o out.onnx --config own_size.yml{RUN}"),
    "Name one of them": ("inspect both", "inspect both/a/model.json"),
    "name them with --labels": (f"{EXPORT} short.yml", f"{EXPORT} short.yml --labels three.txt"),
    "give others with --labels": (f"{EXPORT} long.yml", f"{EXPORT} long.yml --labels three.txt"),
    "give it with --labels": (f"{EXPORT} clas.yml", f"{EXPORT} clas.yml --labels three.txt"),
    "The config names no task": (f"{EXPORT} untasked.yml", f"{EXPORT} own.yml"),
    "write `scale: 1`": (f"{EXPORT} levels.yml", f"{EXPORT} scaled.yml"),
    "Use spaces.": (f"{EXPORT} tab.yml", f"{EXPORT} spaces.yml"),
    "`fit: pad`": (f"{EXPORT} padded.yml", f"{EXPORT} pad.yml"),
    "Remove it.": (
        f"{EXPORT} own.yml --labels headed.txt", f"{EXPORT} own.yml --labels numbered.txt"),
    "Save it again as UTF-8": (
        f"{EXPORT} own.yml --labels wide.txt", f"{EXPORT} own.yml --labels three.txt"),
    "give a class's number": (
        "predict nameless.onnx flat/a.png --classes red",
        "predict nameless.onnx flat/a.png --classes 0"),
    "or export it with --labels": (
        "predict nameless.onnx flat/a.png --classes red",
        f"export nameless.onnx -o out.onnx --labels three.txt{RUN} --classes red"),
    "The nearest is 'person'": (
        "predict detector.onnx shop --classes persn",
        "predict detector.onnx shop --classes person"),
    "or NAME=NUMBER": (
        "predict detector.onnx shop --threshold cart:0.7",
        "predict detector.onnx shop --threshold cart=0.7"),
    "Use --format csv": (
        "predict segmenter.onnx flat --format coco", "predict segmenter.onnx flat --format csv"),
    "--regions for a segmenter": (
        "predict segmenter.onnx flat --format coco",
        "predict segmenter.onnx flat --format coco --regions"),
    "Leave out --format": (
        "predict detector.onnx shop --shards s1 --format csv",
        "predict detector.onnx shop --shards s1"),
    "--resume needs --shards": (
        "predict detector.onnx shop --resume", "predict detector.onnx shop --resume --shards s2"),
    "Go on with --resume": (
        "predict detector.onnx shop --shards s3; predict detector.onnx shop --shards s3",
        "predict detector.onnx shop --shards s3 --resume"),
    "needs --save": (
        "predict detector.onnx shop --segment 5",
        "predict detector.onnx shop --segment 5 --save drawn"),
    "Choose one.": (
        "predict detector.onnx shop --tile --reduced-decode", "predict detector.onnx shop --tile"),
    "Choose CPU": (
        "predict detector.onnx shop --device cuda", "predict detector.onnx shop --device CPU"),
    "--bits 12": ("predict classifier.onnx deep.png", "predict classifier.onnx deep.png --bits 12"),
    "if it is really so dark": (
        "predict classifier.onnx deep.png", "predict classifier.onnx deep.png --bits 16"),
    "give --bits if its values are from 0 to 65,535": (
        "predict classifier.onnx wide.tif", "predict classifier.onnx wide.tif --bits 16"),
    "Add --graphs DIR": (
        "inspect classifier.onnx --device CPU", "inspect classifier.onnx --device CPU --graphs g"),
    "give --annotations": ("eval detector.onnx --images shop", f"{EVAL} yolo"),
    "only affects a detector's --report": (
        f"{EVAL} yolo --threshold 0.3", f"{EVAL} yolo --threshold 0.3 --report report"),
    "give the folder that holds a.txt": (f"{EVAL} yolo/a.txt", f"{EVAL} yolo"),
    "Use spaces between numbers": (f"{EVAL} commas", f"{EVAL} yolo"),
    "Export it with --labels that spell them the same way, or": (
        f"{EVAL} voc",
        "export detector.onnx -o out.onnx --labels two.txt; "
        "eval out.onnx --images shop --annotations voc"),
    "out of the annotations": (f"{EVAL} more", f"{EVAL} known"),
    "not among the model's labels. Export it with --labels": (
        "eval segmenter.onnx --images flat --annotations shapes",
        "export segmenter.onnx -o out.onnx --labels three.txt; "
        "eval out.onnx --images flat --annotations shapes"),
    "Save it as a grey or palette PNG": (
        "eval segmenter.onnx --images flat --annotations coloured",
        "eval segmenter.onnx --images flat --annotations grey"),
    "Use a folder for each class": (
        "eval classifier.onnx --images flat", "eval classifier.onnx --images sorted"),
    "give a list of pictures and classes as --annotations": (
        "eval classifier.onnx --images flat",
        "eval classifier.onnx --images flat --annotations list.txt"),
}  # fmt: skip


def loaded(name, **options):
    return deploy.load(f"{name}.onnx", **options)


def classes_of(pixels, **options):
    return loaded("classifier", **options).predict(pixels)


def shoppers():
    return loaded("detector").predict("shop/a.png")


SHARES, PLANES = np.full((8, 8, 3), 0.5), np.zeros((3, 8, 8), np.uint8)
CALLS = {
    "open it with deploy.load": (lambda: deploy.Detector("folder"), lambda: deploy.load("folder")),
    "Open it with deploy.Detector": (
        lambda: deploy.Classifier("detector.onnx"), lambda: deploy.Detector("detector.onnx")),
    "Leave it out": (lambda: loaded("detector", top_k=1), lambda: loaded("detector")),
    "bits=12 in Python": (lambda: classes_of("deep.png"), lambda: classes_of("deep.png", bits=12)),
    "array.astype('uint8'), after multiplying by 255": (
        lambda: classes_of(SHARES), lambda: classes_of((SHARES * 255).astype("uint8"))),
    "give array.transpose(1, 2, 0)": (
        lambda: classes_of(PLANES), lambda: classes_of(PLANES.transpose(1, 2, 0))),
    "stream() give a result for each page": (
        lambda: classes_of("pages.tif"), lambda: list(loaded("classifier").stream("pages.tif"))[1]),
    'use found.only("person")': (lambda: shoppers()[True], lambda: shoppers().only("person")),
    'as in only("a", "b")': (
        lambda: shoppers().only(["person", "cart"]), lambda: shoppers().only("person", "cart")),
    "Name some, or leave it out": (
        lambda: loaded("detector", classes=[]), lambda: loaded("detector", classes=["cart"])),
}  # fmt: skip


@pytest.fixture(scope="module")
def files(tmp_path_factory, blocks_onnx, demo_folder):
    folder, work = tmp_path_factory.mktemp("remedies"), tmp_path_factory.mktemp("models")
    for name, text in TEXTS.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    (folder / "wide.txt").write_text(TEXTS["three.txt"], "utf-16")
    mean = [node("ReduceMean", ["x"], ["y"], axes=[0])]
    for name, path in {
        "detector": blocks_onnx,
        "classifier": colour_classifier(work / "a"),
        "raw": work / "a/in.onnx",
        "nameless": colour_classifier(work / "b", labels=None),
        "segmenter": colour_segmenter(work / "c"),
        "mixed": tiny_model(work / "d", mean, task="network").with_name("in.onnx"),
    }.items():
        shutil.copy(path, folder / f"{name}.onnx")
    model = onnx.load(folder / "raw.onnx")
    for side in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        side.dim_param = "side"
    onnx.save(model, folder / "open.onnx")
    for name in ("folder", "torn", "both/a", "both/b"):
        shutil.copytree(demo_folder, folder / name)
    (folder / "torn/infer_cfg.yml").write_text("Preprocess: [")

    save(folder / "shop/a.png", picture({RED: (50, 100), BLUE: (250, 100)}))
    for name in ("flat", "coloured", "sorted/red"):
        save(folder / name / "a.png", flat(90, 0, 0))
    save(folder / "grey/a.png", flat(1, 1, 1))
    ramp = np.linspace(0, 4095, 64).reshape(8, 8)
    Image.fromarray(ramp.astype(np.uint16)).save(folder / "deep.png")
    Image.fromarray((16 * ramp).astype(np.int32)).save(folder / "wide.tif")
    page = Image.new("RGB", (8, 8))
    page.save(folder / "pages.tif", save_all=True, append_images=[page])
    return folder


@pytest.fixture(autouse=True)
def among_the_files(files, monkeypatch):
    monkeypatch.chdir(files)


def complaints(commands, caplog):
    """The errors and warnings of some commands."""
    caplog.clear()
    said = []
    for command in commands.split("; "):
        run = CliRunner().invoke(app, shlex.split(command))
        assert isinstance(run.exception, deploy.DeployError | SystemExit | None), run.exception
        said += [f"{run.exception} {run.output}"] if run.exception else []
    return said + [x.getMessage() for x in caplog.records if x.levelno >= logging.WARNING]


@pytest.mark.parametrize("advice", COMMANDS)
def test_on_the_command_line(advice, caplog):
    mistake, remedy = COMMANDS[advice]
    assert advice in " ".join(complaints(mistake, caplog))
    assert complaints(remedy, caplog) == []


@pytest.mark.parametrize("advice", CALLS)
def test_in_python(advice):
    mistake, remedy = CALLS[advice]
    with pytest.raises(deploy.DeployError, match=re.escape(advice)):
        mistake()
    remedy()


def test_each_advised_extra_holds_the_missing_package(monkeypatch):
    code = "".join(path.read_text("utf-8") for path in (ROOT / "deploy").rglob("*.py"))
    owners = packages_distributions()
    asked = re.findall(r'require\("([\w.]+)", "(\w+)"\)', code)
    assert asked
    for module, extra in asked:
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, module, None)
            with pytest.raises(deploy.DeployError, match=re.escape(f"pip install '.[{extra}]'")):
                require(module, extra)
        listed = " ".join(x for x in requires("openvino-deploy") if re.search(f"== .{extra}.$", x))
        assert any(
            name.replace("_", "-") in listed.replace("_", "-")
            for name in owners[module.split(".")[0]]
        )


def test_weights_that_were_changed_on_purpose():
    model = onnx.load("classifier.onnx")
    model.graph.initializer[0].raw_data = bytes(len(model.graph.initializer[0].raw_data))
    onnx.save(model, "changed.onnx")
    with pytest.raises(deploy.ModelError, match="on purpose") as refusal:
        loaded("changed")
    key = re.search(r"remove (\S+) from its metadata", str(refusal.value))[1]
    model.metadata_props.remove(next(x for x in model.metadata_props if x.key == key))
    onnx.save(model, "changed.onnx")
    assert loaded("changed").predict("flat/a.png").confidence == pytest.approx([1 / 3] * 3)
