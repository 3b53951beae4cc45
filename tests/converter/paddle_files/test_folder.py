"""Model folders as people have them: each works, or is explained."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import deploy
from deploy.converter.paddle.folder import locate, read_model
from deploy.converter.paddle.schema import ProgramMessage
from tests.paddle_programs import FORMATS, Yolo, detector_folder, graph_in


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    return {kind: detector_folder(Yolo, tmp_path_factory.mktemp(kind), kind) for kind in FORMATS}


@pytest.fixture(params=FORMATS)
def model(request, originals, tmp_path):
    return shutil.copytree(originals[request.param], tmp_path / "output" / "my 模型")


@pytest.fixture
def protobuf_model(originals, tmp_path):
    return shutil.copytree(originals["pdmodel"], tmp_path / "model")


def refusal(path):
    with pytest.raises(deploy.ModelError) as caught:
        read_model(locate(path))
    return str(caught.value)


def test_a_model_is_found_by_any_path_to_it(model):
    graph, weights = graph_in(model), model / "model.pdiparams"
    (model / f"._{graph.name}").touch()
    (model / "metrics.json").write_text("{}")
    for path in (model, str(model), model.parent.parent, graph, weights, model / "model"):
        assert (locate(path).graph, locate(path).weights) == (graph, weights)


@pytest.mark.parametrize(
    "names",
    [
        ("inference.pdmodel", "inference.pdiparams"),
        ("__model__", "__params__"),
        ("model", "params"),
    ],
)
def test_any_prefix_serves(protobuf_model, names):
    for suffix, name in zip(("pdmodel", "pdiparams"), names, strict=True):
        (protobuf_model / f"model.{suffix}").rename(protobuf_model / name)
    files = locate(protobuf_model)
    assert (files.graph.name, files.weights.name) == names


def test_one_file_a_parameter(protobuf_model):
    expected = read_model(locate(protobuf_model)).weights
    rest = (protobuf_model / "model.pdiparams").read_bytes()
    for name in sorted(expected):
        end = 20 + int.from_bytes(rest[16:20], "little") + expected[name].nbytes
        (protobuf_model / name).write_bytes(rest[:end])
        rest = rest[end:]
    (protobuf_model / "model.pdiparams").unlink()
    (protobuf_model / "model.pdmodel").rename(protobuf_model / "__model__")
    np.testing.assert_equal(read_model(locate(protobuf_model)).weights, expected)


def test_several_models_are_listed(model):
    shutil.copytree(model, model.with_name("second"))
    message = refusal(model.parent)
    assert "several models" in message and str(model) in message and "second" in message


def test_what_is_no_model_is_explained(tmp_path):
    assert "does not exist" in refusal(tmp_path / "absent")
    assert "no Paddle inference model" in refusal(tmp_path)
    (tmp_path / "model.tar").touch()
    assert "unpacked" in refusal(tmp_path / "model.tar")
    (tmp_path / "best.pdparams").touch()
    for path in (tmp_path, tmp_path / "best.pdparams"):
        assert "training checkpoint" in refusal(path)


DAMAGE = {
    "git lfs pull": lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
    "is empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2 + 1],
}


@pytest.mark.parametrize("cause", DAMAGE)
@pytest.mark.parametrize("part", ["graph", "weights"])
def test_a_damaged_file_is_named(model, part, cause):
    path = getattr(locate(model), part)
    path.write_bytes(DAMAGE[cause](path.read_bytes()))
    assert cause in refusal(model) and path.name in refusal(model)


def test_weights_that_are_missing_or_of_another_model(model, demo_folder):
    weights = model / "model.pdiparams"
    weights.write_bytes(weights.read_bytes() * 2)
    assert "more weights than the graph declares" in refusal(model)
    shutil.copy(demo_folder / "model.pdiparams", weights)
    assert "does not match the graph" in refusal(model)
    weights.unlink()
    assert ".pdiparams" in refusal(model)


def edit_program(folder, change):
    program = ProgramMessage.FromString(graph_in(folder).read_bytes())
    weights = [
        var for var in program.blocks[0].vars if var.persistable and var.type.dense.tensor.dims
    ]
    change(weights[0])
    graph_in(folder).write_bytes(program.SerializeToString())


def test_a_huge_declared_tensor_is_refused_unread(protobuf_model):
    edit_program(protobuf_model, lambda var: var.type.dense.tensor.dims.append(2**40))
    assert "past the limit" in refusal(protobuf_model)


def test_a_weight_is_never_read_from_outside_the_folder(protobuf_model):
    (protobuf_model / "model.pdiparams").rename(protobuf_model.parent / "outside")
    edit_program(protobuf_model, lambda var: setattr(var, "name", "../outside"))
    assert "outside the model's folder" in refusal(protobuf_model)


@pytest.mark.parametrize("depth", [70, 100_000])
def test_deep_nesting_is_refused(tmp_path, depth):
    opening = '{"blocks": [{"args": [], "ops": [{"#": "1.if", "regions": ['
    region = opening * depth + "]}]}]}" * depth
    (tmp_path / "model.json").write_text(f'{{"program": {{"regions": [{region}]}}}}')
    assert "deeper than the limit" in refusal(tmp_path / "model.json")


def leaves(tree):
    """Each (container, key) of a JSON document."""
    if isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield tree, key
            yield from leaves(tree[key])


def assert_exports_or_explains(folder):
    try:
        assert deploy.export(folder, folder / "model.onnx").stat().st_size
    except deploy.DeployError as error:
        assert str(error)


quickly = settings(derandomize=True, deadline=None, max_examples=60, database=None)


@quickly
@given(st.randoms(), st.sampled_from([None, -1, 0, 2**40, 1.5, "", "x", [], {}, True]))
def test_any_value_in_a_json_program(originals, tmp_path_factory, random, value):
    folder = shutil.copytree(originals["json"], tmp_path_factory.mktemp("json"), dirs_exist_ok=True)
    program = json.loads(graph_in(folder).read_bytes())
    container, key = random.choice(list(leaves(program)))
    container[key] = value
    graph_in(folder).write_text(json.dumps(program))
    assert_exports_or_explains(folder)


@quickly
@given(st.sampled_from(["model.pdmodel", "model.pdiparams"]), st.integers(0), st.binary(max_size=3))
def test_any_bytes_in_a_binary_file(originals, tmp_path_factory, name, place, noise):
    folder = shutil.copytree(originals["pdmodel"], tmp_path_factory.mktemp("b"), dirs_exist_ok=True)
    data = bytearray((folder / name).read_bytes())
    place %= len(data)
    data[place : place + max(len(noise), 1)] = noise
    (folder / name).write_bytes(data)
    assert_exports_or_explains(folder)


@pytest.mark.parametrize("word", [b"conv2d", b"strides", b"Filter", b".w_0"])
def test_a_name_that_is_not_text_is_damage(word, originals, tmp_path):
    graph = shutil.copytree(originals["pdmodel"], tmp_path / "m") / "model.pdmodel"
    graph.write_bytes(graph.read_bytes().replace(word, word[:-1] + b"\x80", 1))
    with pytest.raises(deploy.ModelError, match="damaged"):
        deploy.export(graph.parent, tmp_path / "m.onnx")
