"""What `deploy serve` and `deploy run --port` share."""

from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Annotated, Any

import typer

from deploy.errors import ConfigError
from deploy.server.settings import ServerSettings
from deploy.support.extras import require

if TYPE_CHECKING:
    from deploy.server.http.listening import Server

Host = Annotated[
    str, typer.Option(envvar="DEPLOY_HOST", help="Any address but loopback needs a token.")
]
Token = Annotated[
    str | None,
    typer.Option(envvar="DEPLOY_TOKEN", help="Clients send it as 'Authorization: Bearer TOKEN'."),
]
NoToken = Annotated[
    bool, typer.Option("--no-token", help="Answer anyone who can reach the address.")
]

WATCH_SECONDS = 0.1


def start_server(stack: ExitStack, host: str, port: int, settings: ServerSettings) -> "Server":
    """It says "starting" until it is given a service."""
    for module in ("fastapi", "uvicorn", "prometheus_client", "python_multipart"):
        require(module, "serve")
    from deploy.server.http.listening import Server, check_exposure, listen

    if settings.token and settings.open_to_all:
        raise ConfigError("--no-token contradicts --token or DEPLOY_TOKEN. Leave one of them out.")
    check_exposure(host, settings)
    listener = stack.enter_context(listen(host, port))
    return stack.enter_context(closing(Server(listener, settings)))


def open_service(server: "Server", *parts: Any) -> None:
    """`parts` are those of a `Service`."""
    from deploy.server.http.app import create_app
    from deploy.server.service import Service

    server.serve(create_app(Service(*parts)))
