"""`deploy serve` as a process on loopback, for the tests and for scripts/soak."""

import re
import subprocess
import sys
from contextlib import contextmanager

DEPLOY = [sys.executable, "-m", "deploy"]


@contextmanager
def serving(model, *options):
    """Give the process and its URL."""
    command = [*DEPLOY, "serve", str(model), "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            log = ""
            while not (found := re.search(r"serving on (\S+)", log)):
                line = process.stderr.readline()
                assert line, f"the server did not start: {log}"
                log += line
            yield process, found[1]
        finally:
            process.kill()
