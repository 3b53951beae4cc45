"""Build small programs and networks with Paddle, run them there, and run their exports."""

import gc
import warnings
from contextlib import contextmanager

import numpy as np
import onnx
import onnxruntime
import paddle
import paddle.inference
import yaml
from paddle import nn
from paddle.nn.quant.quant_layers import QuantizedConv2D
from paddle.pir_utils import DygraphOldIrGuard
from paddle.static import InputSpec
from paddle.vision import ops

import deploy
from deploy import card
from deploy.backend.graph.restore import restore_operators
from deploy.backend.openvino_api import core
from tests.converter import protobuf_api

FORMATS = ["pdmodel", "json"]

# A large export collects garbage, which would otherwise walk all of Paddle's objects each time.
gc.freeze()


@contextmanager
def writing(graph_format):
    """Make Paddle build its protobuf programs, or those of Paddle 3."""
    with warnings.catch_warnings(), paddle.utils.unique_name.guard():
        warnings.simplefilter("ignore")
        if graph_format == "json":
            yield
        else:
            with DygraphOldIrGuard(), protobuf_api.stand_ins():
                yield


class Builder:
    """What a test case gets: a seeded generator, and a way to declare inputs with their data."""

    def __init__(self, seed, graph_format):
        self.rng = np.random.default_rng(seed)
        self.is_json = graph_format == "json"
        self.variables, self.feeds = [], {}

    def input(self, data, dtype="float32", shape=None):
        data, name = np.array(data, dtype), f"x{len(self.feeds)}"
        self.feeds[name] = data
        self.variables.append(paddle.static.data(name, shape or data.shape, dtype))
        return self.variables[-1]

    def normal(self, *shape, spread=1.0):
        return self.input(self.rng.normal(0, spread, shape))

    def uniform(self, *shape, low=0.0, high=1.0):
        return self.input(self.rng.uniform(low, high, shape))

    def constant(self, data, dtype="float32"):
        return paddle.assign(np.array(data, dtype))

    def weights(self, *shape):
        return self.constant(self.rng.normal(0, 1, shape))

    def between(self, low, high, count=None):
        return self.rng.integers(low, high + 1, count).tolist()

    def one_of(self, *choices):
        return choices[self.rng.integers(len(choices))]

    op = staticmethod(protobuf_api.op)


def save_program(case, folder, graph_format, seed=0):
    """Save what `case(builder)` builds and yields. Gives the data for its inputs."""
    paddle.enable_static()
    try:
        with writing(graph_format):
            main, builder = paddle.static.Program(), Builder(seed, graph_format)
            with paddle.static.program_guard(main, paddle.static.Program()):
                outputs = [paddle.assign(x) for x in paddle.utils.flatten(list(case(builder)))]
                paddle.static.save_inference_model(
                    str(folder / "model"), builder.variables, outputs,
                    paddle.static.Executor(paddle.CPUPlace()), program=main, clip_extra=False,
                )  # fmt: skip
    finally:
        paddle.disable_static()
    return builder.feeds


def save_network(make, specs, folder, graph_format, seed=0):
    """Save the layer that `make()` builds with `paddle.jit.save`, as the toolkits do."""
    paddle.seed(seed)
    with writing(graph_format):
        network = make()
        network.eval()
        typed = {name: x if isinstance(x, tuple) else (x, "float32") for name, x in specs.items()}
        inputs = [InputSpec(*spec, name) for name, spec in typed.items()]
        paddle.jit.save(
            paddle.jit.to_static(network, inputs, full_graph=True), str(folder / "model")
        )
    return folder


def graph_in(folder):
    return next(path for path in folder.iterdir() if path.suffix in (".pdmodel", ".json"))


def run_paddle(folder, feeds):
    graph = graph_in(folder)
    config = paddle.inference.Config()
    config.set_prog_file(str(graph))
    if graph.with_suffix(".pdiparams").exists():
        config.set_params_file(str(graph.with_suffix(".pdiparams")))
    config.disable_onednn()
    config.switch_ir_optim(False)
    config.disable_glog_info()
    predictor = paddle.inference.create_predictor(config)
    for name in predictor.get_input_names():
        predictor.get_input_handle(name).copy_from_cpu(feeds[name])
    predictor.run()
    return [predictor.get_output_handle(x).copy_to_cpu() for x in predictor.get_output_names()]


