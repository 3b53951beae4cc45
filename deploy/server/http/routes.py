"""Our own routes, and their answers as OpenAPI describes them."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, Field

from deploy.pipelines.records import json_line
from deploy.server.http.access import guards
from deploy.server.http.uploads import OPENAPI_BODY, Sent, answer_upload, hang_up, picture_in
from deploy.server.options import Options
from deploy.server.service import Service, Upload
from deploy.site.cameras import Camera
from deploy.tasks.base.result import Record


class Entry(BaseModel, extra="allow"):
    """An object, a class, an embedding, a pose or a raw output, by the model's task."""

    label: str | None = None
    class_id: int | None = None
    score: float | None = None
    box: list[float] | None = Field(None, description="Left, top, right, bottom, in pixels.")
    corners: list[list[float]] | None = Field(None, description="A rotated box's four x, y.")
    mask: dict[str, Any] | None = Field(None, description="COCO's RLE: size and counts.")
    keypoints: list[list[float]] | None = Field(None, description="x, y, score for each joint.")
    share: float | None = Field(None, description="The class's share of the pixels.")
    track: int | None = None
    text: str | None = None
    then: list["Entry"] | None = Field(None, description="The second model's results for this box.")
    vector: list[float] | None = None


class Answer(BaseModel):
    source: str
    frame: int | None = Field(None, description="The number of a live frame.")
    time: str | None = Field(None, description="When a live frame arrived.")
    width: int
    height: int
    model_id: str = Field(description="Of the model that gave these results.")
    mask: str | None = Field(None, description="With mask=true: a PNG of class ids, as a data URL.")
    colours: dict[int, str] | None = Field(None, description="With draw=true: by class id.")
    drawing: str | None = Field(None, description="With draw=true: a JPEG, as a data URL.")
    results: list[Entry]


class Problem(BaseModel):
    error: str


_PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": description}
    for status, description in {
        400: "Not a picture",
        408: "The picture came too slowly",
        413: "Too many bytes or pixels",
        422: "A wrong parameter",
        503: "The queue is full",
    }.items()
}
_OPTIONS = [
    {"name": name, "in": "query", "schema": {"type": kind}, "description": description}
    for name, kind, description in [
        ("threshold", "string", "The least score, or NAME=SCORE. It may be repeated."),
        ("classes", "string", "Give only these, between commas."),
        ("draw", "boolean", "Add the annotated picture."),
        ("mask", "boolean", "Add a segmenter's mask."),
    ]
]

After = Annotated[int | None, Query(description="Wait briefly for a frame other than this one.")]
CameraName = Annotated[str | None, Query(description="Default: the first.")]


class _Routes:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def predict(self, request: Request) -> Response:
        """Run the model on one picture: the body itself, or the one file of a form."""
        Options.of(query := request.query_params.multi_items())  # refused before any upload

        async def understand(sent: Sent) -> Upload:
            return Upload(picture_in(sent), sent.name, Options.of([*query, *sent.fields]))

        return as_line(await answer_upload(request, self._service, understand))

    async def live(
        self, request: Request, after: After = None, camera: CameraName = None
    ) -> Response:
        """The newest frame's results, or 204 if there is no new frame."""
        chosen = camera_named(self._service, camera)
        options = Options.of(request.query_params.multi_items())
        gone = asyncio.ensure_future(hang_up(request))
        try:
            answer = await self._service.newest(chosen, after, options, gone)
        finally:
            gone.cancel()
        return as_line(answer) if answer else Response(status_code=204)

    async def model(self) -> Response:
        """What is being served, and the state of each camera."""
        return as_line(self._service.model())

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


def camera_named(service: Service, name: str | None) -> Camera:
    if not (cameras := service.cameras):
        raise HTTPException(404, "there is no live view: start the server with --source")
    if not (chosen := cameras.get(name or next(iter(cameras)))):
        raise HTTPException(404, f"the cameras are {', '.join(cameras)}")
    return chosen


def as_line(answer: Record) -> Response:
    return Response(json_line(answer) + "\n", media_type="application/json")


def routes(service: Service) -> APIRouter:
    own, router = _Routes(service), APIRouter()
    guarded = APIRouter(dependencies=guards(service.settings))
    guarded.post(
        "/predict",
        response_model=Answer,
        responses=_PROBLEMS,
        openapi_extra={"requestBody": OPENAPI_BODY, "parameters": _OPTIONS},
    )(own.predict)
    guarded.get("/live", response_model=Answer, openapi_extra={"parameters": _OPTIONS})(own.live)
    guarded.get("/model")(own.model)
    guarded.get("/metrics", response_class=Response)(own.metrics)
    router.include_router(guarded)
    router.get("/healthz")(own.health)
    router.head("/healthz", include_in_schema=False)(own.health)
    return router
