"""Run Paddle, the file and the fast path on the same pictures."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deploy.card import Card, Nms, Preprocess
from deploy.demo import SCENE
from deploy.errors import ModelError
from deploy.geometry.placement import Placement
from deploy.loading import exported, predictor_for
from deploy.media.pictures import Pixels, decode
from deploy.media.sources import pictures_in
from deploy.paddle.folder import locate, read_graph
from deploy.results import Detections
from deploy.runtime.decode.detections import Candidates, candidates_of
from deploy.runtime.decode.nms import suppress
from deploy.runtime.detector import Detector, detections_from
from deploy.runtime.engine import Tensors
from deploy.runtime.model_file import ModelFile
from deploy.runtime.preprocess import graph_inputs
from deploy.runtime.probe import tensor_error
from deploy.runtime.surgery import is_quantised
from deploy.tools.progress import progress
from deploy.tools.verify.oracle import Oracle
from deploy.tools.verify.plain import Plain
from deploy.tools.verify.tally import TENSOR_TOLERANCE, Tally, boxes_missed
from deploy.tools.verify.ties import SAME_INPUT_TOLERANCE, MatrixNms


@dataclass
class Verdict:
    passed: bool
    lines: list[str]


def verify(
    model: str | Path, against: str | Path, images: Path | None = None, most: int = 16
) -> Verdict:
    pictures = pictures_in(images)[:most] if images else [SCENE]
    trial, failure = _Trial(model, against), None
    for path in progress(pictures, len(pictures), "Verifying"):
        inputs = trial.add(path)
        if failure is None and not (trial.of_file.passed and trial.of_predictor.passed):
            failure = path, inputs

    unusable = trial.card.cannot_predict
    lines = [
        f"The file:      {trial.of_file}",
        f"The fast path: {f'not run: {unusable}' if unusable else trial.of_predictor}",
    ]
    if trial.tied:
        lines.append(
            f"On {_count(len(trial.tied))}, equal scores leave Paddle's own boxes to chance. "
            "There, the candidates and the NMS were each compared with Paddle's."
        )
    if failure is None:
        return Verdict(True, [*lines, f"Same as Paddle on {_count(len(pictures))}."])
    place = trial.first_divergence(failure[1])
    return Verdict(False, [*lines, f"MISMATCH with Paddle, first on {failure[0]}. {place}"])


def _count(pictures: int) -> str:
    return f"{pictures} picture{'s' * (pictures > 1)}"


class _Trial:
    """The three ways of running a model, and how far the two agree with Paddle so far."""

    def __init__(self, model: str | Path, against: str | Path) -> None:
        self._file, self._files = ModelFile(exported(model)), locate(against)
        self.card, self._graph = self._file.card, self._file.read()
        self._program = read_graph(self._files)
        self._nms = MatrixNms(self._program)
        # The network's own outputs show a fault even on a picture in which nothing is found.
        watched = [*self.card.stages[0].outputs, *self._nms.inputs]
        self._oracle = Oracle(self._files, self._program, watched)
        self._plain = Plain(self._file, self._graph, watched)
        if unknown := sorted(set(self._oracle.inputs) ^ set(self.card.inputs)):
            raise ModelError(
                f"{model} and {against} are not one model, or it takes more than pictures: "
                f"see the input '{unknown[0]}'."
            )
        can_predict = not self.card.cannot_predict
        self._predictor = predictor_for(self._file, "CPU", precision="f32") if can_predict else None
        self._steps = self.card.preprocess or _plain_steps(self._graph, self.card)
        quantised = is_quantised(self._graph)
        self.of_file, self.of_predictor = Tally(quantised), Tally(quantised)
        self.tied: set[Path] = set()

    def add(self, path: Path) -> Tensors:
        """Compare on one picture, and give the graph's inputs for it."""
        card, predictor, picture = self.card, self._predictor, decode(path)
        inputs, placement = graph_inputs(
            picture, card.model_copy(update={"preprocess": self._steps})
        )
        _keep_the_true_size(inputs, card, placement)
        theirs, ours = self._oracle(inputs), self._plain(inputs)
        read = partial(detections_from, card=card, placement=placement, threshold=0)

        def add_boxes(
            tally: Tally, found: Detections, rows: Any, behind: Callable[[], Candidates | None]
        ) -> None:
            expected, paddles = read(rows), self._nms.candidates(theirs)
            if paddles and self._nms.has_ties(paddles) and boxes_missed(found, expected):
                own = behind()
                ordered = self._nms.in_order(own, paddles, read) if own else None
                if ordered is not None:
                    self.tied.add(path)
                    return tally.add_boxes(found, ordered, SAME_INPUT_TOLERANCE)
            return tally.add_boxes(found, expected)

        rows_name = card.readout.tensors[0] if card.readout and card.task == "detection" else None
        for name in self._shared_names(ours, theirs):
            if name == rows_name:
                own = partial(self._nms.candidates, ours)
                add_boxes(self.of_file, read(ours[name]), theirs[name], own)
            elif not rows_name or name in card.stages[0].outputs:
                self.of_file.add_tensor(ours[name], theirs[name])

        if isinstance(predictor, Detector):
            rows = _rows(card, [theirs[name] for name in self._oracle.outputs], theirs)
            own = partial(_fast_candidates, predictor, picture)
            add_boxes(self.of_predictor, predictor.predict(picture, 0), rows, own)
        elif predictor:
            expected = predictor.read_outputs(theirs, placement)
            self.of_predictor.add(predictor.predict(picture), expected)
        return inputs

    def _shared_names(self, ours: Tensors, theirs: Tensors) -> list[str]:
        names = dict.fromkeys([*self._oracle.outputs, *self.card.stages[0].outputs])
        if shared := [name for name in names if name in ours and name in theirs]:
            return shared
        raise ModelError(
            "the export and the Paddle model have no output in common: they are not one model"
        )

    def first_divergence(self, inputs: Tensors) -> str:
        static = {
            name: node.get_type_name()
            for node in self._graph.get_ordered_ops()
            if node.get_type_name() not in ("Constant", "Parameter", "Result")
            for output in node.outputs()
            if output.partial_shape.is_static
            for name in output.names
        }
        theirs = Oracle(self._files, self._program, static)(inputs)
        ours = Plain(self._file, self._graph, theirs)(inputs)
        for name in filter(theirs.__contains__, static):
            if (error := tensor_error(ours[name], theirs[name])) > TENSOR_TOLERANCE:
                return (
                    f"The first tensor that diverges is {name} ({static[name]}), "
                    f"by {error:.1e} of its range."
                )
        return "Every tensor of fixed shape agrees, so they part in decoding or NMS."


def _fast_candidates(detector: Detector, picture: Pixels) -> Candidates | None:
    stage = next((stage for stage in detector.card.stages if isinstance(stage, Nms)), None)
    return candidates_of(stage, detector.tensors_for(picture), 0) if stage else None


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
