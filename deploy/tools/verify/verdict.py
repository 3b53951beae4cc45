"""Run Paddle, the file and the fast path on the same pictures."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from deploy.card import Card, Preprocess
from deploy.demo import SCENE
from deploy.errors import ModelError
from deploy.loading import exported, predictor_for
from deploy.media.pictures import Pixels, decode
from deploy.media.sources import pictures_in
from deploy.paddle.folder import locate, read_graph
from deploy.runtime.model_file import ModelFile
from deploy.runtime.predictor import Predictor
from deploy.runtime.surgery import is_quantised
from deploy.tools.progress import progress
from deploy.tools.verify import blame
from deploy.tools.verify.comparisons import MARGIN, weigh
from deploy.tools.verify.nms import PaddleNms
from deploy.tools.verify.oracle import Oracle
from deploy.tools.verify.plain import Plain
from deploy.tools.verify.tally import RoughTally, Tally
from deploy.tools.verify.trial import Outcome, Trial, adjusted_inputs


@dataclass
class Verdict:
    passed: bool
    lines: list[str]


def verify(
    model: str | Path,
    against: str | Path,
    images: Path | None = None,
    most: int = 16,
    bits: int | None = None,
) -> Verdict:
    pictures = pictures_in(images)[:most] if images else [SCENE]
    verifier = _Verifier(model, against)
    for path in progress(pictures, len(pictures), "Verifying"):
        verifier.add(path, decode(path, bits=bits))
    lines = verifier.report()
    if (failed := next((x for x in verifier.routes if x.fails_on), None)) and failed.fails_on:
        place = verifier.blame(failed, decode(failed.fails_on, bits=bits))
        return Verdict(
            False, [*lines, f"MISMATCH with Paddle, first on {failed.fails_on}. {place}"]
        )
    relation = "Near" if verifier.is_rough else "Same as"
    return Verdict(True, [*lines, f"{relation} Paddle on {_count(len(pictures))}."])


def _count(pictures: int) -> str:
    return f"{pictures} picture{'s' * (pictures > 1)}"


@dataclass
class _Route:
    """One way of running the model, and how far it agrees with Paddle so far."""

    name: str
    run: Callable[[Trial], Outcome]
    tally: Tally = field(default_factory=Tally)
    predictor: Predictor[Any] | None = None
    is_judged: bool = True
    fails_on: Path | None = None


class _Verifier:
    def __init__(self, model: str | Path, against: str | Path) -> None:
        self._file, self._files = ModelFile(exported(model)), locate(against)
        self._card, self._graph = self._file.card, self._file.read()
        self._program = read_graph(self._files)
        if unknown := sorted(set(self._program.inputs) ^ set(self._card.inputs)):
            raise ModelError(
                f"{model} and {against} are not one model, or it takes more than pictures: "
                f"see the input '{unknown[0]}'."
            )
        self._steps = self._card.preprocess or _plain_steps(self._graph, self._card)
        self._nms = PaddleNms(self._program, self._card)
        # The network's own outputs show a fault even on a picture in which nothing is found.
        self._watched = [*self._card.stages[0].outputs, *self._nms.inputs]
        self._oracle = Oracle(self._files, self._program, self._watched)
        self.is_rough = is_quantised(self._graph) and not self._oracle.is_quantised

        self.routes = [self._file_route("The file", self._file.is_ir)]
        if not self._card.cannot_predict:
            self.routes.append(self._predictor_route("The fast path", "f32"))
        if is_quantised(self._graph) and not self._file.is_ir:
            self.routes.append(self._int8_route())
        self._paddle, self._halved, self._unsteady = Tally(), 0, 0

    def _file_route(self, name: str, has_int8_kernels: bool) -> _Route:
        plain = Plain(self._file, self._graph, self._watched, has_int8_kernels)
        return _Route(name, lambda trial: trial.of_file(plain(trial.inputs)), self._tally())

    def _predictor_route(self, name: str, precision: str | None) -> _Route:
        predictor = predictor_for(self._file, "CPU", precision=precision)
        return _Route(name, lambda trial: trial.of_predictor(predictor), self._tally(), predictor)

    def _int8_route(self) -> _Route:
        """In f32, a quantised ONNX file only rounds as INT8 would."""
        if not self._card.cannot_predict:
            route = self._predictor_route("INT8 kernels", None)
            if route.predictor and route.predictor.precision.startswith("int8"):
                return route
        route = self._file_route("INT8 kernels", True)
        route.is_judged = bool(self._card.cannot_predict)
        return route

    def _tally(self) -> Tally:
        return RoughTally() if self.is_rough else Tally()

    def add(self, path: Path, picture: Pixels) -> None:
        trial = Trial(picture, self._card, self._steps, self._oracle, self._nms)
        outcomes = [(route, route.run(trial)) for route in self.routes]
        judged = [each for route, outcome in outcomes if route.is_judged for each in outcome.all]
        if not self.is_rough:
            is_open = not any(route.fails_on for route in self.routes)
            weigh([*judged, *trial.of_paddle], trial.noisy_runs(), is_thorough=is_open)
            for each in trial.of_paddle:
                self._paddle.count(each.furthest, each)
            self._halved += any(outcome.is_halved for _, outcome in outcomes)
            self._unsteady += any(x.passed and not x.is_within_tolerance for x in judged)
        for route, outcome in outcomes:
            route.tally.add(outcome)
            if route.is_judged:
                route.fails_on = None if route.tally.passed else route.fails_on or path

    def report(self) -> list[str]:
        rows = {route.name: str(route.tally) for route in self.routes}
        if self._card.cannot_predict:
            rows["The fast path"] = f"not run: {self._card.cannot_predict}"
        if not self.is_rough:
            rows["Paddle itself"] = f"{self._paddle}, with input noise of {self._oracle.noise:.0e}"
        return [*(f"{name + ':':15}{text}" for name, text in rows.items()), *self._excuses()]

    def _excuses(self) -> list[str]:
        lines = [RoughTally.RULE] if self.is_rough else []
        if self._unsteady:
            lines.append(
                f"On {_count(self._unsteady)}, an answer is outside the tolerances and is excused: "
                f"it is at most {MARGIN} times as far from Paddle as Paddle is from itself."
            )
        if self._halved:
            lines.append(
                f"On {_count(self._halved)}, equal scores leave Paddle's own boxes to chance. "
                "There, the candidates and the NMS were each compared with Paddle's."
            )
        if not all(route.is_judged for route in self.routes):
            lines.append(
                "The INT8 kernels do not count: they are inexact for this model on this CPU, so "
                "predictors run it in f32 here."
            )
        lines += [
            f"The input {name} was adjusted, for Paddle and the file, so that YOLO's rounding down "
            "takes no pixel off the picture's size. The fast path uses the true size."
            for name in adjusted_inputs(self._card)
        ]
        return lines

    def blame(self, route: _Route, picture: Pixels) -> str:
        if route.name == "INT8 kernels":
            return "Only the INT8 kernels differ. Use --precision f32 for this model."
        if route.predictor:
            trial = self._trial_watching(blame.stage_tensors(self._card), picture)
            return blame.blame_predictor(trial, route.predictor, self._file)
        operators = blame.static_tensors(self._graph)
        trial = self._trial_watching(operators, picture)
        plain = Plain(self._file, self._graph, trial.run, self._file.is_ir)
        return blame.blame_file(trial, plain(trial.inputs), operators)

    def _trial_watching(self, names: Collection[str], picture: Pixels) -> Trial:
        oracle = Oracle(self._files, self._program, {*names, *self._watched})
        return Trial(picture, self._card, self._steps, oracle, self._nms)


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
