"""Compile a model's stages for a device: tuned, checked, and cached."""

import json
import logging
import os
from dataclasses import dataclass
from typing import Any

from deploy.card import Stage, Subgraph
from deploy.errors import DeviceError
from deploy.files import digest
from deploy.runtime import cache, devices, forks, probe
from deploy.runtime.model_file import ModelFile
from deploy.runtime.networks import stage_graph
from deploy.runtime.openvino_api import cause_of, core, ov
from deploy.runtime.plan import plan_stages
from deploy.runtime.settings import F32, Settings
from deploy.runtime.surgery import is_quantised

log = logging.getLogger(__name__)

# f16 and INT8 move a network's outputs by a few hundredths of their range; garbage, by all of it.
_MOST_DEVICE_ERROR = 0.25
_MOST_INT8_ERROR = 0.05


@dataclass
class Compiled:
    plan: list[Stage]
    stages: dict[int, Any]  # by place in the plan
    device: str
    precision: str
    tuning: str  # what tuning did, in words
    tuned_config: dict[str, Any] | None = None
    reason: str = "it was asked for"


def compile_model(file: ModelFile, settings: Settings) -> Compiled:
    *accelerators, last = devices.candidates(settings.device)
    passed_over = []
    for device in accelerators:
        try:
            compiled = _for_device(file, settings, device)
        except DeviceError as error:
            log.warning("AUTO passes over %s: %s", device, error)
            passed_over.append(device)
        else:
            compiled.reason = "AUTO prefers a working Intel GPU, then an NPU"
            return compiled
    compiled = _for_device(file, settings, last)
    if passed_over:
        compiled.reason = f"AUTO could not use {' or '.join(passed_over)}"
    elif devices.is_automatic(settings.device):
        compiled.reason = "AUTO found no Intel GPU or NPU; `deploy devices` says why"
    return compiled


def _for_device(file: ModelFile, settings: Settings, device: str) -> Compiled:
    forks.check_usable(device)
    plan = plan_stages(file.card, device == "CPU" and settings.cpu_precision() == "f32")
    stages = {i: stage for i, stage in enumerate(plan) if isinstance(stage, Subgraph)}
    targets = {
        i: (device, settings.for_device(device))
        if stage.kind == "device"
        else ("CPU", settings.for_host())
        for i, stage in stages.items()
    }
    try:
        hardware = [devices.full_name(name) for name in ("CPU", device)], _usable_cores()
        key = digest([], file.key, ov.get_version(), hardware, plan, targets, settings.tune)
        if restored := _restore(key, plan, targets, device):
            return restored

        model = file.graph()
        try:
            graphs = {i: stage_graph(model, file.card, stage) for i, stage in stages.items()}
        except (KeyError, RuntimeError) as error:
            raise file.disagreement(error) from error
        compiled = _compile(plan, graphs, targets, device, settings.tune)
        if device == "CPU" and not file.is_ir and is_quantised(graphs[0]):
            _keep_int8_exact(compiled, graphs[0], targets[0][1], settings.precision)
    except RuntimeError as error:
        raise DeviceError(f"{device} cannot run {file.path}: {cause_of(error)}") from error
    _store(key, compiled)
    return compiled


def _usable_cores() -> int | None:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def _compile(
    plan: list[Stage], graphs: dict[int, Any], targets: dict[int, Any], device: str, tune: bool
) -> Compiled:
    stages = {i: core().compile_model(graph, *targets[i]) for i, graph in graphs.items()}
    precision = stages[0].get_property("INFERENCE_PRECISION_HINT").get_type_name()
    if is_quantised(graphs[0]):
        precision = f"int8 and {precision}"

    tuning = "off" if not tune else "only for f32 on a CPU"
    if device != "CPU":
        for i in (i for i in graphs if targets[i][0] == device):
            _check_against_cpu(graphs[i], stages[i], device, is_picture=i == 0)
    elif tune and precision == "f32":
        from deploy.runtime.tuning import tune_network

        stages[0], tuning, added = tune_network(graphs[0], stages[0], targets[0][1])
        return Compiled(plan, stages, device, precision, tuning, added)
    return Compiled(plan, stages, device, precision, tuning)


def _keep_int8_exact(
    compiled: Compiled, graph: Any, config: dict[str, Any], precision: str | None
) -> None:
    """Paddle's quantised models use all 8 bits, which overflows the INT8 kernels without VNNI."""
    exact = core().compile_model(graph, "CPU", config | F32 | {"LP_TRANSFORMS_MODE": False})
    if precision == "f32" or probe.disagreement(compiled.stages[0], exact) > _MOST_INT8_ERROR:
        compiled.stages[0], compiled.precision = exact, "f32, rounding as int8"


def _check_against_cpu(graph: Any, compiled: Any, device: str, is_picture: bool) -> None:
    error = probe.disagreement(compiled, core().compile_model(graph, "CPU", F32), is_picture)
    if error > _MOST_DEVICE_ERROR:
        raise DeviceError(
            f"{device} gives wrong answers for this model: its output differs from the CPU's by "
            f"{error:.0%} of the range. Try --precision f32, a newer driver, or --device CPU."
        )


def _restore(key: str, plan: list[Stage], targets: dict[int, Any], device: str) -> Compiled | None:
    if (summary := cache.fetch_text(key)) is None:
        return None
    compiled = Compiled(plan, {}, device, **json.loads(summary))
    for i, (place, config) in targets.items():
        if (blob := cache.fetch(f"{key}-{i}")) is None:
            return None
        try:
            added = (compiled.tuned_config or {}) if i == 0 else {}
            compiled.stages[i] = core().import_model(blob, place, config | added)
        except RuntimeError:  # after a driver update, say
            return None
    return compiled


def _store(key: str, compiled: Compiled) -> None:
    try:
        for i, stage in compiled.stages.items():
            cache.store(f"{key}-{i}", stage.export_model().getbuffer())
    except RuntimeError:  # not every plugin can export
        return
    summary = {name: getattr(compiled, name) for name in ("precision", "tuning", "tuned_config")}
    cache.store(key, json.dumps(summary).encode())
