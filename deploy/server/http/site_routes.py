"""What the page asks of a site, beyond its live view."""

import asyncio

from fastapi import APIRouter, HTTPException, Response

from deploy.server.http.access import guards
from deploy.server.http.routes import CameraName, as_line, camera_named
from deploy.server.responses import jpeg
from deploy.server.service import Service
from deploy.site.outputs.dispatch import Dispatch

_PRIVATE = {"Cache-Control": "no-store"}


class _SiteRoutes:
    def __init__(self, service: Service, dispatch: Dispatch) -> None:
        self._service, self._dispatch = service, dispatch

    def overview(self) -> Response:
        """Today's counts by the hour, the latest events, and the state of each receiver."""
        return as_line(self._dispatch.overview())

    def snapshot(self, name: str) -> Response:
        """An event's snapshot, by its file's name."""
        try:
            if path := self._dispatch.snapshot(name):
                return Response(path.read_bytes(), 200, _PRIVATE, "image/jpeg")
        except OSError as error:
            raise HTTPException(404, f"cannot read this snapshot: {error.strerror}") from error
        raise HTTPException(404, "there is no such snapshot. Old ones are deleted.")

    async def still(self, camera: CameraName = None) -> Response:
        """A camera's latest picture, with nothing drawn on it."""
        if not (sight := camera_named(self._service, camera).newest):
            raise HTTPException(404, "this camera has given no picture yet")
        content = await asyncio.to_thread(jpeg, sight.frame.picture)
        return Response(content, 200, _PRIVATE, "image/jpeg")


def routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/site", tags=["Site"], dependencies=guards(service.settings))
    if service.dispatch:
        own = _SiteRoutes(service, service.dispatch)
        router.get("")(own.overview)
        router.get("/snapshots/{name}", response_class=Response)(own.snapshot)
        router.get("/still", response_class=Response)(own.still)
    return router
