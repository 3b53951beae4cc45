"""The routes."""

import asyncio
import logging
import time
from importlib.resources import files
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException as StarletteException

import deploy
from deploy.errors import ConfigError, DeployError, DeviceError, InputError, TooLargeError
from deploy.runtime.predictor import Predictor
from deploy.server.access import check_access
from deploy.server.answers import Answer, Problem, answer
from deploy.server.live_view import LiveView
from deploy.server.metrics import CountPredictions, Metrics
from deploy.server.settings import Settings
from deploy.server.uploads import OPENAPI_BODY, Upload, read_upload
from deploy.server.workers import Workers

log = logging.getLogger(__name__)

PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data:; connect-src 'self'"
)
LIVE_WAIT_SECONDS = 2
LIVE_POLL_SECONDS = 0.01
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
    def __init__(
        self, predictor: Predictor[Any], settings: Settings, live: LiveView | None
    ) -> None:
        self._predictor, self._settings, self._live = predictor, settings, live
        self._about: dict[str, str] = {
            "task": predictor.task,
            "device": predictor.device,
            "precision": predictor.precision,
        }
        self._workers = Workers(predictor.in_flight, settings.queue)
        self._device_failed = False
        self.measures = Metrics(self._about, self._workers, live.reader if live else None)

    async def predict(
        self, request: Request, threshold: Threshold = None, draw: Draw = False
    ) -> Response:
        """Run the model on one picture: the body itself, or the one file of a form."""
        with self._workers.place():
            upload = await read_upload(request, self._settings)
            body = await self._workers.run(self._answer, upload, threshold, draw)
        return Response(body, media_type="application/json")

    async def live(self, after: After = None, draw: Draw = False) -> Response:
        """The newest frame's results, or 204 if there is no new frame."""
        if not self._live:
            raise HTTPException(404, "there is no live view: start the server with --source")
        deadline = time.monotonic() + LIVE_WAIT_SECONDS
        while time.monotonic() < deadline:
            sight = self._live.newest
            if sight and sight.index != after and self._live.reader.connected:
                body = await asyncio.to_thread(sight.answer, draw)
                return Response(body, media_type="application/json")
            await asyncio.sleep(LIVE_POLL_SECONDS)
        return Response(status_code=204)

    async def model(self) -> dict[str, Any]:
        """What is being served."""
        return {
            **self._about,
            "threshold": self._predictor.threshold,
            "labels": self._predictor.labels,
            "live": self._live.reader.name if self._live else None,
        }

    async def metrics(self) -> Response:
        """Counters and timings, for Prometheus."""
        return Response(generate_latest(self.measures.registry), media_type=CONTENT_TYPE_LATEST)

    async def health(self) -> Response:
        """200, or 503 if the device failed on the last picture."""
        if self._device_failed:
            return JSONResponse({"status": "the device failed"}, 503)
        return JSONResponse({"status": "ok"})

    async def page(self) -> Response:
        page = files("deploy.server").joinpath("page.html").read_text(encoding="utf-8")
        return HTMLResponse(page, headers={"Content-Security-Policy": PAGE_POLICY})

    def _answer(self, upload: Upload, threshold: float | None, draw: bool) -> str:
        picture = self._predictor.decode(upload.content, self._settings.most_pixels)
        try:
            with self.measures.predict_seconds.time():
                result = self._predictor.predict(picture, threshold=threshold)
        except DeviceError:
            self._device_failed = True
            raise
        self._device_failed = False
        return answer(upload.name, picture, result, draw)


def create_app(
    predictor: Predictor[Any], settings: Settings, live: LiveView | None = None
) -> FastAPI:
    async def guard(request: Request) -> None:
        check_access(request, settings)

    routes = Routes(predictor, settings, live)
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
    app.add_middleware(CountPredictions, metrics=routes.measures)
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
    for kind, status in ((TooLargeError, 413), (InputError, 400), (ConfigError, 422)):
        if isinstance(error, kind):
            return JSONResponse({"error": str(error)}, status)
    log.error("%s", error)
    return JSONResponse({"error": str(error)}, 500)
