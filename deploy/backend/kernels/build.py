"""Compile the kernels for an instruction set, and the operator for a release of OpenVINO."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from deploy.support import cores
from deploy.support.files import digest
from deploy.support.memory import spare_bytes

SOURCE = Path(__file__).with_name("source")
_FLAGS = ("-std=c++17", "-O2", "-ffp-contract=fast", "-fPIC", "-fvisibility=hidden")
_BYTES_PER_COMPILER = 450e6
_MOST_SECONDS = 600


class InstructionSet(NamedTuple):
    name: str
    features: tuple[str, ...]  # as both Linux and the compiler spell them
    # As kLanes and kPanel in source/layers.hpp.
    lanes: int
    panel: int


AVX512 = InstructionSet("avx512", ("avx512f", "avx2", "fma"), lanes=16, panel=64)
AVX2 = InstructionSet("avx2", ("avx2", "fma"), lanes=8, panel=16)
INSTRUCTION_SETS = (AVX512, AVX2)


class Operator(NamedTuple):
    """The library through which OpenVINO calls the kernels."""

    name: str = "operator"
    features: tuple[str, ...] = ()


OPERATOR = Operator()
Part = InstructionSet | Operator
PARTS: tuple[Part, ...] = (*INSTRUCTION_SETS, OPERATOR)


def usable() -> list[InstructionSet]:
    """The widest first. The variable that holds OpenVINO's own kernels back holds these too."""
    most = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper()
    allowed = [] if most in ("SSE41", "AVX") else [AVX2] if "AVX2" in most else INSTRUCTION_SETS
    return [each for each in allowed if _features().issuperset(each.features)]


@cache
def _features() -> frozenset[str]:
    text = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    return frozenset(" ".join(re.findall(r"^flags\s*:(.*)", text, re.MULTILINE)[:1]).split())


class BuildError(Exception):
    """Why there are no kernels, in words for the user."""


class SourceError(BuildError):
    """The compiler rejects the source, as it will every time. Other failures may pass."""


@cache
def version(part: Part) -> str:
    """The kernels fit any OpenVINO. The operator fits one release, in one of its builds."""
    if part != OPERATOR:
        return digest([*_sources(part), *sorted(SOURCE.glob("*.hpp"))], _FLAGS)
    releases = [path.name for path in _openvino().parent.glob("openvino-*.dist-info")]
    files = [*_sources(part), SOURCE / "interface.hpp"]
    return digest(files, _FLAGS, [path.name for path in _libraries(part)], releases, _definitions())


def compiler() -> list[str]:
    named = shlex.split(os.environ.get("CXX", ""))
    for name, *arguments in [named] if named else [["c++"], ["g++"], ["clang++"]]:
        if path := shutil.which(name):
            return [path, *arguments]
    remedy = f"CXX names {named[0]}" if named else "on Debian or Ubuntu: apt install g++"
    raise BuildError(f"no C++ compiler was found ({remedy})")


def build(part: Part, library: Path, more_flags: Sequence[str] = ()) -> None:
    """It leaves object files beside the library."""
    if not (_libraries(part) and (headers := _openvino() / "include").is_dir()):
        raise BuildError("this OpenVINO has no headers, as the one from pip has")
    if not (at_once := int(min(spare_bytes() / _BYTES_PER_COMPILER, cores.usable()))):
        raise MemoryError
    own = _definitions() if part == OPERATOR else [f"-m{x}" for x in part.features]
    command = [*compiler(), *_FLAGS, *own, *more_flags]

    def compiled(source: Path) -> Path:
        made = library.with_name(f"{source.stem}.o")
        _run([*command, "-isystem", headers, "-c", source, "-o", made])
        return made

    # The longest first, so that no core is left with one at the end.
    sources = sorted(_sources(part), key=lambda path: -path.stat().st_size)
    with ThreadPoolExecutor(at_once) as pool:
        objects = list(pool.map(compiled, sources))
    _run([*command, "-shared", *objects, *_libraries(part), "-o", library])


def _sources(part: Part) -> list[Path]:
    return [x for x in sorted(SOURCE.glob("*.cpp")) if (x.stem == "operator") == (part == OPERATOR)]


def _openvino() -> Path:
    if not ((spec := find_spec("openvino")) and spec.origin):
        raise BuildError("OpenVINO is not installed")
    return Path(spec.origin).parent


def _libraries(part: Part) -> list[Path]:
    """The kernels use only the threads that OpenVINO brings."""
    return sorted(_openvino().glob(f"libs/lib{'openvino' if part == OPERATOR else 'tbb'}.so*"))


def _definitions() -> list[str]:
    """Some of OpenVINO's wheels use the old layout of std::string."""
    texts = (path.read_text() for path in _openvino().glob("cmake/OpenVINOTargets.cmake"))
    return [f"-D{x}" for text in texts for x in re.findall(r"_GLIBCXX_USE_CXX11_ABI=\d", text)[:1]]


def _run(command: list[str | Path]) -> None:
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_MOST_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BuildError(f"{command[0]} did not run: {error}") from error
    if done.returncode:
        lines = done.stderr.splitlines()
        telling = [line for line in lines if "error" in line] or lines or [f"{done.returncode}"]
        kind = SourceError if re.search(r":\d+:\d+: error: ", done.stderr) else BuildError
        raise kind(f"{command[0]} failed: {telling[0][-300:]}")
