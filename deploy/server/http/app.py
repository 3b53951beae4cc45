"""The routes."""

import logging
from functools import partial
from importlib.resources import files
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException as StarletteException

import deploy
from deploy.errors import (
    BusyError,
    ConfigError,
    DeployError,
    InputError,
    TooLargeError,
)
from deploy.pipelines.records import json_line
from deploy.server.http.access import check_access
from deploy.server.http.counting import CountPredictions
from deploy.server.http.schemas import Answer, Problem
from deploy.server.http.uploads import OPENAPI_BODY, declared_size, read_upload
from deploy.server.service import Service
from deploy.tasks.base.result import Record

log = logging.getLogger(__name__)

PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data:; connect-src 'self'"
)
PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": description}
    for status, description in {
        400: "Not a picture",
        408: "The body came too slowly",
        413: "Too many bytes or pixels",
        422: "A wrong parameter",
        503: "The queue is full",
    }.items()
}

Threshold = Annotated[float | None, Query(ge=0, le=1, description="The lowest score to give.")]
Draw = Annotated[bool, Query(description="Add the annotated picture to the answer.")]
After = Annotated[int | None, Query(description="Wait briefly for a frame other than this one.")]


class Routes:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def predict(
        self, request: Request, threshold: Threshold = None, draw: Draw = False
    ) -> Response:
        """Run the model on one picture: the body itself, or the one file of a form."""
        receive = partial(read_upload, request, self._service.settings)
        size = declared_size(request)
        return _as_line(await self._service.predict(receive, threshold, draw, size))

    async def live(self, after: After = None, draw: Draw = False) -> Response:
        """The newest frame's results, or 204 if there is no new frame."""
        if not self._service.live:
            raise HTTPException(404, "there is no live view: start the server with --source")
        answer = await self._service.newest(after, draw)
        return _as_line(answer) if answer else Response(status_code=204)

    async def model(self) -> dict[str, Any]:
        """What is being served."""
        return self._service.model()

    async def metrics(self) -> Response:
        """Counters and timings, for Prometheus."""
        return Response(
            generate_latest(self._service.metrics.registry), media_type=CONTENT_TYPE_LATEST
        )

    async def health(self) -> Response:
        """200, or 503 while the server starts or if the device failed on the last picture."""
        if self._service.is_healthy:
            return JSONResponse({"status": "ok"})
        return JSONResponse({"status": "the device failed"}, 503)

    async def page(self) -> Response:
        page = files("deploy.server.http").joinpath("page.html").read_text(encoding="utf-8")
        return HTMLResponse(page, headers={"Content-Security-Policy": PAGE_POLICY})


def _as_line(answer: Record) -> Response:
    return Response(json_line(answer) + "\n", media_type="application/json")


def create_app(service: Service) -> FastAPI:
    settings, routes = service.settings, Routes(service)

    async def guard(request: Request) -> None:
        check_access(request, settings)

    # This checks nothing: it tells OpenAPI about the token.
    bearer = [Depends(HTTPBearer(auto_error=False))] if settings.token else []
    guarded = APIRouter(dependencies=[*bearer, Depends(guard)])
    guarded.post(
        "/predict",
        response_model=Answer,
        responses=PROBLEMS,
        openapi_extra={"requestBody": OPENAPI_BODY},
    )(routes.predict)
    guarded.get("/live", response_model=Answer)(routes.live)
    guarded.get("/model")(routes.model)
    guarded.get("/metrics", response_class=Response)(routes.metrics)

    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(title="deploy", version=deploy.__version__, docs_url=None, redoc_url=None)
    app.include_router(guarded)
    app.get("/healthz")(routes.health)
    app.get("/", include_in_schema=False)(routes.page)
    app.add_middleware(CountPredictions, metrics=service.metrics)
    for kind in (DeployError, StarletteException, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    return app


async def _explain(_: Request, error: Exception) -> Response:
    """Every refusal is {"error": …}, as on the command line."""
    if isinstance(error, StarletteException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        return JSONResponse({"error": f"{problem['loc'][-1]}: {problem['msg']}"}, 422)
    if isinstance(error, BusyError):
        return JSONResponse({"error": str(error)}, 503, {"Retry-After": "1"})
    for kind, status in ((TooLargeError, 413), (InputError, 400), (ConfigError, 422)):
        if isinstance(error, kind):
            return JSONResponse({"error": str(error)}, status)
    log.error("%s", error)
    return JSONResponse({"error": str(error)}, 500)
