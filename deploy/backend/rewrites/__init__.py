"""Faster forms of a network's layers, which the tuner keeps where timing shows a gain."""

from deploy.backend.kernels.library import Library
from deploy.backend.rewrites.argmax import FusedArgMax
from deploy.backend.rewrites.base import Rewrite
from deploy.backend.rewrites.native import Direct
from deploy.backend.rewrites.native_winograd import NativeWinograd
from deploy.backend.rewrites.separable import Separable
from deploy.backend.rewrites.winograd import Winograd


def in_order(library: Library | None) -> list[Rewrite]:
    """Each looks at the graph as those before it have left it."""
    if library is None:
        return [Winograd()]
    return [NativeWinograd(library), Separable(library), Direct(library), FusedArgMax(library)]
