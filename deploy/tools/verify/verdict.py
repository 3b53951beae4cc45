"""Run Paddle, the file and the fast path on the same pictures."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deploy.card import Card, Nms, Preprocess
from deploy.demo import SCENE
from deploy.errors import ModelError
from deploy.loading import exported, load
from deploy.media.pictures import decode
from deploy.paddle.folder import ModelFiles, locate
from deploy.runtime.decode.nms import suppress
from deploy.runtime.detector import Detector, detections_from
from deploy.runtime.engine import Tensors
from deploy.runtime.model_file import ModelFile
from deploy.runtime.openvino_api import cause_of, core
from deploy.runtime.preprocess import Placement, graph_inputs
from deploy.runtime.settings import F32
from deploy.runtime.surgery import is_quantised, model_of, outputs_by_name
from deploy.tools.annotations import pictures_in
from deploy.tools.progress import progress
from deploy.tools.verify.oracle import Oracle
from deploy.tools.verify.tally import TENSOR_TOLERANCE, Tally, tensor_error


@dataclass
class Verdict:
    passed: bool
    lines: list[str]


class _Plain:
    """The file as any runtime sees it, in f32, with some inner tensors beside its outputs."""

    def __init__(self, file: ModelFile, watched: Iterable[str]) -> None:
        model = file.read()
        tensors = outputs_by_name(model)
        inner = [name for name in watched if name in tensors]
        outputs = [result.output(0).get_names() for result in model.get_results()]
        ends = [result.input_value(0) for result in model.get_results()]
        self._names = [*outputs, *({name} for name in inner)]
        whole = model_of([*ends, *(tensors[name] for name in inner)], model.get_parameters())
        config = F32 | {"LP_TRANSFORMS_MODE": file.is_ir}
        try:
            self._compiled = core().compile_model(whole, "CPU", config)
        except RuntimeError as error:
            raise ModelError(f"OpenVINO cannot compile {file.path}: {cause_of(error)}") from error

    def __call__(self, inputs: Tensors) -> Tensors:
        request = self._compiled.create_infer_request()
        request.infer(
            {
                name: inputs[name]
                for port in self._compiled.inputs
                for name in port.names & inputs.keys()
            }
        )
        pairs = zip(self._names, request.output_tensors, strict=True)
        return {name: tensor.data.copy() for names, tensor in pairs for name in names}


def verify(
    model: str | Path, against: str | Path, images: Path | None = None, most: int = 16
) -> Verdict:
    file, files = ModelFile(exported(model)), locate(against)
    card, graph = file.card, file.read()
    pictures = pictures_in(images)[:most] if images else [SCENE]
    # The network's own outputs show a fault even on a picture in which nothing is found.
    watched = card.stages[0].outputs
    oracle, plain = Oracle(files, watched), _Plain(file, watched)
    if unknown := sorted(set(oracle.inputs) ^ set(card.inputs)):
        raise ModelError(
            f"{model} and {against} are not one model, or it takes more than pictures: "
            f"see the input '{unknown[0]}'."
        )
    predictor = None if card.cannot_predict else load(file.path, "CPU", precision="f32")
    steps = card.preprocess or _plain_steps(graph, card)
    quantised = is_quantised(graph)
    of_file, of_predictor = Tally(quantised), Tally(quantised)
    first_failure: tuple[Path, Tensors] | None = None

    for path in progress(pictures, len(pictures), "Verifying"):
        picture = decode(path)
        inputs, placement = graph_inputs(picture, steps, card.inputs, card.batch)
        _keep_the_true_size(inputs, card, placement)
        theirs, ours = oracle(inputs), plain(inputs)
        _compare_file(of_file, card, ours, theirs, [*oracle.outputs, *watched], placement)
        if isinstance(predictor, Detector):
            rows = _rows(card, [theirs[name] for name in oracle.outputs], theirs)
            of_predictor.add(
                predictor.predict(picture, 0), detections_from(rows, card, placement, 0)
            )
        elif predictor:
            of_predictor.add(predictor.predict(picture), predictor.read_outputs(theirs, placement))
        if first_failure is None and not (of_file.passed and of_predictor.passed):
            first_failure = path, inputs

    lines = [f"The file:      {of_file}"]
    lines += [
        f"The fast path: {of_predictor if predictor else 'not run: ' + str(card.cannot_predict)}"
    ]
    if first_failure is None:
        return Verdict(
            True, [*lines, f"Same as Paddle on {len(pictures)} picture{'s' * (len(pictures) > 1)}."]
        )
    place = _first_divergence(file, files, first_failure[1])
    return Verdict(False, [*lines, f"MISMATCH with Paddle, first on {first_failure[0]}. {place}"])


def _plain_steps(graph: Any, card: Card) -> Preprocess:
    """Without a config, any sensible input serves for comparing the file."""
    if "pixels" not in card.inputs.values():
        raise ModelError("verify runs pictures, and this model takes none")
    _, first, height, last = graph.input(card.pixels).shape
    is_planar = first in (1, 3)
    channels = first if is_planar else last
    return Preprocess(
        size=(height, last) if is_planar else (first, height),
        layout="NCHW" if is_planar else "NHWC",
        colour="RGB" if channels == 3 else "GREY",
        mean=[127.5] * channels,
        std=[127.5] * channels,
    )


def _keep_the_true_size(inputs: Tensors, card: Card, placement: Placement) -> None:
    """YOLO truncates im_shape / scale_factor, which can lose a pixel. Aim at the middle of one."""
    if any(isinstance(stage, Nms) and stage.heads for stage in card.stages):
        for name in (name for name, role in card.inputs.items() if role == "scale"):
            inputs[name][:] = np.divide(placement.resized, np.add(placement.picture, 0.5))


def _rows(card: Card, outputs: list[NDArray[Any]], by_name: Tensors) -> NDArray[Any]:
    """Paddle's rows for one picture. A graph that ends before NMS gets the predictor's."""
    assert card.readout
    name, last = card.readout.tensors[0], card.stages[-1]
    if name not in by_name and isinstance(last, Nms):
        boxes, scores = sorted(outputs[:2], key=lambda x: x.shape[-1] != 4)
        return suppress(boxes[0], scores[0].T, last.suppression, last.suppression.score_threshold)
    rows = by_name.get(name, outputs[0])
    return rows[: len(rows) // card.batch]  # the batch holds copies of the picture


def _compare_file(
    tally: Tally, card: Card, ours: Tensors, theirs: Tensors, names: list[str], placement: Placement
) -> None:
    shared = [name for name in dict.fromkeys(names) if name in ours and name in theirs]
    if not shared:
        raise ModelError(
            "the export and the Paddle model have no output in common: they are not one model"
        )
    is_detector = card.readout is not None and card.readout.values == "rows"
    for name in shared:
        if is_detector and card.readout and name == card.readout.tensors[0]:
            tally.add(*(detections_from(x[name], card, placement, 0) for x in (ours, theirs)))
        elif not is_detector or (name in card.stages[0].outputs):
            tally.add_tensor(ours[name], theirs[name])


def _first_divergence(file: ModelFile, files: ModelFiles, inputs: Tensors) -> str:
    nodes = file.read().get_ordered_ops()
    static = {
        name: node.get_type_name()
        for node in nodes
        if node.get_type_name() not in ("Constant", "Parameter", "Result")
        for output in node.outputs()
        if output.partial_shape.is_static
        for name in output.names
    }
    theirs = Oracle(files, static)(inputs)
    ours = _Plain(file, theirs)(inputs)
    for name, kind in static.items():
        if name in theirs and (error := tensor_error(ours[name], theirs[name])) > TENSOR_TOLERANCE:
            return (
                f"The first tensor that diverges is {name} ({kind}), by {error:.1e} of its range."
            )
    return "Every tensor of fixed shape agrees, so they part in decoding or NMS."
