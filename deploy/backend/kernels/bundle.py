"""The libraries that a wheel carries built: making them, and finding one that fits."""

import ctypes
import json
import tempfile
from contextlib import suppress
from pathlib import Path

from deploy.backend.kernels import abi, build
from deploy.backend.kernels.build import INSTRUCTION_SETS, OPERATOR, Operator, Part

FOLDER = Path(__file__).with_name("built")
_LAYOUT = "layout.json"
_OPERATORS = {
    False: Operator("operator-new-strings", old_strings=False),
    True: Operator("operator-old-strings", old_strings=True),
}


def make(folder: Path) -> None:
    parts: list[Part] = [*INSTRUCTION_SETS, *_OPERATORS.values()]
    for part in parts:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            build.build(part, library := Path(scratch, _name(part)), ["-s"])
            library.rename(folder / library.name)
    (folder / _LAYOUT).write_text(json.dumps(abi.layout(build.openvino()), indent=1))


def find(part: Part) -> Path | None:
    """A library that fits the installed OpenVINO and has been seen to load, if there is one."""
    with suppress(OSError):
        if part == OPERATOR:
            return _operator()
        ctypes.CDLL(str(path := FOLDER / _name(part)))
        return path
    return None


def _operator() -> Path | None:
    built, openvino = json.loads((FOLDER / _LAYOUT).read_text()), build.openvino()
    if not abi.fits(built, abi.layout(openvino)):
        return None
    path = FOLDER / _name(_OPERATORS[abi.has_old_strings(openvino)])
    # Two links bring it together with OpenVINO's library, and it stays loaded once they are gone.
    for parent in ("/dev/shm", None):  # a read-only container has only the first
        with suppress(OSError, IndexError), tempfile.TemporaryDirectory(dir=parent) as folder:
            Path(folder, build.ANY_RELEASE).symlink_to(build.libraries_of(OPERATOR)[0])
            (link := Path(folder, path.name)).symlink_to(path)
            ctypes.CDLL(str(link))
            return path
    return None


def _name(part: Part) -> str:
    return f"{build.version(part)}-{part.name}.so"
