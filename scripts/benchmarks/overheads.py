"""What surrounds the network: exporting, and starting a process."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from routes import Job, bare_graph

from deploy.backend.kernels import library
from deploy.backend.openvino_api import ov

MINIMAL_SCRIPT = """
import sys, cv2, numpy, openvino
core = openvino.Core()
core.set_property({"CACHE_DIR": sys.argv[1]})
network = core.compile_model(sys.argv[2], "CPU")
size = tuple(network.input().shape)[:1:-1]
network(cv2.resize(cv2.imread(sys.argv[3]), size).transpose(2, 0, 1)[None].astype(numpy.float32))
"""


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


def startup(job: Job, runs: int) -> None:
    """Export, first load and warm start, each as a whole process."""
    scratch, command = Path(job["scratch"]), [sys.executable, "-m", "deploy"]
    size = "x".join(map(str, job["card"]["preprocess"]["size"]))
    predict = [*command, "predict", job["onnx"], job["picture"]]
    predict += ["--precision", job["precision"]] if job["precision"] else []
    ov.save_model(bare_graph(job["onnx"]), scratch / "bare.xml", compress_to_fp16=False)
    minimal = [
        sys.executable,
        "-c",
        MINIMAL_SCRIPT,
        scratch / "ov",
        scratch / "bare.xml",
        job["picture"],
    ]

    library.load()  # as an installation has them built
    commands = {
        "export": [*command, "export", job["graph"], "-o", scratch / "again.onnx", "--size", size],
        "first predict": predict,
        "first predict, untuned": [*predict, "--no-tune"],
        "warm predict": predict,
        "warm predict, untuned": [*predict, "--no-tune"],
        "warm minimal script": minimal,
        "--help": [*command, "--help"],
    }
    measured(minimal)  # fills OpenVINO's own cache
    rounds = [
        [
            measured(each, DEPLOY_CACHE=f"{scratch}/{run}-{'untuned' in name}")
            for name, each in commands.items()
        ]
        for run in range(runs)
    ]
    seconds, megabytes = np.transpose(rounds)
    for name, times, peaks in zip(commands, seconds, megabytes, strict=True):
        print(f"  {name:27}{_with_range(times)} s {np.median(peaks):7.0f} MB")
    print(f"  {'first, against untuned':27}{_with_range(seconds[1] / seconds[2])}")


def _with_range(values: np.ndarray) -> str:
    return f"{np.median(values):7.2f} ({values.min():.2f} to {values.max():.2f})"
