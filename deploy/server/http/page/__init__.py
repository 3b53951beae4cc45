"""The page. It needs no token, since it holds no data."""

from importlib.resources import files

from fastapi import APIRouter, Request, Response

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src data: blob:; "
    "connect-src 'self'"
)
_SCRIPTS = ("page", "server", "view", "picture", "camera", "site", "chart", "editor", "places")
_FILES = {
    "/": ("index.html", "text/html"),
    "/page/page.css": ("page.css", "text/css"),
    **{f"/page/{name}.js": (f"{name}.js", "text/javascript") for name in _SCRIPTS},
}


async def _file(request: Request) -> Response:
    name, kind = _FILES[request.scope["route"].path]
    headers = {"Content-Security-Policy": _POLICY, "Cache-Control": "no-cache"}
    return Response(files(__name__).joinpath(name).read_bytes(), 200, headers, kind)


def routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    for path in _FILES:
        router.api_route(path, methods=["GET", "HEAD"])(_file)
    return router
