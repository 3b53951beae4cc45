"""`deploy serve --watch`."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import httpx
import psutil

import deploy
from tests.media.cameras import wait_until
from tests.server.serving import serving


def test_ten_swaps_under_load_lose_no_request_and_keep_no_memory(demo_onnx, scene, tmp_path):
    versions = [
        deploy.export(
            demo_onnx, tmp_path / f"{x}.onnx", labels=[f"{x}{i}" for i in range(3)]
        ).read_bytes()
        for x in "ab"
    ]
    path, stopped = tmp_path / "model.onnx", threading.Event()
    shutil.copy(demo_onnx, path)
    with (
        serving(path, "--watch", "--no-tune") as (process, url),
        httpx.Client(base_url=url, timeout=60) as client,
        ThreadPoolExecutor() as pool,
    ):

        def label():
            return client.post("/predict", content=scene.read_bytes()).json()["results"][0]["label"]

        def load():
            return {label()[0] for _ in iter(lambda: stopped.wait(0.02), True)}

        clients, resident = [pool.submit(load) for _ in range(3)], []
        try:
            for number in range(10):
                path.write_bytes(content := versions[number % 2])
                key = sha256(content).hexdigest()
                wait_until(lambda key=key: client.get("/model").json()["sha256"] == key)
                assert label()[0] == "ab"[number % 2]
                resident.append(psutil.Process(process.pid).memory_info().rss)
            for broken in (content[: len(content) // 2], b""):
                path.write_bytes(broken)
                words = "truncated" if broken else "empty"
                wait_until(
                    lambda words=words: words in str(client.get("/model").json()["reload_error"])
                )
                assert label()[0] == "b"
        finally:
            stopped.set()
        assert all(each.result() >= {"a", "b"} for each in clients)
        metrics = client.get("/metrics").text
    assert 'reloads_total{outcome="failed"} 2.0' in metrics
    assert 'file="model.onnx",' in metrics and key in metrics
    assert min(resident[-3:]) < 1.05 * max(resident[2:5]), resident
