"""`deploy verify`: run Paddle, the file and the fast path on the same pictures."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from operator import methodcaller
from pathlib import Path
from typing import Any, NamedTuple

from deploy.backend.devices import finding
from deploy.backend.devices.precisions import advice
from deploy.backend.graph.editing import is_quantised
from deploy.backend.model_file import ModelFile
from deploy.backend.runtime.reference import CpuReference, Plain, static_tensors
from deploy.card import Card, Preprocess
from deploy.converter import overrides
from deploy.converter.configs import config_beside, read_config
from deploy.converter.paddle.folder import locate, read_graph
from deploy.demo import SCENE
from deploy.errors import ConfigError, ModelError
from deploy.evaluation.verify import diagnosis
from deploy.evaluation.verify.comparison import MARGIN, AgreementStats, Comparison, add_noisy_runs
from deploy.evaluation.verify.paddle_runner import Oracle
from deploy.evaluation.verify.reference import PaddleReference
from deploy.evaluation.verify.run_modes import INT8_RULE, ReducedPrecisionMode, RunMode
from deploy.evaluation.verify.tasks import criteria_of
from deploy.loading import exported, predictor_for
from deploy.media.pictures.decoding import Pixels, decode
from deploy.media.sources import pictures_in
from deploy.support.progress import progress
from deploy.support.wording import counted
from deploy.tasks.base.predictor import Predictor, runner_of


@dataclass
class Verification:
    passed: bool
    lines: list[str]  # to print; the last one is the conclusion


class ConfigCheck(NamedTuple):
    lines: list[str]
    mismatch: str | None = None


def verify(
    model: str | Path,
    against: str | Path,
    images: Path | None = None,
    most: int = 16,
    bits: int | None = None,
    device: str | None = None,
    precision: str | None = None,
) -> Verification:
    """With a device or a precision, the fast path is also run as a predictor would run it there."""
    pictures = pictures_in(images)[:most] if images else [SCENE]
    verifier = _Verifier(model, against)
    if device or precision:
        for name in finding.names_in(device or "CPU"):
            verifier.add_device(name, precision)
    for path in progress(pictures, len(pictures), "Verifying"):
        verifier.add_picture(path, decode(path, bits=bits))
    config = verifier.check_config()
    lines = [*verifier.report(), *config.lines]
    if (failed := next((x for x in verifier.modes if x.fails_on), None)) and failed.fails_on:
        place = verifier.diagnose(failed, decode(failed.fails_on, bits=bits))
        conclusion = f"MISMATCH with Paddle, first on {failed.fails_on}. {place}"
        return Verification(False, [*lines, conclusion])
    if config.mismatch:
        return Verification(False, [*lines, config.mismatch])
    relation = "Near" if any(mode.stats.is_approximate for mode in verifier.modes) else "Same as"
    conclusion = f"{relation} Paddle on {counted(len(pictures), 'picture')}."
    return Verification(True, [*lines, conclusion])


class _Verifier:
    """Runs each picture in Paddle and in every mode, and keeps count of how they agree."""

    def __init__(self, model: str | Path, against: str | Path) -> None:
        self._file, self._files = ModelFile(exported(model)), locate(against)
        self._card, self._graph = self._file.card, self._file.read()
        self._program = read_graph(self._files)
        if unknown := sorted(set(self._program.inputs) ^ set(self._card.inputs)):
            raise ModelError(
                f"{model} and {against} are not the same model, or the model takes more than "
                f"pictures: only one of them has the input '{unknown[0]}'."
            )
        self._steps = self._card.preprocess or _plain_steps(self._file, self._card)
        task = self._card.task if self._card.readout else None
        criteria = criteria_of(task) if task else None
        self._reference_class = criteria.reference if criteria else PaddleReference
        self._comparison = criteria.comparison if criteria else Comparison
        self._watched = self._reference_class.watched(self._card, self._program)
        self._oracle = Oracle(self._files, self._program, self._watched)
        self.is_approximate = is_quantised(self._graph) and not self._oracle.is_quantised

        self.modes = [self._file_mode("The file", self._file.is_ir)]
        if not self._card.cannot_predict:
            self.modes.append(self._predictor_mode("The fast path", "f32"))
        if is_quantised(self._graph) and not self._file.is_ir:
            self.modes.append(self._int8_mode())
        self._paddle_stats, self._fallbacks, self._unsteady = AgreementStats(), Counter[str](), 0

    def _file_mode(self, name: str, has_int8_kernels: bool) -> RunMode:
        plain = Plain(self._file, self._graph, self._watched, has_int8_kernels)
        stats = AgreementStats(self.is_approximate)
        return RunMode(name, lambda paddle: paddle.compare_file(plain(paddle.inputs)), stats)

    def _predictor_mode(self, name: str, precision: str | None) -> RunMode:
        return self._mode_of(name, predictor_for(self._file, "CPU", precision=precision))

    def _mode_of(self, name: str, predictor: Predictor[Any]) -> RunMode:
        method = "compare_directly" if self.is_approximate else "compare_predictor"
        run = methodcaller(method, predictor)
        return RunMode(name, run, AgreementStats(self.is_approximate), predictor)

    def add_device(self, device: str, precision: str | None) -> None:
        predictor = predictor_for(self._file, device, precision=precision)
        name = f"{predictor.device} in {predictor.precision}"
        if "f32" in predictor.precision:
            self.modes.append(self._mode_of(name, predictor))
            return
        kind = predictor.precision.split()[0]
        cpu = CpuReference(self._file, runner_of(predictor).postprocessing(self._card), kind)
        run = methodcaller("compare_directly", predictor)
        self.modes.append(ReducedPrecisionMode(name, run, AgreementStats(True), predictor, cpu=cpu))

    def _int8_mode(self) -> RunMode:
        """In f32, a quantised ONNX file only rounds as INT8 would."""
        if not self._card.cannot_predict:
            mode = self._predictor_mode("INT8 kernels", None)
            if mode.predictor and mode.predictor.precision.startswith("int8"):
                return mode
        mode = self._file_mode("INT8 kernels", True)
        mode.is_judged = bool(self._card.cannot_predict)
        return mode

    def add_picture(self, path: Path, picture: Pixels) -> None:
        reference = self._reference(picture, self._oracle)
        by_mode = [(mode, mode.run(reference)) for mode in self.modes]
        exact = (own for mode, own in by_mode if mode.is_judged and not mode.stats.is_approximate)
        judged = [each for comparisons in exact for each in comparisons.all]
        if not self.is_approximate:
            none_failed = not any(mode.fails_on for mode in self.modes)
            every = [*judged, *reference.self_comparisons]
            add_noisy_runs(every, reference.noisy_runs(), is_thorough=none_failed)
            for each in reference.self_comparisons:
                each.count(each.furthest, self._paddle_stats)
            self._fallbacks.update({own.fallback for _, own in by_mode if own.fallback})
            self._unsteady += any(x.passed and not x.is_within_tolerance for x in judged)
        for mode, comparisons in by_mode:
            mode.add(reference, comparisons, path)

    def check_config(self) -> ConfigCheck:
        return _check_config(self._card, self._files.folder)

    def report(self) -> list[str]:
        rows = {mode.name: str(mode.stats) for mode in self.modes}
        if self._card.cannot_predict:
            rows["The fast path"] = f"not run: {self._card.cannot_predict}"
        if not self.is_approximate:
            rows["Paddle itself"] = (
                f"{self._paddle_stats}, with input noise of {self._oracle.noise:.0e}"
            )
        notes = [note for mode in self.modes for note in mode.notes()]
        table = [f"{name + ':':14} {text}" for name, text in rows.items()]
        return [*table, *self._caveats(), *notes]

    def _caveats(self) -> list[str]:
        lines = [INT8_RULE] if self.is_approximate else []
        if self._unsteady:
            lines.append(
                f"On {counted(self._unsteady, 'picture')}, an answer is outside the tolerances "
                f"and is excused: it is at most {MARGIN} times as far from Paddle as Paddle is "
                "from itself."
            )
        lines += [
            f"On {counted(count, 'picture')}, {fallback}"
            for fallback, count in self._fallbacks.items()
        ]
        if not all(mode.is_judged for mode in self.modes):
            lines.append(
                "The INT8 kernels do not count: they are inexact for this model on this CPU, so "
                "predictors run it in f32 here."
            )
        return lines + self._reference_class.notes(self._card)

    def diagnose(self, mode: RunMode, picture: Pixels) -> str:
        """Say where a mode that failed on this picture diverges from Paddle."""
        if mode.cause:
            return mode.cause
        if mode.name == "INT8 kernels":
            return "Only the INT8 kernels differ. Use --precision f32 for this model."
        if mode.predictor:
            reference = self._reference_watching(diagnosis.stage_tensors(self._card), picture)
            place = diagnosis.locate_in_predictor(reference, mode.predictor, self._file)
            if (device := mode.predictor.device) == "CPU":
                return place
            return f"{place} It does so on {device} alone. {advice(device, 'f32')}"
        operators = static_tensors(self._graph)
        reference = self._reference_watching(operators, picture)
        plain = Plain(self._file, self._graph, reference.run, self._file.is_ir)
        return diagnosis.locate_in_file(reference, plain(reference.inputs), operators)

    def _reference_watching(self, names: Collection[str], picture: Pixels) -> PaddleReference:
        oracle = Oracle(self._files, self._program, {*names, *self._watched})
        return self._reference(picture, oracle)

    def _reference(self, picture: Pixels, oracle: Oracle) -> PaddleReference:
        return self._reference_class(picture, self._card, self._steps, oracle, self._comparison)


def _plain_steps(file: ModelFile, card: Card) -> Preprocess:
    """Without a config, any sensible input serves for comparing the file."""
    if "pixels" not in card.inputs.values():
        raise ModelError("verify runs a model on pictures, and this model has no picture input")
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


def _check_config(card: Card, folder: Path) -> ConfigCheck:
    """Paddle is given the file's pre-processing, so only the config can show a fault in that."""
    path = config_beside(folder)
    if path is None:
        return _not_compared("the folder has no config")
    try:
        recipe = read_config(path)
    except ConfigError as error:
        return _not_compared(str(error))
    if recipe.problems:
        return _not_compared(f"{path.name} is not understood: {'; '.join(recipe.problems)}")
    if card.preprocess is None:
        return _not_compared("the file has none")

    steps, results = overrides.in_pre_processing(card, recipe), overrides.in_results(card, recipe)
    lines = [f"The file departs from {path.name} in:"] if steps or results else []
    lines += [f"  {change}" for change in steps + results]
    if not steps:
        return ConfigCheck([*lines, f"The pre-processing is that of {path.name}."])
    return ConfigCheck(
        lines,
        f"MISMATCH with {path}: the file has other pre-processing. Export the folder again "
        "without --config, or correct that config if it is the one that is wrong.",
    )


def _not_compared(reason: str) -> ConfigCheck:
    return ConfigCheck([f"The pre-processing was not checked: {reason.rstrip('.')}."])
