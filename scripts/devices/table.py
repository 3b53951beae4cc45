"""Put the reference models through the stand-ins, and print a table. Exits with 1 on a failure."""

import argparse
import logging
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from deploy.backend.model_file import ModelFile
from deploy.evaluation.inspection import write_graphs
from tests.helpers import export_reference

HERE = Path(__file__).parent
SHARED = HERE.parents[2] / "shared"
PICTURE = SHARED / "coco/val/000000000139.jpg"  # on which seeded detectors find ordinary boxes
FAILS = "FAILS"
MOST_SECONDS = 3600


@dataclass
class Model:
    folder: Path

    @property
    def file(self) -> Path:
        return self.folder / "export/model.onnx"


def run(*command: object, if_silent: str = "") -> str:
    """The last line of its output, or why it failed. All of it goes to stderr."""
    pipe, words = subprocess.PIPE, list(map(str, command))
    with subprocess.Popen(
        words, stdout=pipe, stderr=pipe, text=True, start_new_session=True
    ) as job:
        try:
            output, messages = job.communicate(timeout=MOST_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(job.pid, signal.SIGKILL)
            return f"{FAILS}: not done in {MOST_SECONDS} s"
    print(messages, end="", file=sys.stderr)
    if job.returncode < 0:
        return f"{FAILS}: the stand-in crashed"
    if job.returncode:
        lines = f"exit status {job.returncode}\n{output}{messages}".strip().splitlines()
        return f"{FAILS}: {lines[-1]}"
    return output.strip() or if_silent


def on_gpu(model: Model, precision: str) -> str:
    pictures = model.file.parent / "pictures"
    pictures.mkdir(exist_ok=True)
    shutil.copy(PICTURE, pictures)
    script = sys.executable, HERE / "on_gpu.py"
    return run(HERE / "with-gpu", *script, model.file, model.folder, pictures, precision)


def on_npu(model: Model, platform: str) -> str:
    networks = write_graphs(str(model.file), model.file.parent, "NPU", None)
    script = HERE / "windows-python", HERE / "npu_compile.py"
    return run(*script, platform, *networks, if_silent="compiles")


def on_myriad(model: Model) -> str:
    if sum(stage.kind == "device" for stage in ModelFile(model.file).card.stages) > 1:
        return "two stages"
    network = export_reference(model.folder, model.file.with_stem("network"), network_only=True)
    outcome = run(HERE / "myriad-compile", network)
    return outcome if outcome.startswith(FAILS) else "compiles"


COLUMNS: dict[str, Callable[[Model], str]] = {
    "GPU, f32": partial(on_gpu, precision="f32"),
    "GPU, f16": partial(on_gpu, precision="f16"),
    "NPU 3720": partial(on_npu, platform="3720"),
    "NPU 4000": partial(on_npu, platform="4000"),
    "Myriad X": on_myriad,
}
SET_UP = {
    "GPU": [HERE / "with-gpu", "true"],
    "NPU": [HERE / "windows-python", "-c", ""],
    "Myriad": [HERE / "myriad-compile"],
}


def row(name: str, columns: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        with tarfile.open(next(SHARED.glob(f"*models/{name}.tar.xz"))) as archive:
            archive.extractall(scratch, filter="data")
        model, cells = Model(Path(scratch, name)), []
        export_reference(model.folder, model.file)
        for column in columns:
            started = time.monotonic()
            cells.append(COLUMNS[column](model))
            seconds = time.monotonic() - started
            print(f"{name}, {column}: {cells[-1]} ({seconds:.0f} s)", file=sys.stderr, flush=True)
        return [f"`{name}`", *cells]


def main() -> None:
    parser = argparse.ArgumentParser("scripts/check-devices", description=__doc__)
    parser.add_argument("models", nargs="*", help="by name; default: all")
    parser.add_argument("--only", choices=SET_UP, action="append", help="one kind of device")
    parser.add_argument("--jobs", type=int, default=2, help="models at once")
    options = parser.parse_args()
    known = sorted(path.name.removesuffix(".tar.xz") for path in SHARED.glob("*models/*.tar.xz"))
    if not known or set(options.models) - set(known):
        parser.error(f"the models in {SHARED} are: {', '.join(known) or 'none'}")
    kinds = tuple(options.only or SET_UP)
    for kind in kinds:
        subprocess.run(SET_UP[kind], check=True, stdout=sys.stderr)

    logging.getLogger("deploy").setLevel(logging.ERROR)
    columns = [column for column in COLUMNS if column.startswith(kinds)]
    with tempfile.TemporaryDirectory() as cache, ThreadPoolExecutor(options.jobs) as pool:
        os.environ["DEPLOY_CACHE"] = cache
        rows = list(pool.map(partial(row, columns=columns), options.models or known))
    for cells in [["Model", *columns], ["---"] * (len(columns) + 1), *rows]:
        print(f"| {' | '.join(cells)} |")
    sys.exit(any(cell.startswith(FAILS) for cells in rows for cell in cells))


if __name__ == "__main__":
    main()
