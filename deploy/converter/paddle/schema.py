"""The fields of Paddle's protobuf messages that are needed to read a model."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# message: {field: (number, type)}, where "[]" marks a repeated field
_MESSAGES: dict[str, dict[str, tuple[int, str]]] = {
    "Program": {"blocks": (1, "Block[]")},
    "Block": {"vars": (3, "Var[]"), "ops": (4, "Op[]")},
    "Var": {"name": (1, "string"), "type": (2, "VarType"), "persistable": (3, "bool")},
    "VarType": {"kind": (1, "int32"), "dense": (3, "Dense")},
    "Dense": {"tensor": (1, "Tensor")},
    "Tensor": {"dtype": (1, "int32"), "dims": (2, "int64[]")},
    "Op": {
        "inputs": (1, "Slot[]"), "outputs": (2, "Slot[]"), "type": (3, "string"),
        "attrs": (4, "Attr[]"),
    },
    "Slot": {"name": (1, "string"), "vars": (2, "string[]")},
    "Attr": {
        "name": (1, "string"), "kind": (2, "int32"), "i": (3, "int32"), "f": (4, "float"),
        "s": (5, "string"), "ints": (6, "int32[]"), "floats": (7, "float[]"),
        "strings": (8, "bytes[]"), "b": (10, "bool"), "bools": (11, "bool[]"),
        "block": (12, "int32"), "long": (13, "int64"), "longs": (15, "int64[]"),
        "doubles": (16, "double[]"), "var": (17, "string"), "vars": (18, "string[]"),
        "double": (19, "double"), "scalar": (20, "Scalar"), "scalars": (21, "Scalar[]"),
    },
    "Scalar": {"b": (2, "bool"), "i": (3, "int64"), "r": (4, "double")},
}  # fmt: skip


def _build(syntax: str) -> descriptor_pool.DescriptorPool:
    field_type = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="paddle.proto", syntax=syntax)
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, kind) in fields.items():
            label = field_type.LABEL_REPEATED if kind.endswith("[]") else field_type.LABEL_OPTIONAL
            field = message.field.add(name=name, number=number, label=label)
            kind = "bytes" if (syntax, name) == ("proto3", "s") else kind.removesuffix("[]")
            if kind in _MESSAGES:
                field.type, field.type_name = field_type.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field_type, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_POOL = _build("proto2")
ProgramMessage: Any = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("Program"))
TensorMessage: Any = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("Tensor"))
# Paddle's syntax gives bytes for a name that is not UTF-8. This one refuses it.
StrictProgramMessage: Any = message_factory.GetMessageClass(
    _build("proto3").FindMessageTypeByName("Program")
)

DENSE_TENSOR = 7
