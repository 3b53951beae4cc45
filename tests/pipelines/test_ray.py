"""Ray runs in a network namespace of its own, with an address that leads nowhere."""

import json
import os
import pickle
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path

import numpy as np
import psutil
import pytest

import deploy
from deploy.pipelines.batch.job import Job
from deploy.pipelines.batch.on_ray import _Worker
from tests.media.cameras import wait_until

PREDICT = [sys.executable, "-m", "deploy", "predict"]
NETWORK = (
    "ip link set lo up && ip link add v0 type veth peer name v1 && ip link set v0 up && "
    "ip link set v1 up && ip address add 192.0.2.1/24 dev v0 && ip route add default dev v0"
)
# The namespace of processes ends all of Ray with the command.
ISOLATED = [
    *["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"],
    *["bash", "-c", f'{NETWORK} && "$@"; exit', "_"],
]


@pytest.fixture
def needs_ray_and_namespaces():
    if not find_spec("ray"):
        pytest.skip("needs the ray extra")
    if subprocess.run(["env", *ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("needs unshare, ip and the right to make namespaces")


@contextmanager
def on_ray(home, *arguments):
    # Ray leaves a token in the home folder, and would start a worker on each of many cores.
    environment = {**os.environ, "HOME": str(home), "RAY_OVERRIDE_RESOURCES": '{"CPU": 2}'}
    environment["RAY_worker_niceness"] = "0"  # or tests running beside this one starve it
    command = [*ISOLATED, *PREDICT, *arguments, "--ray", "local"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def reader_of(pipe, process):
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.Error, OSError):
            if any(link.readlink() == pipe for link in Path(f"/proc/{child.pid}/fd").iterdir()):
                return child
    return None


def listening_addresses(process):
    """All in its namespace. Linux writes each address as little-endian words."""
    tables = (Path(f"/proc/{process.pid}/net", name).read_text() for name in ("tcp", "tcp6"))
    rows = [line.split() for table in tables for line in table.splitlines()[1:]]
    words = [bytes.fromhex(row[1].partition(":")[0]) for row in rows if row[3] == "0A"]
    addresses = [ip_address(np.frombuffer(x, "<u4").astype(">u4").tobytes()) for x in words]
    return [getattr(each, "ipv4_mapped", None) or each for each in addresses]


@pytest.mark.usefixtures("needs_ray_and_namespaces")
def test_it_listens_on_loopback_and_a_killed_worker_loses_no_picture(shared, exported, tmp_path):
    model, pictures = exported("trained_yolov3_coco"), shared / "coco" / "val"
    # A worker that reads this pipe waits in the middle of its task, to be killed there.
    trap = tmp_path / "trap.jpg"
    os.mkfifo(trap)
    keeps_open = os.open(trap, os.O_RDWR)
    sources = [pictures / "*[0-4].jpg", trap, pictures / "*[5-9].jpg"]
    arguments = [model, *sources, tmp_path / "missing.jpg", "--no-tune", "--threads", "1"]

    with on_ray(tmp_path, *arguments, "--shards", tmp_path / "shards") as process:
        worker = wait_until(lambda: time.sleep(0.3) or reader_of(trap, process), 180)
        addresses = listening_addresses(worker)
        trap.unlink()
        trap.symlink_to(min(pictures.iterdir()))
        worker.kill()
        os.close(keeps_open)
        printed, log = process.communicate(timeout=180)

    alone = subprocess.run([*PREDICT, *arguments], capture_output=True, text=True)
    lines = (tmp_path / "shards" / "part-000000.jsonl").read_text().splitlines()
    assert (process.returncode, printed) == (1, ""), log
    assert len(addresses) >= 3 and all(each.is_loopback for each in addresses), addresses
    assert lines == alone.stdout.splitlines()
    assert sum("results" in json.loads(line) for line in lines) == 129


def test_a_worker_returns_its_complaint_for_the_driver_to_raise(demo_onnx, scene):
    worker = _Worker(str(Path.cwd()), Job(str(demo_onnx), {"device": "abacus"}))
    rows = worker({"file": [bytes(scene)]})
    (complaint,) = map(pickle.loads, rows["record"])
    assert isinstance(complaint, deploy.DeployError) and "abacus" in str(complaint).lower()


def test_workers_are_not_pinned_to_the_same_core(demo_onnx):
    script = f"""
from deploy.pipelines.batch.job import Job
predictor = Job({str(demo_onnx)!r}, dict(threads=1, tune=False, hint="throughput")).load()
print(predictor._runner._pool._members[0].engine._compiled.networks[0].get_property("ENABLE_CPU_PINNING"))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
