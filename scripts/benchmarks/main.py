"""Time this package against its peers, interleaved in one run.

Each MODEL is a Paddle folder, an ONNX file or the name of a reference model. It may end in
@HEIGHTxWIDTH.
"""

import argparse
import json
import os
import re
import sys
import tarfile
import tempfile
from functools import partial
from pathlib import Path

import overheads
from chart import write_chart
from inputs import camera_files
from onnx import load as load_onnx, save as save_onnx, version_converter
from peers import race, race_streams
from report import print_table
from routes import ALWAYS_WIDEST, CORES, NEED_ONE_SIZE, ROUTES, Job

import deploy
from deploy.backend.devices.finding import full_name
from deploy.backend.model_file import ModelFile
from deploy.backend.openvino_api import core, ov
from deploy.cli.options import parse_size
from deploy.converter.paddle.folder import locate
from deploy.media.pictures.decoding import decode

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
ALWAYS_RACED = ("deploy", "deploy, untuned", "deploy, fixed size")
USUAL_MODELS = [
    "trained_yolov3_coco", "v2_yolov3_mobilenet", "v2_yolov3_darknet53", "v2_ppyolo_r18",
    "v2_ppyoloe_s", "v2_picodet_s", "v2_faster_rcnn_fpn", "trained_ppocr_cls@48x192",
    "trained_humanseg_lite", "v2_ppliteseg@512x1024",
]  # fmt: skip


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", default=USUAL_MODELS)
    parser.add_argument("--picture", type=Path, default=SHARED / "coco/val/000000000139.jpg")
    parser.add_argument("--precision", default="f32", help="or bf16")
    parser.add_argument("--int8", type=Path, help="a quantised copy of the one MODEL, to race too")
    parser.add_argument("--only", default="", help="the peers whose names match this pattern")
    parser.add_argument(
        "--runs", type=int, default=3, help="each with new processes and a new cache"
    )
    parser.add_argument("--files", action="store_true", help="also from large JPEGs and a clip")
    parser.add_argument("--sizes", action="store_true", help="a segmenter, on open sizes")
    parser.add_argument("--avx2", action="store_true", help="as on a CPU with nothing wider")
    parser.add_argument("--stream", type=int, metavar="N", help="time N of its folder, and a clip")
    parser.add_argument("--startup", action="store_true", help="time whole processes instead")
    parser.add_argument("--chart", type=Path, help="write the first three models as an SVG")
    return parser.parse_args()


def prepare(model: str, scratch: Path, asked: argparse.Namespace) -> Job:
    name, _, size = model.partition("@")
    folder = Path(name)
    if not folder.exists():
        with tarfile.open(next(SHARED.glob(f"*models/{name}.tar.xz"), name)) as archive:
            archive.extractall(scratch, filter="data")
        folder = scratch / name
    if folder.suffix == ".onnx":
        graph, weights, config = folder, None, ROOT / "scripts/benchmarks/network.yml"
    else:
        graph, weights = (files := locate(folder)).graph, files.weights
        config = None if any(folder.glob("*.y*ml")) else ROOT / "scripts/benchmarks/classifier.yml"
    fixed = parse_size(size or None)
    if asked.sizes:
        config, fixed = ROOT / "scripts/benchmarks/own_size.yml", decode(asked.picture).shape[:2]
    export = partial(deploy.export, folder, config=config)
    network = export(scratch / "network.onnx", fixed, network_only=True)
    at_one_size = export(scratch / "fixed.onnx", fixed or ModelFile(network).card.preprocess.size)
    onnx = export(scratch / "open.onnx") if asked.sizes else at_one_size
    card = json.loads(ModelFile(onnx).card.dump())
    _for_ncnn(network)
    files_of_cameras = camera_files(asked.picture, scratch) if asked.files or asked.stream else {}
    pictures = sorted(map(str, asked.picture.parent.glob("*.jpg")))
    clips = [x for x in files_of_cameras.values() if x.endswith(".mp4")] * CORES
    return {
        "inputs": {"decoded picture": None} | files_of_cameras,
        "folder": pictures if asked.sizes else [],
        "streams": asked.stream and {"a folder": pictures[: asked.stream], "a 1080p clip": clips},
        "card": card,
        "truncates": any(stage.get("heads") for stage in card["stages"]),
        "precision": asked.precision,
        **{
            key: str(path)
            for key, path in {
                "graph": graph, "weights": weights, "onnx": onnx, "int8": asked.int8,
                "picture": asked.picture, "scratch": scratch, "network": network,
                "fixed": at_one_size,
                "peers_python": ROOT / ".venv-peers/bin/python",
            }.items()
        },
    }  # fmt: skip


def _for_ncnn(network: Path) -> None:
    """Its converter reads Resize only in a later opset, and with no region."""
    model = version_converter.convert_version(load_onnx(network), 13)
    for node in model.graph.node:
        if node.op_type == "Resize":
            node.input[1] = ""
    save_onnx(model, network)


def is_raced(route: str, asked: argparse.Namespace) -> bool:
    if "INT8" in route:
        return bool(asked.int8)
    if route in ("deploy, latency", "deploy, throughput"):
        return bool(asked.stream)
    if "untuned" in route and (asked.stream or asked.sizes):
        return False
    if route == "bare network" and asked.stream:
        return False
    if "reduced" in route:
        return asked.files
    if route in NEED_ONE_SIZE and asked.sizes == (route != "deploy, fixed size"):
        return False
    if asked.avx2 and route in ALWAYS_WIDEST:
        return False
    return route in ALWAYS_RACED or bool(re.search(asked.only, route))


def compare(job: Job, names: list[str], runs: int) -> dict[str, float]:
    """Print a table for each input, and give the first one's medians."""
    races = []
    for run in range(runs):
        os.environ["DEPLOY_CACHE"] = f"{job['scratch']}/cache-{run}"
        races.append((race_streams if job["streams"] else race)(job, names))
    medians = []
    for title in races[0]:
        print(f"  {title}")
        medians.append(print_table([each[title] for each in races]))
    return medians[0]


def main() -> None:
    asked = arguments()
    if not asked.picture.is_file():
        sys.exit(f"{asked.picture} is missing. Give a Paddle folder as MODEL, and --picture.")
    default = core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
    print(f"{full_name('CPU')}, {CORES} cores, {default} by default; OpenVINO {ov.get_version()}")
    if asked.avx2:
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
    os.environ.setdefault("DEPLOY_KERNELS", str(ROOT / "build/kernels"))
    names = [name for name in ROUTES if is_raced(name, asked)]
    results = {}
    for model in asked.models:
        print(model, flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["DEPLOY_CACHE"] = f"{scratch}/cache"
            try:
                job = prepare(model, Path(scratch), asked)
            except (deploy.DeployError, OSError) as error:
                sys.exit(str(error))
            if asked.startup:
                overheads.startup(job, asked.runs)
            else:
                results[model] = compare(job, names, asked.runs)
    if asked.chart:
        write_chart(dict(list(results.items())[:3]), asked.chart)


if __name__ == "__main__":
    main()
