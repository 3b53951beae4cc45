"""Time each shape of site in each of its forms, then check the network built from the best."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from deploy.backend import probe, rewrites
from deploy.backend.openvino_api import Config, Value, core, ops, ov
from deploy.backend.rewrites import memory
from deploy.backend.rewrites.base import Rewrite, Site
from deploy.backend.surgery import (
    channels_first,
    channels_last,
    fold_constants,
    model_of,
    substitute,
)

log = logging.getLogger(__name__)

_NOISE = 1.05
_LEAST_MULTIPLICATIONS = 20_000_000  # a smaller layer takes too little time to matter
_HEAVY_MULTIPLICATIONS = 5_000_000_000
_SECONDS_FOR_TIMING = 30
# Compiling and caching hold several copies of the new weights at once.
_PEAK_BYTES_PER_WEIGHT_BYTE = 6
_LAYER_GAIN, _NETWORK_GAIN = 0.93, 0.98
_MOST_ERROR = 3e-4  # of an output's largest value

_Form = Callable[[Value], Value]  # a site's end, from its start


class Tuned(NamedTuple):
    network: ov.CompiledModel
    summary: str
    config: Config  # what was added to the caller's


@dataclass
class _Group:
    """A rewrite's sites of one shape, and the variant that is chosen for them all."""

    rewrite: Rewrite
    sites: list[Site]
    variant: object = None

    @property
    def work(self) -> int:
        return sum(site.multiplications for site in self.sites)

    @property
    def weight_bytes(self) -> tuple[int, int]:
        before, after = self.rewrite.weight_bytes(self.sites[0], self.variant)
        return before * len(self.sites), after * len(self.sites)

    def apply(self) -> None:
        for site in self.sites:
            substitute(site.end, self.rewrite.apply(site, self.variant, site.start).output(0))


def tune(graph: ov.Model, plain: ov.CompiledModel, config: Config) -> Tuned:
    """The faster of the rewritten and the plain network."""
    graph = graph.clone()
    fold_constants(graph)
    is_heavy = any(
        sum(group.work for group in _groups(rewrite, graph)) > _HEAVY_MULTIPLICATIONS
        for rewrite in rewrites.REWRITES
    )
    # On long layers, threads that share work as they go beat an even split made beforehand.
    # That changes which variant wins, so the layers are timed with it too.
    can_steal = "TBB_PARTITIONER" in core().get_property("CPU", "SUPPORTED_PROPERTIES")
    added: Config = {"TBB_PARTITIONER": "AUTO"} if is_heavy and can_steal else {}

    gains, applied = False, list[_Group]()
    for rewrite in rewrites.REWRITES:
        faster = _with_variants(_groups(rewrite, graph), config | added, is_heavy)
        gains |= bool(faster)
        for group in _affordable(faster, taken=sum(each.weight_bytes[1] for each in applied)):
            group.apply()
            applied.append(group)
        graph.validate_nodes_and_infer_types()
    if not applied:
        return Tuned(
            plain, "too little memory is free" if gains else "no convolution gains from it", {}
        )
    return _better(core().compile_model(graph, "CPU", config | added), plain, applied, added)


def _groups(rewrite: Rewrite, graph: ov.Model) -> list[_Group]:
    """The heaviest first, in case a slow box runs out of time."""
    by_shape: dict[Hashable, list[Site]] = defaultdict(list)
    for site in rewrite.find(graph):
        if site.multiplications >= _LEAST_MULTIPLICATIONS:
            by_shape[site.shape].append(site)
    return sorted((_Group(rewrite, sites) for sites in by_shape.values()), key=lambda x: -x.work)


def _with_variants(groups: list[_Group], config: Config, is_heavy: bool) -> list[_Group]:
    """Those for which one is faster."""
    level = logging.WARNING if is_heavy else logging.DEBUG
    deadline = time.monotonic() + _SECONDS_FOR_TIMING
    for number, group in enumerate(groups, 1):
        if time.monotonic() > deadline:
            break
        log.log(level, "Tuning for this CPU, once: layer shape %d of %d", number, len(groups))
        group.variant = _fastest_variant(group.rewrite, group.sites[0], config)
    return [group for group in groups if group.variant is not None]


def _fastest_variant(rewrite: Rewrite, site: Site, config: Config) -> object:
    if not (variants := rewrite.variants(site)):
        return None
    forms: list[_Form] = [site.plain, *(partial(rewrite.apply, site, each) for each in variants)]
    networks = (core().compile_model(_alone(site, form), "CPU", config) for form in forms)
    plain, *times = probe.seconds_each([probe.primed(each) for each in networks], rounds=11)
    # Within the noise of the clock, the rewrite's own order decides.
    good_enough = min(min(times) * _NOISE, plain * _LAYER_GAIN)
    return next(
        (v for v, seconds in zip(variants, times, strict=True) if seconds <= good_enough), None
    )


def _alone(site: Site, form: _Form) -> ov.Model:
    """One site as a model, channels last at both ends, as it lies inside a network."""
    batch, channels, height, width = site.start.shape
    pixels = ops.parameter([batch, height, width, channels], np.float32)
    return model_of([channels_last(form(channels_first(pixels)))], [pixels])


def _affordable(groups: list[_Group], taken: int) -> list[_Group]:
    """Those whose weights fit in memory, taking first those that cover most work a byte."""
    room, kept = memory.spare_bytes() / _PEAK_BYTES_PER_WEIGHT_BYTE - taken, []
    for group in sorted(groups, key=lambda group: group.weight_bytes[1] / group.work):
        if group.weight_bytes[1] <= room:
            kept.append(group)
            room -= group.weight_bytes[1]
    return kept


def _better(
    tuned: ov.CompiledModel, plain: ov.CompiledModel, applied: list[_Group], added: Config
) -> Tuned:
    requests = [probe.primed(network, is_picture=True) for network in (tuned, plain)]
    error = probe.difference(*map(probe.outputs_of, requests))
    if not error <= _MOST_ERROR:
        return Tuned(
            plain, f"dropped, since it moved the outputs by {error:.1e} of their range", {}
        )
    after, before = probe.seconds_each(requests, rounds=3)
    if after > before * _NETWORK_GAIN:
        return Tuned(plain, "dropped, since the whole network was no faster", {})

    counts = Counter(group.rewrite.title for group in applied for _ in group.sites)
    extra = sum(group.weight_bytes[1] - group.weight_bytes[0] for group in applied)
    summary = (
        f"{', '.join(f'{count} {title}' for title, count in counts.items())}, "
        f"{before / after:.2f}× as fast, {extra / 1e6:.0f} MB more weights"
    )
    log.info("Tuned: %s.", summary)
    return Tuned(tuned, summary, added)
