"""The model that is to be exported: a Paddle folder or an ONNX file, read but not converted."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import onnx

from deploy.card import Card, checksum
from deploy.converter import configs, re_export
from deploy.converter.lower import check_operators, lower
from deploy.converter.onnx import reader as onnx_reader
from deploy.converter.paddle import folder
from deploy.converter.paddle.program import Declared, Program
from deploy.converter.sizing import Build
from deploy.errors import ConfigError, ModelError
from deploy.support.files import PathLike


@dataclass
class SourceModel:
    inputs: dict[str, Declared]
    build: Build
    files: list[Path]  # its graph and its weights
    program: Program | None = None
    config: Path | None = None
    proto: onnx.ModelProto | None = None
    keeps_nodes: bool = False
    card: Card | None = None  # if it is a file of our own

    @property
    def operators(self) -> dict[str, str]:
        """By the tensors that they give."""
        if self.program:
            return {name: op.type for op in self.program.body.walk() for name in op.writes()}
        nodes = self.proto.graph.node if self.proto else ()
        return {name: node.op_type for node in nodes for name in node.output}


def read_source(model: PathLike, keep_opset: bool, named: PathLike | None) -> SourceModel:
    if Path(model).suffix.lower() == ".onnx":
        proto = onnx_reader.load(Path(model))
        checksum.check_onnx(Path(model))  # or a new checksum would vouch for the damage
        card = re_export.card_in(proto, model)
        if not (keep_opset or card):
            with _adding_config_problems(named, None):
                onnx_reader.check_operators(proto)
        build = partial(onnx_reader.view if keep_opset else onnx_reader.rebuild, proto)
        declared = onnx_reader.inputs_of(proto)
        return SourceModel(
            declared, build, [Path(model)], proto=proto, keeps_nodes=keep_opset, card=card
        )
    files = folder.locate(model)
    if keep_opset:
        raise ConfigError("--keep-opset is for ONNX input; a Paddle model has no opset to keep")
    program, config = folder.read_model(files), configs.config_beside(files.folder)
    with _adding_config_problems(named, config):
        check_operators(program)
    weights = (
        [files.weights] if files.weights else map(files.folder.joinpath, sorted(program.parameters))
    )
    return SourceModel(
        program.inputs, partial(lower, program), [files.graph, *weights], program, config
    )


@contextmanager
def _adding_config_problems(named: PathLike | None, beside: Path | None) -> Iterator[None]:
    """Add the config's problems to a refusal, so that the user learns of all at once."""
    try:
        yield
    except ModelError as error:
        try:
            problem = configs.read_leniently(named, beside)[1]
        except ConfigError as unread:
            problem = str(unread)
        if not problem:
            raise
        raise type(error)(f"{error}\nIts config would also stop `predict`: {problem}.") from error