def card_of(path):
    metadata = {entry.key: entry.value for entry in onnx.load(path).metadata_props}
    return card.parse(metadata[card.KEY], path)


def onnxruntime_session(path):
    """On one thread, since a second one spins on the core that other tests need."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(path, options)


def run_onnxruntime(path, feeds):
    return onnxruntime_session(path).run(None, feeds)


def compile_openvino(path, restorable=()):
    model = core().read_model(path)
    restore_operators(model, restorable)
    # Without the last, a quantised graph runs on INT8 kernels whatever the hint says.
    settings = {
        "INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1, "LP_TRANSFORMS_MODE": False
    }  # fmt: skip
    return core().compile_model(model, "CPU", settings)


def run_openvino(compiled, feeds):
    # Older releases drop an input that nothing reads.
    read = {name for port in compiled.inputs for name in port.names}
    return list(compiled({name: x for name, x in feeds.items() if name in read}).to_tuple())


def run_everywhere(path, feeds):
    """The file's outputs in each runtime, and with OpenVINO's own operators put back."""
    yield "ONNX Runtime", run_onnxruntime(path, feeds)
    yield "OpenVINO", run_openvino(compile_openvino(path), feeds)
    if restorable := card_of(path).restorable:
        yield (
            "OpenVINO with restored operators",
            run_openvino(compile_openvino(path, restorable), feeds),
        )


def differences(found, expected, tolerance=1e-5):
    """A line for each output that differs. Floats may by `tolerance` of their largest value."""
    for number, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            yield f"output {number} is {ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}"
            continue
        is_close = ours == theirs
        if ours.dtype.kind == "f":
            largest = np.abs(theirs[np.abs(theirs) < 1e30]).max(initial=0)
            # Paddle's mean of an empty window is 0/0, which gives nothing to compare with.
            is_close = np.isclose(ours, theirs, 0, tolerance * largest) | np.isnan(theirs)
        if not is_close.all():
            yield (
                f"output {number} {ours.shape} differs in {(~is_close).sum()} entries: "
                f"{ours[~is_close][:3]} for {theirs[~is_close][:3]}"
            )


def assert_matches_paddle(folder, feeds, tolerance=1e-5, **options):
    """Export a folder, and compare every output in every runtime. Gives Paddle's outputs."""
    expected = run_paddle(folder, feeds)
    path = deploy.export(graph_in(folder), folder / "model.onnx", **options)
    problems = [
        f"{runtime}: {line}"
        for runtime, found in run_everywhere(path, feeds)
        for line in differences(found, expected, tolerance)
    ]
    assert not problems, "\n".join(problems)
    return expected


def multiclass_nms(boxes, scores, counts=None, **settings):
    """Rows, indices and counts. Paddle 3 keeps the operator, but has no public function for it."""
    settings = {
        "score_threshold": 0.05, "nms_top_k": 100, "keep_top_k": 50, "nms_threshold": 0.45,
        "normalized": True, "nms_eta": 1.0, "background_label": -1,
    } | settings  # fmt: skip
    if paddle.framework.in_dynamic_or_pir_mode():
        return paddle._C_ops.multiclass_nms3(boxes, scores, counts, *settings.values())
    inputs = {"BBoxes": boxes, "Scores": scores} | ({} if counts is None else {"RoisNum": counts})
    return protobuf_api.op(
        "multiclass_nms3", "Out Index:int32 NmsRoisNum:int32", **inputs, **settings
    )


def layer(inputs, outputs, stride=1, activation=nn.ReLU):
    return nn.Sequential(
        nn.Conv2D(inputs, outputs, 3, stride, 1), nn.BatchNorm2D(outputs), activation()
    )


