"""`deploy.load`: the right predictor for any model, exporting it first if need be."""

import logging
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from deploy.backend.cache import code_version, is_whole
from deploy.backend.model_file import SUFFIXES, ModelFile
from deploy.errors import ConfigError, DeployError
from deploy.files import PathLike, cache_folder, digest, replacing
from deploy.tasks import predictor_of
from deploy.tasks.base.predictor import Predictor
from deploy.tasks.base.selection import Threshold

log = logging.getLogger(__name__)


def load(
    model: PathLike,
    device: str = "AUTO",
    threshold: Threshold | None = None,
    precision: str | None = None,
    *,
    tile: bool = False,
    top_k: int | None = None,
    **options: Any,
) -> Predictor[Any]:
    """Open an exported file, a Paddle folder or hf://owner/name as the predictor its card names.

    `options` are `hint`, `threads`, `tune`, `bits`, `reduced_decode` and `classes`. `top_k` is
    for classifiers and `tile` for detectors.
    """
    file = ModelFile(exported(model))
    return predictor_for(file, device, threshold, precision, tile=tile, top_k=top_k, **options)


def predictor_for(
    file: ModelFile,
    device: str,
    threshold: Threshold | None = None,
    precision: str | None = None,
    *,
    tile: bool = False,
    top_k: int | None = None,
    **options: Any,
) -> Predictor[Any]:
    kind = predictor_of(str(file.usable_card().task))
    if tile and "tile" not in kind.own_options:
        raise ConfigError(f"tiling is for detectors, and {file.path} is for {kind.task}")
    given = {"tile": tile, "top_k": top_k}
    options |= {name: given[name] for name in kind.own_options}
    return kind(file, device, threshold, precision, **options)


def exported(model: PathLike) -> Path:
    """An exported file as it is; a Paddle model as its export in the cache."""
    if Path(model).suffix.lower() in SUFFIXES:
        return Path(model)
    from deploy.paddle.folder import locate

    files = locate(model)
    configs = [
        path for end in ("yml", "yaml", "txt") for path in sorted(files.folder.glob(f"*.{end}"))
    ]
    weights = (
        [files.weights]
        if files.weights
        else sorted(p for p in files.folder.rglob("*") if p.is_file())
    )
    key = digest([files.graph, *weights, *configs], code_version())
    try:
        return _export_once(files.graph, cache_folder() / f"{key}.onnx")
    except ConfigError as error:
        raise ConfigError(
            f"{error}\nRun `deploy export` on it first, which takes flags."
        ) from error
    except DeployError as error:
        if not isinstance(error.__cause__, OSError):
            raise
        log.warning("%s. Exporting to a temporary folder.", error)
        return _export_once(files.graph, Path(_scratch().name, f"{key}.onnx"))


def _export_once(graph: Path, path: Path) -> Path:
    if is_whole(path):
        return path
    from deploy.converter.export import export

    log.info("Exporting %s to the cache.", graph.parent)
    export(graph, path)
    with replacing(path.with_suffix(".sum")) as draft:
        draft.write_text(digest([path]))
    return path


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    """Lives as long as the process."""
    return tempfile.TemporaryDirectory()
