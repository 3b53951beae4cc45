import asyncio
import json
import threading
import time
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import datetime
from io import BytesIO

import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

import deploy
from deploy.errors import DeviceError
from deploy.media.pictures.decoding import decode
from deploy.media.sources import name_of
from deploy.server.http.app import create_app
from deploy.site.cameras import Camera, Cameras, Watcher
from tests.media.cameras import PASSWORD, HttpCamera, wait_until
from tests.server.serving import service_of
from tests.tiny_models import colour_classifier, colour_segmenter


@pytest.fixture(scope="module")
def detector(demo_onnx):
    return deploy.load(demo_onnx, device="CPU", tune=False)


@pytest.fixture(scope="module")
def jpeg(scene):
    return scene.read_bytes()


def client_of(predictor, cameras=(), **settings):
    return TestClient(create_app(service_of(predictor, cameras, **settings)), "http://localhost")


def test_an_upload_that_is_not_one_clear_picture_is_refused(detector):
    page, client = Image.new("L", (8, 8)), client_of(detector)
    page.save(pages := BytesIO(), "TIFF", save_all=True, append_images=[page])
    Image.fromarray(np.full((8, 8), 4000, np.uint16)).save(dark := BytesIO(), "PNG")
    for body, remedy in ((pages, "`deploy predict`"), (dark, "--bits 12")):
        answer = client.post("/predict", content=body.getvalue())
        assert answer.status_code == 400 and remedy in answer.json()["error"]


def test_a_body_and_a_form_give_the_predictor_s_results(detector, jpeg):
    client, expected = client_of(detector), detector.predict(jpeg).to_list()
    assert expected
    height, width, _ = decode(jpeg).shape
    answer = {"width": width, "height": height, "results": expected}
    answer["model_id"] = detector.model_id
    assert client.post("/predict", content=jpeg).json() == {"source": "upload", **answer}
    by_form = client.post("/predict", data={"note": "a"}, files={"any": ("<街>.jpg", jpeg)})
    assert by_form.json() == {"source": "<街>.jpg", **answer}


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
        ("/predict", {"content": bytes(1001)}, 413, "limit of 0.001 MB"),
        ("/predict", {"content": iter([bytes(600)] * 2)}, 413, "limit of 0.001 MB"),
        ("/predict", {"files": {"a": bytes(1001)}}, 413, "limit of 0.001 MB"),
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
        transport = httpx.ASGITransport(create_app(service_of(detector, upload_seconds=0.05)))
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


@contextmanager
def watching(detector, url):
    with closing(Cameras(1)) as cameras:
        cameras.add(Camera(name_of(url), url, Watcher(detector.predict)))
        yield cameras


def test_the_live_view_moves_on_and_hides_the_password(detector, camera):
    with watching(detector, camera.url) as live:
        client = client_of(detector, live.all)
        first = wait_until(lambda: client.get("/live").text)
        after = json.loads(first)["frame"]
        second = json.loads(wait_until(lambda: client.get(f"/live?after={after}&draw=1").text))
        told = first + client.get("/model").text + client.get("/metrics").text
    assert second["frame"] > after
    assert second["results"] and second["drawing"]
    assert abs(datetime.fromisoformat(second["time"]).timestamp() - time.time()) < 60
    assert "deploy_live_connected 1.0" in told
    assert PASSWORD not in told


def test_the_live_view_keeps_a_failure_for_the_server_to_stop_on(detector, camera, monkeypatch):
    monkeypatch.setattr(detector, "predict", fail)
    with watching(detector, camera.url) as live:
        assert isinstance(wait_until(lambda: live.failure), DeviceError)


def test_options_come_in_the_url_or_in_the_form(detector, jpeg):
    client, name = client_of(detector), detector.labels[1]
    expected = detector.predict(jpeg, {"*": 1, name: 0.01}, classes=[name, 0]).to_list()
    options = {"threshold": ["1", f"{name}=0.01"], "classes": f"{name},0", "_": "1", "draw": ""}
    assert expected
    for way in ("params", "data"):
        answer = client.post("/predict", files={"file": jpeg}, **{way: options}).json()
        assert answer["results"] == expected


@pytest.mark.parametrize("way", ["params", "data"])
@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("conf", "0.2", "`threshold`"),
        ("Confidence", "0.2", "`threshold`"),
        ("Threshold", "0.2", "`threshold`"),
        ("iou", "0.2", "fixed at export"),
        ("tile", "1", "deploy predict --tile"),
        ("threshold", "0,5", "from 0 to 1"),
        ("classes", "barcodes", "nearest is 'barcode'"),
        ("draw", "perhaps", "true or false"),
        ("mask", "1", "for segmenters"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(way, name, value, words, detector, jpeg):
    reply = client_of(detector).post("/predict", files={"file": jpeg}, **{way: {name: value}})
    assert reply.status_code == 422 and words in reply.json()["error"]


def test_a_classifiers_labels_leave_a_small_picture_in_sight(tmp_path):
    Image.new("RGB", (48, 32), "grey").save(small := BytesIO(), "PNG")
    client = client_of(deploy.load(colour_classifier(tmp_path)))
    answer = client.post("/predict?draw=true", content=small.getvalue()).json()
    drawing = decode(b64decode(answer["drawing"].split(",")[1]))
    assert (answer["width"], answer["height"]) == (48, 32)
    assert 0 < (abs(drawing - 128.0).max(axis=2) > 20).mean() < 0.1


def test_a_segmenters_mask_can_be_fetched(jpeg, tmp_path):
    segmenter = deploy.load(colour_segmenter(tmp_path))
    url = client_of(segmenter).post("/predict?mask=true", content=jpeg).json()["mask"]
    with Image.open(BytesIO(b64decode(url.removeprefix("data:image/png;base64,")))) as mask:
        np.testing.assert_array_equal(mask, segmenter.predict(jpeg).mask)
