"""Find where the file, or the fast path, parts from Paddle."""

from collections.abc import Collection
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deploy.card import Card, Subgraph
from deploy.runtime.decode.detections import score_floor
from deploy.runtime.engine import Tensors
from deploy.runtime.model_file import ModelFile
from deploy.runtime.networks import passed_channels_last, stage_graph
from deploy.runtime.openvino_api import core
from deploy.runtime.plan import FLOOR, SIZES, Decoding, plan_stages
from deploy.runtime.predictor import Predictor
from deploy.runtime.settings import F32
from deploy.tools.verify.comparisons import Comparison, weigh
from deploy.tools.verify.trial import Trial


def static_tensors(graph: Any) -> dict[str, str]:
    """Those that come before any choice of boxes, each with its operator, in order."""
    operators: dict[str, str] = {}
    chosen = set()
    for node in graph.get_ordered_ops():
        is_static = all(output.partial_shape.is_static for output in node.outputs())
        if not is_static or any(x.get_node().get_name() in chosen for x in node.input_values()):
            chosen.add(node.get_name())
        elif node.get_type_name() not in ("Constant", "Parameter", "Result"):
            names = (name for output in node.outputs() for name in output.names)
            operators |= dict.fromkeys(names, node.get_type_name())
    return operators


def stage_tensors(card: Card) -> Collection[str]:
    return {name for stage in card.stages for name in stage.outputs}


def blame_file(trial: Trial, ours: Tensors, operators: dict[str, str]) -> str:
    suspects = {}
    for name in filter(trial.run.__contains__, operators):
        comparison = Comparison(ours[name], itemgetter(name), trial.run)
        suspects[
            f"The first tensor that diverges is {name} ({operators[name]}), "
            f"by {comparison.distance():.1e} of its range."
        ] = comparison
    return _first_to_fail(trial, suspects) or (
        "Every tensor of fixed shape agrees, so the file parts from Paddle where it chooses boxes: "
        "in its NMS or its proposals."
    )


def blame_predictor(trial: Trial, predictor: Predictor[Any], file: ModelFile) -> str:
    card, ours = trial.card, predictor.tensors_for(trial.picture)
    transposed = passed_channels_last(card, file.graph())
    network = "the network, which includes normalising"
    suspects: dict[str, Comparison | None] = {}
    for place, stage in enumerate(card.stages):
        if isinstance(stage, Subgraph):
            kind = "the graph on the host" if stage.kind == "host" else "the head on the device"
            for name in filter((ours.keys() & trial.run.keys()).__contains__, stage.outputs):
                part = f"{kind if place else network}, at {name}"
                suspects[part] = _tensor(trial, name, ours[name], name in transposed)
            continue
        found = trial.boxes_in(trial.run)
        # A CPU decodes within the network's call. Paddle's heads tell the two apart.
        parts = {"the decoding of YOLO's heads": _decoded(trial, file), network: ours}
        for part, tensors in parts.items() if stage.heads else ():
            if tensors and (candidates := trial.fast_candidates(tensors)):
                suspects[part] = trial.nms.compare_candidates(
                    candidates, trial.run, trial.read, found
                )
        if stage is card.stages[-1]:
            rows = trial.read(ours[stage.outputs[0]])
            boxes = trial.of_boxes(rows, partial(trial.fast_candidates, ours))
            suspects["NMS"] = boxes.all[-1 if boxes.is_halved else 0]
    part = _first_to_fail(trial, suspects) or "reading the result from the last stage"
    return f"The file agrees. The fast path parts from Paddle in {part}."


def _first_to_fail(trial: Trial, suspects: dict[str, Any]) -> str | None:
    doubtful = {part: x for part, x in suspects.items() if x and not x.is_within_tolerance}
    weigh(list(doubtful.values()), trial.noisy_runs(), is_thorough=True)
    return next((part for part, each in doubtful.items() if not each.passed), None)


def _tensor(trial: Trial, name: str, tensor: NDArray[Any], is_transposed: bool) -> Comparison:
    """Stages pass some tensors channels last, and a segmenter's scores as the winning class."""
    readout = trial.card.readout

    def read(run: Tensors) -> NDArray[Any]:
        theirs = run[name]
        if readout and tensor.dtype.kind != "f" and theirs.dtype.kind == "f":
            return np.asarray(theirs.argmax(readout.class_axis))
        return theirs.transpose(0, 2, 3, 1) if is_transposed else theirs

    return Comparison(tensor, read, trial.run)


def _decoded(trial: Trial, file: ModelFile) -> Tensors | None:
    """What the fast path's decoding makes of Paddle's own heads."""
    card = trial.card
    stage = next((s for s in plan_stages(card, False) if isinstance(s, Decoding)), None)
    if stage is None or not trial.run.keys() >= set(stage.nms.inputs):
        return None
    given = {name: trial.run[name].transpose(0, 2, 3, 1) for name in stage.nms.inputs}
    given[SIZES] = np.array([trial.told.picture[::-1] * 2] * card.batch, np.float32)
    given[FLOOR] = np.array([score_floor(stage.nms, 0)], np.float32)
    compiled = core().compile_model(stage_graph(file.graph(), card, stage), "CPU", F32)
    outputs = compiled([given[name] for name in stage.inputs]).values()
    return dict(zip(stage.outputs, outputs, strict=False))
