"""Events, counts and the site's status as MQTT messages of QoS 1."""

import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from deploy.errors import ConfigError
from deploy.site.outputs.sender import Unreachable
from deploy.site.outputs.topics import Topics
from deploy.site.record.writer import SiteRecord
from deploy.site.schema import MqttSection
from deploy.support.extras import require

_TIMEOUT_SECONDS = 10
_POLL_SECONDS = 0.01
_KEEP_ALIVE_SECONDS = 20  # the broker misses a box that has lost power after half as long again
_ONLINE, _OFFLINE = "online", "offline"


class Mqtt:
    name, batch = "mqtt", 20

    def __init__(self, section: MqttSection, record: SiteRecord | None) -> None:
        self._paho = require("paho.mqtt.client", "site")
        self._url, self._topics, self._record = urlsplit(section.url), Topics(section), record
        self._retained: dict[str, str] = {}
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
        self._publish([(self._topics.of_event(line), line) for line in lines])

    def update(self) -> None:
        """It stays connected with nothing to send, since the status depends on that."""
        if not (self._client and self._client.is_connected()):
            self._publish([])
        wanted = self._topics.retained(self._record) if self._record else {}
        wanted[self._topics.status] = _ONLINE
        if news := [(k, x) for k, x in wanted.items() if self._retained.get(k) != x]:
            self._retained.update(news)
            self._publish(news, is_retained=True)

    def close(self) -> None:
        """The broker sends no last will for a client that takes its leave."""
        if self._client and self._client.is_connected():
            with suppress(Unreachable):
                self.update()
                self._publish([(self._topics.status, _OFFLINE)], is_retained=True)
        self._disconnect()

    def _publish(self, messages: list[tuple[str, str]], is_retained: bool = False) -> None:
        try:
            if not (self._client and self._client.is_connected()):
                self._connect()
            sent = [self._client.publish(*each, qos=1, retain=is_retained) for each in messages]
            self._wait(lambda: all(x.is_published() for x in sent))
        except (OSError, RuntimeError, ValueError) as error:
            self._disconnect()
            raise Unreachable(getattr(error, "strerror", None) or error) from None

    def _disconnect(self) -> None:
        self._retained.clear()  # the next broker may have forgotten them
        if client := self._client:
            self._client = None
            client.disconnect()
            client.loop_stop()

    def _connect(self) -> None:
        """A new client each time, since an old one would repeat messages from its own queue."""
        self._disconnect()
        url, self._refusal = self._url, ""
        client = self._paho.Client(
            self._paho.CallbackAPIVersion.VERSION2, reconnect_on_failure=False
        )
        client.on_connect, client.on_disconnect = self._note_answer, self._note_answer
        client.on_message = self._note_status
        client.will_set(self._topics.status, _OFFLINE, qos=1, retain=True)
        if url.username:
            client.username_pw_set(unquote(url.username), url.password and unquote(url.password))
        if self._tls:
            client.tls_set_context(self._tls)
        client.connect(url.hostname, url.port or (8883 if self._tls else 1883), _KEEP_ALIVE_SECONDS)
        client.loop_start()
        self._client = client
        self._wait(client.is_connected)
        client.subscribe(self._topics.status)

    def _note_status(self, _client: Any, _data: Any, message: Any) -> None:
        """After a power cut, the earlier run's last will may come once this one is online."""
        if message.payload == _OFFLINE.encode():
            self._retained.pop(self._topics.status, None)

    def _note_answer(self, _client: Any, _data: Any, _flags: Any, reason: Any, _more: Any) -> None:
        if reason.is_failure:
            self._refusal = self._refusal or f"the connection ended ({reason})"

    def _wait(self, is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not is_done():
            if self._refusal or time.monotonic() > deadline:
                raise ConnectionError(self._refusal or "the broker does not answer")
            time.sleep(_POLL_SECONDS)
