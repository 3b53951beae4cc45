"""Time each shape of layer in each of its forms, then check the network made of the best."""

import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from deploy.backend import probe, rewrites
from deploy.backend.graph.editing import (
    channels_first,
    channels_last,
    fold_constants,
    model_of,
    substitute,
)
from deploy.backend.kernels import library
from deploy.backend.openvino_api import Config, Value, cause_of, core, ops, ov
from deploy.backend.probe import in_their_order, ranked_counts
from deploy.backend.rewrites.base import Match, Rewrite
from deploy.backend.rewrites.blocks import layers_of
from deploy.backend.rewrites.layout import keep_channels_last
from deploy.support import cores, memory

log = logging.getLogger(__name__)

_NOISE = 1.05
_ROUNDS = 5

_Form = Callable[[Value], Value]  # a match's end, from its start

# Smaller layers and networks take too little time to matter.
_LEAST_OF_A_MATCH, _LEAST_OF_A_NETWORK = 500_000, 20_000_000
_HEAVY_MULTIPLICATIONS = 5_000_000_000
_SECONDS_FOR_TIMING = 30
_SLACK_BYTES = 100_000_000
_NO_GAIN = "no convolution gains from it"
_NETWORK_GAIN = 0.98
_MOST_ERROR = 3e-4  # of an output's largest value


def fastest_variant(
    rewrite: Rewrite, match: Match, variants: list[object], config: Config
) -> object:
    """None if the plain layers are to stay."""
    match = match.for_timing()
    forms: list[_Form] = [match.plain, *(partial(rewrite.apply, match, each) for each in variants)]
    networks = (core().compile_model(alone(match, form), "CPU", config) for form in forms)
    requests = [probe.primed(next(networks))]
    for network in networks:
        requests.append(network.create_infer_request())
        requests[-1].set_input_tensor(requests[0].get_input_tensor())
        requests[-1].infer(share_outputs=True)
    plain, *times = probe.seconds_each(requests, _ROUNDS)
    # Within the noise of the clock, the rewrite's own order decides.
    good_enough = min(min(times) * _NOISE, plain * rewrite.most_time)
    return next(
        (v for v, seconds in zip(variants, times, strict=True) if seconds <= good_enough), None
    )


def alone(match: Match, form: _Form) -> ov.Model:
    """One match as a model, channels last at both ends, as it lies inside a network."""
    batch, channels, height, width = match.inputs[0].shape
    pixels = ops.parameter([batch, height, width, channels], np.float32)
    model = model_of([channels_last(form(channels_first(pixels)))], [pixels])
    keep_channels_last(model)
    return model


class Tuned(NamedTuple):
    network: ov.CompiledModel
    summary: str
    config: Config  # what was added to the caller's
    had_kernels: bool | None = None  # None: it had no use for them
    lacked_memory: bool = False
    was_busy: bool = False  # other work disturbed its timing


@dataclass
class _Group:
    """A rewrite's matches of one shape, and the variant that is chosen for them all."""

    rewrite: Rewrite
    matches: list[Match]
    variant: object = None

    @property
    def work(self) -> int:
        return sum(match.multiplications for match in self.matches)

    @property
    def weight_bytes(self) -> tuple[int, int]:
        before, after = self.rewrite.weight_bytes(self.matches[0], self.variant)
        return before * len(self.matches), after * len(self.matches)

    @property
    def peak_bytes(self) -> int:
        return self.rewrite.peak_bytes(self.matches[0], self.variant) * len(self.matches)

    def apply(self) -> None:
        for match in self.matches:
            substitute(match.end, self.rewrite.apply(match, self.variant, *match.inputs).output(0))


def tune(graph: ov.Model, config: Config) -> Tuned:
    """The faster of the rewritten and the plain network."""
    work = sum(layer.convolution.multiplications for layer in layers_of(_folded(graph)))
    if work < _LEAST_OF_A_NETWORK:
        return Tuned(core().compile_model(graph, "CPU", config), _NO_GAIN, {})
    kernels, is_heavy = library.load(), work > _HEAVY_MULTIPLICATIONS
    log.log(logging.WARNING if is_heavy else logging.DEBUG, "Tuning for this CPU, once.")
    has_kernels = not isinstance(kernels, str)
    if not isinstance(kernels, str):
        try:
            tuned = _with(rewrites.in_order(kernels), graph, config, is_heavy)
            return tuned._replace(had_kernels=True)
        except RuntimeError as error:
            kernels = f"they failed on it: {cause_of(error)}"
    if kernels != library.TURNED_OFF:
        log.warning("This model could run faster with deploy's own kernels, but %s.", kernels)
    tuned = _with(rewrites.in_order(None), graph, config, is_heavy)
    return tuned._replace(
        summary=f"{tuned.summary}; no kernels: {kernels}",
        had_kernels=has_kernels,
        lacked_memory=tuned.lacked_memory or has_kernels,  # which may be why they failed
    )


