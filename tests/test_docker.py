"""What of the image can be tried with no container."""

import os
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "docker/find-gpu.sh"


@pytest.mark.parametrize(
    ("is_found_if", "size"),
    [("true", ""), ('[ "$NEOReadDebugKeys$OverrideGpuAddressSpace" = 148 ]', "48"), ("false", "")],
    ids=["a sound driver", "an old driver on a new kernel", "no GPU"],
)
def test_the_gpus_address_space_is_stated_only_where_that_helps(is_found_if, size, tmp_path):
    clinfo = tmp_path / "clinfo"
    clinfo.write_text(f"#!/bin/sh\n{is_found_if} && echo ' `-- Device #0: Intel(R) Graphics'")
    clinfo.chmod(0o755)
    command = ["sh", SCRIPT, "sh", "-c", 'echo "$0:$OverrideGpuAddressSpace"', "a b"]
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert subprocess.check_output(command, env=path, text=True) == f"a b:{size}\n"
