"""`deploy benchmark`."""

import json
from pathlib import Path
from typing import Annotated, Any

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

    On a CPU in f32, a YOLO's box decoding counts as inference. `--device all` gives a row for each
    device and precision, with its gain over the CPU in f32 and how far their answers agree.

    Example: deploy benchmark yolov3.onnx --device all --image street.jpg
    """
    from deploy.evaluation.benchmark import benchmark, benchmark_all

    options = {"threshold": threshold, "threads": threads, "tune": tune, "bits": bits}
    if device.strip().lower() == "all":
        reports = list(benchmark_all(model, image, seconds, hint, precision, **options))
        (_print_json if as_json else _print_all)(reports)
    else:
        report = benchmark(
            model, image, seconds, hint, device=device, precision=precision, **options
        )
        (_print_json if as_json else _print_one)(report)


def _print_json(reports: object) -> None:
    print(json.dumps(reports, ensure_ascii=False))


def _print_all(reports: list[dict[str, Any]]) -> None:
    rows: list[list[object]] = [
        ["device", "precision", "median ms", "pictures/s", "speed-up", "agreement"]
    ]
    for report in reports:
        figures: list[object] = [None] * 4
        if "error" not in report:
            median = report["latency_ms"]["total"]["median"]
            speedup = report["speedup"] and f"{report['speedup']:.2f}×"
            agreement = f"{report['agreement']:.1%}"
            figures = [f"{median:.2f}", report["throughput_fps"], speedup, agreement]
        rows.append([report["device"], report["precision"], *figures])
    print_table(rows)
    if size := next((x["input_size"] for x in reports if "error" not in x), None):
        print("\nThe input was {}×{} (height × width).".format(*size))
    for report in reports:
        if "error" in report:
            print(f"\n{report['error']}")


def _print_one(report: dict[str, Any]) -> None:
    print("{device} ({device_name}) in {precision}. Tuning: {tuning}.\n".format(**report))
    rows = [
        [name, f"{ms['median']:.2f}", f"{ms['p99']:.2f}"]
        for name, ms in report["latency_ms"].items()
    ]
    print_table([["stage", "median ms", "p99 ms"], *rows])
    print(
        "\ninput size   {input_size[0]}×{input_size[1]} (height × width)\n"
        "throughput   {throughput_fps} pictures per second\n"
        "load time    {load_seconds} s\n"
        "peak memory  {peak_memory_mb} MB".format(**report)
    )
