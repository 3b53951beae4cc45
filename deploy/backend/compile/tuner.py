"""Give each layer the form that should cost the least, and check the network made of those.

Nothing is timed, so the same file gives the same network on the same box, however busy that is.
"""

import logging
import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from deploy.backend import probe, rewrites
from deploy.backend.compile.checks import RULES, deviation
from deploy.backend.graph.editing import fold_constants, is_quantised, substitute
from deploy.backend.graph.quantised import without_rounding
from deploy.backend.graph.sizes import at_size, reopened, shrunk, small_size
from deploy.backend.kernels import build, library
from deploy.backend.openvino_api import Config, cause_of, core, ov
from deploy.backend.rewrites.base import Rewrite
from deploy.backend.rewrites.blocks import layers_of
from deploy.backend.rewrites.layout import keep_channels_last
from deploy.card import Size
from deploy.support import memory

log = logging.getLogger(__name__)

_LEAST_MULTIPLICATIONS = 20_000_000  # a smaller network takes too little time to matter
_HEAVY_MULTIPLICATIONS = 10_000_000_000
_SLACK_BYTES = 100_000_000
_NO_GAIN = "no convolution gains from it"
_MOST_ERROR = 3e-4  # of an output's largest value


class Tuned(NamedTuple):
    summary: str
    graph: ov.Model | None = None  # None: the plain network stays
    network: ov.CompiledModel | None = None  # of an open graph, at a small size
    had_kernels: bool | None = None  # None: it had no use for them
    lacked_memory: bool = False


def tune(graph: ov.Model, config: Config, usual_size: Size | None = None) -> Tuned:
    """A graph with an open size is tuned for its `usual_size`, and still follows any other."""
    if is_quantised(graph):
        return _tune_quantised(graph, config, usual_size)
    fold_constants(folded := graph.clone())  # while it is open, or that size would be built in
    is_open = usual_size is not None
    if _multiplications(at_size(folded, usual_size)) < _LEAST_MULTIPLICATIONS:
        return Tuned(_NO_GAIN)
    kernels = library.load()
    has_kernels = not isinstance(kernels, str)
    if not isinstance(kernels, str):
        try:
            tuned = _with(rewrites.in_order(kernels, is_open), graph, folded, config, usual_size)
            return tuned._replace(had_kernels=True)
        except RuntimeError as error:
            kernels = f"they failed on it: {cause_of(error)}"
    if kernels != library.TURNED_OFF:
        log.warning("This model could run faster with deploy's own kernels, but %s.", kernels)
    tuned = _with(rewrites.in_order(None, is_open), graph, folded, config, usual_size)
    return tuned._replace(
        summary=f"{tuned.summary}; no kernels: {kernels}",
        had_kernels=has_kernels,
        lacked_memory=tuned.lacked_memory or has_kernels,  # which may be why they failed
    )


def _tune_quantised(graph: ov.Model, config: Config, usual: Size | None) -> Tuned:
    unrounded = without_rounding(graph)
    if unrounded is None or build.has_amx():
        return Tuned("OpenVINO's own INT8 suits it better")
    if isinstance(kernels := library.load(), str):
        return Tuned(f"no kernels: {kernels}", had_kernels=False)
    try:
        tuned = _with(rewrites.in_order(kernels), graph, unrounded, config, usual)
    except RuntimeError as error:
        tuned = Tuned(f"no kernels: they failed on it: {cause_of(error)}", lacked_memory=True)
    return tuned._replace(had_kernels=True)


