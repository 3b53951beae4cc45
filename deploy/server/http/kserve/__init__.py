"""KServe's inference protocol v2 over REST, with the binary tensor extension."""

import asyncio
from functools import partial
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse

import deploy
from deploy.server.http.access import guards
from deploy.server.http.kserve import messages
from deploy.server.http.uploads import Sent, answer_upload
from deploy.server.model import Served
from deploy.server.service import Service, Upload

_VERSION = "1"


class _KServeRoutes:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._outputs: tuple[str, list[dict[str, Any]]] = ("", [])  # after the model's hash

    async def server(self) -> dict[str, Any]:
        extensions = ["binary_tensor_data"]
        return {"name": "deploy", "version": deploy.__version__, "extensions": extensions}

    async def is_live(self) -> dict[str, bool]:
        return {"live": True}

    async def is_ready(self) -> Response:
        is_ready = self._service.is_healthy
        return JSONResponse({"ready": is_ready}, 200 if is_ready else 503)

    async def model_is_ready(self, request: Request) -> Response:
        name, is_ready = self._named(request).name, self._service.is_healthy
        return JSONResponse({"name": name, "ready": is_ready}, 200 if is_ready else 503)

    async def model(self, request: Request) -> dict[str, Any]:
        served = self._named(request)
        if self._outputs[0] != served.sha256:
            self._outputs = served.sha256, await asyncio.to_thread(messages.outputs_of, served)
        return {
            "name": served.name,
            "versions": [_VERSION],
            "platform": "openvino",
            "inputs": [messages.INPUT],
            "outputs": self._outputs[1],
        }

    async def infer(self, request: Request) -> Response:
        """The input `image` is one encoded picture, as BYTES: binary, or base64 in JSON."""
        about = {"model_name": self._named(request).name, "model_version": _VERSION}
        if request.headers.get("content-encoding", "identity") != "identity":
            raise HTTPException(415, "send the request uncompressed: its picture already is")

        async def understand(sent: Sent) -> Upload:
            length = request.headers.get(messages.LENGTH_HEADER)
            asked, picture = await asyncio.to_thread(messages.parse, sent.content, length)
            express = partial(messages.respond, asked, about)
            return Upload(picture, options=asked.options(), express=express)

        response: Response = await answer_upload(request, self._service, understand)
        return response

    def _named(self, request: Request) -> Served:
        served, given = self._service.slot.served, request.path_params
        if (given["name"], given.get("version", _VERSION)) != (served.name, _VERSION):
            raise HTTPException(404, f"the model here is {served.name}, in version {_VERSION}")
        return served


def routes(service: Service) -> APIRouter:
    own, router = _KServeRoutes(service), APIRouter(prefix="/v2", include_in_schema=False)
    router.get("/health/live")(own.is_live)
    router.get("/health/ready")(own.is_ready)
    guarded = guards(service.settings)
    router.get("", dependencies=guarded)(own.server)
    for model in ("/models/{name}", "/models/{name}/versions/{version}"):
        router.get(model, dependencies=guarded)(own.model)
        router.get(f"{model}/ready", dependencies=guarded)(own.model_is_ready)
        router.post(f"{model}/infer", dependencies=guarded)(own.infer)
    return router
