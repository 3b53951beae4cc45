import asyncio
import json
import threading
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest
from fastapi.testclient import TestClient

import deploy
from deploy.errors import DeviceError
from deploy.media.pictures import decode
from deploy.server.http.app import create_app
from deploy.server.live_view import LiveView
from deploy.server.service import Service
from deploy.server.settings import Settings
from tests.media.cameras import PASSWORD, HttpCamera, wait_until


@pytest.fixture(scope="module")
def detector(demo_onnx):
    return deploy.load(demo_onnx, device="CPU", tune=False)


@pytest.fixture(scope="module")
def jpeg(scene):
    return scene.read_bytes()


def client_of(predictor, live=None, **settings):
    return TestClient(
        create_app(Service(predictor, Settings(**settings), live)), "http://localhost"
    )


def test_a_body_and_a_form_give_the_predictor_s_results(detector, jpeg):
    client, expected = client_of(detector), detector.predict(jpeg).to_list()
    assert expected
    assert client.post("/predict", content=jpeg).json() == {"source": "upload", "results": expected}
    by_form = client.post("/predict", data={"note": "a"}, files={"any": ("<街>.jpg", jpeg)})
    assert by_form.json() == {"source": "<街>.jpg", "results": expected}


def test_a_request_may_set_its_threshold_and_ask_for_a_drawing(detector, jpeg):
    answer = client_of(detector).post("/predict?threshold=0&draw=true", content=jpeg).json()
    assert answer["results"] == detector.predict(jpeg, threshold=0).to_list()
    assert decode(b64decode(answer["drawing"].split(",")[1])).shape == decode(jpeg).shape


@pytest.mark.parametrize(
    ("path", "sent", "status", "message"),
    [
        ("/predict", {}, 400, "send a picture"),
        ("/predict", {"content": b"/etc/hostname"}, 400, "damaged"),
        ("/predict", {"files": {"a": (None, "text")}}, 400, "send a picture"),
        ("/predict", {"files": {"a": b"1", "b": b"2"}}, 400, "Too many files"),
        ("/predict", {"headers": {"content-type": "multipart/form-data"}}, 400, "boundary"),
        (
            "/predict",
            {"content": b"x", "headers": {"content-type": "multipart/form-data; boundary=b"}},
            400,
            "cannot read the form",
        ),
        ("/predict?threshold=2", {}, 422, "threshold"),
        ("/predict?threshold=nan", {}, 422, "threshold"),
        ("/predict", {"content": bytes(1001)}, 413, "1,000 bytes"),
        ("/predict", {"content": iter([bytes(600)] * 2)}, 413, "1,000 bytes"),
        ("/predict", {"files": {"a": bytes(1001)}}, 413, "1,000 bytes"),
        ("/predict", {"content": b"P5 9000 9000 255 "}, 413, "64,000,000 pixels"),
    ],
)
def test_a_wrong_request_is_explained(detector, path, sent, status, message):
    response = client_of(detector, most_bytes=1000).post(path, **sent)
    assert response.status_code == status
    assert message in response.json()["error"]


def test_a_stalled_upload_gives_up_its_place(detector):
    async def stalled():
        yield b"x"
        await asyncio.sleep(60)

    async def ask():
        transport = httpx.ASGITransport(
            create_app(Service(detector, Settings(upload_seconds=0.05)))
        )
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return await client.post("/predict", content=stalled()), await client.get("/metrics")

    refusal, metrics = asyncio.run(ask())
    assert refusal.status_code == 408
    assert "deploy_requests_admitted 0.0" in metrics.text


