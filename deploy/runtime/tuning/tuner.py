"""Time each shape of convolution in several forms, then check the network built from the best."""

import logging
import time
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from deploy.runtime import probe
from deploy.runtime.openvino_api import core, ops
from deploy.runtime.surgery import channels_first, channels_last, fold_constants, model_of
from deploy.runtime.tuning import memory, winograd
from deploy.runtime.tuning.sites import Site, find_sites
from deploy.runtime.tuning.winograd import Layer

log = logging.getLogger(__name__)

_TILES_TIMED = 3
_MULTIPLICATIONS_PER_BYTE_READ = 7
_NOISE = 1.05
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
    work = {layer: layer.multiplications * len(sites) for layer, sites in by_layer.items()}
    # On long layers, threads that share work as they go beat an even split made beforehand.
    # That changes which tile wins, so the layers are timed with it too.
    can_steal = "TBB_PARTITIONER" in core().get_property("CPU", "SUPPORTED_PROPERTIES")
    added = {"TBB_PARTITIONER": "AUTO"} if _is_heavy(work) and can_steal else {}
    tiles = _choose_tiles(by_layer, work, config | added)
    if not tiles:
        return Tuned(untuned, "no convolution gains from it")
    tiles = _affordable(tiles, by_layer)
    if not tiles:
        return Tuned(untuned, "too little memory is free")

    for layer, tile in tiles.items():
        for site in by_layer[layer]:
            site.rewrite(tile)
    model.validate_nodes_and_infer_types()
    tuned = core().compile_model(model, "CPU", config | added)

    requests = [probe.primed(compiled, is_picture=True) for compiled in (tuned, untuned)]
    error = probe.difference(*map(probe.outputs_of, requests))
    if not error <= _MOST_ERROR:
        return Tuned(untuned, f"dropped, since it moved the outputs by {error:.1e} of their range")
    after, before = probe.seconds_each(requests, rounds=3)
    if after > before * _NETWORK_GAIN:
        return Tuned(untuned, "dropped, since the whole network was no faster")

    count = sum(len(by_layer[layer]) for layer in tiles)
    extra = sum(
        (winograd.weight_bytes(layer, tile) - site.convolution.weights.nbytes)
        for layer, tile in tiles.items()
        for site in by_layer[layer]
    )
    summary = (
        f"{count} convolutions as Winograd, {before / after:.2f}× as fast, "
        f"{extra / 1e6:.0f} MB more weights"
    )
    log.info("Tuned: %s.", summary)
    return Tuned(tuned, summary, added)


def _is_heavy(work: dict[Layer, int]) -> bool:
    return sum(work.values()) > _HEAVY_MULTIPLICATIONS


def _choose_tiles(
    by_layer: dict[Layer, list[Site]], work: dict[Layer, int], config: dict[str, Any]
) -> dict[Layer, int]:
    level = logging.WARNING if _is_heavy(work) else logging.DEBUG
    deadline, tiles = time.monotonic() + _SECONDS_FOR_TIMING, {}
    # The heaviest first, in case a slow box runs out of time.
    for done, layer in enumerate(sorted(work, key=lambda layer: -work[layer])):
        if time.monotonic() > deadline:
            break
        log.log(level, "Tuning for this CPU, once: layer shape %d of %d", done + 1, len(work))
        if tile := _fastest_tile(by_layer[layer][0], config):
            tiles[layer] = tile
    return tiles


def _affordable(tiles: dict[Layer, int], by_layer: dict[Layer, list[Site]]) -> dict[Layer, int]:
    """The tiles whose weights fit in memory, taking first those that cover most work a byte."""
    room, kept = memory.spare_bytes() / _PEAK_BYTES_PER_WEIGHT_BYTE, {}
    each = {layer: winograd.weight_bytes(layer, tile) for layer, tile in tiles.items()}
    for layer in sorted(tiles, key=lambda layer: each[layer] / layer.multiplications):
        if (needed := each[layer] * len(by_layer[layer])) <= room:
            kept[layer], room = tiles[layer], room - needed
    return kept


def _promising(layer: Layer) -> list[int]:
    """The tiles with the least arithmetic, counting the reading of their weights as some."""

    def cost(tile: int) -> float:
        reading = _MULTIPLICATIONS_PER_BYTE_READ * winograd.weight_bytes(layer, tile)
        return winograd.multiplications(layer, tile) + reading

    tiles = [tile for tile in winograd.TILES if cost(tile) < layer.multiplications]
    return sorted(tiles, key=cost)[:_TILES_TIMED]


def _fastest_tile(site: Site, config: dict[str, Any]) -> int | None:
    tiles = _promising(site.layer)
    if not tiles:
        return None
    models = (core().compile_model(_alone(site, tile), "CPU", config) for tile in (None, *tiles))
    direct, *rewritten = probe.seconds_each([probe.primed(each) for each in models], rounds=11)
    # Within the noise of the clock, the arithmetic decides.
    good_enough = min(min(rewritten) * _NOISE, direct * _LAYER_GAIN)
    return next(
        (t for t, seconds in zip(tiles, rewritten, strict=True) if seconds <= good_enough), None
    )


def _alone(site: Site, tile: int | None) -> Any:
    """One layer as a model, channels last at both ends, as it lies inside a network."""
    layer = site.layer
    pixels = ops.parameter([layer.batch, *layer.size, layer.channels], np.float32)
    x = channels_first(pixels)
    return model_of([channels_last(site.winograd(x, tile) if tile else site.direct(x))], [pixels])
