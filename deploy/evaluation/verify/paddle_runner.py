"""Run a model in Paddle itself."""

import json
import tempfile
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from deploy.converter.paddle.folder import ModelFiles
from deploy.converter.paddle.json_reader import value_name
from deploy.converter.paddle.program import Program
from deploy.converter.paddle.schema import ProgramMessage
from deploy.errors import ModelError
from deploy.evaluation.verify.oracle import Oracle
from deploy.support import cores
from deploy.support.extras import require


def import_paddle(module: str = "paddle.inference") -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about compilers, which are not needed
        return require(module, "paddle")


class PaddleOracle(Oracle):
    name = "Paddle"

    def __init__(self, files: ModelFiles, program: Program, watched: Collection[str] = ()) -> None:
        inference = import_paddle()
        super().__init__(program, any("quantize" in op.type for op in program.body.walk()))
        written = [name for op in program.body.ops for name in op.writes()]
        self._watched = [
            name for name in dict.fromkeys(written) if name in watched and name not in self.outputs
        ]
        add_fetches = _fetch_in_json if files.is_json else _fetch_in_protobuf
        graph = add_fetches(files.graph.read_bytes(), self._watched, len(self.outputs))

        with tempfile.TemporaryDirectory() as folder:
            # Paddle goes by the name, and looks for the last of these by itself.
            combined = "model.json" if files.is_json else "model.pdmodel"
            path = Path(folder, combined if files.is_json or files.weights else "__model__")
            path.write_bytes(graph)
            if files.weights:
                config = inference.Config(str(path), str(files.weights))
            elif files.is_json:  # it has no parameters
                config = inference.Config()
                config.set_prog_file(str(path))
            else:
                for name in {Path(name).parts[0] for name in program.parameters}:
                    Path(folder, name).symlink_to((files.folder / name).resolve())
                config = inference.Config(folder)
            # With these on, Paddle crashes on some models and gives wrong boxes for others.
            config.disable_onednn()
            config.switch_ir_optim(False)
            config.disable_glog_info()
            config.set_cpu_math_library_num_threads(cores.usable())
            try:
                self._predictor = inference.create_predictor(config)
            except (RuntimeError, ValueError, NotImplementedError) as error:
                raise ModelError(f"Paddle cannot load {files.graph}: {error}") from error

    def __call__(self, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        predictor = self._predictor
        for name, declared in self.inputs.items():
            predictor.get_input_handle(name).copy_from_cpu(inputs[name].astype(declared.dtype))
        try:
            predictor.run()
        except (RuntimeError, ValueError, IndexError) as error:
            raise ModelError(
                f"Paddle cannot run the model on this export's inputs: {error}"
            ) from error
        values = [
            predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()
        ]
        return dict(zip([*self.outputs, *self._watched], values, strict=True))


def _fetch_in_protobuf(graph: bytes, names: list[str], first_column: int) -> bytes:
    program = ProgramMessage.FromString(graph)
    ops = program.blocks[0].ops
    last = next(op for op in reversed(ops) if op.type == "fetch")
    for column, name in enumerate(names, first_column):
        ops.append(last)
        ops[-1].inputs[0].vars[:] = [name]
        next(attr for attr in ops[-1].attrs if attr.name == "col").i = column
    return bytes(program.SerializeToString())


def _fetch_in_json(graph: bytes, names: list[str], first_column: int) -> bytes:
    program = json.loads(graph)
    ops = program["program"]["regions"][0]["blocks"][0]["ops"]
    values = {value_name(x["%"]): x for op in ops if op["#"] != "p" for x in op.get("O", [])}
    last = next(op for op in reversed(ops) if op["#"] == "1.fetch")
    for column, name in enumerate(names, first_column):
        attrs = [
            {"N": "name", "AT": {"#": "0.a_str", "D": name}},
            {"N": "col", "AT": {"#": "0.a_i32", "D": column}},
        ]
        # Every value's number takes a few bytes of the file, so these numbers are free.
        result = values[name] | {"%": len(graph) + column}
        ops.append(last | {"A": attrs, "I": [{"%": values[name]["%"]}], "O": [result]})
    return json.dumps(program).encode()
