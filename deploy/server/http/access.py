"""Deciding whether a request may use the model."""

import hmac
from ipaddress import ip_address

from fastapi import HTTPException, Request

from deploy.server.settings import Settings


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_access(request: Request, settings: Settings) -> None:
    if settings.token:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(given.encode("latin-1"), settings.token.encode())
        if scheme.lower() != "bearer" or not matches:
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
