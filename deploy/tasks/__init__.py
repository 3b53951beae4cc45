"""A predictor, a result and its drawing for each task. Each is imported at its first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from deploy.task_table import TASKS

if TYPE_CHECKING:
    from deploy.tasks.base.predictor import Predictor
    from deploy.tasks.base.runner import Runner


def predictor_class(task: str) -> "type[Predictor[Any]]":
    return getattr(import_module(f"{__name__}.{task}"), TASKS[task].predictor)


def runner_class(task: str) -> "type[Runner[Any]]":
    return predictor_class(task)._runner_class
