"""`deploy verify`: run the original model, the file and the fast path on the same pictures."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from deploy.backend.devices import finding
from deploy.backend.devices.precisions import advice
from deploy.backend.graph.editing import is_quantised
from deploy.backend.model_file import ModelFile, model_id
from deploy.backend.runtime.reference import CpuReference, Plain, plain_steps, static_tensors
from deploy.card import Card, Size
from deploy.converter.inputs import channels_first
from deploy.demo import SCENE
from deploy.errors import DeviceError, InputError, ModelError, TooLargeError
from deploy.evaluation.verify import diagnosis
from deploy.evaluation.verify.comparison import MARGIN, AgreementStats, Comparison, add_noisy_runs
from deploy.evaluation.verify.config import FixedSizeCost, check_config
from deploy.evaluation.verify.oracle import Oracle
from deploy.evaluation.verify.originals import original_at
from deploy.evaluation.verify.reference import Comparisons, Reference
from deploy.evaluation.verify.run_modes import INT8_RULE, ReducedPrecisionMode, RunMode
from deploy.evaluation.verify.samples import Sample, extra_count, samples_of
from deploy.evaluation.verify.tasks import criteria_of
from deploy.loading import exported, predictor_for
from deploy.media.pictures.decoding import Pixels
from deploy.media.sources import pictures_in
from deploy.support.progress import progress
from deploy.support.wording import counted
from deploy.tasks.base.predictor import Predictor, runner_of

_MOST_COMPILED_SIZES, _MOST_LISTED_SIZES = 3, 12


@dataclass
class Verification:
    passed: bool
    lines: list[str]  # to print; the last one is the conclusion
    figures: dict[str, Any]  # the same as plain data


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
    count = len(pictures) * (1 + extra_count(len(pictures), verifier.steps))
    for sample in progress(samples_of(pictures, verifier.steps, bits), count, "Verifying"):
        verifier.add(sample)
    config, lines, oracle = verifier.config, verifier.report(), verifier.oracle.name

    def verdict(passed: bool, conclusion: str) -> Verification:
        figures = {"passed": passed, "conclusion": conclusion, "pictures": len(pictures)}
        figures |= verifier.figures() | {"report": lines}
        return Verification(passed, [*lines, conclusion], figures)

    if (failed := next((x for x in verifier.modes if x.fails_on), None)) and failed.fails_on:
        place = verifier.diagnose(failed, failed.fails_on.pixels)
        return verdict(False, f"MISMATCH with {oracle}, first on {failed.fails_on}. {place}")
    if config.mismatch:
        return verdict(False, config.mismatch)
    relation = "Near" if any(mode.stats.is_approximate for mode in verifier.modes) else "Same as"
    where = ", at the file's own size" if config.open_steps else ""
    if verifier.is_open:
        where = f", at {counted(len(verifier.sizes), 'input size')}"
    return verdict(True, f"{relation} {oracle} on {counted(len(pictures), 'picture')}{where}.")


class _Verifier:
    """Runs each picture in the oracle and in every mode, and keeps count of how they agree."""

    def __init__(self, model: str | Path, against: str | Path) -> None:
        self._file, self._original = ModelFile(exported(model)), original_at(against)
        self._card, self._graph = self._file.card, self._file.read()
        program = self._original.program
        if unknown := sorted(set(program.inputs) ^ set(self._card.inputs)):
            raise ModelError(
                f"{model} and {against} are not the same model, or the model takes more than "
                f"pictures: only one of them has the input '{unknown[0]}'."
            )
        self.steps = self._card.preprocess or plain_steps(self._file)
        self.is_open = self.steps.size is None
        task = self._card.task if self._card.readout else None
        criteria = criteria_of(task) if task else None
        self._reference_class = criteria.reference if criteria else Reference
        self._comparison = criteria.comparison if criteria else Comparison
        self._watched = self._reference_class.watched(self._card, program)
        self.oracle = self._original.oracle(self._watched)
        self.is_approximate = is_quantised(self._graph) and not self.oracle.is_quantised

        self.modes = [self._file_mode("The file", self._file.is_ir)]
        if not self._card.cannot_predict:
            self.modes.append(self._predictor_mode("The fast path", "f32"))
        if is_quantised(self._graph) and not self._file.is_ir:
            self.modes.append(self._int8_mode())
        self._oracle_stats, self._fallbacks, self._unsteady = AgreementStats(), Counter[str](), 0
        self.sizes: dict[Size, None] = {}  # of the inputs so far, in order
        self._refused: dict[Size, None] = {}  # by the oracle

        declared = channels_first(program.inputs[self._card.pixels].shape)[2:]
        self._declares_size = None not in declared
        self.config = check_config(self._card, self._original, self._declares_size)
        self._cost = None
        if steps := self.config.open_steps:
            opened = self._card.model_copy(update={"preprocess": steps})
            self._cost = FixedSizeCost(
                steps,
                self.oracle.name,
                lambda sample: self._reference(sample.pixels, self.oracle, opened),
                None if self._card.cannot_predict else self.modes[1].predictor,
            )

    def _file_mode(self, name: str, has_int8_kernels: bool) -> RunMode:
        plain = Plain(self._file, self._graph, self._watched, has_int8_kernels)
        stats = AgreementStats(self.is_approximate)
        return RunMode(
            name, lambda reference: reference.compare_file(plain(reference.inputs)), stats
        )

    def _predictor_mode(self, name: str, precision: str | None) -> RunMode:
        return self._mode_of(name, predictor_for(self._file, "CPU", precision=precision))

    def _mode_of(self, name: str, predictor: Predictor[Any]) -> RunMode:
        kind = self._reference_class
        compare = kind.compare_directly if self.is_approximate else kind.compare_predictor
        stats = AgreementStats(self.is_approximate)
        return RunMode(name, lambda reference: compare(reference, predictor), stats, predictor)

    def add_device(self, device: str, precision: str | None) -> None:
        predictor = predictor_for(self._file, device, precision=precision)
        if "," in predictor.device:  # AUTO would give most sizes of an open file to the CPU
            return self.add_device(predictor.device.split(",")[0], precision)
        name, is_exact = (
            f"{predictor.device} in {predictor.precision}",
            "f32" in predictor.precision,
        )
        mode = self._mode_of(name, predictor) if is_exact else self._reduced_mode(name, predictor)
        if self.is_open and not (is_exact and predictor.device == "CPU"):
            mode.most_sizes = _MOST_COMPILED_SIZES
        return self.modes.append(mode)

    def _reduced_mode(self, name: str, predictor: Predictor[Any]) -> RunMode:
        postprocessing = runner_of(predictor).postprocessing_in_use()
        kind = predictor.precision.split()[0]
        return ReducedPrecisionMode(
            name,
            lambda reference: reference.compare_directly(predictor),
            AgreementStats(True),
            predictor,
            precision=kind,
            cpu=cache(lambda size: CpuReference(self._file.at_size(size), postprocessing, kind)),
        )

    def _int8_mode(self) -> RunMode:
        """In f32, a quantised ONNX file only rounds as INT8 would."""
        if not self._card.cannot_predict:
            mode = self._predictor_mode("INT8 kernels", None)
            if mode.predictor and mode.predictor.precision.startswith("int8"):
                return mode
        mode = self._file_mode("INT8 kernels", True)
        mode.is_judged = bool(self._card.cannot_predict)
        return mode

    def add(self, sample: Sample) -> None:
        if self._cost:
            self._cost.add(sample)
        sample, reference = self._accepted(sample)
        by_mode = []
        for mode in (x for x in self.modes if x.takes(reference.size)):
            if (own := self._run(mode, sample, reference)) is None:
                break  # the later ones are made from the same graph
            by_mode.append((mode, own))
        self.sizes[reference.size] = None
        exact = (own for mode, own in by_mode if mode.is_judged and not mode.stats.is_approximate)
        judged = [each for comparisons in exact for each in comparisons.all]
        if not self.is_approximate:
            none_failed = not any(mode.fails_on for mode in self.modes)
            every = [*judged, *reference.self_comparisons]
            add_noisy_runs(every, reference.noisy_runs(), is_thorough=none_failed)
            for each in reference.self_comparisons:
                each.count(each.furthest, self._oracle_stats)
            self._fallbacks.update({own.fallback for _, own in by_mode if own.fallback})
            self._unsteady += any(x.passed and not x.is_within_tolerance for x in judged)
        for mode, comparisons in by_mode:
            mode.add(reference, comparisons, sample)

    def _accepted(self, sample: Sample) -> tuple[Sample, Reference]:
        """A size that the oracle refuses has no right answer, so a rounder one takes its place."""
        refusals = []
        for each in sample.or_rounder() if self.is_open else [sample]:
            reference = self._reference(each.pixels, self.oracle)
            if not (refusal := reference.refusal()):
                return each, reference
            refusals.append(refusal)
            self._refused[reference.size] = None
        raise refusals[0]

    def _run(self, mode: RunMode, sample: Sample, reference: Reference) -> Comparisons | None:
        """None where it cannot run at a size that the oracle takes, which is a mismatch."""
        try:
            # So the first size checks a camera's static network, and the rest the open one.
            if self.is_open and not self.sizes and mode.predictor and not mode.most_sizes:
                runner_of(mode.predictor).warm_up(sample.pixels)
            return mode.run(reference)
        except (InputError, DeviceError) as error:
            if isinstance(error, TooLargeError) or not self.is_open:
                raise
            if mode.is_judged and not mode.fails_on:
                words = "{} takes an input of {}×{}, but".format(self.oracle.name, *reference.size)
                mode.fails_on, mode.cause = sample, f"{words} '{mode.name}' fails there: {error}"
            return None

    def report(self) -> list[str]:
        rows = {mode.name: str(mode.stats) for mode in self.modes}
        if self._card.cannot_predict:
            rows["The fast path"] = f"not run: {self._card.cannot_predict}"
        if not self.is_approximate:
            rows[f"{self.oracle.name} itself"] = (
                f"{self._oracle_stats}, with input noise of {self.oracle.noise:.0e}"
            )
        if self.is_open:
            rows["Input sizes"] = f"{_listed(self.sizes)} (height × width)"
        notes = [note for mode in self.modes for note in mode.notes()]
        width = len(f"{self.oracle.name} itself:")
        table = [f"{name + ':':{width}} {text}" for name, text in rows.items()]
        lines = [*table, *self._caveats(), *notes, *self.config.lines]
        if self._cost:
            lines += self._cost.lines(self._card, self._declares_size, self.is_approximate)
        return lines

    def figures(self) -> dict[str, Any]:
        modes = [
            {
                "name": mode.name,
                "passed": not mode.fails_on if mode.is_judged else None,
                "agreement": float(mode.stats.least_share),
                "largest_error": _finite(mode.stats.largest_error),
            }
            for mode in self.modes
        ]
        sizes = [list(map(int, size)) for size in self.sizes]
        return {"model_id": model_id(self._file.sha256), "input_sizes": sizes, "runs": modes}

    def _caveats(self) -> list[str]:
        oracle = self.oracle.name
        lines = [INT8_RULE] if self.is_approximate else []
        if self._unsteady:
            lines.append(
                f"On {counted(self._unsteady, 'picture')}, an answer is outside the tolerances "
                f"and is excused: it is at most {MARGIN} times as far from {oracle} as {oracle} is "
                "from itself."
            )
        lines += [
            f"On {counted(count, 'picture')}, {fallback}"
            for fallback, count in self._fallbacks.items()
        ]
        if self._refused:
            lines.append(
                f"{oracle} cannot run this model at {_listed(self._refused)}, so rounder sizes "
                "were used."
            )
        lines += [
            f"{mode.name} compiles each size, so it ran only at {_listed(mode.sizes)}."
            for mode in self.modes
            if mode.most_sizes and len(mode.sizes) < len(self.sizes)
        ]
        if not all(mode.is_judged for mode in self.modes):
            lines.append(
                "The INT8 kernels do not count: they are inexact for this model on this CPU, so "
                "predictors run it in f32 here."
            )
        return lines + self._reference_class.notes(self._card)

    def diagnose(self, mode: RunMode, picture: Pixels) -> str:
        """Say where a mode that failed on this picture diverges from the oracle."""
        if mode.cause:
            return mode.cause
        if mode.name == "INT8 kernels":
            return "Only the INT8 kernels differ. Use --precision f32 for this model."
        if mode.predictor:
            reference = self._reference_watching(diagnosis.stage_tensors(self._card), picture)
            file = self._file.at_size(reference.size)
            place = diagnosis.locate_in_predictor(reference, mode.predictor, file)
            if (device := mode.predictor.device) == "CPU":
                return place
            return f"{place} It does so on {device} alone. {advice(device, 'f32')}"
        size = self._reference(picture, self.oracle).size
        operators = static_tensors(self._graph, size, self.steps)
        reference = self._reference_watching(operators, picture)
        plain = Plain(self._file, self._graph, reference.run, self._file.is_ir)
        return diagnosis.locate_in_file(reference, plain(reference.inputs), operators)

    def _reference_watching(self, names: Collection[str], picture: Pixels) -> Reference:
        oracle = self._original.oracle({*names, *self._watched})
        return self._reference(picture, oracle)

    def _reference(self, picture: Pixels, oracle: Oracle, card: Card | None = None) -> Reference:
        card = card or self._card
        steps = card.preprocess or self.steps
        return self._reference_class(picture, self._file, card, steps, oracle, self._comparison)


def _finite(value: float | None) -> float | None:
    """JSON has no infinity."""
    return float(value) if value is not None and math.isfinite(value) else None


def _listed(sizes: Collection[Size]) -> str:
    listed = ", ".join("{}×{}".format(*size) for size in list(sizes)[:_MOST_LISTED_SIZES])
    more = len(sizes) - _MOST_LISTED_SIZES
    return f"{listed} and {more} more" if more > 0 else listed
