"""ONNX files made elsewhere, as input."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper, parser

import deploy
from tests.paddle_programs import card_of, differences, run_everywhere, run_onnxruntime

PICTURE = np.random.default_rng(0).normal(size=(1, 3, 8, 12)).astype("float32")


def save(folder, graph, opset=17):
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> {graph}')
    onnx.save(model, folder / "in.onnx")
    return folder / "in.onnx"


def assert_gives(path, feeds, expected, tolerance=1e-5):
    for _, found in run_everywhere(path, feeds):
        assert list(differences(found, expected, tolerance)) == []


def opset_of(path):
    return onnx.load(path).opset_import[0].version


def test_each_output_of_an_operator_is_kept_apart(tmp_path):
    source = save(tmp_path, """
        g (float[n, 3, h, w] x) => (
            float[n, c, h, w] right, float[n, c, h, w] left, float[n, 3, h, 2] best,
            int64[n, 3, h, 2] places, float[n, 3, a, b] pooled, int64[n, 3, a, b] cells,
            float[n, 3, h, w] dropped
        ) <int64[2] parts = {1, 2}, int64[1] k = {2}> {
            left, right = Split <axis = 1> (x, parts)
            best, places = TopK(x, k)
            pooled, cells = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
            dropped, mask = Dropout(x)
        }""")  # fmt: skip
    path = deploy.export(source, tmp_path / "out.onnx", (8, 12))
    assert opset_of(path) == 10
    assert_gives(path, {"x": PICTURE}, run_onnxruntime(source, {"x": PICTURE}))


def test_the_legacy_scale_and_broadcast(tmp_path):
    source = save(tmp_path, """
        g (float[1, 3, 8, 12] x) => (float[1, 3, 8, 12] y) <float[3] shift = {1, 2, 3}> {
            scaled = Scale <scale = 2.5> (x)
            y = Add <broadcast = 1, axis = 1> (scaled, shift)
        }""", opset=6)  # fmt: skip
    expected = PICTURE * 2.5 + np.float32([1, 2, 3])[:, None, None]
    assert_gives(deploy.export(source, tmp_path / "out.onnx"), {"x": PICTURE}, [expected])


def test_l2_normalisation_as_pytorch_writes_it_is_fused(tmp_path):
    source = save(tmp_path, """
        g (float[n, 3, 8, 12] x) => (float[n, 288] y) <float least = {1e-12}> {
            flat = Flatten(x)
            length = ReduceL2 <axes = [1]> (flat)
            guarded = Clip(length, least)
            shape = Shape(flat)
            wide = Expand(guarded, shape)
            y = Div(flat, wide)
        }""")  # fmt: skip
    path = deploy.export(source, tmp_path / "out.onnx", config="embedding")
    assert [each.op for each in card_of(path).restorable] == ["normalize_l2"]
    for x in (PICTURE, PICTURE * 0):
        assert_gives(path, {"x": x}, run_onnxruntime(source, {"x": x}))


def test_what_opset_10_cannot_say_is_named_and_can_be_kept(tmp_path):
    source = save(tmp_path, """
        g (float[n, 3, h, w] x) => (float[n, 3] y) {
            upper = Hardmax(x)
            y = Einsum <equation = "nchw->nc"> (upper)
        }""")  # fmt: skip
    with pytest.raises(deploy.ModelError, match=r"Einsum ×1, Hardmax ×1\. --keep-opset"):
        deploy.export(source, tmp_path / "out.onnx", (8, 12))
    path = deploy.export(source, tmp_path / "out.onnx", (8, 12), config="imagenet", keep_opset=True)
    assert (opset_of(path), card_of(path).preprocess.size) == (17, (8, 12))
    assert_gives(path, {"x": PICTURE}, run_onnxruntime(source, {"x": PICTURE}))


# As exporters write them: names of the outer graph used again, values handed straight on, shapes
# of one size or plainly wrong, and an input that only an inner graph reads.
INNER_GRAPHS = {
    "Loop": """
        <int64 most = {5}, bool on = {1}, float step = {0.5}, int64 last = {2}> {
            start = Relu(x)
            total, same = Loop(most, on, start, step) <body = round (
                int64 i, bool goes, float[1, 3, 4, 4] start, float step
            ) => (bool more, float[1, 3, 4, 4] next, float step) {
                more = Less(i, last)
                gain = If(more) <
                    then_branch = a () => (float twice) { twice = Mul(start, step) },
                    else_branch = b () => (float[1, 3, 4, 4] start) {}
                >
                next = Add(gain, x)
            }>
            y = Mul(total, same)
        }""",
    "If": """
        <bool on = {1}> {
            y = If(on) <
                then_branch = a () => (float[1, 3, 4, 4] up) { up = Exp(x) },
                else_branch = b () => (float[1, 3, 4, 4] x) {}
            >
        }""",
    "Scan": """
        <float[1] scale = {0.5}> {
            first = ReduceMax <axes = [1], keepdims = 0> (x)
            end, y = Scan(first, x) <
                num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [1],
                body = plane (float[1, 4, 4] first, float[1, 4, 4] x) => (
                    float[1, 4, 4] sum, float[1, 4, 4] sum
                ) {
                    half = Mul(first, scale)
                    sum = Add(half, x)
                }
            >
        }""",
}


def scanned(x):
    totals = [x.max(1)]
    for plane in x.swapaxes(0, 1):
        totals.append(totals[-1] / 2 + plane)
    return np.stack(totals[1:], 1)


@pytest.mark.parametrize(
    ("operator", "oracle"),
    [("Loop", lambda x: (x.clip(0) / 4 + x * 2.5) / 2), ("If", np.exp), ("Scan", scanned)],
)
def test_the_advice_to_keep_an_inner_graph_works(tmp_path, operator, oracle):
    head = "g (float[n, 3, h, w] x) => (float[n, 3, h, w] y)"
    source, config = save(tmp_path, head + INNER_GRAPHS[operator]), tmp_path / "config.yml"
    config.write_text("{task: network, size: [8, 12], mean: 0.5}")
    with pytest.raises(deploy.ModelError, match=rf"{operator} ×1\. --keep-opset"):
        deploy.export(source, tmp_path / "out.onnx", config=config)
    path = deploy.export(source, tmp_path / "out.onnx", config=config, keep_opset=True)
    picture = np.random.default_rng(0).integers(0, 256, (8, 12, 1), np.uint8).repeat(3, 2)
    x = np.float32(picture.transpose(2, 0, 1)[None] / 255 - 0.5)
    assert_gives(path, {"x": x}, [oracle(x)])
    found = deploy.Network(path, precision="f32").predict(picture)
    np.testing.assert_allclose(found.tensors["y"], oracle(x), atol=1e-5)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = Unheard(x)", "Unheard ×1. ONNX's checker also refuses"),
        ("y = Det(x)", "Det ×1. OpenVINO cannot read"),
        ("y = Add(x, missing)", "missing.* ONNX's checker also refuses"),
        ("t = Transpose(x) y = Add(x, t)", "Add .* ONNX's checker also refuses"),
    ],
)
def test_keeping_the_opset_is_not_advised_where_it_would_not_help(tmp_path, nodes, cause):
    rank = "2" if "Det" in nodes else "2, 3, 3"
    source = save(tmp_path, f"g (float[2, 3, 3] x) => (float[{rank}] y) {{ {nodes} }}")
    with pytest.raises(deploy.ModelError, match=f"(?s){cause}") as raised:
        deploy.export(source, tmp_path / "out.onnx")
    assert "--keep-opset" not in str(raised.value)


@pytest.mark.parametrize("keep_opset", [False, True])
@pytest.mark.parametrize("fault", ["no opset", "no output", "unknown type", "extra input"])
def test_an_invalid_graph_is_a_model_error(tmp_path, fault, keep_opset):
    source = save(tmp_path, "g (float[2] x) => (float[2] y) { y = Cast <to = 1> (x) }")
    model = onnx.load(source)
    match fault:
        case "no opset":
            model.opset_import[0].domain = "elsewhere"
            model.graph.node[0].op_type = "Loop"
        case "no output":
            model.graph.node.add(op_type="Relu", input=["x", "x"])
        case "unknown type":
            model.graph.input[0].type.tensor_type.elem_type = 99
        case _:
            model.graph.node[0].input.append("x")
    onnx.save(model, source)
    with pytest.raises(deploy.ModelError):
        deploy.export(source, tmp_path / "out.onnx", keep_opset=keep_opset)


@pytest.mark.parametrize("location", ["weights.bin", "../weights.bin", "absolute"])
def test_external_data_is_read_only_from_the_files_own_folder(tmp_path, location):
    (folder := tmp_path / "model").mkdir()
    for place in (folder, tmp_path):
        (place / "weights.bin").write_bytes(np.float32(2).tobytes())
    source = save(folder, "g (float[1, 3, 8, 12] x) => (float[1, 3, 8, 12] y) { y = Mul(x, w) }")
    model = onnx.load(source)
    weight = model.graph.initializer.add(name="w", data_type=1, data_location="EXTERNAL")
    absolute = str(tmp_path / "weights.bin")
    weight.external_data.add(key="location", value=location.replace("absolute", absolute))
    source.write_bytes(model.SerializeToString())
    if location == "weights.bin":
        assert_gives(deploy.export(source, tmp_path / "out.onnx"), {"x": PICTURE}, [PICTURE * 2])
    else:
        with pytest.raises(deploy.ModelError, match="not a usable ONNX file"):
            deploy.export(source, tmp_path / "out.onnx")


@pytest.mark.parametrize("name", [b"Relu", b"inner"])
def test_a_name_that_is_not_text_is_refused(tmp_path, name):
    source = save(tmp_path, "g (float[2] x) => (float[2] y) { inner = Relu(x) y = Abs(inner) }")
    source.write_bytes(source.read_bytes().replace(name, b"\xcd" + name[1:]))
    with pytest.raises(deploy.ModelError, match="a name in it is damaged"):
        deploy.export(source, tmp_path / "out.onnx")


def resnet18(weights):
    """The graph that PyTorch would write, so that the test needs only the weights."""
    nodes = []

    def add(op, *inputs, **attrs):
        nodes.append(helper.make_node(op, inputs, [f"v{len(nodes)}"], **attrs))
        return nodes[-1].output[0]

    def convolve(x, conv, norm, stride):
        pad = weights[f"{conv}.weight"].shape[-1] // 2
        x = add("Conv", x, f"{conv}.weight", strides=[stride] * 2, pads=[pad] * 4)
        parts = ("weight", "bias", "running_mean", "running_var")
        return add("BatchNormalization", x, *(f"{norm}.{part}" for part in parts))

    x = add("Relu", convolve("x", "conv1", "bn1", 2))
    x = add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{layer}.{index}" for layer in range(1, 5) for index in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        y = add("Relu", convolve(x, f"{block}.conv1", f"{block}.bn1", stride))
        y = convolve(y, f"{block}.conv2", f"{block}.bn2", 1)
        if stride == 2:
            x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = add("Relu", add("Add", x, y))
    x = add("Gemm", add("Flatten", add("GlobalAveragePool", x)), "fc.weight", "fc.bias", transB=1)
    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("x", 1, ["n", 3, "h", "w"])],
        [helper.make_tensor_value_info(x, 1, ["n", 1000])],
        [numpy_helper.from_array(w, name) for name, w in weights.items() if w.ndim],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def test_a_trained_resnet18(tmp_path):
    hub, safetensors = map(pytest.importorskip, ("huggingface_hub", "safetensors.numpy"))
    try:
        weights = hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except Exception as error:  # its HTTP client's errors share no base with its own
        pytest.skip(f"huggingface.co cannot be reached: {error}")
    onnx.save(resnet18(safetensors.load_file(weights)), source := tmp_path / "in.onnx")
    path = deploy.export(source, tmp_path / "out.onnx", config="imagenet")
    assert card_of(path).readout.classes == 1000
    assert "BatchNormalization" not in {node.op_type for node in onnx.load(path).graph.node}
    feeds = {"x": np.random.default_rng(0).normal(size=(1, 3, 224, 224)).astype("float32")}
    assert_gives(path, feeds, run_onnxruntime(source, feeds), tolerance=1e-4)
