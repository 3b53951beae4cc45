"""One way of running a model, in a process of its own: routes.py JOB.json ROUTE.

The routes in APART have a Python of their own, without this package.
"""

import json
import os
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from turns import serve

Job = dict[str, Any]
Run = Callable[[Any], Any]  # a BGR array in; rows, class ids or a mask out

CORES = len(os.sched_getaffinity(0))
INTERPOLATIONS = {"nearest": 0, "linear": 1, "cubic": 2, "area": 3}


def with_numpy(job: Job, infer: Callable[[dict[str, Any]], Any]) -> Run:
    """Pre- and post-processing at NumPy's best: planar float32, in place.

    With "plain_numpy", the steps are those of the toolkits' own inference scripts.
    """
    steps = job["card"]["preprocess"]
    interpolation = INTERPOLATIONS[steps["interpolation"]]
    mean, gain = (
        np.float32(steps["mean"])[:, None, None],
        1 / np.float32(steps["std"])[:, None, None],
    )

    order = slice(None, None, -1 if steps["colour"] == "RGB" else 1)

    def run(picture: Any) -> Any:
        height, width = picture.shape[:2]
        rows, columns = steps.get("size", (height, width))
        fy, fx = rows / height, columns / width
        if steps["fit"] == "pad":
            fy = fx = min(fy, fx, steps.get("long_side", np.inf) / max(height, width))
        elif steps["fit"] == "crop":
            fy = fx = steps["short_side"] / min(height, width)
        is_converted = steps["resize_floats"] and "size" in steps
        source = picture.astype(np.float32) if is_converted else picture
        if "size" not in steps:
            resized = picture
        elif steps["resize_by_factors"]:
            resized = cv2.resize(source, None, None, fx, fy, interpolation)
        else:
            resized = cv2.resize(
                source, (round(width * fx), round(height * fy)), None, 0, 0, interpolation
            )
        h, w = resized.shape[:2]
        if steps["fit"] == "crop":
            resized = resized[(h - rows) // 2 :, (w - columns) // 2 :][:rows, :columns]
        if job.get("plain_numpy"):
            pixels = resized[..., order].astype(np.float32) / 255
            pixels -= np.array(steps["mean"]) / 255
            pixels /= np.array(steps["std"]) / 255
            pixels = pixels.transpose(2, 0, 1).copy()
        else:
            pixels = resized.transpose(2, 0, 1)[order].astype(np.float32, order="C")
            pixels -= mean
            pixels *= gain
        if steps["fit"] == "pad":
            pixels = np.pad(pixels, ((0, 0), (0, rows - h), (0, columns - w)))
        by_role = {
            "pixels": pixels[None],
            "resized_size": np.float32([[h, w]]),
            # Half a pixel more, or YOLO's truncated size could come out one short.
            "scale": np.float32([[fy, fx]]) if steps["fit"] == "pad" or not job["truncates"]
            else np.float32([[h / (height + 0.5), w / (width + 0.5)]]),
            "picture_size": np.int32([[height, width]]),
        }  # fmt: skip
        output = infer({name: by_role[role] for name, role in job["card"]["inputs"].items()})
        if job["card"]["task"] == "segmentation":
            labels = output[0]
            if output.ndim == 4:
                labels = labels[1] > labels[0] if len(labels) == 2 else labels.argmax(0)
            return cv2.resize(
                labels.astype(np.uint8), (width, height), None, 0, 0, cv2.INTER_NEAREST
            )
        return np.argsort(-output[0])[:1] if job["card"]["task"] == "classification" else output

    return run


def paddle_inference(job: Job) -> Run:
    from paddle import inference

    config = inference.Config(job["graph"], job["weights"])
    config.enable_onednn()
    config.set_cpu_math_library_num_threads(CORES)
    config.disable_glog_info()
    predictor = inference.create_predictor(config)

    def infer(inputs: dict[str, Any]) -> Any:
        for name, value in inputs.items():
            predictor.get_input_handle(name).copy_from_cpu(value)
        predictor.run()
        return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()

    return with_numpy(job, infer)


def onnx_runtime(job: Job) -> Run:
    if job["graph"].endswith(".onnx"):
        return in_onnx_runtime(job, job["graph"])
    path = Path(job["scratch"], "paddle2onnx.onnx")
    convert = "import paddle2onnx, sys; paddle2onnx.export(*sys.argv[1:], opset_version=13)"
    subprocess.run(
        [job["peers_python"], "-c", convert, job["graph"], job["weights"], path], check=True
    )
    return in_onnx_runtime(job, path)


def in_onnx_runtime(job: Job, path: str | Path) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    session = onnxruntime.InferenceSession(path, options)
    return with_numpy(job, lambda inputs: session.run(None, inputs)[0])


def openvino_request(job: Job, model: Any) -> Any:
    from deploy.backend.openvino_api import core

    config = {"PERFORMANCE_HINT": "LATENCY"}
    config |= {"INFERENCE_PRECISION_HINT": job["precision"]} if job["precision"] else {}
    return core().compile_model(model, "CPU", config).create_infer_request()


def openvino_reader(job: Job) -> Run:
    from deploy.backend.openvino_api import core

    model, size = core().read_model(job["graph"]), job["card"]["preprocess"].get("size", (-1, -1))
    roles = job["card"]["inputs"]
    model.reshape({name: [1, 3, *size] if roles[name] == "pixels" else [1, 2] for name in roles})
    request = openvino_request(job, model)
    return with_numpy(job, lambda x: request.infer(x, share_inputs=True, share_outputs=True)[0])


def bare_graph(path: str | Path) -> Any:
    """The static network alone, with float input, as OpenVINO would run it untuned."""
    from deploy.backend.graph.editing import extract
    from deploy.backend.model_file import ModelFile

    file = ModelFile(path)
    return extract(file.graph(), file.card.stages[0].inputs, file.card.stages[0].outputs)


def bare_network(job: Job) -> Run:
    request = openvino_request(job, bare_graph(job["onnx"]))
    with_numpy(job | {"card": job["card"] | {"task": "detection"}}, lambda inputs: request.infer(
        [inputs[port.any_name] for port in request.model_inputs]
    ))(cv2.imread(job["picture"]))  # fmt: skip
    return lambda _: request.infer(share_outputs=True) and None


def fastdeploy(job: Job) -> Run:
    if job["precision"] == "f32":  # it has no setting for that, and would take bf16 where it can
        os.environ.setdefault("ONEDNN_MAX_CPU_ISA", "AVX512_CORE_VNNI")
    import fastdeploy as fd

    option = fd.RuntimeOption()
    option.use_openvino_backend()
    option.set_cpu_thread_num(CORES)
    if job["card"]["task"] != "detection":
        raise SystemExit("only its detectors are set up here")
    config = str(Path(job["graph"]).with_name("infer_cfg.yml"))
    model = fd.vision.detection.PaddleDetectionModel(job["graph"], job["weights"], config, option)
    return model.predict


def without_decoding(job: Job, infer: Callable[[Any], Any]) -> Run:
    """For a runtime that takes the network alone, which spares it a detector's last steps."""
    (name,) = (name for name, role in job["card"]["inputs"].items() if role == "pixels")
    run = with_numpy(job, lambda inputs: infer(inputs[name]))
    if job["card"]["task"] != "detection":
        return run
    return lambda picture: [run(picture), None][1]


def ncnn_network(job: Job, name: str = "network.ncnn") -> Run:
    import ncnn
    from ncnn_int8 import quantise

    folder = Path(job["network"]).parent
    if not (folder / "network.ncnn.bin").exists():
        converter = Path(ncnn.__file__).parents[1] / "pnnx/pnnx"
        subprocess.run([converter, job["network"], "fp16=0"], check=True, cwd=folder)
    if not (folder / f"{name}.param").exists():
        quantise(folder / "network.ncnn", folder / name)
    net = ncnn.Net()
    net.opt.num_threads = CORES
    net.opt.use_bf16_storage = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    if net.load_param(f"{folder}/{name}.param") or net.load_model(f"{folder}/{name}.bin"):
        raise SystemExit("ncnn lacks one of its layers")

    def infer(pixels: Any) -> Any:
        with net.create_extractor() as extractor:
            extractor.input(net.input_names()[0], ncnn.Mat(pixels[0]))
            outputs = [extractor.extract(name) for name in net.output_names()]
        if any(failed for failed, _ in outputs):
            raise SystemExit("ncnn fails on it")
        return np.array(outputs[0][1])[None]

    return without_decoding(job, infer)


def mnn_network(job: Job) -> Run:
    import MNN

    path = Path(job["network"]).with_suffix(".mnn")
    # Not by its own command, which reports usage.
    convert = [sys.executable, "-c", "import _tools, sys; _tools.mnnconvert(sys.argv)"]
    if not path.exists():
        subprocess.run(
            [*convert, "-f", "ONNX", "--modelFile", job["network"], "--MNNModel", path], check=True
        )
    interpreter = MNN.Interpreter(str(path))
    session = interpreter.createSession({"numThread": CORES, "precision": "high"})

    def infer(pixels: Any) -> Any:
        layout = MNN.Halide_Type_Float, pixels, MNN.Tensor_DimensionType_Caffe
        interpreter.getSessionInput(session).copyFrom(MNN.Tensor(pixels.shape, *layout))
        if interpreter.runSession(session):
            raise SystemExit("MNN fails on it")
        output = next(iter(interpreter.getSessionOutputAll(session).values()))
        host = MNN.Tensor(output.getShape(), output.getDataType(), MNN.Tensor_DimensionType_Caffe)
        output.copyToHostTensor(host)
        return host.getNumpyData().copy()

    return without_decoding(job, infer)


def product(job: Job, path: str = "onnx", **options: Any) -> Run:
    import deploy

    least = 0 if job["card"]["task"] == "detection" else None
    return deploy.load(job[path], "CPU", least, job["precision"], **options).predict


def without_kernels(job: Job) -> Run:
    os.environ.update(DEPLOY_KERNELS="off", DEPLOY_CACHE=f"{os.environ['DEPLOY_CACHE']}-without")
    if not Path(os.environ["DEPLOY_CACHE"]).exists():  # its first load, whose peak is another
        load = "import deploy, sys; deploy.load(sys.argv[1], 'CPU', None, sys.argv[2] or None)"
        subprocess.run(
            [sys.executable, "-c", load, job["onnx"], job["precision"] or ""], check=True
        )
    return product(job)


ROUTES: dict[str, Callable[[Job], Run]] = {
    "deploy, untuned": lambda job: product(job, tune=False),
    "deploy": product,
    "deploy, no kernels": without_kernels,
    "deploy, reduced decode": lambda job: product(job, reduced_decode=True),
    "deploy, fixed size": lambda job: product(job, "fixed"),
    "deploy, INT8": lambda job: product(job, "int8"),
    "deploy, INT8, untuned": lambda job: product(job, "int8", tune=False),
    "deploy, latency": lambda job: product(job, hint="latency"),
    "deploy, throughput": lambda job: product(job, hint="throughput"),
    "bare network": bare_network,
    "reader, plain NumPy": lambda job: openvino_reader(job | {"plain_numpy": True}),
    "reader, best NumPy": openvino_reader,
    "FastDeploy": fastdeploy,
    "paddle2onnx, ONNX Runtime": onnx_runtime,
    "our file, ONNX Runtime": lambda job: in_onnx_runtime(job, job["onnx"]),
    "Paddle Inference, oneDNN": paddle_inference,
    "ncnn": ncnn_network,
    "ncnn, INT8": lambda job: ncnn_network(job, "int8"),
    "MNN": mnn_network,
}
APART = ("FastDeploy", "ncnn", "ncnn, INT8", "MNN")
# oneDNN's variable does not hold these to AVX2.
ALWAYS_WIDEST = ("paddle2onnx, ONNX Runtime", "our file, ONNX Runtime", *APART[1:])
NEED_ONE_SIZE = ("bare network", "deploy, fixed size", *APART[1:])


def is_peer(route: str) -> bool:
    return not route.startswith(("deploy", "bare"))


def from_file(run: Run, route: str, file: str | list[str]) -> Any:
    """As its user would write it. Of a clip or a list, the last result."""
    is_list = isinstance(file, list)
    is_clip = isinstance(file, str) and file.endswith(".mp4")
    if route.startswith("deploy"):
        return deque(run.__self__.stream(file), 1)[0] if is_list or is_clip else run(file)
    if is_list:
        return deque((from_file(run, route, each) for each in file), 1)[0]
    if not is_clip:
        return run(cv2.imread(file))
    capture, result = cv2.VideoCapture(file), None
    while (frame := capture.read()[1]) is not None:
        result = run(frame)
    return result


def as_array(result: Any) -> Any:
    if hasattr(result, "tensors"):
        return next(iter(result.tensors.values()))
    if hasattr(result, "label_ids"):
        return np.column_stack([result.label_ids, result.scores, result.boxes])
    if hasattr(result, "xyxy"):
        return np.column_stack([result.class_id, result.confidence, result.xyxy])
    return result.class_id[:1] if hasattr(result, "class_id") else getattr(result, "mask", result)


def _loaded(job: Job, route: str) -> Callable[[Any], Any]:
    picture, run = cv2.imread(job["picture"]), ROUTES[route](job)
    run(picture)
    return lambda file: from_file(run, route, file) if file else run(picture)


if __name__ == "__main__":
    serve(
        partial(_loaded, json.loads(Path(sys.argv[1]).read_text()), sys.argv[2]),
        lambda result: None if result is None else as_array(result).tolist(),
    )
