"""Seeded random Paddle programs that together use every operator, a module a family."""

from tests.converter.cases import (
    arithmetic,
    control_flow,
    detection,
    functions,
    layers,
    quantisation,
    sampling,
    scattering,
    shapes,
    two_stage,
)
from tests.converter.cases.table import CASES

__all__ = [
    "CASES", "arithmetic", "control_flow", "detection", "functions", "layers", "quantisation",
    "sampling", "scattering", "shapes", "two_stage",
]  # fmt: skip
