"""What is left of memory and cores under both versions of cgroups."""

import pytest

from deploy.support import cgroups, cores, memory
from tests.helpers import run_python

V1 = {"memory.limit_in_bytes": "1000", "memory.stat": "rss 1\ntotal_cache 600\ntotal_rss 300\n"}
V2 = {"memory.max": "1000\n", "memory.stat": "anon 280\nfile 600\nshmem 20\n"}
OPEN_V2 = {"memory.max": "max\n", "memory.stat": "anon 5\n"}


@pytest.mark.parametrize(
    ("own", "folders", "left"),
    [
        ("0::/", {"": V2}, 700),
        ("0::/a.slice/b.service", {"a.slice": V2, "a.slice/b.service": OPEN_V2}, 700),
        ("0::/a", {"a": OPEN_V2}, 2048),
        ("4:memory:/docker/abc\n3:cpu:/\n0::/", {"memory": V1}, 700),
        ("4:memory:/a:b", {"memory/a:b": V1}, 700),
        ("4:cpu,memory:/a", {"memory/a": V1}, 700),
        ("", {}, 2048),
    ],
)
def test_the_tightest_limit_counts_less_what_is_used(own, folders, left, tmp_path, monkeypatch):
    lay_out(own, folders, tmp_path, monkeypatch)
    assert memory.spare_bytes() == left
    assert memory.ceiling() == left + 3072


def quota_1(microseconds):
    return {"cpu.cfs_quota_us": f"{microseconds}\n", "cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("own", "folders", "usable"),
    [
        ("0::/", {"": {"cpu.max": "200000 100000\n"}}, 2),
        ("0::/", {"": {"cpu.max": "25000 50000\n"}}, 1),
        ("0::/", {"": {"cpu.max": "max 100000\n"}}, 64),
        ("0::/", {"": {"cpu.max": "9900000 100000\n"}}, 64),
        ("0::/a/b", {"a": {"cpu.max": "250000 100000"}, "a/b": {"cpu.max": "800000 100000"}}, 3),
        ("3:cpu,cpuacct:/docker/abc\n0::/", {"cpu": quota_1(400000)}, 4),
        ("3:cpu:/", {"cpu": quota_1(-1)}, 64),
    ],
)
def test_a_quota_sets_the_number_of_cores(own, folders, usable, tmp_path, monkeypatch):
    lay_out(own, folders, tmp_path, monkeypatch)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert cores.usable() == usable


THREADS = """
import pathlib, sys, deploy
from deploy.support import cgroups
cgroups._MEMBERSHIP, cgroups._MOUNTS = map(pathlib.Path, sys.argv[2:])
for options in ({}, {"hint": "throughput"}, {"threads": 2}):
    pool = deploy.load(sys.argv[1], "CPU", tune=False, **options)._runner._pool
    print(pool._members[0].engine._compiled.networks[0].get_property("INFERENCE_NUM_THREADS"))
"""


@pytest.mark.skipif(cores.usable() < 2, reason="needs two cores")
def test_a_network_keeps_to_the_quota_unless_told_otherwise(demo_onnx, tmp_path, monkeypatch):
    lay_out("0::/", {"": {"cpu.max": "100000 100000"}}, tmp_path, monkeypatch)
    run = run_python("-c", THREADS, demo_onnx, cgroups._MEMBERSHIP, cgroups._MOUNTS)
    assert run.stdout.split() == ["1", "1", "2"], run.stderr


def lay_out(own, folders, tmp_path, monkeypatch):
    files = {"proc/meminfo": "MemAvailable:  2 kB\n", "proc/self/cgroup": own}
    files["proc/self/status"] = "VmRSS: 9 kB\nRssAnon:\t 3 kB\n"
    files |= {
        f"cg/{at}/{name}": text for at, each in folders.items() for name, text in each.items()
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_PROC", tmp_path / "proc")
    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "proc/self/cgroup")
    monkeypatch.setattr(cgroups, "_MOUNTS", tmp_path / "cg")
