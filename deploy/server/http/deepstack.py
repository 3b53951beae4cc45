"""DeepStack's detection route, by which Frigate and Home Assistant use an outside detector."""

from functools import partial
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse

from deploy.media.sources import Frame
from deploy.pipelines.chain import need_boxes
from deploy.pipelines.records import size_of
from deploy.server.http.access import check_access, has_token, is_token
from deploy.server.http.uploads import Sent, answer_upload, picture_in
from deploy.server.options import Options
from deploy.server.service import Service, Upload
from deploy.tasks.base.result import Record, Result

PREFIX, FAILURE = "/v1/vision", {"success": False}
_CORNERS = ("x_min", "y_min", "x_max", "y_max")


class _DeepStackRoutes:
    def __init__(self, service: Service) -> None:
        self._service, self._settings = service, service.settings

    async def detect(self, request: Request) -> Response:
        """A form with `image`, and perhaps `min_confidence` and `api_key`."""
        is_known = not self._settings.token or has_token(request, self._settings)
        if is_known:
            check_access(request, self._settings)
        understand = partial(self._understand, request, is_known)
        return JSONResponse(await answer_upload(request, self._service, understand))

    async def _understand(self, request: Request, is_known: bool, sent: Sent) -> Upload:
        fields = [*request.query_params.multi_items(), *sent.fields]
        if not (is_known or is_token(dict(fields).get("api_key", "").encode(), self._settings)):
            raise HTTPException(401, "send the server's token as api_key")
        served = self._service.slot.served
        if request.path_params.get("name", served.name) != served.name:
            raise HTTPException(404, f"the model here is {served.name}")
        need_boxes(served.predictor, "DeepStack's route")
        renamed = (("threshold" if k == "min_confidence" else k, value) for k, value in fields)
        return Upload(picture_in(sent), options=Options.of(renamed), express=_predictions)


def _predictions(frame: Frame, result: Result, _: Options) -> Record:
    height, width = size_of(frame)

    def prediction(entry: Record) -> dict[str, Any]:
        inside = zip(_CORNERS, entry["box"], (width, height) * 2, strict=True)
        corners = {name: round(min(max(at, 0), side)) for name, at, side in inside}
        return {"label": entry["label"], "confidence": entry["score"], **corners}

    predictions = list(map(prediction, result.to_list()))
    return {"success": True, "predictions": predictions, "model_id": result.model_id}


def routes(service: Service) -> APIRouter:
    own, router = _DeepStackRoutes(service), APIRouter(prefix=PREFIX, tags=["DeepStack"])
    router.post("/detection")(own.detect)
    router.post("/custom/{name}", include_in_schema=False)(own.detect)
    return router
