"""verify, quantize, eval, benchmark and inspect, on files whose input follows each picture."""

import json
import re

import numpy as np
import onnx
import paddle
import pytest
import yaml
from onnx import helper, numpy_helper
from paddle.nn import functional
from PIL import Image
from typer.testing import CliRunner

import deploy
from deploy.backend.compile.compiled import Compiled
from deploy.backend.model_file import ModelFile
from deploy.backend.openvino_api import core
from deploy.cli.app import app
from deploy.evaluation.benchmark import benchmark
from deploy.evaluation.verify import verify
from deploy.evaluation.verify.tasks import criteria_of
from deploy.media.pictures.decoding import save
from deploy.quantization.calibration import Quantiser
from deploy.quantization.quantize import quantize
from tests.devices.fake_box import INTEL, Box
from tests.evaluation.test_verify_faults import plant, with_card_changed
from tests.helpers import drop_checksum
from tests.paddle_programs import Yolo, save_network, save_program
from tests.tiny_models import flat, strided_segmenter

pytestmark = pytest.mark.usefixtures("untuned")


def segmenter(folder, by_factor=False):
    """By a factor, its two branches fit each other only at even sides."""

    def case(builder):
        x = builder.input(0, shape=[-1, 3, -1, -1])
        coarse = functional.conv2d(x, builder.weights(3, 3, 3, 3), stride=2, padding=1)
        if by_factor:
            yield x + functional.interpolate(coarse, scale_factor=2)
        else:
            yield functional.interpolate(coarse, paddle.shape(x)[2:], mode="bilinear")

    save_program(case, folder, "json")
    config = {"Deploy": {"transforms": [{"type": "Normalize"}]}}
    (folder / "deploy.yaml").write_text(yaml.safe_dump(config))
    return deploy.export(folder, folder / "open.onnx"), folder


@pytest.fixture(scope="module")
def seg(tmp_path_factory):
    return segmenter(tmp_path_factory.mktemp("seg"))


@pytest.fixture(scope="module")
def yolo(tmp_path_factory):
    specs = {"image": [None, 3, None, None], "im_shape": [None, 2], "scale_factor": [None, 2]}
    folder = save_network(Yolo, specs, tmp_path_factory.mktemp("yolo"), "json")
    steps = [
        {"type": "Resize", "target_size": [96, 160], "keep_ratio": True, "interp": 1},
        {"type": "NormalizeImage", "mean": [0.5] * 3, "std": [0.25] * 3, "is_scale": True},
        {"type": "Permute"},
        {"type": "PadStride", "stride": 32},
    ]
    (folder / "infer_cfg.yml").write_text(yaml.safe_dump({"Preprocess": steps}))
    return deploy.export(folder, folder / "open.onnx"), folder


def sizes_in(result):
    (line,) = (x for x in result.lines if x.startswith("Input sizes:"))
    return [tuple(map(int, x)) for x in re.findall(r"(\d+)×(\d+)", line)]


def test_verify_adds_small_odd_sizes_and_a_cameras_network(seg, monkeypatch):
    static, at_size = [], Compiled.at_size
    monkeypatch.setattr(
        Compiled, "at_size", lambda x, size: static.append(size) or at_size(x, size)
    )
    own, *extra = sizes_in(result := verify(*seg))
    assert result.lines[-1] == "Same as Paddle on 1 picture, at 4 input sizes."
    assert [own] == static == [(360, 480)] and sum(map(np.prod, extra)) < np.prod(own)
    assert np.all(np.array(extra) % 2) and {a < b for a, b in extra} == {True, False}


def test_a_size_that_paddle_refuses_is_rounded(tmp_path):
    result = verify(*segmenter(tmp_path, by_factor=True))
    assert result.passed and len(sizes_in(result)) == 4
    assert any(line.startswith("Paddle cannot run this model at") for line in result.lines)


def test_a_baked_resize_size_is_found(seg, tmp_path):
    model = onnx.load(seg[0])
    picture = model.graph.input[0].name
    size = numpy_helper.from_array(np.array([1, 3, 360, 480]))  # right for the bundled picture
    for node in model.graph.node:
        if node.op_type == "Shape" and node.input[0] == picture:
            node.CopyFrom(helper.make_node("Constant", [], node.output, value=size))
    onnx.save(drop_checksum(model), tmp_path / "bad.onnx")
    result = verify(tmp_path / "bad.onnx", seg[1])
    assert not result.passed
    assert re.search("resized to .* first tensor that diverges .* shape", result.lines[-1])


