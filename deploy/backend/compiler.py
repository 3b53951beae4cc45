"""Compile a model for a device: build its stages, compile, rewrite, check, and cache."""

import json
import logging
import os
from dataclasses import dataclass, field
from typing import NamedTuple

from deploy.backend import cache, checks, devices, forks
from deploy.backend.model_file import ModelFile
from deploy.backend.openvino_api import Config, cause_of, core, ov
from deploy.backend.settings import Settings
from deploy.backend.stages.base import Stage
from deploy.backend.stages.graph import Ending
from deploy.backend.stages.plan import graphs_of, plan_stages
from deploy.backend.surgery import is_quantised
from deploy.errors import DeviceError
from deploy.files import digest

log = logging.getLogger(__name__)


class _Target(NamedTuple):
    device: str
    config: Config


@dataclass
class Compiled:
    stages: list[Stage]
    networks: dict[int, ov.CompiledModel]  # by the place of their stage
    device: str
    precision: str
    tuning: str = "off"  # what tuning did, in words
    tuned_config: Config = field(default_factory=dict)  # what it added for the first stage
    reason: str = "it was asked for"

    @property
    def requests_at_once(self) -> int:
        return int(self.networks[0].get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS"))


def compile_model(file: ModelFile, settings: Settings, ending: Ending | None = None) -> Compiled:
    *accelerators, last = devices.candidates(settings.device)
    passed_over = []
    for device in accelerators:
        try:
            compiled = _for_device(file, settings, device, ending)
        except DeviceError as error:
            log.warning("AUTO passes over %s: %s", device, error)
            passed_over.append(device)
        else:
            compiled.reason = "AUTO prefers a working Intel GPU, then an NPU"
            return compiled
    compiled = _for_device(file, settings, last, ending)
    if passed_over:
        compiled.reason = f"AUTO could not use {' or '.join(passed_over)}"
    elif devices.is_automatic(settings.device):
        compiled.reason = "AUTO found no Intel GPU or NPU; `deploy devices` says why"
    return compiled


def _for_device(
    file: ModelFile, settings: Settings, device: str, ending: Ending | None
) -> Compiled:
    forks.check_usable(device)
    stages = plan_stages(file.card, device == "CPU" and settings.cpu_precision() == "f32", ending)
    on_device, on_host = (
        _Target(device, settings.for_device(device)),
        _Target("CPU", settings.for_host()),
    )
    targets = [on_device if stage.is_on_device else on_host for stage in stages]
    try:
        hardware = [devices.full_name(name) for name in ("CPU", device)], _usable_cores()
        key = digest([], file.key, ov.get_version(), hardware, stages, targets, settings.tune)
        if cached := _fetch(key, stages, targets, device):
            return cached
        graphs = _build(file, stages)
        compiled = _compile(stages, graphs, targets, device)
        if settings.tune:
            _rewrite(compiled, graphs[0], targets[0])
        _check(compiled, graphs, targets, file, settings)
    except RuntimeError as error:
        raise DeviceError(f"{device} cannot run {file.path}: {cause_of(error)}") from error
    _store(key, compiled)
    return compiled


def _usable_cores() -> int | None:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def _build(file: ModelFile, stages: list[Stage]) -> dict[int, ov.Model]:
    whole = file.graph()
    try:
        return graphs_of(stages, whole)
    except (KeyError, RuntimeError) as error:
        raise file.disagreement(error) from error


def _compile(
    stages: list[Stage], graphs: dict[int, ov.Model], targets: list[_Target], device: str
) -> Compiled:
    networks = {i: core().compile_model(graph, *targets[i]) for i, graph in graphs.items()}
    precision = "int8 and " * is_quantised(graphs[0]) + checks.precision_of(networks[0])
    return Compiled(stages, networks, device, precision)


def _rewrite(compiled: Compiled, graph: ov.Model, target: _Target) -> None:
    """It follows compiling, since the plain network shows the precision and is the one to beat."""
    if (compiled.device, compiled.precision) != ("CPU", "f32"):
        compiled.tuning = "only for f32 on a CPU"
        return
    from deploy.backend.rewrites.tuner import tune

    tuned = tune(graph, compiled.networks[0], target.config)
    compiled.networks[0], compiled.tuning, compiled.tuned_config = tuned


def _check(
    compiled: Compiled,
    graphs: dict[int, ov.Model],
    targets: list[_Target],
    file: ModelFile,
    settings: Settings,
) -> None:
    networks = compiled.networks
    for place, graph in graphs.items():
        if targets[place].device != "CPU":
            checks.check_against_cpu(graph, networks[place], compiled.device, is_picture=place == 0)
    if compiled.device == "CPU" and not file.is_ir and is_quantised(graphs[0]):
        wants_exact = settings.precision == "f32"
        if exact := checks.exact_if_inexact(graphs[0], networks[0], targets[0].config, wants_exact):
            networks[0], compiled.precision = exact, "f32, rounding as int8"


def _fetch(key: str, stages: list[Stage], targets: list[_Target], device: str) -> Compiled | None:
    if (summary := cache.fetch_text(key)) is None:
        return None
    places, fields = json.loads(summary)
    compiled = Compiled(stages, {}, device, **fields)
    for place in places:
        if (blob := cache.fetch(f"{key}-{place}")) is None:
            return None
        config = targets[place].config | (compiled.tuned_config if place == 0 else {})
        try:
            compiled.networks[place] = core().import_model(blob, targets[place].device, config)
        except RuntimeError:  # after a driver update, say
            return None
    return compiled


def _store(key: str, compiled: Compiled) -> None:
    try:
        for place, network in compiled.networks.items():
            cache.store(f"{key}-{place}", network.export_model().getbuffer())
    except RuntimeError:  # not every plugin can export
        return
    fields = {name: getattr(compiled, name) for name in ("precision", "tuning", "tuned_config")}
    cache.store(key, json.dumps([list(compiled.networks), fields]).encode())
