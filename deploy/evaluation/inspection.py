"""`deploy inspect`: what a model holds, what would not convert, and what a device would get."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from deploy.backend.compile.networks import Networks
from deploy.backend.devices import finding
from deploy.backend.devices.settings import RuntimeSettings
from deploy.backend.model_file import ModelFile, model_id
from deploy.backend.runtime.reference import plain_steps
from deploy.card import Card, Fitting, Preprocess, Size
from deploy.converter import configs, lower, re_export
from deploy.converter.configs.canvas import default_size, preprocess
from deploy.converter.graph.shapes import describe, shape_of
from deploy.converter.onnx import reader as onnx_reader
from deploy.converter.paddle import folder
from deploy.errors import ConfigError, InputError, ModelError
from deploy.geometry.scaling import USUAL_PICTURE, at_or_above, usual_size
from deploy.loading import exported
from deploy.support.files import sha256_of
from deploy.tasks import runner_class


def inspect(model: str) -> dict[str, Any]:
    reader = {".onnx": _onnx, ".xml": _ir}.get(Path(model).suffix.lower(), _paddle)
    return reader(model)


def _paddle(model: str) -> dict[str, Any]:
    files = folder.locate(model)
    program = folder.read_graph(files)
    config: dict[str, Any] | None = None
    sizing = None
    if path := configs.config_beside(files.folder):
        try:
            recipe = configs.read_config(path)
            config = {
                "file": str(path),
                "task": recipe.task,
                "size": None if recipe.follows_picture else default_size(recipe),
                "labels": recipe.labels,
            }
            if recipe.problems:
                config["problem"] = "; ".join(recipe.problems)
            else:
                sizing = _sizing(preprocess(recipe))
        except ConfigError as error:
            config = {"file": str(path), "problem": str(error)}
    return {
        "format": "Paddle 3 JSON" if files.is_json else "Paddle 1.x or 2.x protobuf",
        "file": str(files.graph),
        "inputs": {name: f"{x.dtype} {describe(x.shape)}" for name, x in program.inputs.items()},
        "sizing": sizing,
        "outputs": program.output_names,
        "parameters": sum(math.prod(s or 1 for s in x.shape) for x in program.parameters.values()),
        "weights": _state_of_weights(files),
        "config": config,
        "operators": _histogram(op.type.removeprefix("legacy:") for op in program.body.walk()),
        "unsupported": dict(lower.unsupported_operators(program)),
    }


def _state_of_weights(files: folder.ModelFiles) -> str:
    """A graph tells what would convert even where its weights are missing."""
    try:
        folder.read_model(files)
    except ModelError as error:
        return str(error)
    return str(files.weights or "one file a parameter")


def _onnx(model: str) -> dict[str, Any]:
    proto = onnx_reader.load(Path(model))
    card = re_export.card_in(proto, model)
    opsets = ", ".join(f"{entry.domain} {entry.version}".strip() for entry in proto.opset_import)
    return {
        "format": f"ONNX, opset {opsets}",
        "file": model,
        **({"model_id": model_id(sha256_of([Path(model)]))} if card else {}),
        "inputs": {
            n: f"{x.dtype} {describe(x.shape)}" for n, x in onnx_reader.inputs_of(proto).items()
        },
        "sizing": _sizing_in(card),
        "outputs": {x.name: describe(shape_of(x.type)) for x in proto.graph.output},
        "card": card and json.loads(card.dump()),
        "operators": _histogram(node.op_type for node in proto.graph.node),
        "unsupported": {} if card else dict(onnx_reader.unsupported_operators(proto)),
    }


def _ir(model: str) -> dict[str, Any]:
    file = ModelFile(model)
    graph = file.read()

    def ports(each: list[Any]) -> dict[str, str]:
        return {x.any_name: f"{x.element_type.get_type_name()} {x.partial_shape}" for x in each}

    return {
        "format": "OpenVINO IR",
        "file": model,
        "model_id": model_id(file.sha256),
        "inputs": ports(graph.inputs),
        "sizing": _sizing_in(file.card),
        "outputs": ports(graph.outputs),
        "card": json.loads(file.card.dump()),
        "operators": _histogram(node.get_type_name() for node in graph.get_ops()),
        "unsupported": {},
    }


def _sizing_in(card: Card | None) -> str | None:
    return _sizing(card.preprocess) if card and card.preprocess else None


def _sizing(steps: Preprocess) -> str:
    """How the network's input follows from a picture, in words."""
    if steps.size:
        return "Every picture gives an input of {}×{} (height × width).".format(*steps.size)
    rules = [rule for fitting in (*steps.earlier, steps) for rule in _rules(fitting)]
    return (
        f"The input follows each picture, which is {', then '.join(rules) or 'not resized'}. "
        + "A picture of {}×{} (height × width) gives {}×{}.".format(
            *USUAL_PICTURE, *usual_size(steps)
        )
    )


