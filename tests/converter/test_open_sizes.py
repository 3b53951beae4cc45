"""When export leaves the input's size open, when it fixes it, and when it refuses."""

import numpy as np
import onnx
import pytest
import yaml
from onnx import parser
from paddle.nn import functional
from typer.testing import CliRunner

import deploy
from deploy.backend.runtime.inputs import graph_inputs
from deploy.cli.app import app
from deploy.converter.ops import LOWERINGS
from deploy.loading import exported
from tests.paddle_programs import FORMATS, card_of, run_onnxruntime, save_program

AT_OWN_SIZE = {"Deploy": {"transforms": [{"type": "Normalize"}]}}
AT_ONE_SIZE = {"Deploy": {"transforms": [{"type": "Resize", "target_size": [24, 16]}]}}
LINES = {
    "PreProcess": {"transform_ops": [{"RecResizeImg": {"image_shape": [3, 16, 24]}}]},
    "PostProcess": {"name": "CTCLabelDecode", "character_dict": ["a"]},
}
OPEN, FIXED = [1, 3, "height", "width"], [1, 3, 16, 24]


def relu(builder, x):
    return functional.relu(x)


def steps_of(builder, x):
    return x.mean(2).transpose([0, 2, 1])


def paddle_folder(folder, config, size=(-1, -1), function=relu, graph_format="json"):
    def case(builder):
        yield function(builder, builder.input(0, shape=[-1, 3, *size]))

    save_program(case, folder, graph_format)
    if config:
        (folder / "deploy.yaml").write_text(yaml.safe_dump(config))
    return folder


def onnx_file(folder, size="h, w"):
    graph = f"g (float[1, 3, {size}] x) => (float[1, 3, {size}] y) {{ y = Relu(x) }}"
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}')
    onnx.save(model, folder / "in.onnx")
    return folder / "in.onnx"


def written(folder, config):
    (folder / "config.yml").write_text(yaml.safe_dump(config))
    return folder / "config.yml"


def sides(path, part="input"):
    shape = getattr(onnx.load(path).graph, part)[0].type.tensor_type.shape
    return [side.dim_value or side.dim_param for side in shape.dim]


def input_for(path, *size):
    picture = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    return graph_inputs(picture, card_of(path))[0]


def size_for(path, *size):
    (pixels,) = input_for(path, *size).values()
    return pixels.shape[2:]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.onnx"


@pytest.mark.parametrize("graph_format", FORMATS)
@pytest.mark.parametrize("declared", [(-1, -1), (16, 24)])
def test_a_config_that_does_not_resize_is_open(declared, graph_format, tmp_path, out, caplog):
    deploy.export(paddle_folder(tmp_path, AT_OWN_SIZE, declared, graph_format=graph_format), out)
    assert (sides(out), sides(out, "output")[2:]) == (OPEN, ["output_height", "output_width"])
    assert run_onnxruntime(out, input_for(out, 7, 31))[0].shape == (1, 3, 7, 31)
    assert not caplog.text
    assert not any(x.key.startswith("model_info") for x in onnx.load(out).metadata_props)


@pytest.mark.parametrize(
    ("config", "options", "shape", "size", "notice"),
    [
        (AT_OWN_SIZE, {"size": (16, 24)}, FIXED, (16, 24), "Leaving out --size gives"),
        (AT_OWN_SIZE, {"batch": 2}, [2, *OPEN[1:]], (9, 50), ""),
        (AT_ONE_SIZE, {}, FIXED, (16, 24), ""),
        (AT_ONE_SIZE, {"size": "any"}, OPEN, (16, 24), ""),
        (LINES, {}, [1, 3, 16, "width"], (16, 88), ""),
        (LINES, {"single_input": True}, FIXED, (16, 24), "Leaving out --single-input gives"),
        (LINES, {"network_only": True}, FIXED, (16, 24), "Leaving out --network-only gives"),
    ],
)
def test_what_is_open(config, options, shape, size, notice, tmp_path, out, caplog):
    function = steps_of if config is LINES else relu
    deploy.export(paddle_folder(tmp_path, config, function=function), out, **options)
    assert (sides(out), size_for(out, 9, 50)) == (shape, size)
    assert notice in caplog.text and ("is fixed at" in caplog.text) == bool(notice)


def test_the_command_and_load_have_the_same_default(tmp_path, out):
    folder = paddle_folder(tmp_path / "model", None)
    assert sides(exported(folder)) == OPEN
    config = written(tmp_path, {"task": "segmentation", "size": 8})
    command = ["export", str(folder), "-o", str(out), "--config", str(config), "--size", "Any"]
    assert CliRunner().invoke(app, command).exit_code == 0
    assert (sides(out), card_of(out).preprocess.size) == (OPEN, (8, 8))


@pytest.mark.parametrize("flag", ["single_input", "network_only"])
def test_a_file_for_other_runtimes_needs_a_size(flag, tmp_path, out):
    source = onnx_file(tmp_path)
    with pytest.raises(deploy.ConfigError, match="Choose one with --size"):
        deploy.export(source, out, config="segmenter", **{flag: True})
    with pytest.raises(deploy.ConfigError, match="cannot be combined with --size any"):
        deploy.export(source, out, "any", config="segmenter", **{flag: True})


