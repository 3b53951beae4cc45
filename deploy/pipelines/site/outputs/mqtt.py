"""Events as MQTT messages of QoS 1, under TOPIC/CAMERA/EVENT."""

import json
import re
import ssl
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from deploy.errors import ConfigError
from deploy.extras import require
from deploy.pipelines.site.outputs.sender import Unreachable
from deploy.pipelines.site.schema import MqttSection

_TIMEOUT_SECONDS = 10
_POLL_SECONDS = 0.01


def level(name: str) -> str:
    """One level of a topic. Brokers hang up on wildcards and on unprintable characters."""
    return "".join(
        x if x.isprintable() and not re.match("[/+#%]", x) else quote(x, safe="") for x in name
    )


class Mqtt:
    name, batch = "mqtt", 20

    def __init__(self, section: MqttSection) -> None:
        self._paho = require("paho.mqtt.client", "site")
        self._url, self._topic = urlsplit(section.url), section.topic.rstrip("/")
        self._client: Any = None
        self._refusal = ""
        is_secure = self._url.scheme == "mqtts"
        if self._url.path.strip("/") or self._url.query:
            raise ConfigError("mqtt.url: it ends at the port. The topic has a key of its own.")
        if section.ca_file and not is_secure:
            raise ConfigError("mqtt.ca_file: it is for a URL that starts with mqtts://")
        try:
            self._tls = ssl.create_default_context(cafile=section.ca_file) if is_secure else None
        except OSError as error:
            raise ConfigError(f"mqtt.ca_file: {error.strerror}") from error

    def send(self, lines: list[str]) -> None:
        try:
            if not (self._client and self._client.is_connected()):
                self._connect()
            sent = [self._client.publish(self._topic_of(x), x, qos=1) for x in lines]
            self._wait(lambda: all(x.is_published() for x in sent))
        except (OSError, RuntimeError, ValueError) as error:
            self.close()
            raise Unreachable(getattr(error, "strerror", None) or error) from None

    def close(self) -> None:
        if client := self._client:
            self._client = None
            client.disconnect()
            client.loop_stop()

    def _topic_of(self, line: str) -> str:
        event = json.loads(line)
        return f"{self._topic}/{level(event['camera'])}/{event['event']}"

    def _connect(self) -> None:
        """A new client each time, since an old one would repeat messages from its own queue."""
        self.close()
        url, self._refusal = self._url, ""
        client = self._paho.Client(
            self._paho.CallbackAPIVersion.VERSION2, reconnect_on_failure=False
        )
        client.on_connect, client.on_disconnect = self._note_answer, self._note_answer
        if url.username:
            client.username_pw_set(unquote(url.username), url.password and unquote(url.password))
        if self._tls:
            client.tls_set_context(self._tls)
        client.connect(url.hostname, url.port or (8883 if self._tls else 1883))
        client.loop_start()
        self._client = client
        self._wait(client.is_connected)

    def _note_answer(self, _client: Any, _data: Any, _flags: Any, reason: Any, _more: Any) -> None:
        if reason.is_failure:
            self._refusal = self._refusal or f"the connection ended ({reason})"

    def _wait(self, is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not is_done():
            if self._refusal or time.monotonic() > deadline:
                raise ConnectionError(self._refusal or "the broker does not answer")
            time.sleep(_POLL_SECONDS)
