"""What --against names: a Paddle folder, or the ONNX file that was exported."""

from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import NamedTuple

from deploy.converter.configs import config_beside, read_config
from deploy.converter.configs.recipe import Recipe
from deploy.converter.onnx import reader as onnx_reader
from deploy.converter.paddle.folder import locate, read_graph
from deploy.converter.paddle.program import Program
from deploy.converter.recipes import in_metadata
from deploy.errors import ConfigError
from deploy.evaluation.verify.onnx_runner import OnnxOracle, program_of
from deploy.evaluation.verify.oracle import Oracle
from deploy.evaluation.verify.paddle_runner import PaddleOracle


class Original(NamedTuple):
    program: Program
    oracle: Callable[[Collection[str]], Oracle]  # that watches these tensors
    # Its own pre-processing, and where that is written. A ConfigError says why there is none.
    config: Callable[[], tuple[Recipe, str]]


def original_at(against: str | Path) -> Original:
    return (
        _of_onnx(Path(against)) if Path(against).suffix.lower() == ".onnx" else _of_paddle(against)
    )


def _of_paddle(folder: str | Path) -> Original:
    program = read_graph(files := locate(folder))

    def config() -> tuple[Recipe, str]:
        if (path := config_beside(files.folder)) is None:
            raise ConfigError("the folder has no config")
        return read_config(path), path.name

    return Original(program, partial(PaddleOracle, files, program), config)


def _of_onnx(path: Path) -> Original:
    model = onnx_reader.load(path)

    def config() -> tuple[Recipe, str]:
        if (recipe := in_metadata(model)) is None:
            raise ConfigError(f"the metadata of {path.name} does not describe it")
        return recipe, f"the metadata in {path.name}"

    return Original(program_of(model), partial(OnnxOracle, model), config)
