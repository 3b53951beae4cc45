"""Read the protobuf program of Paddle 1.x and 2.x."""

from typing import Any

from deploy import limits
from deploy.converter.paddle.legacy_ops import translate
from deploy.converter.paddle.program import DTYPES, Block, Declared, Op, Program, Ref, declare
from deploy.converter.paddle.schema import DENSE_TENSOR, ProgramMessage, StrictProgramMessage
from deploy.errors import ModelError


def read_protobuf(data: bytes) -> Program:
    StrictProgramMessage.FromString(data)
    message = ProgramMessage.FromString(data)
    main = message.blocks[0]
    variables = {
        var.name: var
        for block in message.blocks
        for var in block.vars
        if var.type.kind == DENSE_TENSOR
    }
    feeds = [op.outputs[0].vars[0] for op in _by_column(main, "feed")]
    fetches = [op.inputs[0].vars[0] for op in _by_column(main, "fetch")]
    return Program(
        inputs={name: _declared(variables[name]) for name in feeds},
        body=Block(_ops(dict(enumerate(message.blocks)), 0, depth=0), results=fetches),
        output_names=fetches,
        parameters={name: _declared(var) for name, var in variables.items() if var.persistable},
    )


def _by_column(block: Any, op_type: str) -> list[Any]:
    ops = [op for op in block.ops if op.type == op_type]
    return sorted(ops, key=lambda op: _attrs(op)["col"])


def _declared(var: Any) -> Declared:
    return declare(var.type.dense.tensor.dims, DTYPES[var.type.dense.tensor.dtype])


def _ops(unread: dict[int, Any], index: int, depth: int) -> list[Op]:
    if depth > limits.NESTING_DEPTH:
        raise ModelError(f"its blocks nest deeper than the limit of {limits.NESTING_DEPTH}")
    ops = []
    # Popped, so that a block that contains itself is an error and not a loop.
    for message in unread.pop(index).ops:
        if message.type in ("feed", "fetch"):
            continue
        inputs, outputs = (
            {slot.name: list(slot.vars) for slot in slots if slot.vars}
            for slots in (message.inputs, message.outputs)
        )
        # Protobuf gives bytes for a string that is not UTF-8.
        if any(isinstance(name, bytes) for names in outputs.values() for name in names):
            raise ValueError("a name is not text")
        attrs = _attrs(message)
        inner = attrs.pop("sub_block", None)
        op = translate(message.type, inputs, outputs, attrs)
        if inner is not None:
            # A loop's body rewrites the condition's variable in place.
            results = inputs.get("Condition", [])
            op.blocks = [Block(_ops(unread, inner, depth + 1), results=results)]
        ops.append(op)
    return ops


def _attrs(op: Any) -> dict[str, Any]:
    return {attr.name: _value(attr, []) for attr in op.attrs}


def _value(message: Any, empty: Any) -> Any:
    """The one field of an attribute or a scalar that is set."""
    for field, value in message.ListFields():
        match field.name:
            case "name" | "kind":
                continue
            case "var":
                return Ref(value)
            case "vars":
                return [Ref(name) for name in value]
            case "scalar":
                return _value(value, 0)
            case "scalars":
                return [_value(scalar, 0) for scalar in value]
        return value if isinstance(value, int | float | str | bytes) else list(value)
    return empty
