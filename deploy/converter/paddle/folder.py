"""Find a Paddle inference model's files, whatever their prefix, and read them."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.message import DecodeError

from deploy.converter.paddle.json_reader import read_json
from deploy.converter.paddle.program import Program
from deploy.converter.paddle.protobuf_reader import read_protobuf
from deploy.converter.paddle.weights import read_combined, read_separate
from deploy.errors import ModelError
from deploy.support.extras import require
from deploy.support.files import PathLike, check_model_file, refuse_other_frameworks

_HUB_PREFIX = "hf://"
_SEARCH_DEPTH = 3
_CHECKPOINT_SUFFIXES = (".pdparams", ".pdopt", ".pdema")
_DOWNLOADED_ENDS = (
    ".pdmodel",
    ".pdiparams",
    ".json",
    ".yml",
    ".yaml",
    ".txt",
    "__model__",
    "__params__",
)
_EXPORT_FIRST = (
    "is a training checkpoint, not an inference model. Export it first: tools/export_model.py in "
    "PaddleDetection or PaddleClas, tools/export.py in PaddleSeg, `paddlex --export_inference`, "
    "or paddle.jit.save."
)


@dataclass(frozen=True)
class ModelFiles:
    graph: Path
    weights: Path | None  # None: one file a parameter

    @property
    def folder(self) -> Path:
        return self.graph.parent

    @property
    def is_json(self) -> bool:
        return self.graph.suffix == ".json"


def locate(model: PathLike) -> ModelFiles:
    """Take a model's folder, a parent of it, one of its files, their prefix, or hf://owner/name."""
    path = _download(str(model)) if str(model).startswith(_HUB_PREFIX) else Path(model)
    refuse_other_frameworks(path)
    if path.is_file() and path.suffix in _CHECKPOINT_SUFFIXES:
        raise ModelError(f"{path} {_EXPORT_FIRST}")
    if path.is_file() and (path.suffix in (".pdmodel", ".json") or "__model__" in path.name):
        return ModelFiles(path, _weights_of(path))
    found = (
        _search(path)
        if path.is_dir()
        else [
            files
            for files in _models_in(path.parent)
            if path in (files.weights, files.graph.with_suffix(""))
        ]
    )
    if len(found) > 1:
        names = "".join(f"\n  {files.graph}" for files in found[:20])
        raise ModelError(f"{path} holds several models. Name one of them:{names}")
    if found:
        return found[0]
    if not path.exists():
        raise ModelError(f"{path} does not exist")
    if path.suffix.lower() == ".xml":
        raise ModelError(f"{path} is an OpenVINO IR. Give the model that it was made from.")
    if path.is_file():
        raise ModelError(f"{path} is not a Paddle model. Give the inference folder, unpacked.")
    if any(path.glob("*.pdparams")) or any(path.glob("*/*.pdparams")):
        raise ModelError(f"{path} {_EXPORT_FIRST}")
    raise ModelError(
        f"no Paddle inference model in {path}: it needs a .pdmodel or .json graph with its "
        ".pdiparams weights, or __model__."
    )


def read_graph(files: ModelFiles) -> Program:
    """The program, without its weights."""
    check_model_file(files.graph)
    try:
        program = (read_json if files.is_json else read_protobuf)(files.graph.read_bytes())
    except ModelError as error:
        raise ModelError(f"{files.graph}: {error}") from error
    except RecursionError as error:
        raise ModelError(f"{files.graph} nests deeper than the limit") from error
    except (
        DecodeError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        OverflowError,
    ) as error:
        raise ModelError(
            f"{files.graph} is truncated, damaged, or not a Paddle program "
            f"({type(error).__name__}: {error}). Copy or export it again."
        ) from error
    if not program.inputs or not program.output_names:
        raise ModelError(f"{files.graph} declares no inputs or outputs: it {_EXPORT_FIRST}")
    return program


def read_model(files: ModelFiles) -> Program:
    program = read_graph(files)
    if files.weights and program.parameters:
        program.weights = read_combined(files.weights, program.parameters)
    else:
        program.weights = read_separate(files.folder, program.parameters)
    return program


def _search(root: Path) -> list[ModelFiles]:
    """The models that lie least deep under a folder."""
    folders = [root]
    for _ in range(_SEARCH_DEPTH + 1):
        if found := [files for folder in folders for files in _models_in(folder)]:
            return found
        folders = [child for folder in folders for child in _entries(folder) if child.is_dir()]
    return []


def _entries(folder: Path) -> list[Path]:
    # Hidden entries include the "._name" copies that macOS leaves in archives.
    return sorted(path for path in folder.glob("*") if not path.name.startswith("."))


def _models_in(folder: Path) -> list[ModelFiles]:
    models = []
    for path in _entries(folder):
        if path.suffix == ".json":
            is_graph = path.with_suffix(".pdiparams").is_file() or _starts_as_program(path)
        elif path.suffix == ".pdmodel":
            # Paddle 3 can write both graph formats for one weight file.
            is_twin = all(path.with_suffix(end).is_file() for end in (".json", ".pdiparams"))
            is_checkpoint = path.with_suffix(".pdparams").is_file() and not _weights_of(path)
            is_graph = not is_twin and not is_checkpoint
        else:
            is_graph = path.name.endswith("__model__")
        if is_graph:
            models.append(ModelFiles(path, _weights_of(path)))
    # The oldest exports that choose their own names mostly choose these.
    if not models and (folder / "model").is_file() and (folder / "params").is_file():
        models.append(ModelFiles(folder / "model", folder / "params"))
    return models


def _starts_as_program(path: Path) -> bool:
    """Tells a graph with no weights beside it from the other JSON files that folders hold."""
    with suppress(OSError), path.open("rb") as file:
        return b'"magic":"pir"' in b"".join(file.read(200).split())
    return False


def _weights_of(graph: Path) -> Path | None:
    names = [f"{graph.stem}.pdiparams", graph.name.replace("__model__", "__params__"), "params"]
    candidates = [graph.with_name(name) for name in names if name != graph.name]
    if len(others := [p for p in _entries(graph.parent) if p.suffix == ".pdiparams"]) == 1:
        candidates += others
    return next((path for path in candidates if path.is_file()), None)


def _download(address: str) -> Path:
    """Fetch hf://owner/name[@revision][/folder], or reuse the hub's own cache."""
    hub = require("huggingface_hub", "hub")
    parts = address.removeprefix(_HUB_PREFIX).strip("/").split("/")
    repository, _, revision = "/".join(parts[:2]).partition("@")
    patterns = [f"*{end}" for end in _DOWNLOADED_ENDS]
    try:
        folder = hub.snapshot_download(
            repository, revision=revision or None, allow_patterns=patterns
        )
    except Exception as error:  # its HTTP client's errors share no base with its own
        raise ModelError(f"cannot download {address}: {error}") from error
    return Path(folder, *parts[2:])
