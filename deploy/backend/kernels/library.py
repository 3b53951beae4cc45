"""Find the kernels' library, or build it once, and load it into OpenVINO."""

import logging
import os
import threading
from dataclasses import dataclass
from pathlib import Path

from deploy.backend.cache import is_whole
from deploy.backend.kernels import build
from deploy.backend.kernels.build import BuildError, InstructionSet, SourceError
from deploy.backend.openvino_api import NodeFactory, cause_of, core
from deploy.errors import DeployError
from deploy.support.atomic import atomic_write
from deploy.support.files import cache_folder, digest

log = logging.getLogger(__name__)

TURNED_OFF = "DEPLOY_KERNELS is off"

_lock = threading.Lock()
_loaded: dict[InstructionSet, "Library"] = {}


@dataclass(frozen=True)
class Library:
    instructions: InstructionSet
    factory: NodeFactory


def identity() -> object:
    """For the keys of whatever the kernels may have gone into."""
    return build.version(), build.usable()[:1]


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
            path = built(wanted, folder).absolute()
            core().add_extension(str(path))
            (factory := NodeFactory()).add_extension(path)
            _loaded[wanted] = Library(wanted, factory)
        return _loaded[wanted]
    except MemoryError:
        return "too little memory is free to build them"
    except (BuildError, DeployError, OSError, RuntimeError) as error:
        return cause_of(error)


def built(wanted: InstructionSet, folder: Path) -> Path:
    """A library that is known to be whole, since loading a cut one kills the process."""
    path = folder / f"{build.version()}-{wanted.name}.so"
    if is_whole(path):
        return path

    # A compiler that is too old would cost its seconds again at every start.
    compiler = build.compiler()
    failure = folder / f"{digest([Path(compiler[0])], compiler, path.name)}.rejected"
    if failure.is_file():
        raise BuildError(f"{failure.read_text(errors='replace')} (delete {failure} to try again)")
    try:
        with atomic_write(path) as temporary:
            log.warning("Building the CPU kernels, once.")
            build.build(wanted, temporary)
            checksum = digest([temporary])
    except SourceError as error:
        failure.write_text(str(error))
        raise
    with atomic_write(path.with_suffix(".sum")) as temporary:
        temporary.write_text(checksum)
    return path
