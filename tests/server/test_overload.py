"""Floods, clients that give up, and uploads that stall, under each protocol."""

import asyncio
import json
import select
import socket
import threading
from base64 import b64encode
from contextlib import ExitStack, closing, contextmanager

import httpx
import pytest

import deploy
from deploy.server.http import connections
from deploy.server.http.app import create_app
from deploy.server.http.listening import Server, listen
from deploy.server.workers import GoneError, Workers
from tests.media.cameras import wait_until
from tests.server.serving import service_of

PROTOCOLS = ["own", "kserve", "deepstack"]


@pytest.fixture(scope="module")
def detector(blocks_onnx):
    return deploy.load(blocks_onnx, "CPU")


class Clients:
    def __init__(self, stack, service, address, protocol, jpeg):
        self._stack, self._service, self._address = stack, service, address
        image = {"name": "image", "shape": [1], "datatype": "BYTES"}
        infer = {"inputs": [image | {"data": [b64encode(jpeg).decode()]}]}
        path, sent = {
            "own": ("/predict", {"content": jpeg}),
            "kserve": (
                f"/v2/models/{service.slot.served.name}/infer",
                {"content": json.dumps(infer)},
            ),
            "deepstack": ("/v1/vision/detection", {"files": {"image": jpeg}}),
        }[protocol]
        request = httpx.Request("POST", f"http://localhost{path}", **sent)
        kind, self.body = request.headers.get("content-type", "text/plain"), request.read()
        self._head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {kind}\r\n"

    def begin(self, content, size=None):
        """Without a size, `content` is the first chunk."""
        framing = f"Content-Length: {size}" if size else "Transfer-Encoding: chunked"
        content = content if size else b"%x\r\n%b\r\n" % (len(content), content)
        client = self._stack.enter_context(socket.create_connection(self._address, 20))
        client.sendall(f"{self._head}{framing}\r\n\r\n".encode() + content)
        return client

    def post(self, is_sized=True):
        client = self.begin(self.body, len(self.body) if is_sized else None)
        client.sendall(b"" if is_sized else b"0\r\n\r\n")
        return client

    def wait_for_admitted(self, count):
        value = self._service.metrics.registry.get_sample_value
        wait_until(lambda: value("deploy_requests_admitted") == count, 10)


def status(client):
    return int(client.recv(4096).split()[1])


@pytest.fixture
def clients_of(detector, scene):
    with ExitStack() as stack:

        def start(protocol, **settings):
            service = service_of(detector, **settings)
            listener = stack.enter_context(listen("127.0.0.1", 0))
            server = stack.enter_context(closing(Server(listener, service.settings)))
            server.serve(create_app(service))
            return Clients(stack, service, listener.getsockname(), protocol, scene.read_bytes())

        yield start


@contextmanager
def held_up(detector, clients):
    """Every thread is in the model until this ends. It gives the list of the model's runs."""
    go, runs, predict = threading.Event(), [], detector.predict

    def slow(*arguments, **options):
        runs.append(None)
        go.wait(60)
        return predict(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(detector, "predict", slow)
        try:
            for _ in range(detector.in_flight):
                clients.post()
            wait_until(lambda: len(runs) == detector.in_flight)
            yield runs, go
        finally:
            go.set()


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("is_sized", [True, False])
def test_stalled_uploads_hold_no_place(protocol, is_sized, clients_of):
    clients = clients_of(protocol)
    size = len(clients.body) if is_sized else None
    stalled = [clients.begin(clients.body[:500], size) for _ in range(20)]
    assert [status(clients.post(each)) for each in (True, False)] == [200, 200]
    rest = clients.body[500:]
    stalled[0].sendall(rest if is_sized else b"%x\r\n%b\r\n0\r\n\r\n" % (len(rest), rest))
    assert status(stalled[0]) == 200


@pytest.mark.parametrize("size", [900_000, None])
def test_stalled_uploads_give_up_memory_that_others_need(size, clients_of, monkeypatch):
    monkeypatch.setattr("deploy.server.memory_budget.SHARED_BYTES", 0)
    monkeypatch.setattr("deploy.server.memory_budget.STALL_SECONDS", 0.1)
    clients = clients_of("own", most_bytes=900_000)
    stalled = [clients.begin(bytes(20_000), size) for _ in range(3)]
    wait_until(lambda: len(select.select(stalled, [], [], 0)[0]) == 2)
    assert status(clients.post()) == 200
    assert list(map(status, stalled)) == [408] * 3


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_nothing_is_done_for_clients_that_have_gone(protocol, clients_of, detector):
    clients = clients_of(protocol)
    with held_up(detector, clients) as (runs, go):
        leaving = [clients.post() for _ in range(16)]
        clients.wait_for_admitted(detector.in_flight + 16)
        for client in leaving:
            client.close()
        clients.wait_for_admitted(detector.in_flight)
        staying = clients.post()
        go.set()
        assert status(staying) == 200
        clients.wait_for_admitted(0)
    assert len(runs) == detector.in_flight + 1


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_flood_waits_for_its_refusals(protocol, clients_of, detector, monkeypatch):
    monkeypatch.setattr(connections, "PAUSE_SECONDS", 60, raising=False)
    clients = clients_of(protocol, queue=0)
    with held_up(detector, clients):
        assert [status(clients.post()) for _ in range(10)] == [503] * 10
        assert select.select([clients.post()], [], [], 0.3)[0] == []
        monkeypatch.setattr(connections, "PAUSE_SECONDS", 0.05)
        assert status(clients.post()) == 503


@pytest.mark.parametrize(
    ("patience", "order"), [(None, "abc"), (30, "cba"), (0.01, "abc")], ids=str
)
def test_the_newest_goes_first_only_while_those_before_it_would_give_up(
    patience, order, monkeypatch
):
    now, served = [0.0], []
    monkeypatch.setattr("deploy.server.workers.time", type("", (), {"monotonic": lambda: now[0]}))

    async def crowd():
        workers, gone = Workers(1, 1, 9), asyncio.Future()

        async def ask(name, gone=None):
            async with workers.turn(gone):
                served.append(name)

        async with workers.turn():
            if patience:
                leaving = asyncio.ensure_future(ask("gone", gone))
                await asyncio.sleep(0)
                now[0] += patience
                gone.set_result(None)
                with pytest.raises(GoneError):
                    await leaving
            waiting = asyncio.gather(*map(ask, "abc"))
            await asyncio.sleep(0)
            now[0] += 1
        await waiting

    asyncio.run(crowd())
    assert "".join(served) == order


def test_none_is_prepared_ahead_after_a_client_left_during_its_turn():
    async def most_at_once(workers):
        inside, counts = [], []

        async def ask():
            async with workers.turn():
                inside.append(None)
                counts.append(len(inside))
                await asyncio.sleep(0)
                inside.pop()

        await asyncio.gather(*(ask() for _ in range(6)))
        return max(counts)

    async def before_and_after():
        workers, gone = Workers(4, 2, 9), asyncio.Future()
        before = await most_at_once(workers)
        async with workers.turn(gone):
            gone.set_result(None)
        return before, await most_at_once(workers)

    assert asyncio.run(before_and_after()) == (4, 2)
