"""Quantise, measure the loss on held-out pictures, and return sensitive layers to float."""

import logging
import math
import random
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deploy.backend.graph.editing import is_quantised
from deploy.backend.model_file import ModelFile
from deploy.errors import ConfigError, InputError, ModelError
from deploy.evaluation.benchmark import interleaved_seconds
from deploy.evaluation.evaluate import metric_for
from deploy.evaluation.verify.tasks import criteria_of
from deploy.loading import exported, load, predictor_for
from deploy.media.sources import one_frame_each, pictures_in
from deploy.quantization.calibration import Quantiser, import_nncf
from deploy.quantization.sensitivity import most_sensitive_first
from deploy.support.atomic import atomic_write
from deploy.support.wording import counted
from deploy.tasks.base.predictor import Predictor, runner_of

log = logging.getLogger(__name__)

_MOST_CALIBRATION, _MOST_HELD_OUT, _PICTURES_FOR_RANKING = 300, 200, 8
_LONGEST_SIDE_FOR_RANKING = 512  # of an open input, since each layer takes a run
_SHARES_IN_FLOAT = (1 / 32, 1 / 12, 1 / 5, 1 / 2)
_LOSS_AGAINST_LABELS = 0.01
_WORTHWHILE_SPEEDUP = 1.1


@dataclass
class QuantizationReport:
    """Each pair is the float model's figure, then the INT8 model's."""

    metric_name: str
    accuracy: tuple[float, float]
    size: tuple[int, int]  # bytes
    seconds: tuple[float, float]  # for one picture
    allowed_loss: float
    calibrated_on: int
    judged_on: int
    float_layers: list[str]

    @property
    def conclusion(self) -> str:
        speedup, loss = self.seconds[0] / self.seconds[1], self.accuracy[0] - self.accuracy[1]
        if loss > self.allowed_loss:
            return (
                f"INT8 is not worth it for this model: it loses {loss:.3f} of {self.metric_name}, "
                f"more than the {self.allowed_loss:g} allowed, even with up to half of its "
                "layers in float."
            )
        if speedup < _WORTHWHILE_SPEEDUP:
            return (
                f"INT8 is not worth it on this machine: it is {speedup:.2f}× as fast as the "
                "float model. Keep the float model, unless size matters or it is for another CPU."
            )
        return f"INT8 is {speedup:.2f}× as fast on this machine."


def quantize(
    model: str | Path,
    images: Path,
    output: Path,
    annotations: Path | None = None,
    max_loss: float | None = None,
    bits: int | None = None,
    judge_images: Path | None = None,
) -> QuantizationReport:
    """With `judge_images`, the annotations are theirs, and all of `images` calibrate."""
    if output.suffix.lower() != ".xml":
        raise ConfigError(f"the output is an OpenVINO IR: end its name in .xml, not {output.name}")
    import_nncf()
    file = ModelFile(exported(model))
    written = {path.resolve() for path in (output, output.with_suffix(".bin"))}
    if written & {part.resolve() for part in file.parts}:
        raise ConfigError(f"{output} would replace the float model. Choose another --output.")
    pictures = pictures_in(images)
    original = predictor_for(file, "CPU", bits=bits)
    if is_quantised(file.graph()):
        raise ModelError(f"{model} is quantised already")

    metric_name, held_out, score = _choose_metric(
        original, judge_images or images, annotations, not judge_images
    )
    judged = {picture.resolve() for picture in held_out} if judge_images else set(held_out)
    unused = (x for x in pictures if (x.resolve() if judge_images else x) not in judged)
    calibration = _shuffled(sorted(unused))[:_MOST_CALIBRATION]
    if not calibration:
        raise InputError(
            f"{images} has too few pictures. Give a hundred or so from the real scene."
        )
    if max_loss is None:
        disagreement = criteria_of(original.task).most_disagreement
        max_loss = _LOSS_AGAINST_LABELS if annotations else disagreement
    quantiser, before = Quantiser(file, calibration, bits), score(original)

    with tempfile.TemporaryDirectory() as folder:
        candidates: list[tuple[float, Path, list[str]]] = []  # accuracy, file, layers in float

        def is_good_enough(float_layers: list[str]) -> bool:
            path = Path(folder, f"{len(candidates)}.xml")
            quantiser.write(path, float_layers)
            accuracy = score(load(path, "CPU", bits=bits))
            candidates.append((accuracy, path, float_layers))
            log.info(
                "With %s in float, %s is %.4f.",
                counted(len(float_layers), "layer"),
                metric_name,
                accuracy,
            )
            return before - accuracy <= max_loss

        if not is_good_enough([]):
            few = calibration[:_PICTURES_FOR_RANKING]
            feeds = [quantiser.feed(picture, _LONGEST_SIDE_FOR_RANKING) for picture in few]
            ranked = most_sensitive_first(quantiser.network, feeds)
            for count in sorted({math.ceil(len(ranked) * share) for share in _SHARES_IN_FLOAT}):
                if is_good_enough(ranked[:count]):
                    break
        after, best, float_layers = max(candidates, key=lambda each: each[0])
        with atomic_write(output) as graph, atomic_write(output.with_suffix(".bin")) as weights:
            shutil.copyfile(best, graph)
            shutil.copyfile(best.with_suffix(".bin"), weights)

    picture = runner_of(original).decode(held_out[0])
    if file.is_open:  # one that has met many sizes would be slow to settle on this one
        original = predictor_for(file, "CPU")
    quantised = load(output, "CPU")
    for predictor in (original, quantised):
        runner_of(predictor).warm_up(picture)
    slow, fast = interleaved_seconds(
        [lambda: original.predict(picture), lambda: quantised.predict(picture)]
    )
    sizes = file.parts[-1].stat().st_size, output.with_suffix(".bin").stat().st_size
    return QuantizationReport(
        metric_name,
        (before, after),
        sizes,
        (slow, fast),
        max_loss,
        len(calibration),
        len(held_out),
        float_layers,
    )


def _shuffled(pictures: list[Path]) -> list[Path]:
    return random.Random(0).sample(pictures, len(pictures))


def _choose_metric(
    original: Predictor[Any], images: Path, annotations: Path | None, is_shared: bool
) -> tuple[str, list[Path], Callable[[Predictor[Any]], float]]:
    """What is measured, on which pictures, and how. Of those shared with calibration, a quarter."""
    metric = metric_for(original, images, annotations) if annotations else None
    pictures = pictures_in(images)
    count = min(math.ceil(len(pictures) / 4), _MOST_HELD_OUT) if is_shared else None
    held_out = _shuffled(metric.pictures if metric else pictures)[:count]
    if metric:
        metric.pictures = held_out
        name = metric.score(metric.answers(original)).headline[0]
        return name, held_out, lambda other: metric.score(metric.answers(other)).headline[1]

    def answers(predictor: Predictor[Any]) -> Iterator[Any]:
        return predictor.stream(one_frame_each(held_out), runner_of(predictor).threshold_for_all)

    agreement, expected = criteria_of(original.task).mean_agreement, list(answers(original))
    return "agreement with the float model", held_out, lambda x: agreement(answers(x), expected)