def test_a_full_queue_refuses_and_recovers(detector, jpeg, monkeypatch):
    go, predict = threading.Event(), detector.predict
    monkeypatch.setattr(detector, "predict", lambda *a, **k: go.wait(60) and predict(*a, **k))
    places = detector.in_flight + 1
    with client_of(detector, queue=1) as client, ThreadPoolExecutor(places) as pool:
        admitted = [pool.submit(client.post, "/predict", content=jpeg) for _ in range(places)]
        wait_until(lambda: f"deploy_requests_admitted {places}.0" in client.get("/metrics").text)
        refusal, health = client.post("/predict", content=jpeg), client.get("/healthz")
        go.set()
        assert (refusal.status_code, refusal.headers["retry-after"]) == (503, "1")
        assert health.status_code == 200
        assert [each.result().status_code for each in admitted] == [200] * places
        assert client.post("/predict", content=jpeg).status_code == 200
        metrics = client.get("/metrics").text
    assert 'deploy_requests_total{status="503"} 1.0' in metrics
    assert f"deploy_request_seconds_count {places + 1}.0" in metrics
    assert 'deploy_model_info{device="CPU"' in metrics


@pytest.mark.parametrize("path", ["/predict", "/live", "/model", "/metrics"])
@pytest.mark.parametrize("given", [b"", b"Bearer wrong", b"Basic secret", "Bearer é".encode()])
def test_the_token_guards_everything_with_data(detector, path, given):
    method = "POST" if path == "/predict" else "GET"
    client = client_of(detector, token="secret")
    assert client.request(method, path, headers={"Authorization": given}).status_code == 401


def test_the_right_token_opens_and_health_needs_none(detector, jpeg):
    client = client_of(detector, token="secret")
    headers = {"Authorization": "Bearer secret", "Host": "box.example"}
    assert client.post("/predict", content=jpeg, headers=headers).status_code == 200
    assert client.get("/healthz").json() == {"status": "ok"}


@pytest.mark.parametrize(
    ("host", "open_to_all", "status"),
    [("[::1]:80", False, 200), ("site.example", False, 403), ("site.example", True, 200)],
)
def test_without_a_token_only_local_names_are_answered(detector, host, open_to_all, status):
    client = client_of(detector, open_to_all=open_to_all)
    assert client.get("/model", headers={"Host": host}).status_code == status


def fail(*_, **__):
    raise DeviceError("the output is not finite")


def test_a_failing_device_shows_in_the_health_check(detector, jpeg, monkeypatch):
    client = client_of(detector)
    with monkeypatch.context() as patch:
        patch.setattr(detector, "predict", fail)
        response = client.post("/predict", content=jpeg)
    assert (response.status_code, response.json()) == (500, {"error": "the output is not finite"})
    assert client.get("/healthz").status_code == 503
    client.post("/predict", content=jpeg)
    assert client.get("/healthz").status_code == 200


def test_openapi_describes_the_upload_and_no_page_needs_the_internet(detector):
    client = client_of(detector, token="secret")
    operation = client.get("/openapi.json").json()["paths"]["/predict"]["post"]
    assert "multipart/form-data" in operation["requestBody"]["content"]
    assert {"200", "413", "503"} <= set(operation["responses"])
    assert operation["security"]
    assert [client.get(path).status_code for path in ("/docs", "/redoc")] == [404, 404]
    assert "://" not in client.get("/").text


@pytest.fixture
def camera(scene):
    camera = HttpCamera(decode(scene))
    camera.start()
    yield camera
    camera.stop()


def test_the_live_view_moves_on_and_hides_the_password(detector, camera):
    with closing(LiveView(detector, camera.url)) as live:
        client = client_of(detector, live)
        first = wait_until(lambda: client.get("/live").text)
        after = json.loads(first)["frame"]
        second = json.loads(wait_until(lambda: client.get(f"/live?after={after}&draw=1").text))
        told = first + client.get("/model").text + client.get("/metrics").text
    assert second["frame"] > after
    assert second["results"] and second["drawing"]
    assert "deploy_live_connected 1.0" in told
    assert PASSWORD not in told


def test_the_live_view_keeps_a_failure_for_the_server_to_stop_on(detector, camera, monkeypatch):
    monkeypatch.setattr(detector, "predict", fail)
    with closing(LiveView(detector, camera.url)) as live:
        assert isinstance(wait_until(lambda: live.failure), DeviceError)
