"""`deploy benchmark`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from deploy.cli.options import (
    Bits,
    Device,
    Hint,
    Json,
    Model,
    Precision,
    Threads,
    Threshold,
    Tune,
    print_table,
)


def benchmark(
    model: Model,
    image: Annotated[
        Path | None, Option(metavar="FILE", help="The picture to run. Default: a bundled one.")
    ] = None,
    seconds: Annotated[
        float, Option(metavar="S", min=0, help="How long to measure each part.")
    ] = 3,
    as_json: Json = False,
    device: Device = "AUTO",
    threshold: Threshold = None,
    precision: Precision = None,
    hint: Hint = None,
    threads: Threads = None,
    tune: Tune = True,
    bits: Bits = None,
) -> None:
    """Measure latency by stage, throughput, load time and peak memory.

    On a CPU in f32, a YOLO's box decoding counts as inference.

    Example: deploy benchmark yolov3.onnx --json
    """
    from deploy.tools.benchmark import benchmark

    report = benchmark(
        model,
        image,
        seconds,
        hint,
        device=device,
        threshold=threshold,
        precision=precision,
        threads=threads,
        tune=tune,
        bits=bits,
    )
    if as_json:
        print(json.dumps(report, ensure_ascii=False))
        return
    print("{device} ({device_name}) in {precision}. Tuning: {tuning}.\n".format(**report))
    rows = [
        [name, f"{ms['median']:.2f}", f"{ms['p99']:.2f}"]
        for name, ms in report["latency_ms"].items()
    ]
    print_table([["stage", "median ms", "p99 ms"], *rows])
    print(
        "\nthroughput   {throughput_fps} pictures a second\n"
        "load time    {load_seconds} s\n"
        "peak memory  {peak_memory_mb} MB".format(**report)
    )
