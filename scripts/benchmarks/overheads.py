"""What surrounds the network: streaming a folder, starting a process, and exporting."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from routes import Job, bare_graph

import deploy
from deploy.backend.openvino_api import core, ov
from deploy.evaluation.benchmark import interleaved_seconds

MINIMAL_SCRIPT = """
import sys, cv2, numpy, openvino
core = openvino.Core()
core.set_property({"CACHE_DIR": sys.argv[1]})
network = core.compile_model(sys.argv[2], "CPU")
size = tuple(network.input().shape)[:1:-1]
network(cv2.resize(cv2.imread(sys.argv[3]), size).transpose(2, 0, 1)[None].astype(numpy.float32))
"""


def stream(job: Job, folder: Path) -> None:
    """Pictures a second from a folder, against the bare network on all its streams."""
    pictures = sorted(folder.glob("*.jpg"))
    predictor = deploy.load(job["onnx"], "CPU", precision=job["precision"], hint="throughput")
    config = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_PRECISION_HINT": predictor.precision}
    queue = ov.AsyncInferQueue(core().compile_model(bare_graph(job["onnx"]), "CPU", config))
    for request in queue:
        request.input_tensors[0].data[:] = np.random.default_rng(0).random(
            request.input_tensors[0].data.shape
        )

    def bare() -> None:
        for _ in pictures:
            queue.start_async()
        queue.wait_all()

    start = time.perf_counter()
    predictor.predict(pictures[:8])
    pictures = pictures[: max(8, int(16 / (time.perf_counter() - start)))]
    ours, theirs = interleaved_seconds([lambda: list(predictor.stream(pictures)), bare], seconds=10)
    count = len(pictures)
    print(
        f"  a folder streams at {count / ours:.1f}/s, "
        f"the bare network at {count / theirs:.1f}/s: {theirs / ours:.0%}"
    )


def measured(command: list[Any], **variables: str) -> tuple[float, float]:
    """A whole process's seconds and peak megabytes."""
    # Started by a small process, since a child's peak counts the parent that it was forked from.
    wrapper = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss;"
        "print(time.perf_counter() - start, peak * 1024e-6)"
    )
    variables["PYTHONDONTWRITEBYTECODE"] = ""  # an installed package has its bytecode
    output = subprocess.check_output(
        [sys.executable, "-c", wrapper, *command], env=os.environ | variables
    )
    seconds, megabytes = map(float, output.split())
    return seconds, megabytes


def startup(job: Job) -> None:
    """Export, first load and warm start, each as a whole process."""
    scratch, command = Path(job["scratch"]), [sys.executable, "-m", "deploy"]
    size = "x".join(map(str, job["card"]["preprocess"]["size"]))
    predict = [*command, "predict", job["onnx"], job["picture"]]
    predict += ["--precision", job["precision"]] if job["precision"] else []
    cache = {"DEPLOY_CACHE": str(scratch / "cold"), "DEPLOY_KERNELS": ""}
    ov.save_model(bare_graph(job["onnx"]), scratch / "bare.xml", compress_to_fp16=False)
    minimal = [
        sys.executable,
        "-c",
        MINIMAL_SCRIPT,
        scratch / "ov",
        scratch / "bare.xml",
        job["picture"],
    ]

    once = {
        "export": measured(
            [*command, "export", job["graph"], "-o", scratch / "again.onnx", "--size", size]
        ),
        "first predict, with build": measured(predict, **cache),
    }
    warm = {
        "warm predict": predict,
        "warm predict, untuned": [*predict, "--no-tune"],
        "warm minimal script": minimal,
        "--help": [*command, "--help"],
    }
    rounds = [[measured(each, **cache) for each in warm.values()] for _ in range(6)]
    for name, (seconds, megabytes) in (
        once | dict(zip(warm, np.median(rounds[1:], axis=0), strict=True))
    ).items():
        print(f"  {name:27}{seconds:7.2f} s {megabytes:7.0f} MB")
