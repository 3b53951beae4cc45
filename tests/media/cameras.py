"""Cameras on loopback, for the tests and for scripts/soak."""

import json
import random
import shutil
import socket
import ssl
import subprocess
import threading
import time
from base64 import b64encode
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np

FPS = 25
PASSWORD = "hunter2"
STAMP_BITS, STAMP_SIDE = 32, 20
WIDTH, HEIGHT = STAMP_BITS * STAMP_SIDE, 480
HAS_RTSP_TOOLS = bool(shutil.which("ffmpeg") and shutil.which("mediamtx"))


def free_port():
    """Below those of outgoing connections, one of which could take it before it is used."""
    for port in random.Random().sample(range(20_000, 32_000), 100):
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError("no port is free")


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def stamped(picture, number):
    """Write a number along the top, in squares large enough to survive compression."""
    picture = cv2.resize(picture, (WIDTH, HEIGHT))
    bits = (number >> np.arange(STAMP_BITS)) & 1
    picture[:STAMP_SIDE] = np.repeat(bits * 255, STAMP_SIDE)[:, None]
    return picture


def stamp_of(picture):
    centres = picture[STAMP_SIDE // 2, STAMP_SIDE // 2 :: STAMP_SIDE, 1]
    return sum(1 << place for place, level in enumerate(centres) if level > 127)


def clock_ms():
    return int(time.monotonic() * 1000) % 2**STAMP_BITS


def write_video(path, picture, count, codec="mp4v"):
    """Each frame is stamped with its number."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), FPS, (WIDTH, HEIGHT))
    for number in range(count):
        writer.write(stamped(picture, number))
    writer.release()
    return path


def film(frame, send, stopped):
    """Send what `frame` gives, until told to stop or until nobody listens."""
    due = time.monotonic()
    with suppress(OSError):
        while not stopped.wait(max(0, due - time.monotonic())):
            send(frame())
            due = max(due + 1 / FPS, time.monotonic())


class Camera:
    def frame(self):
        return stamped(self.picture, clock_ms())


class HttpCamera(Camera):
    """An MJPEG stream at /stream, and any `files` behind a password."""

    def __init__(self, picture, certificate=None):
        self.picture, self.files, self.viewers = picture, {}, 0
        self.port, self._certificate = free_port(), certificate
        self.root = f"{'https' if certificate else 'http'}://admin:{PASSWORD}@127.0.0.1:{self.port}"
        self.url = f"{self.root}/stream"

    def start(self):
        self.stopped = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _CameraHandler)
        self._server.camera = self
        if self._certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self._certificate)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self.stopped.set()
        self._server.shutdown()
        self._server.server_close()


class _CameraHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        camera = self.server.camera
        if (
            self.headers["Authorization"]
            != "Basic " + b64encode(f"admin:{PASSWORD}".encode()).decode()
        ):
            self._begin(401, {"WWW-Authenticate": 'Basic realm="camera"', "Content-Length": 0})
        elif self.path == "/stream":
            self._begin(200, {"Content-Type": "multipart/x-mixed-replace; boundary=frame"})
            camera.viewers += 1
            film(camera.frame, self._send_frame, camera.stopped)
            camera.viewers -= 1
        elif content := camera.files.get(self.path):
            self._begin(200, {"Content-Length": len(content)})
            self.wfile.write(content)
        else:
            self.send_error(404)

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _send_frame(self, picture):
        jpeg = cv2.imencode(".jpg", picture)[1].tobytes()
        head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
        self.wfile.write(head.encode() + jpeg + b"\r\n")

    def log_message(self, *_):
        pass


class RtspServer:
    """mediamtx with one path, behind a password."""

    def __init__(self, folder, certificate=None):
        self.port = free_port()
        self.url = f"rtsp://admin:{PASSWORD}@127.0.0.1:{self.port}/camera"
        self._config, self._log = folder / f"{self.port}.yml", folder / f"{self.port}.log"
        rights = [{"action": "publish"}, {"action": "read"}]
        config = {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [{"user": "admin", "pass": PASSWORD, "permissions": rights}],
            "paths": {"camera": {}},
        }
        self.plain_url = self.url
        if certificate:
            address = f"127.0.0.1:{free_port()}"
            self.url = f"rtsps://admin:{PASSWORD}@{address}/camera"
            config |= {"rtspEncryption": "optional", "rtspsAddress": address}
            config |= dict.fromkeys(("rtspServerKey", "rtspServerCert"), str(certificate))
        self._config.write_text(json.dumps(config))

    def start(self):
        # As variables, because versions differ in their protocols and refuse unknown keys.
        off = {f"MTX_{name}": "no" for name in ("RTMP", "HLS", "WEBRTC", "SRT", "MOQ")}
        with self._log.open("w") as log:
            command = [shutil.which("mediamtx"), self._config]
            self._server = subprocess.Popen(command, stdout=log, env=off, cwd=self._log.parent)
        wait_until(lambda: "[RTSP]" in self._log.read_text())

    def wait_for_publisher(self):
        wait_until(lambda: "is publishing" in self._log.read_text())

    def stop(self):
        """With no goodbye, as in a power cut."""
        self._server.kill()
        self._server.wait()


class RtspCamera(Camera, RtspServer):
    """H.264 from ffmpeg."""

    def __init__(self, picture, folder, certificate=None):
        super().__init__(folder, certificate)
        self.picture = picture

    def start(self):
        super().start()
        self._encoder = subprocess.Popen(
            f"ffmpeg -v quiet -f rawvideo -pix_fmt bgr24 -s {WIDTH}x{HEIGHT} -r {FPS} -i - "
            f"-c:v libx264 -preset ultrafast -tune zerolatency -g {FPS} -pix_fmt yuv420p "
            f"-f rtsp -rtsp_transport tcp {self.plain_url}".split(),
            stdin=subprocess.PIPE,
            bufsize=0,
        )
        self._stopped = threading.Event()
        job = (self.frame, self._encoder.stdin.write, self._stopped)
        self._filming = threading.Thread(target=film, args=job, daemon=True)
        self._filming.start()
        self.wait_for_publisher()

    def stop(self):
        self._stopped.set()
        super().stop()
        self._encoder.kill()
        self._encoder.wait()
        self._filming.join()
        self._encoder.stdin.close()