class Detector(nn.Layer):
    """Two feature maps with a head each, behind PaddleDetection's three inputs."""

    labels = ("cat", "dog", "traffic light")

    def __init__(self, channels):
        super().__init__()
        self.stages = nn.LayerList([
            nn.Sequential(layer(3, 8, 2), layer(8, 8, 2), layer(8, 8, 2)), layer(8, 8, 2)
        ])  # fmt: skip
        self.heads = nn.LayerList([nn.Conv2D(8, channels, 1) for _ in self.stages])

    def raw_heads(self, image):
        """By stride."""
        fine = self.stages[0](image)
        return {8: self.heads[0](fine), 16: self.heads[1](self.stages[1](fine))}


class Ssd(Detector):
    def __init__(self):
        super().__init__(4 * (4 + len(self.labels) + 1))

    def forward(self, image, im_shape, scale_factor):
        boxes, logits = [], []
        for stride, head in self.raw_heads(image).items():
            priors, _ = ops.prior_box(head, image, [stride * 2.0], [stride * 4.0], [2.0], flip=True)
            cells = head.transpose([0, 2, 3, 1]).reshape([0, -1, 4 + len(self.labels) + 1])
            boxes.append(ops.box_coder(
                priors.reshape([-1, 4]), [0.1, 0.1, 0.2, 0.2], cells[:, :, :4], "decode_center_size"
            ))  # fmt: skip
            logits.append(cells[:, :, 4:])
        picture = (im_shape / scale_factor).flip(1).tile([1, 2]).unsqueeze(1)
        scores = nn.functional.softmax(paddle.concat(logits, 1)).transpose([0, 2, 1])
        rows, _, counts = multiclass_nms(
            paddle.concat(boxes, 1) * picture, scores, background_label=len(self.labels)
        )
        return rows, counts


class Yolo(Detector):
    def __init__(self, has_nms=True):
        super().__init__(2 * (5 + len(self.labels)))
        self.has_nms = has_nms

    def forward(self, image, im_shape, scale_factor):
        picture, boxes, scores = (im_shape / scale_factor).cast("int32"), [], []
        for stride, head in self.raw_heads(image).items():
            anchors = [2 * stride, 3 * stride, 3 * stride, 2 * stride]
            box, score = ops.yolo_box(head, picture, anchors, len(self.labels), 0.005, stride)
            boxes.append(box)
            scores.append(score.transpose([0, 2, 1]))
        if self.has_nms:
            rows, _, counts = multiclass_nms(paddle.concat(boxes, 1), paddle.concat(scores, 2))
            return rows, counts
        return paddle.concat(boxes, 1), paddle.concat(scores, 2)


def quantisation_aware_yolo():
    """With the operators that PaddleX 2 and PaddleSlim put around each convolution."""
    network = Yolo()
    for parent in network.sublayers():
        for name, child in list(parent.named_children()):
            if isinstance(child, nn.Conv2D):
                parent.add_sublayer(name, QuantizedConv2D(
                    child, weight_quantize_type="channel_wise_abs_max",
                    activation_quantize_type="moving_average_abs_max",
                ))  # fmt: skip
    for _ in range(20):  # in training mode, which learns the activations' scales
        network.raw_heads(paddle.randn([2, 3, 64, 64]))
    return network


def detector_folder(make, folder, graph_format="pdmodel"):
    """A folder as PaddleDetection exports it, for pictures of 64×96."""
    specs = {"image": [None, 3, 64, 96], "im_shape": [None, 2], "scale_factor": [None, 2]}
    save_network(make, specs, folder, graph_format)
    steps = [
        {"type": "Resize", "target_size": [64, 96], "keep_ratio": False, "interp": 1},
        {"type": "NormalizeImage", "mean": [0.5] * 3, "std": [0.25] * 3, "is_scale": True},
        {"type": "Permute"},
    ]
    config = {"Preprocess": steps, "label_list": list(Detector.labels)}
    (folder / "infer_cfg.yml").write_text(yaml.safe_dump(config))
    return folder


def ssd_folder(tmp_path, graph_format="pdmodel"):
    return detector_folder(Ssd, tmp_path / "ssd", graph_format)


def quantised_detector_folder(tmp_path):
    return detector_folder(quantisation_aware_yolo, tmp_path / "quantised")
