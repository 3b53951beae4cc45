"""Clients that say nothing, or send more than will be read."""

import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

import deploy
from deploy.server.http import connections
from deploy.server.http.app import create_app
from deploy.server.http.listening import Server, listen
from deploy.server.workers import Workers
from tests.server.serving import service_of

HEAD = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"


@pytest.fixture
def address(blocks_onnx, monkeypatch):
    monkeypatch.setattr(connections, "SILENT_SECONDS", 1)
    service = service_of(deploy.load(blocks_onnx, "CPU"), queue=0, most_bytes=20_000_000)
    with listen("127.0.0.1", 0) as listener, closing(Server(listener, service.settings)) as server:
        server.serve(create_app(service))
        yield listener.getsockname()


def test_silence_is_hung_up_on_and_a_slow_upload_is_not(address, scene):
    jpeg = scene.read_bytes()
    starts = [b"", b"GET / HTTP/1.1\r\nHo", b"HEAD /healthz HTTP/1.1\r\nHost: a\r\n\r\nGET /"]
    with ExitStack() as stack:
        *idle, slow = (stack.enter_context(socket.create_connection(address, 20)) for _ in range(4))
        for client, start in zip([slow, *idle], [HEAD % len(jpeg), *starts], strict=True):
            client.sendall(start)
        assert [client.makefile("rb").read()[:12] for client in idle] == [b"", b"", b"HTTP/1.1 200"]
        slow.sendall(jpeg)
        assert slow.recv(12) == b"HTTP/1.1 200"


def refusal(address, size):
    with closing(HTTPConnection(*address, timeout=30)) as client:
        client.request("POST", "/predict", bytes(size), {"Connection": "close"})
        return client.getresponse().status


def test_a_large_upload_that_is_refused_hears_why(address, monkeypatch):
    assert refusal(address, 25_000_000) == 413
    monkeypatch.setattr(Workers, "admitted", 99)
    assert refusal(address, 15_000_000) == 503
