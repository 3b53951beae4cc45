"""Find where the file, or the fast path, parts from Paddle."""

from collections.abc import Collection
from operator import itemgetter
from typing import Any

import numpy as np

from deploy.backend.model_file import ModelFile
from deploy.backend.stages.base import Tensors
from deploy.backend.stages.graph import GraphStage
from deploy.backend.stages.plan import passed_channels_last, plan_stages
from deploy.card import Card
from deploy.evaluation.verify.comparison import Comparison, weigh
from deploy.evaluation.verify.trial import NETWORK, Suspects, Trial
from deploy.tasks.base.predictor import Predictor, runner_of


def stage_tensors(card: Card) -> Collection[str]:
    return {name for stage in card.stages for name in stage.outputs}


def blame_file(trial: Trial, ours: Tensors, operators: dict[str, str]) -> str:
    suspects: Suspects = {}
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
    ours, stages = runner_of(predictor).tensors_for(trial.picture), plan_stages(trial.card, False)
    transposed = passed_channels_last(stages, file.graph())
    suspects: Suspects = {}
    for place, stage in enumerate(stages):
        later = "the head on the device" if stage.is_on_device else "the graph on the host"
        for name in stage.outputs if isinstance(stage, GraphStage) else ():
            if name in ours and name in trial.run:
                part = f"{later if place else NETWORK}, at {name}"
                suspects[part] = _tensor(trial, name, ours[name], name in transposed)
        suspects |= trial.suspects_in(stage, ours, file)
    part = _first_to_fail(trial, suspects) or "reading the result from the last stage"
    return f"The file agrees. The fast path parts from Paddle in {part}."


def _first_to_fail(trial: Trial, suspects: Suspects) -> str | None:
    doubtful = {part: x for part, x in suspects.items() if x and not x.is_within_tolerance}
    weigh(list(doubtful.values()), trial.noisy_runs(), is_thorough=True)
    return next((part for part, each in doubtful.items() if not each.passed), None)


def _tensor(trial: Trial, name: str, ours: np.ndarray, is_transposed: bool) -> Comparison:
    def read(run: Tensors) -> np.ndarray:
        return (
            run[name].transpose(0, 2, 3, 1) if is_transposed else trial.as_passed(run[name], ours)
        )

    return Comparison(ours, read, trial.run)
