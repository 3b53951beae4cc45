"""`deploy.export`: read, lower, optimise, describe, check, write."""

import gc
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx
from pydantic import PositiveInt, TypeAdapter, ValidationError

from deploy.card import Card, Size, Subgraph
from deploy.converter import inputs, onnx_import, serialise
from deploy.converter.describe import Context, make_card
from deploy.converter.graph import Graph
from deploy.converter.lower import check_operators, lower
from deploy.converter.passes import optimise
from deploy.converter.sizing import Build, build_at
from deploy.errors import ConfigError, ModelError
from deploy.files import PathLike, replacing
from deploy.paddle import configs, folder
from deploy.paddle.configs.labels import read_labels
from deploy.paddle.configs.recipe import Pair
from deploy.paddle.program import Declared

log = logging.getLogger(__name__)


@dataclass
class _Source:
    """A model of either kind, read but not yet converted."""

    inputs: dict[str, Declared]
    build: Build
    config: Path | None = None
    has_priors: bool = False
    original: onnx.ModelProto | None = None  # set where the nodes are kept as they are


def export(
    model: PathLike,
    output: PathLike,
    size: tuple[int, int] | int | None = None,
    *,
    batch: int | None = None,
    config: PathLike | None = None,
    labels: PathLike | Sequence[str] | None = None,
    keep_opset: bool = False,
    network_only: bool = False,
) -> Path:
    """Convert a Paddle inference model, or an ONNX file, to opset-10 ONNX with a card.

    `size` is (height, width). `config` is a file or a preset's name, and `labels` a file or a
    list. Gives the path written; on failure, a file that was there stays as it was.
    """
    path = Path(output)
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise ConfigError(f"the output must be a file ending in .onnx, not {path}")
    try:
        size, batch = TypeAdapter(tuple[Pair | None, PositiveInt | None]).validate_python(
            (size, batch)
        )
    except ValidationError as error:
        raise ConfigError(
            f"size must be (height, width) and batch a count, all above 0, not {size} and {batch}"
        ) from error
    if keep_opset and network_only:
        raise ConfigError("--network-only and --keep-opset cannot be combined")

    proto = _convert(_read(model, keep_opset), size, batch, config, labels, network_only)
    # A graph is full of cycles. Collecting it here keeps one copy of the weights out of the peak.
    gc.collect()
    with replacing(path) as draft:
        draft.write_bytes(proto.SerializeToString())
        del proto
        serialise.check(draft)
    return path


def _read(model: PathLike, keep_opset: bool) -> _Source:
    if Path(model).suffix.lower() == ".onnx":
        proto = onnx_import.load(Path(model))
        declared = onnx_import.inputs_of(proto)
        if keep_opset:
            return _Source(declared, lambda shapes: onnx_import.view(proto, shapes), original=proto)
        onnx_import.check_operators(proto)
        return _Source(declared, lambda shapes: onnx_import.rebuild(proto, shapes))
    if keep_opset:
        raise ConfigError("--keep-opset is for ONNX input; a Paddle model has no opset to keep")
    files = folder.locate(model)
    program = folder.read_model(files)
    check_operators(program)
    return _Source(
        program.inputs,
        lambda shapes: lower(program, shapes),
        config=configs.config_beside(files.folder),
        has_priors=any(op.type == "prior_box" for op in program.body.walk()),
    )


def _convert(
    source: _Source,
    size: Size | None,
    batch: int | None,
    config: PathLike | None,
    labels: PathLike | Sequence[str] | None,
    network_only: bool,
) -> onnx.ModelProto:
    config_file = configs.find_config(config) if config else source.config
    recipe = configs.read_config(config_file) if config_file else None
    names = labels if isinstance(labels, Sequence) and not isinstance(labels, str) else None
    if labels and names is None:
        names = read_labels(Path(str(labels)))

    g = build_at(
        source.build, source.inputs, inputs.choose_size(source.inputs, size, recipe), batch
    )
    if source.original is None:
        optimise(g)
        serialise.finish(g)
    roles = inputs.roles_of(source.inputs)
    card = make_card(g, Context(roles, recipe, list(map(str, names or [])), source.has_priors))
    if network_only:
        card = _keep_network(g, card)
    if card.cannot_predict:
        log.warning("`deploy predict` cannot use this file: %s", card.cannot_predict)
    proto = source.original or serialise.to_proto(g)
    serialise.attach(proto, card)
    return proto


def _keep_network(g: Graph, card: Card) -> Card:
    """End the graph where its first stage does."""
    network = card.stages[0]
    tensors = {x.name: x for node in g.nodes() for x in node.outputs}
    if not isinstance(network, Subgraph) or not all(tensors[x].is_static for x in network.outputs):
        raise ModelError("the model does not start with a static network")
    g.inputs = [x for x in g.inputs if x.name in network.inputs]
    g.outputs = [tensors[name] for name in network.outputs]
    kept = {x.name for node in g.nodes() for x in node.outputs}
    problem = card.cannot_predict
    if any(isinstance(stage, Subgraph) for stage in card.stages[1:]):
        problem = (
            problem or "--network-only left out its box decoding. Export it without that flag."
        )
    natives = [native for native in card.natives if native.output in kept]
    return card.model_copy(update={"natives": natives, "cannot_predict": problem})
