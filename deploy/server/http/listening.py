"""Opening the port, answering while the model loads, and serving until a signal comes."""

import asyncio
import logging
import socket
import threading

import uvicorn
from fastapi import FastAPI
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from deploy.errors import ConfigError, DeployError
from deploy.server.http.access import is_loopback
from deploy.server.http.connections import Connection, Lingering
from deploy.server.settings import ServerSettings

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
_HEALTH = ("/healthz", "/v2/health/ready", "/v2/health/live")

SHUTDOWN_SECONDS = 30


class Gate:
    """Until it has its app, the health checks say "starting" and other requests wait."""

    def __init__(self) -> None:
        self.app: ASGIApp | None = None
        self.is_abandoned = False  # no app will come

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        while not (self.app or self.is_abandoned or scope["path"] in _HEALTH):
            await asyncio.sleep(_POLL_SECONDS)
        body = (
            {"error": "the server could not start"} if self.is_abandoned else {"status": "starting"}
        )
        status = 200 if scope["path"] == _HEALTH[-1] else 503
        await (self.app or JSONResponse(body, status, {"Retry-After": "1"}))(scope, receive, send)


def check_exposure(host: str, settings: ServerSettings) -> None:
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


class Server:
    """It answers from a thread of its own, so that the main one is free to load the model."""

    def __init__(self, listener: socket.socket, settings: ServerSettings) -> None:
        self._gate = Gate()
        config = uvicorn.Config(
            Lingering(self._gate, settings.upload_seconds),
            http=Connection,
            log_level="warning",
            access_log=False,
            server_header=False,
            ws="none",
            lifespan="off",
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        self._uvicorn = uvicorn.Server(config)
        host, port = listener.getsockname()[:2]
        self._url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        self._thread = threading.Thread(target=self._uvicorn.run, args=([listener],), name="http")
        self._thread.start()

    def serve(self, app: FastAPI) -> None:
        self._gate.app = app
        log.info("serving on %s", self._url)

    def check(self) -> None:
        if not self._thread.is_alive():
            raise DeployError("the HTTP server has stopped")

    def close(self) -> None:
        """It returns once the requests in flight are answered."""
        self._gate.is_abandoned = self._uvicorn.should_exit = True
        self._thread.join()
