"""Paddle 3 moved some functions to C++, where they build only JSON programs. These stand in."""

from contextlib import contextmanager
from unittest import mock

import paddle
from paddle.base.framework import Variable


def op(op_type, outputs="Out", into=None, **slots_and_attrs):
    """Append an operator to the protobuf program being built, and give its outputs.

    `outputs` names the slots, each as `Slot` or `Slot:dtype`. Keywords that hold variables are
    input slots, and the rest are attributes. `into` gives output slots whose variables exist.
    """
    block, made = paddle.static.default_main_program().current_block(), dict(into or {})
    for slot in outputs.split():
        slot, _, dtype = slot.partition(":")
        made[slot] = block.create_var(dtype=dtype or "float32")
    inputs = {
        name: value
        for name, value in slots_and_attrs.items()
        if any(isinstance(item, Variable) for item in paddle.utils.flatten([value]))
    }
    attrs = {name: value for name, value in slots_and_attrs.items() if name not in inputs}
    block.append_op(type=op_type, inputs=inputs, outputs=made, attrs=attrs)
    return list(made.values()) if len(made) > 1 else made.popitem()[1]


def _like(x, slot="Out"):
    return f"{slot}:{paddle.base.data_feeder.convert_dtype(x.dtype)}"


def _unary(op_type):
    return lambda x, name=None: op(op_type, _like(x), X=x)


def _binary(op_type, dtype=None):
    return lambda x, y, name=None: op(op_type, f"Out:{dtype}" if dtype else _like(x), X=x, Y=y)


def _reduction(op_type):
    def reduce(x, axis=None, dtype=None, keepdim=False, name=None):
        if op_type == "reduce_sum" and (dtype or x.dtype in (paddle.bool, paddle.int32)):
            x = x.cast(dtype or "int64")
        axes = [0] if axis is None else paddle.utils.flatten([axis])
        return op(op_type, _like(x), X=x, dim=axes, keep_dim=keepdim, reduce_all=axis is None)

    return reduce


def _position(op_type):
    def position(x, axis=None, keepdim=False, dtype="int64", name=None):
        settings = {"axis": axis or 0, "keepdims": keepdim, "flatten": axis is None}
        return op(op_type, f"Out:{dtype}", X=x, dtype={"int32": 2, "int64": 3}[dtype], **settings)

    return position


def _matmul(x, y, transpose_x=False, transpose_y=False, name=None):
    return op("matmul_v2", X=x, Y=y, trans_x=transpose_x, trans_y=transpose_y)


def _roll(x, shifts, axis=None):
    axes = [] if axis is None else paddle.utils.flatten([axis])
    return op("roll", X=x, shifts=paddle.utils.flatten([shifts]), axis=axes)


def _isclose(x, y, rtol=1e-5, atol=1e-8, equal_nan=False, name=None):
    settings = {"rtol": str(rtol), "atol": str(atol), "equal_nan": equal_nan}
    return op("isclose", "Out:bool", Input=x, Other=y, **settings)


def _logsumexp(x, axis=None, keepdim=False):
    axes = [0] if axis is None else paddle.utils.flatten([axis])
    return op("logsumexp", X=x, axis=axes, keepdim=keepdim, reduce_all=axis is None)


_UNARY = """
    abs ceil cos exp floor log round rsqrt sigmoid sign sin sqrt tanh logical_not
    acos acosh asin asinh atan atanh cosh sinh tan expm1 log1p log2 log10
"""
_STAND_INS = {
    **{name: _unary(name) for name in _UNARY.split()},
    **{name: _binary(name, "bool") for name in ("logical_and", "logical_or", "logical_xor")},
    **{name: _reduction(f"reduce_{name}") for name in ("sum", "any", "all", "amax", "amin")},
    **{
        name: lambda x, op_type=f"{name}_v2": op(op_type, "Out:bool", X=x)
        for name in ("isnan", "isinf", "isfinite")
    },
    "isclose": _isclose,
    "logsumexp": _logsumexp,
    "dot": _binary("dot"),
    "fmax": _binary("elementwise_fmax"),
    "fmin": _binary("elementwise_fmin"),
    "diagonal": lambda x, offset=0, axis1=0, axis2=1: op(
        "diagonal", Input=x, offset=offset, axis1=axis1, axis2=axis2
    ),
    "index_put": lambda x, indices, value, accumulate: op(
        "index_put", "out", x=x, indices=list(indices), value=value, accumulate=accumulate
    ),
    "multiply": _binary("elementwise_mul"),
    "maximum": _binary("elementwise_max"),
    "minimum": _binary("elementwise_min"),
    "greater_than": _binary("greater_than", "bool"),
    "bmm": _binary("bmm"),
    "argmax": _position("arg_max"),
    "argmin": _position("arg_min"),
    "matmul": _matmul,
    "roll": _roll,
    "expand_as": lambda x, y: op("expand_as_v2", X=x, Y=y, target_shape=list(y.shape)),
    "gelu": lambda x, approximate=False: op("gelu", X=x, approximate=approximate),
    "softplus": lambda x, beta=1, threshold=20: op(
        "softplus", X=x, beta=float(beta), threshold=float(threshold)
    ),
}


@contextmanager
def stand_ins():
    """A context in which they serve static variables. Eager tensors still go to Paddle's own."""

    def either(ours, theirs):
        def function(*positional, **named):
            is_static = isinstance(positional[0] if positional else named["x"], Variable)
            return (ours if is_static else theirs)(*positional, **named)

        return function

    api = paddle._C_ops
    functions = {name: either(ours, getattr(api, name)) for name, ours in _STAND_INS.items()}
    with (
        mock.patch.multiple(api, **functions),
        mock.patch.multiple(Variable, create=True, **_STAND_INS),
    ):
        yield
