"""The attributes that may be ignored because they change no result. Any other is refused."""

import re
from typing import Any

from deploy.errors import unsupported

Ignored = dict[str, Any]  # for each attribute, the value that means "off"
ANY: Any = object()  # in place of that value, where no value matters


def by_operator(groups: dict[str, Ignored]) -> dict[str, Ignored]:
    """A table with one operator in each key, from one whose keys list several."""
    return {name: ignored for names, ignored in groups.items() for name in names.split()}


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

_FUSED: Ignored = {"fuse_activation": "", "fuse_alpha": ANY, "fuse_beta": ANY}
_REDUCTIONS = "sum mean max min prod amax amin any all frobenius_norm"
_BY_OPERATOR = by_operator(
    {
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
)


def ignored_in_paddle(operator: str, attrs: dict[str, Any]) -> Ignored:
    notes = [name for name in attrs if name in _EVERYWHERE or _NOTE.fullmatch(name)]
    return dict.fromkeys(notes, ANY) | _BY_OPERATOR.get(operator, {})


def refuse_unread(attrs: dict[str, Any], ignored: Ignored) -> None:
    """`attrs` are those that no lowering has read."""
    for name, value in attrs.items():
        is_literal = isinstance(value, int | float | str | list)
        is_off = name in ignored and (
            ignored[name] is ANY or (is_literal and value == ignored[name])
        )
        if value is not None and not is_off:
            raise unsupported(f"the attribute {name}={value}")