def _with(
    in_order: list[Rewrite], plain: ov.Model, folded: ov.Model, config: Config, usual: Size | None
) -> Tuned:
    """The rewrites read the `folded` graph, which for INT8 is without the roundings."""
    graph, is_int8 = at_size(folded, usual).clone(), is_quantised(plain)
    applied, lacked_room = _rewrite(graph, in_order, is_open=bool(usual))
    if not applied:
        summary = "too little memory is free" if lacked_room else _NO_GAIN
        return Tuned(summary, lacked_memory=lacked_room)
    graph, size = (reopened(graph, plain), small_size(plain, usual)) if usual else (graph, None)
    done = (f"{n} {title.format(s='s' * (n > 1))}" for title, n in applied.items() if title)
    tuned = Tuned(", ".join(done), graph, lacked_memory=lacked_room)
    is_heavy = not (usual or is_int8) and _multiplications(folded) >= _HEAVY_MULTIPLICATIONS
    if is_heavy and _agree_when_shrunk(graph, plain, config):
        return tuned._replace(network=core().compile_model(graph, "CPU", config))
    network, found, expected = _answers(at_size(graph, size), at_size(plain, size), config)
    error = probe.difference(found, expected)
    if error > _MOST_ERROR and not is_int8 and probe.ranked_counts(at_size(plain, size)):
        # Where two queries nearly tie for the last place, rounding can choose the other.
        ours, theirs = (probe.unranked(at_size(each, size)) for each in (graph, plain))
        error = probe.difference(*_answers(ours, theirs, config)[1:])
        del ours, theirs
    if (
        _is_as_accurate(found, expected, at_size(folded, size), config)
        if is_int8
        else error <= _MOST_ERROR
    ):
        return tuned._replace(network=network)
    del graph, tuned, network
    if in_order != (exact := [x for x in in_order if x.is_exact]) and exact and not is_int8:
        return _with(exact, plain, folded, config, usual)
    return Tuned(f"dropped, since it moved the outputs by {error:.1e} of their range")


def _answers(
    tuned: ov.Model, plain: ov.Model, config: Config
) -> tuple[ov.CompiledModel, list[np.ndarray], list[np.ndarray]]:
    """One after the other, so that the two never hold their memory at once."""
    expected = probe.answers(core().compile_model(plain, "CPU", config))
    memory.give_back()
    network = core().compile_model(tuned, "CPU", config)
    found = probe.in_their_order(probe.answers(network), expected, probe.ranked_counts(plain))
    return network, found, expected


def _agree_when_shrunk(tuned: ov.Model, plain: ov.Model, config: Config) -> bool:
    """For a heavy network, two runs at its own size would be a third of the first load."""
    try:
        _, found, expected = _answers(shrunk(tuned), shrunk(plain), config)
    except RuntimeError:  # it has its size built in
        return False
    # A smaller sample has a smaller worst error, so one near the bound is checked in full.
    return any(x.size > 1 for x in found) and probe.difference(found, expected) <= _MOST_ERROR / 2


def _multiplications(graph: ov.Model) -> int:
    return sum(layer.convolution.multiplications for layer in layers_of(graph))


def _is_as_accurate(
    ours: list[np.ndarray], theirs: list[np.ndarray], unrounded: ov.Model, config: Config
) -> bool:
    """As OpenVINO's INT8. Each rounds in its own way, which some networks magnify."""
    if deviation(ours, theirs, 0) <= RULES["int8"].always_allowed:
        return True
    exact = probe.answers(core().compile_model(unrounded, "CPU", config))
    return deviation(ours, exact, 0) <= deviation(theirs, exact, 0)


def _rewrite(graph: ov.Model, in_order: list[Rewrite], is_open: bool) -> tuple[Counter[str], bool]:
    """In place. Gives what was applied, and whether anything was left for want of memory."""
    room = memory.spare_bytes() - _bytes_to_check(graph)
    applied, lacked_room = Counter[str](), False
    for rewrite in in_order:
        for match in rewrite.find(graph):
            if (variant := rewrite.variant_for(match)) is None:
                continue
            if (more := rewrite.more_bytes(match, variant)) > room:
                lacked_room = True
                continue
            substitute(match.end, rewrite.apply(match, variant, *match.inputs).output(0))
            applied[rewrite.title] += 1
            room -= more
        graph.validate_nodes_and_infer_types()
    keep_channels_last(graph, is_open)
    return applied, lacked_room


def _bytes_to_check(graph: ov.Model) -> int:
    """Both networks copy the weights, and one holds about three of its largest tensors."""
    layers = list(layers_of(graph))
    largest = max(4 * math.prod(layer.output.shape) for layer in layers)
    weights = sum(layer.convolution.stored.nbytes for layer in layers)
    return 2 * weights + 3 * largest + _SLACK_BYTES
