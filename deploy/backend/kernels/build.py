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

from deploy.backend.kernels import abi
from deploy.support import cores
from deploy.support.files import digest
from deploy.support.memory import spare_bytes

SOURCE = Path(__file__).with_name("source")
_FLAGS = ("-std=c++17", "-O2", "-ffp-contract=fast", "-fPIC", "-fvisibility=hidden")
# OpenVINO's library has the release in its name. A wheel's operator looks beside itself for this.
ANY_RELEASE = "libopenvino-any.so"
_BYTES_PER_COMPILER = 450e6
_MOST_SECONDS = 600


class InstructionSet(NamedTuple):
    name: str
    features: tuple[str, ...]  # as both Linux and the compiler spell them
    # As kLanes and kPanel in source/layers.hpp.
    lanes: int
    panel: int


AVX512 = InstructionSet("avx512", ("avx512f", "avx512bw", "avx2", "fma"), lanes=16, panel=64)
AVX2 = InstructionSet("avx2", ("avx2", "fma"), lanes=8, panel=16)
INSTRUCTION_SETS = (AVX512, AVX2)


class Operator(NamedTuple):
    """The library through which OpenVINO calls the kernels."""

    name: str = "operator"
    old_strings: bool | None = None  # if given, it is not tied to the installed release


OPERATOR = Operator()
Part = InstructionSet | Operator
PARTS: tuple[Part, ...] = (*INSTRUCTION_SETS, OPERATOR)


def usable() -> list[InstructionSet]:
    """The widest first. The variable that holds OpenVINO's own kernels back holds these too."""
    most = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper()
    allowed = [] if most in ("SSE41", "AVX") else [AVX2] if "AVX2" in most else INSTRUCTION_SETS
    return [each for each in allowed if _features().issuperset(each.features)]


def has_amx() -> bool:
    """OpenVINO then multiplies bytes several times as fast as the kernels can."""
    most = os.environ.get("ONEDNN_MAX_CPU_ISA", "ALL").upper()
    return "amx_int8" in _features() and ("AMX" in most or most in ("ALL", "DEFAULT"))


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
    """The kernels fit any OpenVINO. `OPERATOR` fits one release, in one of its builds."""
    headers = SOURCE.glob("interface.hpp" if isinstance(part, Operator) else "*.hpp")
    releases = openvino().parent.glob("openvino-*.dist-info")
    ties = [path.name for path in (*libraries_of(part), *releases)] if part == OPERATOR else []
    return digest([*_sources(part), *sorted(headers)], _flags(part), ties)


def compiler() -> list[str]:
    named = shlex.split(os.environ.get("CXX", ""))
    for name, *arguments in [named] if named else [["c++"], ["g++"], ["clang++"]]:
        if path := shutil.which(name):
            return [path, *arguments]
    remedy = f"CXX names {named[0]}" if named else "on Debian or Ubuntu: apt install g++"
    raise BuildError(f"no C++ compiler was found ({remedy})")


def build(part: Part, library: Path, more_flags: Sequence[str] = ()) -> None:
    """It leaves object files beside the library."""
    if not (libraries_of(part) and (headers := openvino() / "include").is_dir()):
        raise BuildError("this OpenVINO has no headers, as the one from pip has")
    if not (at_once := int(min(spare_bytes() / _BYTES_PER_COMPILER, cores.usable()))):
        raise MemoryError
    command = [*compiler(), *_flags(part), *more_flags]

    def compiled(source: Path) -> Path:
        made = library.with_name(f"{source.stem}.o")
        _run([*command, "-isystem", headers, "-c", source, "-o", made])
        return made

    # The longest first, so that no core is left with one at the end.
    sources = sorted(_sources(part), key=lambda path: -path.stat().st_size)
    with ThreadPoolExecutor(at_once) as pool:
        objects = list(pool.map(compiled, sources))
    libraries: list[str | Path] = [*libraries_of(part)]
    if isinstance(part, Operator) and part != OPERATOR:
        empty = library.with_name(ANY_RELEASE)
        _run([*command, "-shared", f"-Wl,-soname,{ANY_RELEASE}", "-xc++", os.devnull, "-o", empty])
        libraries = ["-Wl,--no-as-needed,-rpath,$ORIGIN", empty]
    _run([*command, "-shared", *objects, *libraries, "-o", library])


def openvino() -> Path:
    if not ((spec := find_spec("openvino")) and spec.origin):
        raise BuildError("OpenVINO is not installed")
    return Path(spec.origin).parent


def _sources(part: Part) -> list[Path]:
    if isinstance(part, Operator):
        return [SOURCE / "operator.cpp", SOURCE / "old_systems.cpp"]
    return [path for path in sorted(SOURCE.glob("*.cpp")) if path.stem != "operator"]


def _flags(part: Part) -> list[str]:
    if isinstance(part, InstructionSet):
        return [*_FLAGS, *(f"-m{feature}" for feature in part.features)]
    is_old = abi.has_old_strings(openvino()) if part == OPERATOR else part.old_strings
    return [*_FLAGS, f"-D_GLIBCXX_USE_CXX11_ABI={int(not is_old)}"]


def libraries_of(part: Part) -> list[Path]:
    """The kernels use only the threads that OpenVINO brings."""
    name = "openvino" if isinstance(part, Operator) else "tbb"
    return sorted(openvino().glob(f"libs/lib{name}.so*"))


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
