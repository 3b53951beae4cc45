"""Compile a model for one device: build its stages, compile, rewrite, check, and cache."""

import json
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field, replace

from deploy.backend import cache
from deploy.backend.compile import checks, retries
from deploy.backend.compile.networks import Networks
from deploy.backend.devices import finding, forks, precisions
from deploy.backend.devices.settings import RuntimeSettings
from deploy.backend.graph.editing import is_quantised
from deploy.backend.kernels import library
from deploy.backend.model_file import ModelFile
from deploy.backend.openvino_api import Config, cause_of, core, ov
from deploy.backend.stages.base import Stage
from deploy.backend.stages.graph import Postprocessing
from deploy.errors import DeviceError
from deploy.support import cores, memory
from deploy.support.files import digest

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_REPORTS = 20
_STORED_FIELDS = ("precision", "tuning", "tuned_config", "had_kernels", "deviation")


@dataclass
class Compiled:
    stages: list[Stage]
    networks: dict[int, ov.CompiledModel]  # by the place of their stage
    device: str
    precision: str
    tuning: str = "off"  # what tuning did, in words
    tuned_config: Config = field(default_factory=dict)  # what it added for the first stage
    had_kernels: bool | None = None  # at its tuning; None if it had no use for them
    setbacks: retries.Setbacks = field(default_factory=retries.Setbacks)  # of its tuning
    deviation: float | None = None  # of its scores from the CPU's in f32, if they were checked

    @property
    def requests_at_once(self) -> int:
        return int(self.networks[0].get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS"))


def compile_for(
    file: ModelFile,
    settings: RuntimeSettings,
    device: str,
    postprocessing: Postprocessing | None = None,
    heeds_refusal: bool = False,
) -> Compiled:
    """`heeds_refusal`: what failed at an earlier start, with this driver, is not tried again."""
    forks.check_usable(device)
    with _as_device_error(device, file):
        compilation = _Compilation(file, settings, device, postprocessing)
    if cached := compilation.fetch():
        return cached
    if heeds_refusal and (refusal := retries.refusal(compilation.key)):
        raise DeviceError(
            f"{refusal} That was found at an earlier start; --device {device} tries again."
        )
    with retries.may_tune(compilation.key) if compilation.tunes else nullcontext(True) as may_tune:
        if not may_tune:
            return compile_for(file, replace(settings, tune=False), device, postprocessing)
        try:
            compiled = compilation.in_any_form()
        except DeviceError as error:
            retries.remember_refusal(compilation.key, error)
            raise
        memory.give_back()
        compilation.store(compiled)
    return compiled


class _Compilation:
    def __init__(
        self,
        file: ModelFile,
        settings: RuntimeSettings,
        device: str,
        postprocessing: Postprocessing | None,
    ) -> None:
        settings = replace(settings, precision=precisions.to_ask_of(device, settings.precision))
        self._file, self._settings, self._device = file, settings, device
        self._is_host = device == "CPU" and settings.cpu_precision() == "f32"
        self._networks = Networks(file, device, self._is_host, postprocessing)
        self._stages = self._networks.stages
        on_device, on_host = (device, settings.for_device(device)), ("CPU", settings.for_host())
        self._targets = [on_device if x.is_on_device else on_host for x in self._stages]
        hardware = [finding.identity(name) for name in ("CPU", device)], cores.usable()
        self.tunes = settings.tune and self._is_host
        self._threads, self._was_busy_before = settings.threads or cores.usable(), False
        tuning = settings.tune, self.tunes and library.identity()
        self.key = digest(
            [], file.key, ov.get_version(), hardware, self._stages, self._targets, tuning
        )

    def in_any_form(self) -> Compiled:
        """With the operators restored for the device, or else with the file's own nodes."""
        graphs = self._networks.graphs()
        if self._device == "CPU":
            return self._of(graphs)
        log.warning(
            "Compiling %s for %s. It can take minutes, once: later starts use the cache.",
            self._file.path,
            self._device,
        )
        try:
            return self._of(graphs)
        except DeviceError:
            if not (restored := self._networks.restored_in(graphs)):
                raise
        log.warning(
            "That failed. Compiling again, with the file's own nodes for %s.",
            ", ".join(sorted(restored)),
        )
        return self._of(self._networks.graphs(composed=restored))

    def _of(self, graphs: dict[int, ov.Model]) -> Compiled:
        with _as_device_error(self._device, self._file):
            compiled = Compiled(self._stages, {}, self._device, "")
            if self.tunes and not is_quantised(graphs[0]):
                self._tune(compiled, graphs[0])
            elif self._settings.tune:
                compiled.tuning = "only for f32 on a CPU"
            with _reporting(self._device):
                for place in sorted(graphs.keys() - compiled.networks.keys()):
                    compiled.networks[place] = core().compile_model(
                        graphs[place], *self._targets[place]
                    )
            own = precisions.precision_of(compiled.networks[0])
            compiled.precision = "int8 and " * is_quantised(graphs[0]) + own
            self._check(compiled, graphs)
        return compiled

    def _tune(self, compiled: Compiled, graph: ov.Model) -> None:
        from deploy.backend.compile.tuner import tune

        spare_bytes, tuned = memory.spare_bytes(), tune(graph, self._targets[0][1])
        compiled.networks[0], compiled.tuning = tuned.network, tuned.summary
        compiled.tuned_config, compiled.had_kernels = tuned.config, tuned.had_kernels
        compiled.setbacks = retries.Setbacks(
            spare_bytes if tuned.lacked_memory else None,
            tuned.was_busy,
            time.time() if self._was_busy_before else 0,
        )

    def _check(self, compiled: Compiled, graphs: dict[int, ov.Model]) -> None:
        networks = compiled.networks
        if self._device == "CPU" and not self._file.is_ir and is_quantised(graphs[0]):
            config, wants_exact = self._targets[0][1], self._settings.precision == "f32"
            if exact := checks.exact_if_inexact(graphs[0], networks[0], config, wants_exact):
                networks[0], compiled.precision = exact, "f32, rounding as int8"
                return
        if not self._is_host:
            is_default = self._settings.precision is None
            compiled.deviation = max(
                checks.check_against_cpu(stage, graphs[i], networks[i], self._device, is_default)
                for i, stage in enumerate(self._stages)
                if stage.is_on_device
            )

    def fetch(self) -> Compiled | None:
        if (summary := cache.fetch_text(self.key)) is None:
            return None
        places, fields, setbacks = json.loads(summary)
        compiled = Compiled(self._stages, {}, self._device, **fields)
        compiled.setbacks = retries.Setbacks(**setbacks)
        self._was_busy_before = compiled.setbacks.was_busy
        if compiled.setbacks.have_passed(self._threads):
            return None
        # This loads them for the import. A compiler may also have come or gone since.
        if compiled.had_kernels is not None and compiled.had_kernels == isinstance(
            library.load(), str
        ):
            return None
        for place in places:
            if (blob := cache.fetch(f"{self.key}-{place}")) is None:
                return None
            device, config = self._targets[place]
            config = config | (compiled.tuned_config if place == 0 else {})
            try:
                compiled.networks[place] = core().import_model(blob, device, config)
            except RuntimeError:  # the plugin has its own idea of what fits this box
                return None
        return compiled

    def store(self, compiled: Compiled) -> None:
        retries.forget_refusal(self.key)
        try:
            for place, network in compiled.networks.items():
                cache.store_network(f"{self.key}-{place}", network)
        except RuntimeError:  # not every plugin can export
            return
        fields = {name: getattr(compiled, name) for name in _STORED_FIELDS}
        summary = [list(compiled.networks), fields, asdict(compiled.setbacks)]
        cache.store(self.key, json.dumps(summary).encode())


@contextmanager
def _as_device_error(device: str, file: ModelFile) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise DeviceError(f"{device} cannot run {file.path}: {cause_of(error)}") from error


@contextmanager
def _reporting(device: str) -> Iterator[None]:
    """A plugin gives no progress, and silence looks like a hang."""
    started, done = time.monotonic(), threading.Event()

    def report() -> None:
        while not done.wait(_SECONDS_BETWEEN_REPORTS):
            log.warning("Still compiling for %s, after %.0f s.", device, time.monotonic() - started)

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        done.set()
        reporter.join()
