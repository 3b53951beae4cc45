"""A command's process: data to stdout, messages to stderr, and stopping on a signal."""

import errno
import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from deploy.errors import DeployError

_WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF, errno.EIO, errno.EPIPE)


@contextmanager
def unwinding_on_signals(status: int | None = None) -> Iterator[None]:
    """Turn them into an exit that finishes open files. The default status is 128 + the signal."""
    stops = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        stops.append(signal.SIGHUP)

    def unwind(number: int, _: object) -> None:
        for stop in stops:
            signal.signal(stop, signal.SIG_IGN)
        raise SystemExit(128 + number if status is None else status)

    before = {stop: signal.signal(stop, unwind) for stop in stops}
    try:
        yield
    finally:
        for stop, handler in before.items():
            signal.signal(stop, handler)


def log_to_stderr() -> None:
    logger = logging.getLogger("deploy")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    warnings.showwarning = lambda message, *_: logger.warning("%s", message)


def _keep_stdout_for_python() -> None:
    """Drivers and compilers print to the process's stdout, which from here on is stderr."""
    shared = sys.stdout.fileno()
    sys.stdout = os.fdopen(os.dup(shared), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), shared)


@contextmanager
def checked_stdout() -> Iterator[None]:
    """A stdout that is full or closed ends the command with a message."""
    if sys.stdout is None:  # every write to this stand-in fails, as it should
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    elif sys.stderr and sys.stdout is sys.__stdout__:
        _keep_stdout_for_python()
    # JSON is UTF-8, whatever the locale; a file name that is not text is escaped.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    stdout = sys.stdout  # at a broken pipe, Typer swaps it for one that hides failures
    try:
        try:
            yield
        finally:
            stdout.flush()
    except OSError as error:
        if error.filename or error.errno not in _WRITE_ERRORS:
            raise
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stdout.fileno())
        if error.errno == errno.EPIPE:  # the reader, such as `head`, has had enough
            raise SystemExit(1) from error
        cause = "it is closed" if error.errno == errno.EBADF else error.strerror
        raise DeployError(f"cannot write to stdout: {cause}") from error
