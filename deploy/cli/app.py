"""The commands, and what happens when one fails."""

import gc
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from deploy import __version__
from deploy.cli import (
    benchmark,
    compare,
    counts,
    demo,
    devices,
    evaluate,
    export,
    inspect,
    predict,
    quantize,
    run,
    serve,
    verify,
)
from deploy.cli.process import checked_stdout, log_to_stderr
from deploy.errors import DeployError
from deploy.support.process import quieten_libraries

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Export PaddlePaddle vision models to ONNX, and run them with OpenVINO.

    Example: deploy export yolov3_folder -o yolov3.onnx
    """


COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "export": export.export,
    "predict": predict.predict,
    "verify": verify.verify,
    "inspect": inspect.inspect,
    "eval": evaluate.evaluate,
    "compare": compare.compare,
    "quantize": quantize.quantize,
    "benchmark": benchmark.benchmark,
    "devices": devices.devices,
    "serve": serve.serve,
    "run": run.run,
    "counts": counts.counts,
}
for _name, _command in COMMANDS.items():
    app.command(_name)(_command)


def main() -> None:
    # Start-up makes many objects and no garbage, so the usual frequent collections only delay it.
    gc.set_threshold(50_000)
    log_to_stderr()
    quieten_libraries()
    try:
        with checked_stdout():
            app(prog_name="deploy")
    except DeployError as error:
        sys.exit(f"Error: {error}")
