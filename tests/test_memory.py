"""What is left under both versions of cgroups."""

import pytest

from deploy import memory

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
    files = {"proc/meminfo": "MemAvailable:  2 kB\n", "proc/self/cgroup": own}
    files["proc/self/status"] = "VmRSS: 9 kB\nRssAnon:\t 3 kB\n"
    files |= {
        f"cg/{at}/{name}": text for at, each in folders.items() for name, text in each.items()
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_PROC", tmp_path / "proc")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path / "cg")
    assert memory.spare_bytes() == left
    assert memory.ceiling() == left + 3072
