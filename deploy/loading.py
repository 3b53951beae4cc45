"""`deploy.load`: the right predictor for any model, exporting it first if need be."""

import inspect
import logging
import tempfile
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from deploy.backend.cache import code_version, is_whole
from deploy.backend.model_file import SUFFIXES, ModelFile
from deploy.card.selection import Threshold
from deploy.errors import ConfigError, DeployError
from deploy.support.atomic import atomic_write
from deploy.support.files import PathLike, cache_folder, digest
from deploy.task_table import TASKS
from deploy.tasks import predictor_class, runner_class
from deploy.tasks.base.predictor import Options, Precision, Predictor

if TYPE_CHECKING:
    from typing_extensions import Unpack

log = logging.getLogger(__name__)
_LISTED_CLASSES = 5


class LoadOptions(Options, total=False):
    tile: bool
    top_k: int | None
    dark: bool
    orientation: PathLike | None


def load(
    model: PathLike,
    device: str = "AUTO",
    threshold: Threshold | None = None,
    precision: Precision | None = None,
    **options: "Unpack[LoadOptions]",
) -> Predictor[Any]:
    """Open an exported file, a Paddle folder or hf://owner/name as the predictor its card names.

    `options` are `hint`, `threads`, `tune`, `bits`, `reduced_decode` and `classes`. `top_k` is
    for classifiers, `tile` for detectors and segmenters, and `dark` for pose. One that the task
    lacks is an error.
    """
    file = ModelFile(exported(model))
    return predictor_for(file, device, threshold, precision, **options)


def load_to_print(model: PathLike, **options: Any) -> Predictor[Any]:
    """For the commands, where a classifier lists its best few unless `top_k` says otherwise."""
    file = ModelFile(exported(model))
    if "top_k" in _options_of(predictor_class(str(file.usable_card().task))):
        options["top_k"] = options.get("top_k") or _LISTED_CLASSES
    return predictor_for(file, **options)


def predictor_for(
    file: ModelFile,
    device: str = "AUTO",
    threshold: Threshold | None = None,
    precision: str | None = None,
    *,
    tile: bool = False,
    top_k: int | None = None,
    orientation: PathLike | None = None,
    **options: Any,
) -> Predictor[Any]:
    kind = predictor_class(str(file.usable_card().task))
    taken = _options_of(kind)
    if tile:
        options["tile"] = tile
    if orientation is not None:
        options["orientation"] = exported(orientation)
    if top_k is not None:
        options["top_k"] = top_k
    for name in [*options, *["threshold"] * (threshold is not None)]:
        if name not in taken:
            raise ConfigError(_lacking(name, kind))
    return kind(file, device, threshold, cast(Precision | None, precision), **options)


def _options_of(kind: type[Predictor[Any]]) -> set[str]:
    """Each constructor hands the keywords that it does not name to its base's."""
    constructors = [vars(each)["__init__"] for each in kind.__mro__ if "__init__" in vars(each)]
    names = {
        name
        for constructor in constructors
        for name, parameter in inspect.signature(constructor).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
    }
    runner = runner_class(kind.task)
    has_threshold = runner.has_scores or runner.threshold_for_all is None
    return names | {"threshold"} if has_threshold else names


def _lacking(option: str, kind: type[Predictor[Any]]) -> str:
    if tasks := [task for task in TASKS if option in _options_of(predictor_class(task))]:
        return (
            f"{option} is an option for {' or '.join(tasks)}, and this model is for {kind.task}. "
            "Leave it out."
        )
    known = ", ".join(sorted(_options_of(kind) | {"device", "precision"}))
    return f"there is no option named {option}. A model for {kind.task} takes {known}."


def exported(model: PathLike) -> Path:
    """An exported file as it is; a Paddle model as its export in the cache."""
    if Path(model).suffix.lower() in SUFFIXES:
        return Path(model)
    from deploy.converter.paddle.folder import locate

    files = locate(model)
    weights = (
        [files.weights]
        if files.weights
        else sorted(p for p in files.folder.rglob("*") if p.is_file())
    )
    names = [path.relative_to(files.folder).as_posix() for path in weights]
    key = digest(
        [files.graph, *weights],
        [files.folder.resolve().name, *names],
        _config_in(files.folder),
        code_version(),
    )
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


def _config_in(folder: Path) -> object:
    """All that export takes from the config, and from whatever files that names."""
    from deploy.converter.configs import config_beside, read_config

    path = config_beside(folder)
    try:
        return path and read_config(path)
    except ConfigError as error:
        return str(error)


def _export_once(graph: Path, path: Path) -> Path:
    if is_whole(path):
        return path
    from deploy.converter.export import export

    log.info("Exporting %s to the cache.", graph.parent)
    export(graph, path)
    with atomic_write(path.with_suffix(".sum")) as temporary:
        temporary.write_text(digest([path]))
    return path


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    """Lives as long as the process."""
    return tempfile.TemporaryDirectory()
