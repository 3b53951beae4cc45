"""Deciding whether a request may use the model."""

import hmac
import os
from ipaddress import ip_address
from typing import Any

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPBearer

from deploy.server.settings import ServerSettings


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def has_token(request: Request, settings: ServerSettings) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and is_token(given.encode("latin-1"), settings)


def is_token(given: bytes, settings: ServerSettings) -> bool:
    return hmac.compare_digest(given, os.fsencode(settings.token or ""))


def check_access(request: Request, settings: ServerSettings) -> None:
    if settings.token:
        if not has_token(request, settings):
            raise HTTPException(
                401,
                "send the server's token as 'Authorization: Bearer TOKEN'",
                {"WWW-Authenticate": "Bearer"},
            )
    # Otherwise a web site could point its own name at 127.0.0.1 and watch the camera.
    elif not settings.open_to_all and not is_loopback(request.url.hostname or ""):
        raise HTTPException(
            403,
            "this server answers only as localhost. Behind a proxy, give --token or --no-token.",
        )


def guards(settings: ServerSettings) -> list[Any]:
    """For the routes that give data."""

    async def guard(request: Request) -> None:
        check_access(request, settings)

    # This checks nothing: it tells OpenAPI about the token.
    bearer = [Depends(HTTPBearer(auto_error=False))] if settings.token else []
    return [*bearer, Depends(guard)]
