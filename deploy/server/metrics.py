"""What /metrics reports, in Prometheus's format."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from deploy.backend.pool import DeviceUse
from deploy.media.live import LiveReader
from deploy.server.workers import Workers


class Metrics:
    def __init__(
        self,
        model: dict[str, str],
        devices: list[DeviceUse],
        workers: Workers,
        camera: LiveReader | None,
    ) -> None:
        self.registry = registry = CollectorRegistry()
        self.requests = Counter(
            "deploy_requests", "Answers to /predict", ["status"], registry=registry
        )
        self.request_seconds = Histogram(
            "deploy_request_seconds", "From request to result, queue included", registry=registry
        )
        self.predict_seconds = Histogram(
            "deploy_predict_seconds", "From decoded picture to result", registry=registry
        )
        admitted = Gauge("deploy_requests_admitted", "Running or waiting", registry=registry)
        admitted.set_function(lambda: workers.admitted)
        Info("deploy_model", "What runs, and where", registry=registry).info(model)
        ProcessCollector(registry=registry)
        registry.register(_DeviceCollector(devices))
        if camera:
            registry.register(_CameraCollector(camera))


class _DeviceCollector(Collector):
    def __init__(self, devices: list[DeviceUse]) -> None:
        self._devices = devices

    def collect(self) -> Iterator[Metric]:
        up = GaugeMetricFamily("deploy_device_up", "0 once it is dropped", labels=["device"])
        runs = CounterMetricFamily("deploy_device_runs", "Runs of the model", labels=["device"])
        for use in self._devices:
            up.add_metric([use.name], use.failure is None)
            runs.add_metric([use.name], use.runs)
        yield from (up, runs)


class _CameraCollector(Collector):
    def __init__(self, camera: LiveReader) -> None:
        self._camera = camera

    def collect(self) -> Iterator[Metric]:
        camera = self._camera
        yield GaugeMetricFamily("deploy_live_connected", "1 while frames come", camera.connected)
        yield CounterMetricFamily("deploy_live_frames", "Frames received", camera.received)
        yield CounterMetricFamily("deploy_live_dropped", "Frames not predicted", camera.dropped)
        yield CounterMetricFamily("deploy_live_reconnections", "Recoveries", camera.reconnections)