def _rules(fitting: Fitting) -> Iterator[str]:
    if fitting.size:
        yield "fitted to {}×{}".format(*fitting.size)
        return
    at_most = "at most " if fitting.short_side else ""
    limits = [
        fitting.height and f"a height of {fitting.height}",
        fitting.short_side and f"a short side of {fitting.short_side}",
        fitting.long_side and f"a long side of {at_most}{fitting.long_side}",
        fitting.within and "the most that fits in {}×{}".format(*fitting.within),
    ]
    if any(limits):
        only = {None: "", "shrink": " if it is larger", "enlarge": " if it is smaller"}
        yield f"scaled to {' and '.join(x for x in limits if x)}{only[fitting.only]}"
    if fitting.longest:
        yield f"held to a side of at most {fitting.longest}"
    if fitting.multiple > 1:
        yield f"stretched to a multiple of {fitting.multiple}"
    if fitting.least_size:
        yield "padded to at least {}×{}".format(*fitting.least_size)
    if fitting.stride:
        which = "the next" if fitting.always_padded else "a"
        yield f"padded to {which} multiple of {fitting.stride}"


def _histogram(names: Iterable[str]) -> dict[str, int]:
    return dict(Counter(names).most_common())


def write_graphs(
    model: str, folder: Path, device: str, precision: str | None, size: Size | None = None
) -> list[Path]:
    """A device that is named need not be present. `size` is the input's, for an open file."""
    name, *others = (
        finding.candidates(device)[:1] if finding.is_automatic(device) else finding.names_in(device)
    )
    if others:
        raise ConfigError(f"--graphs is for one device at a time, not {device}")
    file = ModelFile(exported(model))
    card = file.card
    file.size = _size_of_graphs(file, size)
    if card.task and card.readout and not card.cannot_predict:
        postprocessing = runner_class(card.task).postprocessing(card)
    else:  # no predictor gives it to a device, so it goes as the file takes its input
        postprocessing = None
        file.card = card.model_copy(update={"stages": card.stages[:1], "preprocess": None})
    is_host = name == "CPU" and RuntimeSettings(name, precision).cpu_precision() == "f32"
    return Networks(file, name, is_host, postprocessing).write(folder)


def _size_of_graphs(file: ModelFile, asked: Size | None) -> Size | None:
    if "pixels" not in file.card.inputs.values() and not asked:
        return None
    steps = file.card.preprocess or plain_steps(file)
    if steps.size and asked not in (None, steps.size):
        raise ConfigError(
            "a device gets this model only at {}×{}. Leave out --size, or export the model "
            "with that --size.".format(*steps.size)
        )
    if not asked:
        return at_or_above(usual_size(steps), file.checked_size)
    try:
        return file.checked_size(asked)
    except InputError as error:
        raise ConfigError(
            "the model cannot take an input of {}×{}. Many networks need sides that are "
            "multiples of 16 or 32: give another --size.".format(*asked)
        ) from error
