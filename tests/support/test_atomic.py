"""A killed run's draft is cleared by the next write, and a living run's is not."""

import os
import subprocess
import sys

import pytest

from deploy.support import atomic
from deploy.support.atomic import atomic_write

WRITER = """
import sys, pathlib, deploy.support.atomic
with deploy.support.atomic.atomic_write(pathlib.Path(sys.argv[1])) as draft:
    draft.write_text("half")
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def drafts_after_a_write(tmp_path):
    def write():
        atomic._next_sweep.clear()
        with atomic_write(tmp_path / "other") as draft:
            draft.touch()
        return [path.name for path in tmp_path.glob(".draft-*")]

    return write


def test_only_a_dead_writers_draft_is_cleared(tmp_path, drafts_after_a_write):
    command = [sys.executable, "-c", WRITER, tmp_path / "a"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        assert len(drafts_after_a_write()) == 1
        writer.kill()
    assert drafts_after_a_write() == []


def test_a_draft_without_a_lock_goes_by_its_last_write(tmp_path, drafts_after_a_write):
    for name in (".draft-old", ".draft-growing"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.mp4").touch()
        os.utime(tmp_path / name, (0, 0))
    os.utime(tmp_path / ".draft-old/a.mp4", (0, 0))
    assert drafts_after_a_write() == [".draft-growing"]
