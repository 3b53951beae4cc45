"""A shop whose people are blocks of colour, a detector that finds them exactly, and receivers."""

import json
import shutil
import socket
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import paho.mqtt.client as paho
import pytest

from tests.media.cameras import PASSWORD, free_port, wait_until
from tests.tiny_models import node, tiny_model

HEIGHT, WIDTH = 180, 320
RED, GREEN, BLUE = 2, 1, 0  # the first two are people, and the last a cart
GATE = [[160, 0], [160, 180]]
TILL = [[0, 0], [100, 0], [100, 180], [0, 180]]


def block_detector(folder):
    """For each of the three colours, the box round its bright pixels."""

    def span(name, axis):
        return [
            node("ReduceMax", ["lit"], [f"{name}_on"], axes=[axis], keepdims=0),
            node("Mul", [f"{name}_on", f"{name}_up"], [f"{name}_far"]),
            node("Mul", [f"{name}_on", f"{name}_down"], [f"{name}_near"]),
            node("ReduceMax", [f"{name}_far"], [f"{name}2"], axes=[2]),
            node("ReduceMax", [f"{name}_near"], [f"{name}_rest"], axes=[2]),
            node("Sub", [f"{name}_side", f"{name}_rest"], [f"{name}1"]),
        ]

    nodes = [
        node("Greater", ["x", "half"], ["is_lit"]),
        node("Cast", ["is_lit"], ["lit"], to=1),
        *span("u", 2),
        *span("v", 3),
        node("ReduceMax", ["u_on"], ["seen"], axes=[2]),
        node("Mul", ["seen", "sureness"], ["score"]),
        node("Concat", ["u1", "v1", "u2", "v2", "score", "classes"], ["y"], axis=2),
    ]
    weights = {"half": 128, "sureness": [[[0.9], [0.8], [0.6]]], "classes": [[[0], [0], [1]]]}
    for name, side in (("u", WIDTH), ("v", HEIGHT)):
        up = np.arange(1, side + 1)
        weights |= {f"{name}_up": up, f"{name}_down": up[::-1], f"{name}_side": side}
    weights = {name: np.float32(x) for name, x in weights.items()}
    config = {"outputs": "rows", "labels": ["person", "cart"]}
    return tiny_model(folder, nodes, weights, (HEIGHT, WIDTH), batch=1, **config)


def picture(feet):
    """`feet` has x, y for some colours."""
    pixels = np.full((HEIGHT, WIDTH, 3), 30, np.uint8)
    for colour, (x, y) in feet.items():
        x, y = round(x), round(y)
        pixels[max(y - 70, 0) : y, max(x - 14, 0) : max(x + 14, 0), colour] = 230
    return pixels


def clip(path, moments, fps=25):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), fps, (WIDTH, HEIGHT))
    for feet in moments:
        writer.write(picture(feet))
    writer.release()
    return path


def passing(count=50):
    """Two people meet at the gate, and a cart follows one of them."""
    return [
        {RED: (x, 120), GREEN: (WIDTH - x, 126), BLUE: (x - 15, 170)}
        for x in np.linspace(40, 280, count)
    ]


def event(number, time="2026-03-01T14:00:07.120+01:00", **keys):
    crossed = {"event": "crossed", "line": "gate", "direction": "left"}
    return {"time": time, "camera": "a", **crossed, "id": f"{number:032x}"} | keys


def is_open(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


class Broker:
    """mosquitto behind a password, with a subscriber whose session outlives a restart."""

    def __init__(self, folder, password=PASSWORD):
        self._program = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
        if not self._program:
            pytest.skip("needs mosquitto")
        self.port, self._password = free_port(), password
        self.messages, self.states = [], {}  # events, and the latest under every other topic
        self._config, logins = folder / "mosquitto.conf", folder / "logins"
        subprocess.run(["mosquitto_passwd", "-c", "-b", logins, "shop", password], check=True)
        self._config.write_text(
            f"listener {self.port} 127.0.0.1\npassword_file {logins}\nuser root\n"
            f"persistence true\npersistence_location {folder}/\n"
        )

    def start(self):
        self._process = subprocess.Popen(
            [self._program, "-c", self._config], stderr=subprocess.DEVNULL
        )
        wait_until(lambda: is_open(self.port))
        subscribed = threading.Event()
        self._client = client = paho.Client(paho.CallbackAPIVersion.VERSION2, "listener", False)
        client.username_pw_set("shop", self._password)
        client.on_message = lambda _, __, message: self._note(message)
        client.on_subscribe = lambda *_: subscribed.set()
        client.connect("127.0.0.1", self.port)
        client.subscribe("#", 1)
        client.loop_start()
        assert subscribed.wait(30)

    def _note(self, message):
        if message.topic.endswith("/config") or not message.payload.startswith(b"{"):
            self.states[message.topic] = message.payload.decode()
        else:
            self.messages.append((message.topic, json.loads(message.payload)))

    def retained(self):
        """What a new subscriber is given."""
        found, done = {}, threading.Event()

        def note(_client, _data, message):
            done.set() if message.topic == "end" else found.update({message.topic: message.payload})

        client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.username_pw_set("shop", self._password)
        client.on_message, client.on_subscribe = note, lambda *_: client.publish("end")
        client.connect("127.0.0.1", self.port)
        client.subscribe("#")
        client.loop_start()
        assert done.wait(30)
        client.disconnect()
        return {topic: payload.decode() for topic, payload in found.items()}

    def publish(self, topic, text):
        self._client.publish(topic, text, 1, retain=True).wait_for_publish()

    def stop(self):
        self._process.terminate()
        self._process.wait()
        self._client.loop_stop()


class Hook:
    """A webhook's receiver. `status` is its answer, or a function of the event. None hangs."""

    def __init__(self, status=200):
        self.status, self.events, self.headers = status, [], None
        self.requests, self.retry_after = 0, None
        self._released = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _HookHandler)
        self._server.hook = self
        self.url = f"http://erp:{PASSWORD}@127.0.0.1:{self._server.server_port}/events?a=b"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._released.set()
        self._server.shutdown()
        self._server.server_close()


class _HookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        hook, event = (
            self.server.hook,
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
        )
        hook.requests += 1
        if (status := hook.status(event) if callable(hook.status) else hook.status) is None:
            hook._released.wait()
            return
        if status == 200 and self.path == "/events?a=b":
            hook.events.append(event)
        hook.headers = self.headers
        with suppress(OSError):
            self.send_response(status)
            if hook.retry_after:
                self.send_header("Retry-After", hook.retry_after)
            self.end_headers()

    def log_message(self, *_):
        pass
