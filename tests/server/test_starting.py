"""The server while its model loads."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx

from tests.media.cameras import free_port, wait_until

# Loading waits for a line on stdin.
SLOW = """
import deploy.cli, deploy.loading as loading
real = loading.load_to_print
loading.load_to_print = lambda *given, **options: input() and real(*given, **options)
deploy.cli.main()
"""


def is_open(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


@contextmanager
def starting(model):
    port = free_port()
    command = [sys.executable, "-c", SLOW, "serve", model, "--port", str(port), "--no-tune"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as job:
        try:
            wait_until(lambda: is_open(port))
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120) as client:
                yield job, client
        finally:
            job.kill()


def test_it_says_starting_and_holds_requests_until_it_is_ready(demo_onnx, scene):
    with starting(demo_onnx) as (process, client), ThreadPoolExecutor() as pool:
        early = pool.submit(client.post, "/predict", content=scene.read_bytes())
        health = client.get("/healthz")
        assert (health.status_code, health.json()) == (503, {"status": "starting"})
        assert not early.done()
        process.stdin.write(b"go\n")
        assert len(early.result().json()["results"]) >= 3
        assert client.get("/healthz").status_code == 200


def test_a_model_that_fails_to_load_ends_it(tmp_path):
    with starting(tmp_path / "missing.onnx") as (process, client):
        assert client.get("/healthz").status_code == 503
        process.stdin.write(b"go\n")
        assert process.wait(60) == 1 and process.stderr.read().startswith(b"Error: ")