def test_a_file_that_fails_where_paddle_runs_is_a_mismatch(seg, tmp_path):
    model = onnx.load(seg[0])
    first = next(x for x in model.graph.node if x.op_type == "Conv")
    model.graph.initializer.append(numpy_helper.from_array(np.array([1, 3, -1, 2]), "pairs"))
    picture, first.input[0] = first.input[0], "again"
    nodes = [
        helper.make_node("Reshape", [picture, "pairs"], ["paired"]),
        helper.make_node("Shape", [picture], ["whole"]),
        helper.make_node("Reshape", ["paired", "whole"], ["again"]),
    ]
    for place, node in enumerate(nodes):
        model.graph.node.insert(place, node)
    onnx.save(drop_checksum(model), tmp_path / "bad.onnx")
    result = verify(tmp_path / "bad.onnx", seg[1])
    assert not result.passed and "Paddle takes an input of" in result.lines[-1], result.lines


def test_a_fault_of_the_fast_path_at_odd_sizes_is_found(seg, monkeypatch):
    def shifted(result):
        result.mask = np.roll(result.mask, 9 * (len(result.mask) % 2), 0)
        return result

    plant(monkeypatch, deploy.Segmenter, shifted)
    result = verify(*seg)
    assert not result.passed and re.search("resized to .* The file agrees", result.lines[-1])


def test_a_wrong_stride_is_found(yolo, seg, tmp_path):
    assert verify(*yolo).passed
    for (path, folder), right, wrong in (
        (yolo, '"stride": 32', '"stride": 16'),
        (seg, '"multiple": 1', '"multiple": 2'),
    ):
        result = verify(with_card_changed(path, tmp_path / "bad.onnx", right, wrong), folder)
        assert not result.passed and "other pre-processing" in result.lines[-1], result.lines


def test_an_accelerator_gets_few_sizes(seg, monkeypatch):
    Box({"GPU": INTEL["GPU"]}, {}).install(monkeypatch)
    result = verify(*seg, device="GPU")
    assert any("compiles each size, so it ran only at 360×480" in x for x in result.lines)


@pytest.mark.parametrize("version", [2, 3])
def test_the_cost_of_a_fixed_size_is_reported(version, seg, tmp_path):
    path = deploy.export(seg[1], tmp_path / "fixed.onnx", 32)
    result = verify(with_card_changed(path, path, '"version": 3', f'"version": {version}'), seg[1])
    text = "\n".join(result.lines)
    assert result.passed and "Exporting without --size removes" in text
    assert float(re.search(r"([\d.]+)% of pixels differ", text)[1]) > 1


def test_the_toolkits_own_size_costs_nothing(seg, yolo, tmp_path):
    lines = verify(deploy.export(seg[1], tmp_path / "a.onnx", (360, 480)), seg[1]).lines
    assert any(" 0.000% of pixels differ" in line for line in lines)
    for size, words in (
        ((96, 128), r" 0 of [1-9]\d* boxes lost"),
        (32, r" [1-9]\d* of \d+ boxes l"),
    ):
        result = verify(deploy.export(yolo[1], tmp_path / "b.onnx", size), yolo[1])
        assert result.passed and re.search(words, "\n".join(result.lines)), result.lines


@pytest.fixture
def pictures(tmp_path):
    (tmp_path / "masks").mkdir()
    for index in range(6):
        size, colour = (9 + 2 * index, 30 - 3 * index), np.roll([200, 40, 9], index)
        save(tmp_path / f"images/{index}.png", flat(*colour, size))
        Image.fromarray(np.full(size, index % 3, np.uint8)).save(tmp_path / f"masks/{index}.png")
    return tmp_path / "images"


