"""hf:// addresses, against a stand-in for the hub on this machine."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import onnx
import pytest

import deploy
from deploy.backend.model_file import ModelFile

COMMIT = "0" * 40
EXPORT_EACH = """
import sys, deploy
for number, address in enumerate(sys.argv[1:]):
    try:
        print(deploy.export(address, f"{number}.onnx"))
    except deploy.DeployError as error:
        print(str(error).splitlines()[0])
"""


@pytest.fixture
def hub(demo_folder):
    """Serves the demo model as acme/finder. Gives its address and the files that were fetched."""
    files = {path.name: path.read_bytes() for path in demo_folder.iterdir()}
    fetched = set()

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            path = urlsplit(self.path).path
            if "/acme/finder" not in path:
                return 404, b"{}"
            if "/resolve/" in path:
                fetched.add(name := path.rpartition("/")[2])
                return 200, files[name]
            if "/tree/" in path:
                listing = [
                    {
                        "type": "file",
                        "path": name,
                        "size": len(data),
                        "oid": hashlib.sha1(data).hexdigest(),
                    }
                    for name, data in files.items()
                ]
                return 200, json.dumps(listing).encode()
            siblings = [{"rfilename": name} for name in files]
            return 200, json.dumps(
                {"id": "acme/finder", "sha": COMMIT, "siblings": siblings}
            ).encode()

        def do_GET(self):
            status, body = self.answer()
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha1(body).hexdigest())
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", fetched
        server.shutdown()


def test_a_repository_exports_as_its_folder_does(hub, tmp_path, demo_folder):
    address, fetched = hub
    # In a process of its own, because the hub's client reads its address when it is imported.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")} | {
        "HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "hub"), "no_proxy": "127.0.0.1"
    }  # fmt: skip
    addresses = ["hf://acme/finder", "hf://acme/finder@v1", "hf://acme/absent"]
    lines = subprocess.run(
        [sys.executable, "-c", EXPORT_EACH, *addresses],
        cwd=tmp_path, env=environment, capture_output=True, text=True, check=True,
    ).stdout.splitlines()  # fmt: skip

    assert lines[:2] == ["0.onnx", "1.onnx"]
    assert lines[2].startswith("cannot download hf://acme/absent")
    assert fetched == {"model.json", "model.pdiparams", "infer_cfg.yml"}
    local = deploy.export(demo_folder, tmp_path / "local.onnx")
    theirs, ours = (ModelFile(x).card for x in (tmp_path / "0.onnx", local))
    assert theirs.origin.name == "acme/finder"
    assert theirs.dump().replace("acme/finder", ours.origin.name) == ours.dump()
    assert onnx.load(tmp_path / "0.onnx").graph == onnx.load(local).graph
