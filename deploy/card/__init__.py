"""The card: what an exported file says about itself. It is all that converter and backend share.

Users keep exported files, so a change here needs a new `VERSION` and a step in `migrations`.
"""

from deploy.card.base import Size, first_problem
from deploy.card.preprocess import Colour, Fitting, Interpolation, Preprocess, Role
from deploy.card.readouts import Readout
from deploy.card.schema import KEY, VERSION, Card, Origin, Task, parse
from deploy.card.stages import (
    Column,
    Layout,
    Nms,
    Restorable,
    Stage,
    Subgraph,
    Suppression,
    Table,
    YoloHead,
)

__all__ = [
    "KEY",
    "VERSION",
    "Card",
    "Colour",
    "Column",
    "Fitting",
    "Interpolation",
    "Layout",
    "Nms",
    "Origin",
    "Preprocess",
    "Readout",
    "Restorable",
    "Role",
    "Size",
    "Stage",
    "Subgraph",
    "Suppression",
    "Table",
    "Task",
    "YoloHead",
    "first_problem",
    "parse",
]