def test_int8_stays_open(pictures, tmp_path):
    report = quantize(
        strided_segmenter(tmp_path / "model"), pictures, path := tmp_path / "int8.xml"
    )
    small = deploy.load(path, "CPU")
    assert report.accuracy == (1, 1) and small.precision.startswith("int8")
    for size in (7, 131), (64, 5):
        assert np.array_equal(small.predict(flat(9, 200, 40, size)).mask, np.ones(size))
    assert list(ModelFile(path).at_size((7, 11)).graph().input().shape) == [1, 3, 7, 11]


def test_int8_of_size_any_stays_open(pictures, tmp_path):
    strided_segmenter(folder := tmp_path / "model")
    (folder / "config.yml").write_text("{task: segmentation, size: [8, 8]}")
    path = deploy.export(folder / "in.onnx", folder / "a.onnx", "any", config=folder / "config.yml")
    Quantiser(ModelFile(path), sorted(pictures.iterdir())).write(tmp_path / "int8.xml", [])
    assert core().read_model(tmp_path / "int8.xml").input().partial_shape.is_dynamic
    assert deploy.load(tmp_path / "int8.xml").predict(flat(9, 9, 200)).mask.min() == 2


def test_calibration_takes_the_middle_of_a_large_picture(tmp_path):
    save(path := tmp_path / "wide.png", flat(1, 2, 3, (6, 4000)))
    quantiser = Quantiser(ModelFile(strided_segmenter(tmp_path / "model", stride=2)), [path])
    assert quantiser.feed(path)[0].shape == (1, 3, 6, 1536)
    save(path, flat(1, 2, 3, (7, 9)))
    with pytest.raises(deploy.InputError, match=r"wide.png: .* cannot take an input of 7×9"):
        quantiser.feed(path)


def run(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


def test_eval_scores_each_picture_at_its_size(pictures, tmp_path):
    model, more = strided_segmenter(tmp_path / "model"), ["--report", tmp_path / "report"]
    figures = run("eval", model, "--images", pictures, "--annotations", tmp_path / "masks", *more)
    assert '"mIoU": 1.0' in json.dumps(figures) and (tmp_path / "report/index.html").exists()


def test_benchmark_says_its_size_and_times_the_static_network(seg, monkeypatch):
    events, at_size = [], Compiled.at_size
    monkeypatch.setattr(Compiled, "at_size", lambda *x: events.append("static") or at_size(*x))
    monkeypatch.setattr(np, "diff", lambda x, diff=np.diff: events.append("timed") or diff(x))
    assert benchmark(seg[0], None, 0, "latency", tune=False)["input_size"] == [480, 640]
    assert events[:2] == ["static", "timed"]


def test_inspect_tells_the_rule_and_writes_one_size(yolo, tmp_path):
    for model in yolo:
        assert (
            "scaled to a short side of 96 and a long side of at most 160, then padded to a "
            "multiple of 32" in run("inspect", model)["sizing"]
        )
    for more, size in (([], [96, 128]), (["--size", "64x32"], [64, 32])):
        first, *_ = run("inspect", yolo[0], "--graphs", tmp_path, "--device", "NPU", *more)[
            "graphs"
        ]
        network = core().read_model(first)
        assert not network.is_dynamic() and list(network.input(0).shape)[1:3] == size


def test_int8_layers_behind_an_output_get_their_input(pictures, tmp_path):
    """As an R-CNN's features are both an output and what its proposals are made from."""
    rng = np.random.default_rng(0)

    def case(builder):
        x = builder.input(0, shape=[-1, 3, -1, -1])
        x = functional.conv2d(x, builder.weights(32, 3, 3, 3), padding=1)
        yield (features := functional.conv2d(x, builder.weights(32, 32, 3, 3), padding=1))
        yield functional.conv2d(features, builder.weights(32, 32, 3, 3), padding=1)

    save_program(case, tmp_path, "json")
    (config := tmp_path / "own.yml").write_text("task: network")
    path = deploy.export(tmp_path, tmp_path / "a.onnx", config=config)
    save(noise := pictures / "noise.png", rng.integers(0, 256, (20, 30, 3), np.uint8))
    Quantiser(ModelFile(path), [noise]).write(small := tmp_path / "int8.xml", [])
    ours, exact = (deploy.load(x, "CPU", tune=False).predict(noise) for x in (small, path))
    assert criteria_of("network").mean_agreement([ours], [exact]) > 0.9
