"""`deploy serve` as a process on loopback, for the tests and for scripts/soak."""

import re
import subprocess
import sys
from contextlib import contextmanager

from deploy.server.model import ModelHolder, Served
from deploy.server.service import Service
from deploy.server.settings import ServerSettings

DEPLOY = [sys.executable, "-m", "deploy"]


@contextmanager
def serving(model, *options, command="serve", stdout=None):
    """Give the process and its URL."""
    command = [*DEPLOY, command, str(model), "--port", "0", *map(str, options)]
    with subprocess.Popen(command, stdout=stdout, stderr=subprocess.PIPE, text=True) as process:
        try:
            log = ""
            while not (found := re.search(r"serving on (\S+)", log)):
                line = process.stderr.readline()
                assert line, f"the server did not start: {log}"
                log += line
            yield process, found[1]
        finally:
            process.kill()


def service_of(predictor, cameras=(), **settings):
    return Service(ModelHolder(Served.of(predictor)), ServerSettings(**settings), cameras)
