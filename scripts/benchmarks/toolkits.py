"""A whole toolkit, from a file to its answer: toolkits.py ROUTE FILE...

The peers have a Python of their own, without this package.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from report import print_table
from turns import Entry, ask, serve, take_turns

Run = Callable[[str], Any]
ROOT = Path(__file__).parents[2]


def product(detector: str, recogniser: str | None = None) -> Run:
    import deploy

    if recogniser is None:
        predictor = deploy.Detector(detector, "CPU", 0.25, "f32")
        return lambda file: len(predictor.predict(file))
    reader = deploy.TextReader(detector, recogniser, device="CPU", precision="f32")
    return lambda file: reader.predict(file).text


def rapidocr(engine: str, detector: str, recogniser: str, dictionary: str) -> Run:
    """With PaddleOCR 3's limits and thresholds, so that it reads the same lines."""
    from rapidocr import EngineType, RapidOCR

    settings = {
        "Global": {"use_cls": False, "max_side_len": 4000, "log_level": "error"},
        "Det": {
            "engine_type": EngineType(engine), "model_path": detector, "limit_side_len": 64,
            "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225], "box_thresh": 0.6,
            "unclip_ratio": 1.5, "use_dilation": False,
        },
        "Rec": {
            "engine_type": EngineType(engine), "model_path": recogniser,
            "rec_keys_path": dictionary,
        },
        "EngineConfig.onnxruntime": {"intra_op_num_threads": len(os.sched_getaffinity(0))},
    }  # fmt: skip
    read = RapidOCR(params={f"{a}.{b}": x for a, own in settings.items() for b, x in own.items()})
    return lambda file: read(file).txts or []


def ultralytics(folder: str) -> Run:
    from ultralytics_side import opened

    model = opened(folder, "detect")
    return lambda file: len(model.predict(file)[0])


ROUTES: dict[str, Callable[..., Run]] = {
    "deploy": product,
    "Ultralytics, OpenVINO": ultralytics,
    "RapidOCR, ONNX Runtime": partial(rapidocr, "onnxruntime"),
    "RapidOCR, OpenVINO": partial(rapidocr, "openvino"),
}


def environment(name: str, *packages: str) -> Path:
    """The Python of a virtual environment that has these."""
    python = ROOT / f".venv-{name}/bin/python"
    uv = [sys.executable, "-m", "uv", "--quiet"]
    if not python.exists():
        subprocess.run([*uv, "venv", "--python", sys.executable, python.parents[1]], check=True)
    subprocess.run([*uv, "pip", "install", "--python", python, *packages], check=True)
    return python


@contextmanager
def started(routes: dict[str, Sequence[Any]]) -> Iterator[dict[str, Any]]:
    """`routes` has, for each name, its Python and then its files."""
    with ExitStack() as stack:
        workers = {}
        for name, (python, *files) in routes.items():
            pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            command = [python, __file__, name, *files]
            workers[name] = worker = stack.enter_context(subprocess.Popen(command, **pipes))
            if not worker.stdout.readline():
                sys.exit(f"{name} did not start")
        yield workers


def race(
    routes: dict[str, Sequence[Any]],
    file: Path,
    runs: int,
    check: Callable[[Any], str],
    least_rounds: int,
) -> None:
    """Each run has new processes."""
    entries = []
    for _ in range(runs):
        with started(routes) as workers:
            replies = {name: ask(worker, str(file), 0) for name, worker in workers.items()}
            times = take_turns(workers, str(file), least_rounds)  # now that each is warm
        entries.append(
            {
                name: Entry(float(np.median(times[name])), x["peak"], check(x["answer"]))
                for name, x in replies.items()
            }
        )
    print_table(entries)


if __name__ == "__main__":
    # The peers would take bf16 where the CPU has it.
    os.environ.setdefault("ONEDNN_MAX_CPU_ISA", "AVX512_CORE_VNNI")
    serve(partial(ROUTES[sys.argv[1]], *sys.argv[2:]), lambda answer: answer)