def _folded(graph: ov.Model) -> ov.Model:
    fold_constants(copy := graph.clone())
    return copy


def _with(in_order: list[Rewrite], graph: ov.Model, config: Config, is_heavy: bool) -> Tuned:
    # On long layers, threads that share work as they go beat an even split made beforehand.
    # That changes which variant wins, so the layers are timed with it too.
    can_steal = "TBB_PARTITIONER" in core().get_property("CPU", "SUPPORTED_PROPERTIES")
    added: Config = {"TBB_PARTITIONER": "AUTO"} if is_heavy and can_steal else {}
    rewritten, contention = _folded(graph), cores.Contention()
    applied, lacked_room = _rewrite(rewritten, in_order, config | added)
    # Only now, so that it does not hold memory while layers are timed.
    plain = core().compile_model(graph, "CPU", config)
    best = Tuned(plain, "too little memory is free" if lacked_room else _NO_GAIN, {})
    if applied:
        tuned = core().compile_model(rewritten, "CPU", config | added)
        best = _better(tuned, plain, applied, added, ranked_counts(graph))
    return best._replace(lacked_memory=lacked_room, was_busy=contention.was_busy)


def _rewrite(graph: ov.Model, in_order: list[Rewrite], config: Config) -> tuple[list[_Group], bool]:
    """In place. Gives what was applied, and whether anything was left for want of memory."""
    room = memory.spare_bytes() - _bytes_to_compare(graph)
    deadline = time.monotonic() + _SECONDS_FOR_TIMING
    applied, lacked_room = list[_Group](), False
    for rewrite in in_order:
        for group in _groups(rewrite, graph):
            variants = rewrite.variants(match := group.matches[0])
            at_once = max(len(group.matches), len(variants))
            affordable = [x for x in variants if rewrite.peak_bytes(match, x) * at_once <= room]
            lacked_room |= len(affordable) < len(variants)
            if affordable and time.monotonic() < deadline:
                group.variant = fastest_variant(rewrite, match, affordable, config)
                memory.give_back()
            if group.variant is not None:
                group.apply()
                applied.append(group)
                room -= group.peak_bytes
        graph.validate_nodes_and_infer_types()
    keep_channels_last(graph)
    return applied, lacked_room


def _bytes_to_compare(graph: ov.Model) -> int:
    """Both networks copy the weights, and hold about three of its largest tensors."""
    layers = list(layers_of(graph))
    largest = max(4 * math.prod(layer.output.shape) for layer in layers)
    weights = sum(layer.convolution.weights.nbytes for layer in layers)
    return 2 * (weights + 3 * largest) + _SLACK_BYTES


def _groups(rewrite: Rewrite, graph: ov.Model) -> list[_Group]:
    """The heaviest first, in case a slow or small box runs out of time or memory."""
    by_shape: dict[Hashable, list[Match]] = defaultdict(list)
    for match in rewrite.find(graph):
        if match.multiplications >= _LEAST_OF_A_MATCH:
            by_shape[match.shape].append(match)
    return sorted(
        (_Group(rewrite, matches) for matches in by_shape.values()), key=lambda x: -x.work
    )


def _better(
    tuned: ov.CompiledModel,
    plain: ov.CompiledModel,
    applied: list[_Group],
    added: Config,
    queries: set[int],
) -> Tuned:
    requests = [probe.primed(network, is_picture=True) for network in (tuned, plain)]
    ours, theirs = map(probe.outputs_of, requests)
    error = probe.difference(in_their_order(ours, theirs, queries), theirs)
    if not error <= _MOST_ERROR:
        return Tuned(
            plain, f"dropped, since it moved the outputs by {error:.1e} of their range", {}
        )
    after, before = probe.seconds_each(requests, rounds=2, seconds=1)
    if after > before * _NETWORK_GAIN:
        return Tuned(plain, "dropped, since the whole network was no faster", {})

    counts = Counter(group.rewrite.title for group in applied for _ in group.matches)
    done = (f"{n} {title.format(s='s' * (n > 1))}" for title, n in counts.items())
    extra = sum(group.weight_bytes[1] - group.weight_bytes[0] for group in applied)
    summary = f"{', '.join(done)}, {before / after:.2f}× as fast, {extra / 1e6:.0f} MB more weights"
    log.info("Tuned: %s.", summary)
    return Tuned(tuned, summary, added)
