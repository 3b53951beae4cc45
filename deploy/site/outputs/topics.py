"""A site's MQTT topics, and the retained messages that tell its counts."""

import hashlib
import json
import re
from collections.abc import Iterator
from urllib.parse import quote

from deploy import __version__
from deploy.site.record.writer import CameraRecord, SiteRecord
from deploy.site.schema import MqttSection

_DISCOVERY_PREFIX = "homeassistant"


class Topics:
    def __init__(self, section: MqttSection) -> None:
        self._root, self._has_discovery = section.topic.rstrip("/"), section.discovery
        self.status = f"{self._root}/status"

    def of_event(self, line: str) -> str:
        event = json.loads(line)
        return self._under_root(event["camera"], event["event"])

    def retained(self, record: SiteRecord) -> dict[str, str]:
        """By topic. An empty message removes what an earlier run left there."""
        messages = {}
        for camera, place, direction in record.retired:
            for name in (direction, "inside") if direction == "entered" else (direction,):
                messages[self._under_root(camera, "counts", place, name)] = ""
                if self._has_discovery:
                    messages[self._sensor(camera, place, name)[0]] = ""
        for own in record.cameras.values():
            branch = "counts" if own.is_live else "recording"
            for place, name, number in _counts(own):
                if self._has_discovery:
                    topic, messages[topic] = self._sensor(own.name, place, name)
                messages[self._under_root(own.name, branch, place, name)] = str(number)
        return messages

    def _under_root(self, *names: str) -> str:
        return "/".join([self._root, *map(_level, names)])

    def _sensor(self, camera: str, place: str, name: str) -> tuple[str, str]:
        """The topic and the message by which Home Assistant finds one count."""
        device, own = _identifier(self._root, camera), _identifier(self._root, camera, place, name)
        config = {
            "name": f"{place} {name}",
            "unique_id": own,
            "state_topic": self._under_root(camera, "counts", place, name),
            "state_class": "measurement" if name == "inside" else "total_increasing",
            "availability_topic": self.status,
            "device": {"identifiers": [device], "name": camera, "model": "openvino-deploy"},
            "origin": {"name": "openvino-deploy", "sw_version": __version__},
        }
        return f"{_DISCOVERY_PREFIX}/sensor/{own}/config", json.dumps(config, ensure_ascii=False)


def _counts(camera: CameraRecord) -> Iterator[tuple[str, str, int]]:
    for place, direction in camera.series:
        yield place, direction, camera.totals[place, direction] + camera.added[place, direction]
        if direction == "entered":
            yield place, "inside", camera.inside[place]


def _level(name: str) -> str:
    """One level of a topic. Brokers hang up on wildcards and on unprintable characters."""
    return "".join(
        x if x.isprintable() and not re.match("[/+#%]", x) else quote(x, safe="") for x in name
    )


def _identifier(*names: str) -> str:
    """Home Assistant allows only ASCII letters, digits, - and _ in one."""
    return f"deploy_{hashlib.sha256(json.dumps(names).encode()).hexdigest()[:16]}"
