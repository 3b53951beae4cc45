"""`deploy serve`."""

from contextlib import ExitStack, closing
from typing import Annotated

import typer

import deploy
from deploy import memory
from deploy.cli.options import (
    Bits,
    Device,
    Hint,
    Model,
    Precision,
    ReducedDecode,
    Threads,
    Threshold,
    Tune,
    settle_on,
)
from deploy.errors import ConfigError
from deploy.extras import require
from deploy.server.settings import Settings

Host = Annotated[
    str, typer.Option(envvar="DEPLOY_HOST", help="Any address but loopback needs a token.")
]
Port = Annotated[int, typer.Option(envvar="DEPLOY_PORT", min=0, max=65535, help="0 picks one.")]
Token = Annotated[
    str | None,
    typer.Option(envvar="DEPLOY_TOKEN", help="Clients send it as 'Authorization: Bearer TOKEN'."),
]
NoToken = Annotated[
    bool, typer.Option("--no-token", help="Answer anyone who can reach the address.")
]
LiveSource = Annotated[
    str | None,
    typer.Option(envvar="DEPLOY_SOURCE", help="A camera's number or a stream's URL to show live."),
]
Queue = Annotated[int, typer.Option(min=0, help="Requests that may wait before the rest get 503.")]
Megabytes = Annotated[int, typer.Option(min=1, help="The largest request body.")]
Megapixels = Annotated[int, typer.Option(min=1, help="The largest picture.")]

TOP_CLASSES = 5
MEGA = 1_000_000


def serve(
    model: Model,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    token: Token = None,
    no_token: NoToken = False,
    source: LiveSource = None,
    device: Device = "AUTO",
    threshold: Threshold = None,
    precision: Precision = None,
    hint: Hint = None,
    threads: Threads = None,
    tune: Tune = True,
    queue: Queue = Settings.queue,
    max_megabytes: Megabytes = Settings.most_bytes // MEGA,
    max_megapixels: Megapixels = Settings.most_pixels // MEGA,
    bits: Bits = None,
    reduced_decode: ReducedDecode = False,
) -> None:
    """Answer POST /predict over HTTP, with a page at / to try it.

    Example: deploy serve model.onnx --port 8000
    """
    for module in ("fastapi", "uvicorn", "prometheus_client", "python_multipart"):
        require(module, "serve")
    from deploy.server.http.app import create_app
    from deploy.server.http.listening import Server, check_exposure, listen
    from deploy.server.live_view import LiveView, check_live
    from deploy.server.service import Service

    if token and no_token:
        raise ConfigError("--no-token contradicts --token or DEPLOY_TOKEN. Leave one of them out.")
    settings = Settings(token, no_token, queue, max_megabytes * MEGA, max_megapixels * MEGA)
    check_exposure(host, settings)
    if source:
        check_live(source)
    with ExitStack() as stack:
        listener = stack.enter_context(listen(host, port))
        server = stack.enter_context(closing(Server(listener)))
        predictor = deploy.load(
            model,
            device=device,
            threshold=threshold,
            precision=precision,
            hint=hint or ("latency" if source else "throughput"),
            threads=threads,
            tune=tune,
            top_k=TOP_CLASSES,
            bits=bits,
            reduced_decode=reduced_decode,
        )
        settle_on(predictor)
        memory.keep_little()
        live = stack.enter_context(closing(LiveView(predictor, source))) if source else None
        server.serve(create_app(Service(predictor, settings, live)), live)
