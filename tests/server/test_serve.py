import json
import socket
import subprocess
from http.client import HTTPConnection

import httpx
import pytest

from deploy.errors import ConfigError
from deploy.server.http.listening import check_exposure
from deploy.server.settings import ServerSettings
from tests.media.cameras import wait_until
from tests.server.serving import DEPLOY, serving


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "box.example"])
def test_leaving_loopback_needs_a_token_or_the_flag(host):
    with pytest.raises(ConfigError, match="--no-token"):
        check_exposure(host, ServerSettings(token=""))
    check_exposure(host, ServerSettings(token="secret"))
    check_exposure(host, ServerSettings(open_to_all=True))


def test_mistakes_are_reported_before_the_model_is_read():
    def complaint(*options):
        run = subprocess.run(
            [*DEPLOY, "serve", "no.onnx", *options], capture_output=True, text=True
        )
        assert run.returncode == 1
        return run.stderr

    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in complaint("--port", str(taken.getsockname()[1]))
    assert "a camera's number or a stream's URL" in complaint("--source", "clip.mp4")


def test_sigterm_finishes_a_request_with_the_command_line_s_answer(demo_onnx, scene):
    options = ["--no-tune", "--hint", "latency"]
    printed = json.loads(subprocess.check_output([*DEPLOY, "predict", demo_onnx, scene, *options]))
    jpeg = scene.read_bytes()
    with serving(demo_onnx, *options) as (process, url):
        assert url.startswith("http://127.0.0.1:")
        connection = HTTPConnection(url.removeprefix("http://"))
        headers = {"Content-Length": len(jpeg), "Expect": "100-continue"}
        connection.request("POST", "/predict", jpeg[:100], headers)
        assert connection.sock.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 100"
        process.terminate()
        with pytest.raises(httpx.TransportError):
            wait_until(lambda: not httpx.get(f"{url}/healthz"))
        connection.send(jpeg[100:])
        assert json.load(connection.getresponse())["results"] == printed["results"]
        assert process.wait(60) == 0