@pytest.mark.parametrize("keep_opset", [False, True])
def test_an_onnx_file_is_as_open_as_it_came(keep_opset, tmp_path, out, caplog):
    options = {"config": written(tmp_path, AT_OWN_SIZE), "keep_opset": keep_opset}
    assert sides(deploy.export(onnx_file(tmp_path), out, **options)) == OPEN
    assert sides(deploy.export(onnx_file(tmp_path, "16, 24"), out, **options)) == FIXED
    assert "The ONNX file declares its size" in caplog.text


BUILT_IN = {
    "add": lambda b, x: x + b.weights(1, 3, 16, 24),
    "reshape": lambda b, x: functional.relu(x.reshape([-1, 3, 16, 24])),
    "bilinear_interp": lambda b, x: functional.relu(
        functional.interpolate(functional.avg_pool2d(x, 2), [16, 24], mode="bilinear")
    ),
}


@pytest.mark.parametrize("operator", BUILT_IN)
def test_a_size_that_is_built_in_does_not_pass_as_open(operator, tmp_path, out, caplog):
    folder = paddle_folder(tmp_path, AT_OWN_SIZE, (16, 24), BUILT_IN[operator])
    for size in (None, "any"):
        with pytest.raises(deploy.ModelError, match=rf"(?s)built in.*{operator} .*--size 16x24"):
            deploy.export(folder, out, size)
    assert sides(deploy.export(folder, out, (16, 24))) == FIXED

    saved = {"Deploy": AT_OWN_SIZE["Deploy"] | {"input_shape": FIXED}}
    assert sides(deploy.export(folder, out, config=written(tmp_path, saved))) == FIXED
    assert "The graph has that size built in" in caplog.text


def test_an_operator_that_cannot_follow_is_named(tmp_path, out, monkeypatch):
    monkeypatch.setitem(LOWERINGS, "relu", lambda g, x: x.reshape(*x.dims))
    with pytest.raises(deploy.ModelError, match=r"(?s)every size: relu .*--size 512x512"):
        deploy.export(paddle_folder(tmp_path, AT_OWN_SIZE), out)


@pytest.mark.parametrize(
    ("keys", "sizes"),
    [
        ({}, [(33, 70), (300, 121), (2, 3)]),
        ({"multiple": 32}, [(32, 64), (288, 128), (32, 32)]),
        ({"multiple": 32, "fit": "pad"}, [(64, 96), (320, 128), (32, 32)]),
        ({"max_side": 100}, [(33, 70), (100, 40), (2, 3)]),
        ({"multiple": 32, "max_side": 120}, [(32, 64), (96, 32), (32, 32)]),
        ({"multiple": 32, "max_side": 120, "fit": "letterbox"}, [(64, 96), (96, 64), (32, 32)]),
    ],
)
def test_a_config_of_ones_own_without_a_size(keys, sizes, tmp_path, out):
    config = written(tmp_path, {"task": "segmentation", **keys})
    deploy.export(onnx_file(tmp_path), out, config=config)
    assert [size_for(out, *picture) for picture in [(33, 70), (300, 121), (2, 3)]] == sizes


@pytest.mark.parametrize(("keys", "value"), [({}, 0), ({"pad_value": 255}, 2)])
def test_its_padding(keys, value, tmp_path, out):
    keys = keys | {"task": "segmentation", "fit": "pad", "multiple": 8, "mean": 0.5, "std": 0.25}
    deploy.export(onnx_file(tmp_path), out, config=written(tmp_path, keys))
    pixels = input_for(out, 5, 3)["x"]
    assert (pixels[..., 5:, :] == value).all() and (pixels[..., 3:] == value).all()


def test_only_its_limits_open_a_graph_that_declares_a_size(tmp_path, out):
    folder = paddle_folder(tmp_path, None, (16, 24))
    assert sides(deploy.export(folder, out, config="segmenter")) == FIXED
    limited = {"task": "segmentation", "multiple": 8}
    assert sides(deploy.export(folder, out, config=written(tmp_path, limited))) == OPEN
    for keys, cause in [({"size": 8}, "Leave one"), ({"max_side": 7}, "no multiple of 8")]:
        with pytest.raises(deploy.ConfigError, match=cause):
            deploy.export(folder, out, config=written(tmp_path, limited | keys))


def test_an_open_file_is_exported_again(tmp_path, out):
    first = deploy.export(onnx_file(tmp_path), tmp_path / "first.onnx", config="segmenter")
    card = card_of(deploy.export(first, out, "any", labels=["a", "b", "c"]))
    assert (sides(out), card.labels, card.preprocess.size) == (OPEN, ["a", "b", "c"], None)
    deploy.export(first, out, config=written(tmp_path, AT_ONE_SIZE))
    assert (sides(out), size_for(out, 9, 50)) == (OPEN, (16, 24))

    lines = deploy.export(paddle_folder(tmp_path / "lines", LINES, function=steps_of), out)
    fixed = deploy.export(onnx_file(tmp_path), tmp_path / "fixed.onnx", 8, config="segmenter")
    for source, options in [
        (first, {"size": 8}),
        (first, {"single_input": True}),
        (first, {"network_only": True}),
        (lines, {"config": "segmenter"}),
        (fixed, {"size": "any"}),
    ]:
        with pytest.raises(deploy.ConfigError, match=r"built in.*export from the source"):
            deploy.export(source, tmp_path / "again.onnx", **options)
