"""A package for each task, with the modules `predictor`, `result` and `quality`.

Each module is imported on first use, so that predicting loads nothing that judges a model.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from deploy.task_table import TASKS

if TYPE_CHECKING:
    from deploy.tasks.base.predictor import Predictor
    from deploy.tasks.base.quality import Quality


def predictor_of(task: str) -> "type[Predictor[Any]]":
    return getattr(import_module(f"{__name__}.{task}.predictor"), TASKS[task].predictor)


def quality_of(task: str) -> "Quality[Any]":
    return import_module(f"{__name__}.{task}.quality").QUALITY
