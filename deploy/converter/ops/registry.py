"""The table of lowerings. A lowering is one function, and its signature is its schema."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

from deploy.converter.graph.builder import Graph, Tensor
from deploy.errors import ModelError, unsupported

ANY: Any = object()  # every value does; otherwise only the value listed, which means "off"
Idle = dict[str, Any]

# Paddle and its quantisation tools note these on operators of every kind.
_EVERYWHERE = frozenset({
    "name", "struct_name", "place", "persistable", "stop_gradient", "is_test",
    "op_role", "op_role_var", "op_namescope", "op_callstack", "op_device", "op_dist_attr",
    "origin_id", "chunk_id", "force_cpu", "force_backward", "is_distributed", "is_parameter",
    "use_cudnn", "use_gpudnn", "use_mkldnn", "use_onednn", "use_quantizer",
    "mkldnn_data_type", "onednn_data_type", "force_fp32_output",
    "with_quant_attr", "quantization_type", "skip_quant", "enable_int8", "activation_bits",
    "weight_bits", "bit_length", "Input_scale", "X_scale", "weight_scale", "out_threshold",
})  # fmt: skip
# Private notes, oneDNN's scales, and the range of one operand, such as Input0_threshold.
_NOTE = re.compile(r"(@|__|Scale_).*|\w+\d_threshold")

_FUSED: Idle = {"fuse_activation": "", "fuse_alpha": ANY, "fuse_beta": ANY}
_REDUCTIONS = "sum mean max min prod amax amin any all frobenius_norm"
_BY_OPERATORS: dict[str, Idle] = {
    "conv2d depthwise_conv2d conv2d_transpose depthwise_conv2d_transpose": {
        **_FUSED,
        **dict.fromkeys(["fuse_relu", "fuse_brelu", "fuse_residual_connection"], False),
        "fuse_relu_before_depthwise_conv": False,
        **dict.fromkeys(["workspace_size_MB", "exhaustive_search", "use_addto"], ANY),
        "fuse_brelu_threshold": ANY,
    },
    "add subtract multiply divide maximum minimum floor_divide remainder elementwise_pow": {
        "x_data_format": ANY,
        "y_data_format": ANY,
    },
    "matmul": {
        "head_number": 1,
        **{f"fused_{how}_{what}": [] for how in ("reshape", "transpose") for what in "XY"},
        "fused_reshape_Out": [],
        "fused_transpose_Out": [],
    },
    "mul": dict.fromkeys(["scale_x", "scale_y", "scale_out"], ANY),
    f"cast {_REDUCTIONS}": {"in_dtype": ANY},
    "batch_norm": {"momentum": ANY, "fuse_with_relu": False},
    "softplus": {
        "fuse_activation_type": "",
        "fuse_activation_alpha": ANY,
        "fuse_activation_beta": ANY,
        "fuse_activation_scale": 1,
    },
    "deformable_conv": {"im2col_step": ANY},
    # These say how a table is trained, and where its shards lie.
    "embedding": {
        **dict.fromkeys(["is_sparse", "remote_prefetch", "trainer_id", "slot"], ANY),
        **dict.fromkeys(["height_sections", "epmap", "table_names"], ANY),
    },
    "dropout": {"seed": ANY, "fix_seed": ANY},
    "gather": {"overwrite": ANY},
    "slice strided_slice": {"infer_flags": ANY},
    "reshape": {"inplace": ANY},
    "assign": {"append": ANY, "target_lod": ANY},
    "full_with_tensor": {"place_type": ANY},
    "memcpy": {"dst_place_type": ANY},
    "one_hot": {"allow_out_of_range": ANY},
    "round": {"decimals": 0},
    "fake_quantize_range_abs_max": {"window_size": ANY},
    """fake_quantize_dequantize_moving_average_abs_max fake_quantize_moving_average_abs_max
    moving_average_abs_max_scale quantize_linear dequantize_linear""": {"moving_rate": ANY},
}


Lowering = Callable[..., Any]
Sizes = list[int | Tensor]  # a shape, some of whose sides may depend on the data
F = TypeVar("F", bound=Lowering)

LOWERINGS: dict[str, Lowering] = {}


def by_operator(groups: dict[str, Idle]) -> dict[str, Idle]:
    return {name: idle for names, idle in groups.items() for name in names.split()}


_OF_PADDLE = by_operator(_BY_OPERATORS)


def without_idle(attrs: dict[str, Any], idle: Idle) -> dict[str, Any]:
    def is_idle(name: str, value: Any) -> bool:
        is_literal = isinstance(value, int | float | str | list)
        return name in idle and (idle[name] is ANY or (is_literal and value == idle[name]))

    return {name: value for name, value in attrs.items() if not is_idle(name, value)}


def paddle_idle(operator: str, attrs: dict[str, Any]) -> Idle:
    notes = [name for name in attrs if name in _EVERYWHERE or _NOTE.fullmatch(name)]
    return dict.fromkeys(notes, ANY) | _OF_PADDLE.get(operator, {})


def lowers(*names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        for name in names:
            if name in LOWERINGS:
                raise ValueError(f"{name} is lowered twice")
            LOWERINGS[name] = function
        return function

    return register


def call(
    lowering: Lowering, g: Graph, operands: list[Any], attrs: dict[str, Any], idle: Idle
) -> Any:
    positional, named = bind(lowering, g, operands, attrs, idle)
    return lowering(g, *positional, **named)


def bind(
    lowering: Lowering, g: Graph, operands: list[Any], attrs: dict[str, Any], idle: Idle
) -> tuple[list[Any], dict[str, Any]]:
    """A lowering's arguments, each in the form that its annotation asks for."""
    parameters = list(inspect.signature(lowering).parameters.values())[1:]
    if parameters[0].kind is parameters[0].VAR_POSITIONAL:
        named = {p.name: attrs[p.name] for p in parameters if p.name in attrs}
        refuse_unread({k: v for k, v in attrs.items() if k not in named}, idle)
        return operands, named
    positional = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    if any(operand is not None for operand in operands[len(positional) :]):
        raise unsupported(f"an operand past the first {len(positional)}")
    given = attrs | {k: v for k, v in zip(positional, operands, strict=False) if v is not None}

    arguments = {}
    for parameter in parameters:
        if (value := given.pop(parameter.name, None)) is not None:
            arguments[parameter.name] = _FORMS.get(parameter.annotation, _as_is)(g, value)
        elif parameter.default is parameter.empty:
            raise ModelError(f"it lacks its {parameter.name}")
    refuse_unread(given, idle)
    return [], arguments


