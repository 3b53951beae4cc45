"""What /metrics reports, in Prometheus's format."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from deploy.pipelines.tracking.places import Line, Zone
from deploy.server.model import ModelHolder
from deploy.server.workers import Workers
from deploy.site.cameras import Camera
from deploy.site.outputs.dispatch import Dispatch

Samples = Iterable[tuple[Mapping[str, str], float]]


class Metrics:
    def __init__(
        self,
        slot: ModelHolder,
        workers: Workers,
        cameras: Sequence[Camera],
        dispatch: Dispatch | None,
    ) -> None:
        self.registry = registry = CollectorRegistry()
        self.requests = Counter(
            "deploy_requests", "Answers to posted pictures", ["status"], registry=registry
        )
        self.request_seconds = Histogram(
            "deploy_request_seconds", "From request to result, queue included", registry=registry
        )
        self.predict_seconds = Histogram(
            "deploy_predict_seconds", "From decoded picture to result", registry=registry
        )
        admitted = Gauge("deploy_requests_admitted", "Running or waiting", registry=registry)
        admitted.set_function(lambda: workers.admitted)
        ProcessCollector(registry=registry)
        registry.register(_Present(slot, cameras, dispatch))


class _Present(Collector):
    """What other parts count for themselves."""

    def __init__(
        self, slot: ModelHolder, cameras: Sequence[Camera], dispatch: Dispatch | None
    ) -> None:
        self._slot, self._cameras, self._dispatch = slot, cameras, dispatch

    def collect(self) -> Iterator[Metric]:
        yield from _of_model(self._slot)
        if self._cameras:
            yield from _of_cameras(self._cameras)
            yield from _of_places(self._cameras)
        if self._dispatch:
            yield from _of_outputs(self._dispatch)


def _family(name: str, meaning: str, samples: Samples) -> Metric:
    """A name that ends in _total is a counter's."""
    kind = "counter" if name.endswith("_total") else "gauge"
    family = Metric(f"deploy_{name}".removesuffix("_total"), meaning, kind)
    for labels, value in samples:
        family.add_sample(f"deploy_{name}", dict(labels), value)
    return family


def _of_model(slot: ModelHolder) -> Iterator[Metric]:
    served = slot.served
    uses = [({"device": use.name}, use) for use in served.predictor.devices]
    yield InfoMetricFamily("deploy_model", "What runs, and where", served.about)
    yield _family("device_up", "0 once it is dropped", ((k, not x.failure) for k, x in uses))
    yield _family("device_runs_total", "Runs of the model", ((k, x.runs) for k, x in uses))
    reloads = (({"outcome": outcome}, count) for outcome, count in slot.reloads.items())
    yield _family("model_reloads_total", "Changes of the model's file", reloads)


_COUNTS = {
    "frames_total": ("Frames received", "received"),
    "dropped_total": ("Frames not looked at", "dropped"),
    "reconnections_total": ("Recoveries", "reconnections"),
}


def _of_cameras(cameras: Sequence[Camera]) -> Iterator[Metric]:
    def by_camera(name: str, meaning: str, values: Iterable[float]) -> Metric:
        labels = ({"camera": camera.name} for camera in cameras)
        return _family(f"camera_{name}", meaning, zip(labels, values, strict=True))

    are_live = [camera.state == "live" for camera in cameras]
    yield by_camera("connected", "1 while frames come", are_live)
    yield _family("live_connected", "1 while all cameras give frames", [({}, all(are_live))])
    for name, (meaning, count) in _COUNTS.items():
        values = [getattr(camera.counts, count) for camera in cameras]
        yield by_camera(name, meaning, values)
        yield _family(f"live_{name}", f"{meaning}, of all cameras", [({}, sum(values))])
    yield by_camera(
        "inferences_total", "Frames given to the network", (x.inferred for x in cameras)
    )
    yield by_camera("lag_seconds", "From a frame's arrival to its result", (x.lag for x in cameras))


def _of_places(cameras: Sequence[Camera]) -> Iterator[Metric]:
    places = [(camera.name, place) for camera in cameras for place in camera.watcher.places]
    crossings = (
        ({"camera": camera, "line": place.name, "direction": side}, count)
        for camera, place in places
        if isinstance(place, Line)
        for side, count in place.counts.items()
    )
    zones = [({"camera": k, "zone": x.name}, x.counts) for k, x in places if isinstance(x, Zone)]
    yield _family("line_crossings_total", "Objects that crossed", crossings)
    yield _family(
        "zone_entries_total", "Objects that entered", ((k, x["entered"]) for k, x in zones)
    )
    yield _family("zone_objects", "Objects inside", ((k, x["inside"]) for k, x in zones))


def _of_outputs(dispatch: Dispatch) -> Iterator[Metric]:
    senders = [({"output": sender.name}, sender) for sender in dispatch.senders]
    losses = (({"output": name}, count) for name, count in dispatch.losses.by_output.items())
    yield _family("output_up", "0 while it is unreachable", ((k, x.is_up) for k, x in senders))
    yield _family("output_waiting", "Events in the spool", ((k, x.waiting) for k, x in senders))
    yield _family("output_refused", "Events set aside", ((k, x.refused) for k, x in senders))
    yield _family("output_lost_total", "Events or snapshots that were lost", losses)
