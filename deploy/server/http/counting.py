"""Counting the answers to posted pictures."""

import re
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from deploy.server.metrics import Metrics

_PATHS = "/predict|/v1/vision/.+|/v2/models/.+/infer"


class CountPredictions:
    """Middleware, so that it also sees the requests that are refused before their handler."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not re.fullmatch(_PATHS, scope.get("path", "")):
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting_status)
        finally:
            self._metrics.requests.labels(status).inc()
            if status == 200:
                self._metrics.request_seconds.observe(time.perf_counter() - started)