def refuse_unread(attrs: dict[str, Any], idle: Idle) -> None:
    for name, value in without_idle(attrs, idle).items():
        if value is not None:
            raise unsupported(f"the attribute {name}={value}")


def _as_is(g: Graph, value: Any) -> Any:
    return value


def _numbers(value: Any) -> list[Any]:
    if isinstance(value, Tensor):
        return list(value.constant.ravel().tolist())
    if isinstance(value, list):
        return [number for item in value for number in _numbers(item)]
    return [value]


def _sizes(g: Graph, value: Any) -> Sizes:
    if isinstance(value, list):
        return [entry for item in value for entry in _sizes(g, item)]
    return value.entries() if isinstance(value, Tensor) else [int(value)]


def _scalar(g: Graph, value: Any) -> float | Tensor:
    if isinstance(value, Tensor) and value.value is None:
        return value
    number = _numbers(value)[0]
    return float(number) if isinstance(number, str) else number


_REQUIRED_FORMS: dict[Any, Callable[[Graph, Any], Any]] = {
    Tensor: Graph.tensor,
    int: lambda g, value: int(_numbers(value)[0]),
    float: lambda g, value: float(_numbers(value)[0]),
    bool: lambda g, value: bool(value),
    list[int]: lambda g, value: [int(number) for number in _numbers(value)],
    list[float]: lambda g, value: [float(number) for number in _numbers(value)],
    Sizes: _sizes,
    float | Tensor: _scalar,
}
_FORMS = _REQUIRED_FORMS | {form | None: convert for form, convert in _REQUIRED_FORMS.items()}
