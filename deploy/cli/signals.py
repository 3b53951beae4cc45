"""Stopping on Ctrl-C, SIGTERM and SIGHUP."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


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
