"""All protocols and the page as one app, and what a refusal looks like."""

import logging
import re
import time

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import deploy
from deploy.errors import BusyError, ConfigError, DeployError, InputError, TooLargeError
from deploy.server.http import deepstack, kserve, page, routes, site_routes
from deploy.server.memory_budget import SlowUploadError
from deploy.server.metrics import Metrics
from deploy.server.service import Service
from deploy.server.workers import GoneError

log = logging.getLogger(__name__)

_PREDICTING_PATHS = "/predict|/v1/vision/.+|/v2/models/.+/infer"

_STATUSES = {
    BusyError: 503,
    GoneError: 499,  # nginx's number. It reaches only the metrics.
    SlowUploadError: 408,
    TooLargeError: 413,
    InputError: 400,
    ConfigError: 422,
}
_HEADERS = {503: {"Retry-After": "1"}, 408: {"Connection": "close"}}


class CountPredictions:
    """Middleware, so that it also sees the requests that are refused before their handler."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not re.fullmatch(_PREDICTING_PATHS, scope.get("path", "")):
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


def create_app(service: Service) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(title="deploy", version=deploy.__version__, docs_url=None, redoc_url=None)
    for protocol in (routes, kserve, deepstack, site_routes):
        app.include_router(protocol.routes(service))
    app.include_router(page.routes())
    app.add_middleware(CountPredictions, metrics=service.metrics)
    for kind in (DeployError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    return app


async def _explain(request: Request, error: Exception) -> Response:
    """Every refusal is {"error": …}, as on the command line."""
    status = next((x for kind, x in _STATUSES.items() if isinstance(error, kind)), 500)
    message, headers = str(error), _HEADERS.get(status, {})
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, dict(error.headers or {})
    elif isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        status, message = 422, f"{problem['loc'][-1]}: {problem['msg']}"
    elif status == 500:
        log.error("%s", error)
    more = deepstack.FAILURE if request.url.path.startswith(deepstack.PREFIX) else {}
    return JSONResponse({**more, "error": message}, status, headers)
