"""After a mismatch, find the tensor or the stage at which we first diverge from the oracle."""

from collections.abc import Collection
from operator import itemgetter
from typing import Any

import numpy as np

from deploy.backend.model_file import ModelFile
from deploy.backend.stages.base import Tensors
from deploy.backend.stages.graph import GraphStage
from deploy.backend.stages.plan import passed_channels_last, plan_stages
from deploy.card import Card
from deploy.evaluation.verify.comparison import Comparison, add_noisy_runs
from deploy.evaluation.verify.reference import NETWORK, PartComparisons, Reference
from deploy.tasks.base.predictor import Predictor, runner_of


def stage_tensors(card: Card) -> Collection[str]:
    return {name for stage in card.stages for name in stage.outputs}


def locate_in_file(reference: Reference, ours: Tensors, operators: dict[str, str]) -> str:
    parts: PartComparisons = {}
    oracle = reference.oracle.name
    for name in filter(reference.run.__contains__, operators):
        comparison = Comparison(ours[name], itemgetter(name), reference.run)
        how = f"by {comparison.distance():.1e} of its range"
        if ours[name].size != (theirs := reference.run[name]).size:
            how = f"with the shape {list(ours[name].shape)} where {oracle} has {list(theirs.shape)}"
        parts[f"The first tensor that diverges is {name} ({operators[name]}), {how}."] = comparison
    return _first_to_fail(reference, parts) or (
        f"Every tensor of fixed shape agrees, so the file diverges from {oracle} where it chooses "
        "boxes: in its NMS or its proposals."
    )


def locate_in_predictor(reference: Reference, predictor: Predictor[Any], file: ModelFile) -> str:
    ours, stages = (
        runner_of(predictor).tensors_for(reference.picture),
        plan_stages(reference.card, False),
    )
    transposed = passed_channels_last(stages, file.graph())
    parts: PartComparisons = {}
    for place, stage in enumerate(stages):
        later = "the head on the device" if stage.is_on_device else "the graph on the host"
        for name in stage.outputs if isinstance(stage, GraphStage) else ():
            if name in ours and name in reference.run:
                part = f"{later if place else NETWORK}, at {name}"
                parts[part] = _tensor(reference, name, ours[name], name in transposed)
        parts |= reference.compare_stage(stage, ours)
    part = _first_to_fail(reference, parts) or "reading the result from the last stage"
    return f"The file agrees. The fast path diverges from {reference.oracle.name} in {part}."


def _first_to_fail(reference: Reference, parts: PartComparisons) -> str | None:
    doubtful = {part: x for part, x in parts.items() if x and not x.is_within_tolerance}
    add_noisy_runs(list(doubtful.values()), reference.noisy_runs(), is_thorough=True)
    return next((part for part, each in doubtful.items() if not each.passed), None)


def _tensor(reference: Reference, name: str, ours: np.ndarray, is_transposed: bool) -> Comparison:
    def read(run: Tensors) -> np.ndarray:
        return (
            run[name].transpose(0, 2, 3, 1)
            if is_transposed
            else reference.postprocessed(run[name], ours)
        )

    return Comparison(ours, read, reference.run)
