"""The few knobs that a user has, and what they mean to OpenVINO."""

from dataclasses import dataclass
from numbers import Integral

from deploy.backend.devices.finding import family
from deploy.backend.devices.precisions import default_of, has
from deploy.backend.openvino_api import Config
from deploy.errors import ConfigError

F32: Config = {"INFERENCE_PRECISION_HINT": "f32"}
# OpenVINO's fused subgraphs remember a side that was once 1, and then give wrong attention. They
# also round otherwise at a fixed size than at an open one.
FOR_OPEN_SIZES: Config = {"SNIPPETS_MODE": "DISABLE"}
_PRECISIONS = {"fp32": "f32", "float32": "f32", "fp16": "f16", "float16": "f16"}


@dataclass
class RuntimeSettings:
    device: str = "AUTO"
    precision: str | None = None
    hint: str | None = None  # latency, and throughput for many pictures
    threads: int | None = None
    tune: bool = True

    def __post_init__(self) -> None:
        self.hint = None if self.hint is None else str(self.hint).lower()
        if self.hint not in (None, "latency", "throughput"):
            raise ConfigError(f"hint must be latency or throughput, not {self.hint!r}")
        if self.precision is not None:
            typed = str(self.precision).lower()
            self.precision = _PRECISIONS.get(typed, typed)
        if self.precision not in (None, "f32", "f16", "bf16"):
            raise ConfigError(
                f"precision must be f32, f16 or bf16, not {self.precision!r}. "
                "For INT8, run `deploy quantize`."
            )
        if self.threads is not None and not (
            isinstance(self.threads, Integral) and self.threads > 0
        ):
            raise ConfigError(f"threads must be a whole number above 0, not {self.threads!r}")

    def for_device(self, device: str) -> Config:
        config: Config = {"PERFORMANCE_HINT": (self.hint or "latency").upper()}
        if self.precision or device == "CPU":
            config["INFERENCE_PRECISION_HINT"] = self.precision or default_of(device)
        if family(device) == "NPU":
            # Its compiler would dump its errors on stdout, which is the host's.
            config["LOG_LEVEL"] = "LOG_NONE"
        if self.threads and device == "CPU":
            config["INFERENCE_NUM_THREADS"] = int(self.threads)
        if device == "CPU" and (self.threads or self.hint != "throughput"):
            # Pinning moves the caller's thread at every call, and crowds processes with a thread
            # limit onto the first cores.
            config["ENABLE_CPU_PINNING"] = False
        if device == "CPU":
            # The plugin keeps a kernel for each shape that it meets, so memory would creep.
            config["CPU_RUNTIME_CACHE_CAPACITY"] = 256
        return config

    def for_host(self) -> Config:
        return self.for_device("CPU") | F32

    def cpu_precision(self) -> str:
        return self.precision if self.precision and has("CPU", self.precision) else "f32"
