"""Find the kernels' libraries, or build them once, and load them into OpenVINO."""

import ctypes
import logging
import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from deploy.backend.cache import is_whole
from deploy.backend.kernels import build, bundle
from deploy.backend.kernels.build import OPERATOR, BuildError, InstructionSet, Part, SourceError
from deploy.backend.openvino_api import NodeFactory, Value, cause_of, core, ov
from deploy.errors import DeployError
from deploy.support.atomic import atomic_write
from deploy.support.files import cache_folder, digest

log = logging.getLogger(__name__)

TURNED_OFF = "DEPLOY_KERNELS is off"
_TYPE_NAME = "DeployKernel"

_lock = threading.Lock()
_loaded: dict[InstructionSet, "Library"] = {}


@dataclass(frozen=True)
class Library:
    instructions: InstructionSet
    factory: NodeFactory

    @classmethod
    def of(cls, instructions: InstructionSet, kernels: Path, operator: Path) -> "Library":
        """Loads the two files, for as long as the process lives."""
        core().add_extension(str(operator.absolute()))
        (factory := NodeFactory()).add_extension(operator.absolute())
        table = ctypes.CDLL(str(kernels.absolute())).deploy_kernels
        table.restype = ctypes.c_void_p
        ctypes.CDLL(str(operator.absolute())).deploy_offer(ctypes.c_void_p(table()))
        return cls(instructions, factory)

    def node(self, kernel: str, inputs: Sequence[Value], settings: Mapping[str, object]) -> ov.Node:
        """`kernel` is a name in source/kernels.cpp. It takes every one of its settings."""
        text = " ".join(f"{name}={value}" for name, value in settings.items())
        attributes = {"instructions": self.instructions.name, "kernel": kernel, "settings": text}
        return self.factory.create(_TYPE_NAME, list(inputs), attributes)


def kernel_of(node: ov.Node) -> str | None:
    """Such as "Winograd", or None for one of OpenVINO's own operators."""
    return node.get_attributes()["kernel"] if node.get_type_name() == _TYPE_NAME else None


def identity() -> object:
    """For the keys of whatever the kernels may have gone into."""
    return [(each, build.version(each), build.version(OPERATOR)) for each in build.usable()[:1]]


def load(wanted: InstructionSet | None = None) -> Library | str:
    """The library, by default the widest, or else why there is none."""
    chosen = os.environ.get("DEPLOY_KERNELS")
    if chosen == "off":
        return TURNED_OFF
    if not (usable := build.usable()):
        return "they need Linux, on a CPU with AVX2"
    with _lock:
        return _load(wanted or usable[0], Path(chosen) if chosen else cache_folder())


def _load(wanted: InstructionSet, folder: Path) -> Library | str:
    try:
        if wanted not in _loaded:
            files = (bundle.find(part) or built(part, folder) for part in (wanted, OPERATOR))
            _loaded[wanted] = Library.of(wanted, *files)
        return _loaded[wanted]
    except MemoryError:
        return "too little memory is free to build them"
    except (BuildError, DeployError, OSError, RuntimeError) as error:
        return cause_of(error)


def built(wanted: Part, folder: Path) -> Path:
    """A library that is known to be whole, since loading a cut one kills the process."""
    path = folder / f"{build.version(wanted)}-{wanted.name}.so"
    if is_whole(path):
        return path

    # A compiler that is too old would cost its seconds again at every start.
    compiler = build.compiler()
    failure = folder / f"{digest([Path(compiler[0])], compiler, path.name)}.rejected"
    if failure.is_file():
        raise BuildError(f"{failure.read_text(errors='replace')} (delete {failure} to try again)")
    try:
        with atomic_write(path) as temporary:
            log.warning("Building the CPU kernels (%s), once.", wanted.name)
            build.build(wanted, temporary)
            checksum = digest([temporary])
    except SourceError as error:
        failure.write_text(str(error))
        raise
    with atomic_write(path.with_suffix(".sum")) as temporary:
        temporary.write_text(checksum)
    return path
