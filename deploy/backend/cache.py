"""Results of slow work, kept on disk by content. A bad entry costs time, never correctness."""

import io
import logging
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryDirectory
from typing import IO

from deploy.backend.openvino_api import core, ov
from deploy.errors import DeployError
from deploy.support.atomic import atomic_write
from deploy.support.files import cache_folder, digest

log = logging.getLogger(__name__)

MOST_BYTES = 6 * 2**30
_CHECKSUM_BYTES = 4
_SUFFIXES = (".entry", ".onnx", ".so", ".sum")


@cache
def code_version() -> str:
    """Part of every key: what one version of this package stored, another never reads."""
    return digest(sorted(Path(__file__).parents[1].rglob("*.py")))


def _checksum(key: str, data: bytes | memoryview) -> bytes:
    return zlib.crc32(data, zlib.crc32(key.encode())).to_bytes(_CHECKSUM_BYTES, "little")


def fetch(key: str) -> ov.Tensor | None:
    """An entry as an OpenVINO tensor of bytes, from which a model imports without another copy."""
    path = cache_folder() / f"{key}.entry"
    try:
        with path.open("rb") as file:
            entry = ov.Tensor(
                ov.Type.u8, [max(os.fstat(file.fileno()).st_size - _CHECKSUM_BYTES, 1)]
            )
            file.readinto(entry.data)
            checksum = file.read()
    except OSError:
        return None
    mark_used(path)
    return entry if checksum == _checksum(key, entry.data) else None


def mark_used(*paths: Path) -> None:
    """What was used least recently is dropped first."""
    with suppress(OSError):
        for path in paths:
            os.utime(path)


def is_whole(path: Path) -> bool:
    """Whether a file fits the digest that is kept beside it. If so, both count as used."""
    seal = path.with_suffix(".sum")
    if path.is_file() and seal.is_file() and seal.read_bytes() == digest([path]).encode():
        mark_used(path, seal)
        return True
    return False


def fetch_text(key: str) -> str | None:
    entry = fetch(key)
    return None if entry is None else entry.data.tobytes().decode()


def store(key: str, data: bytes) -> None:
    _store(key, lambda entry: entry.write(data))


def store_network(key: str, network: ov.CompiledModel) -> None:
    _store(key, network.export_model)


def store_graph(key: str, graph: ov.Model) -> None:
    """As IR, in two entries. Unlike a compiled network, it can be given another size."""
    with suppress(OSError), TemporaryDirectory(dir=cache_folder()) as folder:
        ov.save_model(graph, Path(folder, "graph.xml"), compress_to_fp16=False)
        for part in ("xml", "bin"):
            with Path(folder, f"graph.{part}").open("rb") as file:
                _store(f"{key}-{part}", partial(copyfileobj, file))


def fetch_graph(key: str) -> ov.Model | None:
    text, weights = fetch_text(f"{key}-xml"), fetch(f"{key}-bin")
    return None if text is None or weights is None else core().read_model(text.encode(), weights)


def _store(key: str, write: Callable[[io.BytesIO], object]) -> None:
    try:
        with (
            atomic_write(cache_folder() / f"{key}.entry", is_durable=False) as temporary,
            temporary.open("w+b") as file,
        ):
            write(_Passing(file))
            file.seek(0)
            checksum = zlib.crc32(key.encode())
            while chunk := file.read(2**20):
                checksum = zlib.crc32(chunk, checksum)
            file.write(checksum.to_bytes(_CHECKSUM_BYTES, "little"))
    except DeployError as error:
        _warn_once(str(error).rpartition(": ")[2])
        return
    with suppress(OSError):
        _trim()


class _Passing(io.BytesIO):
    """OpenVINO exports only to a BytesIO. This one passes all on to a file, and holds no copy."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__()
        vars(self).update(write=file.write, seek=file.seek, tell=file.tell, flush=file.flush)


def drop(key: str) -> None:
    with suppress(OSError):
        (cache_folder() / f"{key}.entry").unlink()


@cache
def _warn_once(cause: str) -> None:
    log.warning(
        "The cache in %s cannot be written (%s), so every start will be slow. "
        "DEPLOY_CACHE names another folder.",
        cache_folder(),
        cause,
    )


def _trim() -> None:
    """Drop the entries used least recently, once the cache is past its size."""
    named_by_key = cache_folder().glob("[0-9a-f]" * 32 + "*")
    entries = [(path.stat(), path) for path in named_by_key if path.suffix in _SUFFIXES]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > MOST_BYTES:
            path.unlink()
