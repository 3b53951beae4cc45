"""Answering while the model is still being compiled."""

import asyncio

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

_POLL_SECONDS = 0.05
_HEALTH = ("/healthz", "/v2/health/ready", "/v2/health/live")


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
