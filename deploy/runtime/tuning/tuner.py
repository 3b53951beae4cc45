"""Time each shape of convolution in several forms, then check the network built from the best."""

import logging
import time
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from deploy.runtime import probe
from deploy.runtime.openvino_api import core, ops
from deploy.runtime.surgery import fold_constants, model_of
from deploy.runtime.tuning import memory, winograd
from deploy.runtime.tuning.sites import Site, find_sites
from deploy.runtime.tuning.winograd import Layer, Plan

log = logging.getLogger(__name__)

_PLANS = {
    1: [Plan(2), Plan(3), Plan(4), Plan(4, True), Plan(5), Plan(5, True), Plan(6), Plan(6, True)],
    2: [Plan(2), Plan(4), Plan(4, True)],
}
_PLANS_TIMED = 4
_LEAST_MULTIPLICATIONS = 20_000_000  # a smaller layer takes too little time to matter
_HEAVY_MULTIPLICATIONS = 5_000_000_000
_SECONDS_FOR_TIMING = 30
# Compiling and caching hold several copies of the new weights at once.
_PEAK_BYTES_PER_WEIGHT_BYTE = 6
_LAYER_GAIN, _NETWORK_GAIN = 0.93, 0.98
_MOST_ERROR = 3e-4  # of an output's largest value


class Tuned(NamedTuple):
    network: Any
    summary: str
    config: dict[str, Any] | None = None  # what was added to the caller's


def tune_network(model: Any, untuned: Any, config: dict[str, Any]) -> Tuned:
    """The faster of the tuned and the untuned network."""
    model = model.clone()
    fold_constants(model)

    by_layer: dict[Layer, list[Site]] = defaultdict(list)
    for site in find_sites(model):
        if site.layer.multiplications >= _LEAST_MULTIPLICATIONS:
            by_layer[site.layer].append(site)
    plans = _choose_plans(by_layer, config)
    if not plans:
        return Tuned(untuned, "no convolution gains from it")
    plans = _affordable(plans, by_layer)
    if not plans:
        return Tuned(untuned, "too little memory is free")

    for layer, plan in plans.items():
        for site in by_layer[layer]:
            site.rewrite(plan)
    model.validate_nodes_and_infer_types()
    # On long layers, threads that share work as they go beat an even split made beforehand.
    is_heavy = sum(x.multiplications * len(by_layer[x]) for x in plans) > _HEAVY_MULTIPLICATIONS
    can_steal = "TBB_PARTITIONER" in core().get_property("CPU", "SUPPORTED_PROPERTIES")
    added = {"TBB_PARTITIONER": "AUTO"} if is_heavy and can_steal else {}
    tuned = core().compile_model(model, "CPU", config | added)

    requests = [probe.primed(compiled, is_picture=True) for compiled in (tuned, untuned)]
    error = probe.difference(*map(probe.outputs_of, requests))
    if not error <= _MOST_ERROR:
        return Tuned(untuned, f"dropped, since it moved the outputs by {error:.1e} of their range")
    after, before = probe.seconds_each(requests, rounds=3)
    if after > before * _NETWORK_GAIN:
        return Tuned(untuned, "dropped, since the whole network was no faster")

    count = sum(len(by_layer[layer]) for layer in plans)
    extra = sum(
        (winograd.weight_bytes(layer, plan.tile) - site.weights.nbytes)
        for layer, plan in plans.items()
        for site in by_layer[layer]
    )
    summary = (
        f"{count} convolutions as Winograd, {before / after:.2f}× as fast, "
        f"{extra / 1e6:.0f} MB more weights"
    )
    log.info("Tuned: %s.", summary)
    return Tuned(tuned, summary, added)


def _choose_plans(by_layer: dict[Layer, list[Site]], config: dict[str, Any]) -> dict[Layer, Plan]:
    work = {layer: layer.multiplications * len(sites) for layer, sites in by_layer.items()}
    level = logging.WARNING if sum(work.values()) > _HEAVY_MULTIPLICATIONS else logging.DEBUG
    deadline, plans = time.monotonic() + _SECONDS_FOR_TIMING, {}
    # The heaviest first, in case a slow box runs out of time.
    for done, layer in enumerate(sorted(work, key=lambda layer: -work[layer])):
        if time.monotonic() > deadline:
            break
        if done % 4 == 0:
            log.log(level, "Tuning for this CPU, once: layer shape %d of %d", done + 1, len(work))
        if plan := _fastest_plan(by_layer[layer][0], config):
            plans[layer] = plan
    return plans


def _affordable(plans: dict[Layer, Plan], by_layer: dict[Layer, list[Site]]) -> dict[Layer, Plan]:
    """The plans whose weights fit in memory, taking first those that cover most work a byte."""
    room, kept = memory.spare_bytes() / _PEAK_BYTES_PER_WEIGHT_BYTE, {}
    each = {layer: winograd.weight_bytes(layer, plan.tile) for layer, plan in plans.items()}
    for layer in sorted(plans, key=lambda layer: each[layer] / layer.multiplications):
        if (needed := each[layer] * len(by_layer[layer])) <= room:
            kept[layer], room = plans[layer], room - needed
    return kept


def _promising(layer: Layer) -> list[Plan]:
    """The plans with the least arithmetic, counting the reading of their weights as some."""

    def cost(plan: Plan) -> float:
        return winograd.multiplications(layer, plan.tile) + 5 * winograd.weight_bytes(
            layer, plan.tile
        )

    plans = [plan for plan in _PLANS[layer.stride] if cost(plan) < layer.multiplications]
    return sorted(plans, key=cost)[:_PLANS_TIMED]


def _fastest_plan(site: Site, config: dict[str, Any]) -> Plan | None:
    plans = _promising(site.layer)
    if not plans:
        return None
    requests = [
        probe.primed(core().compile_model(_alone(site, p), "CPU", config)) for p in (None, *plans)
    ]
    direct, *rewritten = probe.seconds_each(requests, rounds=7)
    return plans[int(np.argmin(rewritten))] if min(rewritten) < direct * _LAYER_GAIN else None


def _alone(site: Site, plan: Plan | None) -> Any:
    """One layer as a model, channels last at both ends, as it lies inside a network."""
    layer = site.layer
    pixels = ops.parameter([layer.batch, *layer.size, layer.channels], np.float32)
    x = ops.transpose(pixels, [0, 3, 1, 2])
    if plan:
        y = winograd.convolve(x, site.weights, site.bias, site.activate, layer, plan)
    else:
        y = site.activate(ops.convolution(x, site.weights, **_geometry(site.node)))
    return model_of([ops.transpose(y, [0, 2, 3, 1])], [pixels])


def _geometry(node: Any) -> dict[str, Any]:
    attrs = node.get_attributes()
    return {name: attrs[name] for name in ("strides", "pads_begin", "pads_end", "dilations")}
