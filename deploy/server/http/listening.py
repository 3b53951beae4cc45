"""Opening the port, and serving until a signal comes."""

import logging
import signal
import socket

import uvicorn
from fastapi import FastAPI

from deploy.errors import ConfigError
from deploy.server.http.access import is_loopback
from deploy.server.live_view import LiveView
from deploy.server.settings import Settings

log = logging.getLogger(__name__)

SHUTDOWN_SECONDS = 30


def check_exposure(host: str, settings: Settings) -> None:
    if not (is_loopback(host) or settings.token or settings.open_to_all):
        raise ConfigError(
            f"listening on {host or 'every address'} lets other machines use the model.\n"
            "Set DEPLOY_TOKEN or --token, or give --no-token to let anyone in."
        )


def listen(host: str, port: int) -> socket.socket:
    """Done before the model is compiled, so that a port in use is reported at once."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise ConfigError(
            f"cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from error
    # Connections inherit this. Without it, each answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(app: FastAPI, listener: socket.socket, live: LiveView | None) -> None:
    """Return after Ctrl-C or SIGTERM, once the requests in flight are answered."""

    class Server(uvicorn.Server):
        async def on_tick(self, counter: int) -> bool:
            # Better to be restarted than to go on with a camera that nothing watches.
            return await super().on_tick(counter) or bool(live and live.failure)

    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    server = Server(config)
    # uvicorn raises the signal again when it has finished, which would skip the callers' clean-up.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: setattr(server, "should_exit", True))
    host, port = listener.getsockname()[:2]
    log.info("serving on http://%s:%d", f"[{host}]" if ":" in host else host, port)
    server.run([listener])
    if live and live.failure:
        raise live.failure
