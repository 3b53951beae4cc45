"""KServe v2 and DeepStack, each through its own client."""

import json
from base64 import b64encode

import httpx
import numpy as np
import pytest
import tritonclient.http as triton
from fastapi.testclient import TestClient

import deploy
from deploy.server.http.app import create_app
from tests.server.serving import service_of, serving
from tests.tiny_models import colour_classifier, colour_segmenter
from tests.toolkits.wheels import on_path

INFER = "/v2/models/demo/infer"


@pytest.fixture(scope="module")
def url(demo_onnx):
    options = "--no-tune --precision f32 --hint latency --token secret --max-megabytes 1"
    with serving(demo_onnx, *options.split()) as (_, url):
        yield url


@pytest.fixture(scope="module")
def detector(demo_onnx):
    return deploy.load(demo_onnx, precision="f32", tune=False)


@pytest.fixture
def client(url):
    with triton.InferenceServerClient(url.removeprefix("http://")) as client:
        yield client


def token():
    """Anew, since tritonclient writes into it."""
    return {"Authorization": "Bearer secret"}


def image(content, is_binary=True):
    data = np.array([content if is_binary else b64encode(content)], object)
    return [triton.InferInput("image", [1], "BYTES").set_data_from_numpy(data, is_binary)]


def test_health_needs_no_token_and_metadata_does(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("demo", "1", token()) and not client.is_model_ready(
        "other", "", token()
    )
    assert "binary_tensor_data" in client.get_server_metadata(token())["extensions"]
    outputs = client.get_model_metadata("demo", headers=token())["outputs"]
    assert {x["name"]: (x["datatype"], x["shape"]) for x in outputs} == {
        "xyxy": ("FP32", [-1, 4]),
        "confidence": ("FP32", [-1]),
        "class_id": ("INT64", [-1]),
        "names": ("BYTES", [-1]),
    }
    for ask in (client.get_server_metadata, lambda: client.infer("demo", image(b"a"))):
        with pytest.raises(triton.InferenceServerException, match="token"):
            ask()


@pytest.mark.parametrize("is_binary", [True, False])
@pytest.mark.parametrize("threshold", [0.1, 1])
def test_tritonclient_gets_the_predictors_answer(is_binary, threshold, client, detector, scene):
    expected, fields = detector.predict(scene, threshold), ("xyxy", "confidence", "class_id")
    wanted = [triton.InferRequestedOutput(name, False) for name in (*fields, "names")]
    answer = client.infer(
        "demo", image(scene.read_bytes(), is_binary), outputs=None if is_binary else wanted,
        request_id="7", parameters={"threshold": threshold}, headers=token(),
    )  # fmt: skip
    assert answer.get_response()["id"] == "7" and bool(len(expected)) == (threshold < 1)
    for name in fields:
        np.testing.assert_array_equal(answer.as_numpy(name), getattr(expected, name), strict=True)
    assert [x.decode() if is_binary else x for x in answer.as_numpy("names")] == expected.names


@pytest.mark.parametrize(
    ("make", "name", "shape"),
    [(colour_segmenter, "mask", [-1, -1]), (colour_classifier, "confidence", [-1])],
)
def test_other_tasks_have_their_own_outputs(make, name, shape, scene, tmp_path):
    predictor = deploy.load(make(tmp_path), precision="f32")
    client = TestClient(create_app(service_of(predictor)), "http://localhost")
    body, length = triton.InferenceServerClient.generate_request_body(image(scene.read_bytes()))
    reply = client.post(
        "/v2/models/tiny/infer",
        content=body,
        headers={"Inference-Header-Content-Length": str(length)},
    )
    answer = triton.InferenceServerClient.parse_response_body(
        reply.content, header_length=int(reply.headers["Inference-Header-Content-Length"])
    )
    np.testing.assert_array_equal(answer.as_numpy(name), getattr(predictor.predict(scene), name))
    outputs = client.get("/v2/models/tiny").json()["outputs"]
    assert next(x["shape"] for x in outputs if x["name"] == name) == shape
    refusal = client.post("/v1/vision/detection", files={"image": scene.read_bytes()})
    assert (refusal.status_code, refusal.json()["success"]) == (422, False)


def test_what_tritonclient_asks_wrongly_is_explained(client, scene):
    good, floats = image(scene.read_bytes()), triton.InferInput("image", [1], "FP32")
    for inputs, options, words in [
        ([floats.set_data_from_numpy(np.ones(1, "f"))], {}, "an encoded picture"),
        (image(b"text"), {}, "damaged"),
        (image(bytes(1_000_001)), {}, "limit of 1 MB"),
        (good, {"outputs": [triton.InferRequestedOutput("boxes")]}, "the outputs are xyxy"),
        (good, {"outputs": [triton.InferRequestedOutput("names", class_count=2)]}, "not supported"),
        (good, {"parameters": {"conf": 0.2}}, "`threshold`"),
        (good, {"model_version": "2"}, "in version 1"),
        (good, {"request_compression_algorithm": "gzip"}, "uncompressed"),
    ]:
        with pytest.raises(triton.InferenceServerException, match=words):
            client.infer("demo", inputs, headers=token(), **options)


INPUT = {"name": "image", "shape": [1], "datatype": "BYTES"}


@pytest.mark.parametrize(
    ("body", "length"),
    [
        ("", None),
        ("[" * 9999, None),
        ("[1," * 99_999, None),
        ("{}", "-1"),
        (json.dumps({"inputs": [INPUT]}), "999"),
        (json.dumps({"inputs": [INPUT | {"data": []}]}), None),
        (json.dumps({"inputs": [INPUT | {"data": ["é"]}]}), None),
    ],
    ids=lambda value: str(value)[-12:],
)
def test_a_malformed_request_is_a_400(body, length, url):
    headers = token() | ({"Inference-Header-Content-Length": length} if length else {})
    assert httpx.post(url + INFER, content=body, headers=headers).status_code == 400


def test_home_assistants_client_gets_the_predictors_answer(url, detector, scene):
    with on_path("deepstack-python==0.9"):
        from deepstack.core import DeepstackException, DeepstackObject
    place, expected = url.removeprefix("http://").split(":"), detector.predict(scene, 0.1)
    for model in ("", "demo"):
        client = DeepstackObject(*place, "secret", 60, 0.1, model)
        found = client.detect(scene.read_bytes())
        assert [x["label"] for x in found] == expected.names != []
        assert [x["confidence"] for x in found] == pytest.approx(expected.confidence, abs=1e-6)
        corners = [[x[key] for key in ("x_min", "y_min", "x_max", "y_max")] for x in found]
        np.testing.assert_allclose(corners, expected.xyxy, atol=0.51)
    with pytest.raises(DeepstackException, match="401"):
        DeepstackObject(*place, "wrong", 60).detect(scene.read_bytes())


def test_frigates_request_and_the_usual_header_work_too(url, detector, scene):
    route, files = f"{url}/v1/vision/detection", {"image": scene.read_bytes()}
    for login in ({"data": {"api_key": "secret"}}, {"headers": token()}):
        answer = httpx.post(route, files=files, **login).json()
        assert answer["success"] and len(answer["predictions"]) == len(detector.predict(scene))
    assert httpx.post(route, files=files).status_code == 401
    assert httpx.post(f"{url}/predict", files=files, data={"api_key": "secret"}).status_code == 401
