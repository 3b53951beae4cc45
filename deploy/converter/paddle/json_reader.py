"""Read the JSON program of Paddle 3."""

import json
from typing import Any

from deploy import limits
from deploy.converter.paddle.program import Block, Declared, Op, Program, Ref, declare
from deploy.errors import ModelError

_DTYPES = {
    "bool": "bool",
    "i8": "int8",
    "ui8": "uint8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
}
_RENAMED = {"0.split": "unpack", "0.slice": "array_read", "1.sync_batch_norm_": "batch_norm"}
# The operand that an in-place operator changes. Later operators may read either that or the result.
_OVERWRITES = {
    "1.assign_out_": 1,
    "1.increment_": 0,
    "1.index_put_": 0,
    "1.set_value_": 0,
    "1.set_value_with_tensor_": 0,
}
_NOT_FINITE = {"INF": float("inf"), "-INF": float("-inf"), "NaN": float("nan")}


def read_json(data: bytes) -> Program:
    return _ProgramReader().read(json.loads(data)["program"]["regions"][0])


def value_name(number: int) -> str:
    """The name given to a value that the file only numbers."""
    return f"value_{number}"


class _ProgramReader:
    def __init__(self) -> None:
        self.names: dict[int, str] = {}
        self.inputs: dict[str, Declared] = {}
        self.parameters: dict[str, Declared] = {}
        self.fetches: dict[int, tuple[str, str]] = {}

    def read(self, region: Any) -> Program:
        body = self.block(region, depth=0)
        fetches = [self.fetches[column] for column in sorted(self.fetches)]
        body.results = [variable for _, variable in fetches]
        return Program(self.inputs, body, [name for name, _ in fetches], self.parameters)

    def name(self, number: int) -> str:
        return self.names.get(number, value_name(number))

    def block(self, region: Any, depth: int) -> Block:
        if depth > limits.NESTING_DEPTH:
            raise ModelError(f"its blocks nest deeper than the limit of {limits.NESTING_DEPTH}")
        block = Block([])
        for source in region["blocks"]:
            block.parameters = [self.name(argument["#"]) for argument in source["args"]]
            for entry in source["ops"]:
                self.add(entry, block, depth)
        return block

    def add(self, entry: Any, block: Block, depth: int) -> None:
        kind = entry["#"]
        if kind == "p":
            self.declare(self.parameters, entry["A"][3], entry["O"])
            return
        attrs = {str(attr["N"]): _value(attr["AT"]) for attr in entry.get("A", [])}
        # Value 0 stands for an operand that is left out.
        operands = [Ref(self.name(item["%"])) if item["%"] else None for item in entry.get("I", [])]
        names = [operand.name if operand else "" for operand in operands]
        if kind in ("1.data", "1.feed"):
            self.declare(self.inputs, attrs["name"], entry["O"][0])
        elif kind == "1.fetch":
            self.fetches[int(attrs["col"])] = (str(attrs["name"]), names[0])
        elif kind == "2.yield":
            block.results = names
        else:
            # A trailing underscore marks the in-place form of an operator.
            op_type = _RENAMED.get(kind, kind.partition(".")[2].rstrip("_"))
            outputs: list[Any] = [self.name(item["%"]) for item in entry.get("O", [])]
            blocks = [self.block(region, depth + 1) for region in entry.get("regions", [])]
            if op_type == "mish":
                attrs["threshold"] = attrs.pop("lambda", None)
            if op_type == "set_value":
                operands.insert(1, None)  # where set_value_with_tensor has its value
            block.ops.append(Op(op_type, operands, outputs, attrs, blocks))
            if kind in _OVERWRITES:
                block.ops.append(Op("assign", [Ref(outputs[0])], [names[_OVERWRITES[kind]]]))

    def declare(self, table: dict[str, Declared], name: object, value: Any) -> None:
        dtype, dims = value["TT"]["D"][:2]
        self.names[value["%"]] = str(name)
        table[str(name)] = declare(dims, _DTYPES[dtype["#"].removeprefix("0.t_")])


def _value(attribute: Any) -> Any:
    if "VD" in attribute:
        return _NOT_FINITE[attribute["VD"]]
    data = attribute.get("D")
    match attribute["#"]:
        case "0.a_array":
            return [_value(item) for item in data]
        case "1.a_scalar":
            return data[1]  # after its type
    return data
