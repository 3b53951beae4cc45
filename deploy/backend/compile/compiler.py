"""Compile a model for one device: build its stages, compile, rewrite, check, and cache."""

import json
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from deploy.backend import cache
from deploy.backend.compile import checks, retries
from deploy.backend.compile.compiled import Compiled, target_of
from deploy.backend.compile.networks import Networks
from deploy.backend.devices import finding, forks, precisions
from deploy.backend.devices.settings import RuntimeSettings
from deploy.backend.graph.editing import is_quantised
from deploy.backend.graph.sizes import MemoryUse, at_size, small_size
from deploy.backend.kernels import library
from deploy.backend.model_file import ModelFile
from deploy.backend.openvino_api import cause_of, core, ov
from deploy.backend.stages.graph import Postprocessing
from deploy.card import Size
from deploy.errors import DeviceError
from deploy.support import cores, memory
from deploy.support.files import digest

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_REPORTS = 20
_ROUNDING_AS_INT8 = "f32, rounding as int8"
_STORED_FIELDS = (
    "precision", "tuning", "added_config", "had_kernels", "too_few_bytes", "deviation", "memory_use"
)  # fmt: skip


def compile_for(
    file: ModelFile,
    settings: RuntimeSettings,
    device: str,
    postprocessing: Postprocessing | None = None,
    heeds_refusal: bool = False,
) -> Compiled:
    """`heeds_refusal`: what failed at an earlier start, with this driver, is not tried again."""
    forks.check_usable(device)
    if file.is_open and device != "CPU":
        file = file.at_size(file.usual_size)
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
        self._targets = [target_of(stage, device, settings) for stage in self._stages]
        hardware = [finding.identity(name) for name in ("CPU", device)], cores.usable()
        self.tunes = settings.tune and self._is_host
        tuning = settings.tune, self.tunes and library.identity()
        plan = file.size, self._stages, self._targets
        self.key = digest([], file.key, ov.get_version(), hardware, plan, tuning)

    def in_any_form(self) -> Compiled:
        """With the operators restored for the device, or else with the file's own nodes."""
        # Before the graphs, which use up the one that is read for this.
        usual = self._file.usual_size if self._file.is_open else None
        graphs = self._networks.graphs()
        if self._device == "CPU":
            return self._of(graphs, usual)
        log.warning(
            "Compiling %s for %s%s. It can take minutes, once: later starts use the cache.",
            self._file.path,
            self._device,
            " at {}×{}".format(*self._file.size) if self._file.size else "",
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

    def _of(self, graphs: dict[int, ov.Model], usual: Size | None = None) -> Compiled:
        """An open network is checked at a small size."""
        first = graphs[0]
        size = usual and small_size(first, usual)
        with _as_device_error(self._device, self._file):
            compiled = Compiled(self._stages, self._device, self._settings, size=self._file.size)
            graphs = graphs | {0: at_size(first, size)}
            tuned = None
            # Paddle's quantised models must round where Paddle does. Ours need only be accurate.
            if self.tunes and (self._file.is_ir or not is_quantised(first)):
                tuned = self._tune(compiled, first, usual)
            elif self._settings.tune:
                compiled.tuning = "only on a CPU, for f32 and for what `deploy quantize` makes"
            with _reporting(self._device):
                for place in sorted(graphs.keys() - compiled.networks.keys()):
                    compiled.networks[place] = core().compile_model(
                        graphs[place], *self._targets[place]
                    )
            own = precisions.precision_of(compiled.networks[0])
            compiled.precision = "int8 and " * is_quantised(first) + own
            self._check(compiled, graphs)
            if size:
                static = compiled.networks[0]
                compiled.compile_open(first := tuned or first)
                if is_quantised(first) and not checks.agree(compiled.networks[0], static):
                    # Its open INT8 gives zeros behind a tensor that is also an output.
                    compiled.added_config = checks.WITHOUT_INT8_KERNELS
                    compiled.precision = _ROUNDING_AS_INT8
                    compiled.compile_open(first)
            compiled.memory_use = MemoryUse.of(first, usual or self._file.usual_size)
        return compiled

    def _tune(self, compiled: Compiled, graph: ov.Model, size: Size | None) -> ov.Model | None:
        from deploy.backend.compile.tuner import tune

        spare_bytes, tuned = memory.spare_bytes(), tune(graph, self._targets[0][1], size)
        compiled.tuning, compiled.had_kernels = tuned.summary, tuned.had_kernels
        compiled.too_few_bytes = spare_bytes if tuned.lacked_memory else None
        if tuned.network:
            log.info("Tuned: %s.", tuned.summary)
            compiled.networks[0] = tuned.network
        return tuned.graph

    def _check(self, compiled: Compiled, graphs: dict[int, ov.Model]) -> None:
        networks = compiled.networks
        if self._device == "CPU" and not self._file.is_ir and is_quantised(graphs[0]):
            config, wants_exact = self._targets[0][1], self._settings.precision == "f32"
            if exact := checks.exact_if_inexact(graphs[0], networks[0], config, wants_exact):
                networks[0], compiled.precision = exact, _ROUNDING_AS_INT8
                compiled.added_config = checks.WITHOUT_INT8_KERNELS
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
        places, fields = json.loads(summary)
        compiled = Compiled(
            self._stages, self._device, self._settings, size=self._file.size, **fields
        )
        if compiled.too_few_bytes is not None and retries.has_more_memory(compiled.too_few_bytes):
            return None
        # This loads them for the import. A compiler may also have come or gone since.
        if compiled.had_kernels is not None and compiled.had_kernels == isinstance(
            library.load(), str
        ):
            return None
        try:
            if self._file.is_open:
                if (graph := cache.fetch_graph(f"{self.key}-open")) is None:
                    return None
                compiled.compile_open(graph)
            for place in sorted(set(places) - compiled.networks.keys()):
                if (blob := cache.fetch(f"{self.key}-{place}")) is None:
                    return None
                compiled.import_network(place, blob)
        except RuntimeError:  # the plugin has its own idea of what fits this box
            return None
        return compiled

    def store(self, compiled: Compiled) -> None:
        retries.forget_refusal(self.key)
        try:
            for place, network in compiled.networks.items():
                if place == 0 and compiled.open_graph:
                    cache.store_graph(f"{self.key}-open", compiled.open_graph)
                else:
                    cache.store_network(f"{self.key}-{place}", network)
        except RuntimeError:  # not every plugin can export
            return
        fields = {name: getattr(compiled, name) for name in _STORED_FIELDS}
        cache.store(self.key, json.dumps([list(compiled.networks), fields]).encode())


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
