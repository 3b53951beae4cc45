"""Faster forms of a network's layers, each chosen by a model of its cost."""

from deploy.backend.kernels.library import Library
from deploy.backend.rewrites.attention import Attention
from deploy.backend.rewrites.base import Rewrite
from deploy.backend.rewrites.integer_winograd import IntegerWinograd
from deploy.backend.rewrites.native import Direct, Perceptron
from deploy.backend.rewrites.native_winograd import NativeWinograd
from deploy.backend.rewrites.normalising import Normalising
from deploy.backend.rewrites.resampling import FusedArgMax, Pooling, Resize
from deploy.backend.rewrites.separable import Separable
from deploy.backend.rewrites.transposed import Transposed
from deploy.backend.rewrites.upsampled import Upsampled
from deploy.backend.rewrites.winograd import Winograd


def in_order(library: Library | None, is_open: bool = False) -> list[Rewrite]:
    """Each looks at the graph as those before it have left it."""
    if library is None:
        return [] if is_open else [Winograd()]  # whose tables fit one size
    convolutions = IntegerWinograd, NativeWinograd, Perceptron, Separable, Direct
    others = FusedArgMax, Resize, Pooling, Normalising
    native: list[Rewrite] = [kind(library) for kind in (*convolutions, *others)]
    return [Transposed(), Upsampled(), *native, *([Attention(library)] if is_open else [])]
