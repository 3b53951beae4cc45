"""Run Paddle, the file and the fast path on the same pictures."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from operator import methodcaller
from pathlib import Path
from typing import Any

from deploy.backend.devices import finding
from deploy.backend.devices.precisions import advice
from deploy.backend.graph.editing import is_quantised
from deploy.backend.model_file import ModelFile
from deploy.backend.runtime.reference import CpuReference, Plain, static_tensors
from deploy.card import Card, Preprocess
from deploy.converter.paddle.folder import locate, read_graph
from deploy.demo import SCENE
from deploy.errors import ModelError
from deploy.evaluation.quality import quality_of
from deploy.evaluation.verify import blame
from deploy.evaluation.verify.comparison import MARGIN, Tally, weigh
from deploy.evaluation.verify.config import ConfigCheck, against_config
from deploy.evaluation.verify.paddle_runner import Oracle
from deploy.evaluation.verify.routes import ROUGH_RULE, ReducedRoute, Route
from deploy.evaluation.verify.trial import Trial
from deploy.loading import exported, predictor_for
from deploy.media.pictures.decoding import Pixels, decode
from deploy.media.sources import pictures_in
from deploy.support.progress import progress
from deploy.tasks.base.predictor import Predictor, runner_of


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
    device: str | None = None,
    precision: str | None = None,
) -> Verdict:
    """With a device or a precision, the fast path is also run as a predictor would run it there."""
    pictures = pictures_in(images)[:most] if images else [SCENE]
    verifier = _Verifier(model, against)
    if device or precision:
        for name in finding.names_in(device or "CPU"):
            verifier.include(name, precision)
    for path in progress(pictures, len(pictures), "Verifying"):
        verifier.add(path, decode(path, bits=bits))
    config = verifier.check_config()
    lines = [*verifier.report(), *config.lines]
    if (failed := next((x for x in verifier.routes if x.fails_on), None)) and failed.fails_on:
        place = verifier.blame(failed, decode(failed.fails_on, bits=bits))
        return Verdict(
            False, [*lines, f"MISMATCH with Paddle, first on {failed.fails_on}. {place}"]
        )
    if config.mismatch:
        return Verdict(False, [*lines, config.mismatch])
    relation = "Near" if any(route.tally.is_rough for route in verifier.routes) else "Same as"
    return Verdict(True, [*lines, f"{relation} Paddle on {_count(len(pictures))}."])


def _count(pictures: int) -> str:
    return f"{pictures} picture{'s' * (pictures > 1)}"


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
        self._steps = self._card.preprocess or _plain_steps(self._file, self._card)
        self._trial = (
            quality_of(self._card.task).trial if self._card.task and self._card.readout else Trial
        )
        self._watched = self._trial.watched(self._card, self._program)
        self._oracle = Oracle(self._files, self._program, self._watched)
        self.is_rough = is_quantised(self._graph) and not self._oracle.is_quantised

        self.routes = [self._file_route("The file", self._file.is_ir)]
        if not self._card.cannot_predict:
            self.routes.append(self._predictor_route("The fast path", "f32"))
        if is_quantised(self._graph) and not self._file.is_ir:
            self.routes.append(self._int8_route())
        self._paddle, self._detours, self._unsteady = Tally(), Counter[str](), 0

    def _file_route(self, name: str, has_int8_kernels: bool) -> Route:
        plain = Plain(self._file, self._graph, self._watched, has_int8_kernels)
        return Route(name, lambda trial: trial.of_file(plain(trial.inputs)), Tally(self.is_rough))

    def _predictor_route(self, name: str, precision: str | None) -> Route:
        return self._route_of(name, predictor_for(self._file, "CPU", precision=precision))

    def _route_of(self, name: str, predictor: Predictor[Any]) -> Route:
        run = methodcaller("as_it_comes" if self.is_rough else "of_predictor", predictor)
        return Route(name, run, Tally(self.is_rough), predictor)

    def include(self, device: str, precision: str | None) -> None:
        predictor = predictor_for(self._file, device, precision=precision)
        name = f"{predictor.device} in {predictor.precision}"
        if "f32" in predictor.precision:
            self.routes.append(self._route_of(name, predictor))
            return
        kind = predictor.precision.split()[0]
        yardstick = CpuReference(self._file, runner_of(predictor).postprocessing(self._card), kind)
        run = methodcaller("as_it_comes", predictor)
        self.routes.append(ReducedRoute(name, run, Tally(True), predictor, yardstick=yardstick))

    def _int8_route(self) -> Route:
        """In f32, a quantised ONNX file only rounds as INT8 would."""
        if not self._card.cannot_predict:
            route = self._predictor_route("INT8 kernels", None)
            if route.predictor and route.predictor.precision.startswith("int8"):
                return route
        route = self._file_route("INT8 kernels", True)
        route.is_judged = bool(self._card.cannot_predict)
        return route

    def add(self, path: Path, picture: Pixels) -> None:
        trial = self._trial(picture, self._card, self._steps, self._oracle)
        outcomes = [(route, route.run(trial)) for route in self.routes]
        exact = (outcome for x, outcome in outcomes if x.is_judged and not x.tally.is_rough)
        judged = [each for outcome in exact for each in outcome.all]
        if not self.is_rough:
            is_open = not any(route.fails_on for route in self.routes)
            weigh([*judged, *trial.of_paddle], trial.noisy_runs(), is_thorough=is_open)
            for each in trial.of_paddle:
                each.count(each.furthest, self._paddle)
            self._detours.update({outcome.detour for _, outcome in outcomes if outcome.detour})
            self._unsteady += any(x.passed and not x.is_within_tolerance for x in judged)
        for route, outcome in outcomes:
            route.add(trial, outcome, path)

    def check_config(self) -> ConfigCheck:
        return against_config(self._card, self._files.folder)

    def report(self) -> list[str]:
        rows = {route.name: str(route.tally) for route in self.routes}
        if self._card.cannot_predict:
            rows["The fast path"] = f"not run: {self._card.cannot_predict}"
        if not self.is_rough:
            rows["Paddle itself"] = f"{self._paddle}, with input noise of {self._oracle.noise:.0e}"
        notes = [note for route in self.routes for note in route.notes()]
        table = [f"{name + ':':14} {text}" for name, text in rows.items()]
        return [*table, *self._excuses(), *notes]

    def _excuses(self) -> list[str]:
        lines = [ROUGH_RULE] if self.is_rough else []
        if self._unsteady:
            lines.append(
                f"On {_count(self._unsteady)}, an answer is outside the tolerances and is excused: "
                f"it is at most {MARGIN} times as far from Paddle as Paddle is from itself."
            )
        lines += [f"On {_count(count)}, {detour}" for detour, count in self._detours.items()]
        if not all(route.is_judged for route in self.routes):
            lines.append(
                "The INT8 kernels do not count: they are inexact for this model on this CPU, so "
                "predictors run it in f32 here."
            )
        return lines + self._trial.notes(self._card)

    def blame(self, route: Route, picture: Pixels) -> str:
        if route.cause:
            return route.cause
        if route.name == "INT8 kernels":
            return "Only the INT8 kernels differ. Use --precision f32 for this model."
        if route.predictor:
            trial = self._trial_watching(blame.stage_tensors(self._card), picture)
            place = blame.blame_predictor(trial, route.predictor, self._file)
            if (device := route.predictor.device) == "CPU":
                return place
            return f"{place} It does so on {device} alone. {advice(device, 'f32')}"
        operators = static_tensors(self._graph)
        trial = self._trial_watching(operators, picture)
        plain = Plain(self._file, self._graph, trial.run, self._file.is_ir)
        return blame.blame_file(trial, plain(trial.inputs), operators)

    def _trial_watching(self, names: Collection[str], picture: Pixels) -> Trial:
        oracle = Oracle(self._files, self._program, {*names, *self._watched})
        return self._trial(picture, self._card, self._steps, oracle)


def _plain_steps(file: ModelFile, card: Card) -> Preprocess:
    """Without a config, any sensible input serves for comparing the file."""
    if "pixels" not in card.inputs.values():
        raise ModelError("verify runs pictures, and this model takes none")
    _, first, height, last = file.read().input(card.pixels).shape
    is_planar = first in (1, 3)
    channels = first if is_planar else last
    return Preprocess(
        size=(height, last) if is_planar else (first, height),
        layout="NCHW" if is_planar else "NHWC",
        colour="RGB" if channels == 3 else "GREY",
        mean=[127.5] * channels,
        std=[127.5] * channels,
    )
