"""DeepStack's detection route, by which Frigate and Home Assistant use an outside detector."""

from functools import partial
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse

from deploy.errors import BusyError
from deploy.media.sources import Frame
from deploy.pipelines.chain import need_boxes
from deploy.pipelines.records import size_of
from deploy.server.http.access import check_access, has_token, is_token
from deploy.server.http.uploads import Sent, declared_size, picture_in, read_upload
from deploy.server.options import Options
from deploy.server.service import Service, Upload
from deploy.tasks.base.result import Record, Result

PREFIX, FAILURE = "/v1/vision", {"success": False}
_CORNERS = ("x_min", "y_min", "x_max", "y_max")


class _Routes:
    def __init__(self, service: Service) -> None:
        self._service, self._settings = service, service.settings
        self._strangers = 0

    async def detect(self, request: Request) -> Response:
        """A form with `image`, and perhaps `min_confidence` and `api_key`."""
        is_known = not self._settings.token or has_token(request, self._settings)
        if is_known:
            check_access(request, self._settings)
        receive = partial(self._receive, request, is_known)
        return JSONResponse(await self._service.predict(receive, declared_size(request)))

    async def _receive(self, request: Request, is_known: bool) -> Upload:
        sent = await (read_upload(request, self._settings) if is_known else self._admit(request))
        served = self._service.slot.served
        if request.path_params.get("name", served.name) != served.name:
            raise HTTPException(404, f"the model here is {served.name}")
        need_boxes(served.predictor, "DeepStack's route")
        fields = [*request.query_params.multi_items(), *sent.fields]
        renamed = (("threshold" if k == "min_confidence" else k, value) for k, value in fields)
        return Upload(picture_in(sent), options=Options.of(renamed), express=_predictions)

    async def _admit(self, request: Request) -> Sent:
        """The key is inside the form. Those who have yet to show it get only half of the queue."""
        if self._strangers > self._settings.queue // 2:
            raise BusyError("the queue is full. Try again shortly.")
        self._strangers += 1
        try:
            sent = await read_upload(request, self._settings)
        finally:
            self._strangers -= 1
        given = dict([*request.query_params.multi_items(), *sent.fields]).get("api_key", "")
        if not is_token(given.encode(), self._settings):
            raise HTTPException(401, "send the server's token as api_key")
        return sent


def _predictions(frame: Frame, result: Result, _: Options) -> Record:
    height, width = size_of(frame)

    def prediction(entry: Record) -> dict[str, Any]:
        inside = zip(_CORNERS, entry["box"], (width, height) * 2, strict=True)
        corners = {name: round(min(max(at, 0), side)) for name, at, side in inside}
        return {"label": entry["label"], "confidence": entry["score"], **corners}

    return {"success": True, "predictions": list(map(prediction, result.to_list()))}


def routes(service: Service) -> APIRouter:
    own, router = _Routes(service), APIRouter(prefix=PREFIX, tags=["DeepStack"])
    router.post("/detection")(own.detect)
    router.post("/custom/{name}", include_in_schema=False)(own.detect)
    return router
