"""Paddle 1.x and 2.x operators, restated under the names and operand order of Paddle 3."""

from dataclasses import dataclass, field
from typing import Any

from deploy.paddle.program import DTYPES, Op, Ref


@dataclass(frozen=True)
class Rule:
    """How to restate one operator.

    `operands` and `outputs` are space-separated. In "A|B*|c", the first that is present gives the
    operand: the slot A, the list of variables in slot B, or the attribute c.
    """

    type: str
    operands: str = "X"
    outputs: str = "Out"
    renamed: dict[str, str] = field(default_factory=dict)


_SAME_UNARY = """
    abs assign ceil cos elu erf exp floor gelu log log_softmax logical_not mish p_norm
    pixel_shuffle channel_shuffle shuffle_channel reciprocal relu relu6 rsqrt sigmoid silu sin
    softmax softplus sqrt square swish tanh flip sign round pixel_unshuffle bitwise_not
    acos acosh asin asinh atan atanh cosh sinh tan expm1 log1p log2 log10 logit trunc cumprod
    celu selu rrelu logsigmoid maxout softsign stanh tanh_shrink thresholded_relu
    logsumexp lrn temporal_shift
"""
_SAME_BINARY = """
    equal not_equal less_than less_equal greater_than greater_equal logical_and logical_or
    logical_xor elementwise_pow bmm mul sequence_expand bitwise_and bitwise_or bitwise_xor
    dist dot
"""
_ELEMENTWISE = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "max": "maximum",
    "min": "minimum",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "fmax": "fmax",
    "fmin": "fmin",
}
_BOUNDS = "StartsTensor|StartsTensorList*|starts EndsTensor|EndsTensorList*|ends"
_INTERPOLATIONS = """
    bilinear_interp bilinear_interp_v2 nearest_interp nearest_interp_v2 linear_interp_v2
    bicubic_interp_v2
"""
_INTERP = "X OutSize SizeTensor* Scale"
_PROPOSALS = "RpnRois RpnRoiProbs RpnRoisNum"
_TOP_N = {"pre_nms_topN": "pre_nms_top_n", "post_nms_topN": "post_nms_top_n"}
_REDUCED = "X AxisTensor|AxisTensorList*|dim"
_NORM = "X Mean Variance Scale Bias"
_VALUES = {f"{kind}_values": "values" for kind in ("bool", "int32", "int64", "fp32", "fp64")}
_LAYOUT = {"data_layout": "data_format"}

RULES: dict[str, Rule] = {
    **{name: Rule(name) for name in _SAME_UNARY.split()},
    **{name: Rule(name, "X Y") for name in _SAME_BINARY.split()},
    **{f"elementwise_{old}": Rule(new, "X Y") for old, new in _ELEMENTWISE.items()},
    **{
        f"reduce_{name}": Rule(name, _REDUCED, renamed={"keep_dim": "keepdim"})
        for name in ("sum", "mean", "max", "min", "prod", "amax", "amin", "any", "all")
    },
    **{name: Rule(name, "Input Filter", "Output") for name in ("conv2d", "depthwise_conv2d")},
    **{
        name: Rule(name, "Input Filter output_size", "Output")
        for name in ("conv2d_transpose", "depthwise_conv2d_transpose")
    },
    **{
        name: Rule(name.removesuffix("_v2"), _INTERP, renamed=_LAYOUT)
        for name in _INTERPOLATIONS.split()
    },
    **{f"{name}_v2": Rule(name) for name in ("isnan", "isinf", "isfinite")},
    # Layers
    "affine_grid": Rule("affine_grid", "Theta OutputShape|output_shape", "Output"),
    "fold": Rule("fold", outputs="Y"),
    "unfold": Rule("unfold", outputs="Y"),
    "lookup_table_v2": Rule("embedding", "Ids W"),
    "pool3d": Rule("pool3d", "X ksize"),
    "unpool": Rule("unpool", "X Indices output_size", renamed={"paddings": "padding"}),
    "affine_channel": Rule("affine_channel", "X Scale Bias", renamed=_LAYOUT),
    "batch_norm": Rule("batch_norm", _NORM, "Y", _LAYOUT),
    "sync_batch_norm": Rule("batch_norm", _NORM, "Y", _LAYOUT),
    "group_norm": Rule("group_norm", "X Scale Bias", "Y", _LAYOUT),
    "instance_norm": Rule("instance_norm", "X Scale Bias", "Y"),
    "layer_norm": Rule("layer_norm", "X Scale Bias", "Y"),
    "norm": Rule("norm"),
    "deformable_conv": Rule("deformable_conv", "Input Offset Filter Mask", "Output"),
    "deformable_conv_v1": Rule("deformable_conv", "Input Offset Filter", "Output"),
    "dropout": Rule("dropout", "X Seed dropout_prob", renamed={"dropout_implementation": "mode"}),
    "grid_sampler": Rule("grid_sample", "X Grid", "Output"),
    "pool2d": Rule("pool2d", "X ksize"),
    "max_pool2d_with_index": Rule(
        "max_pool2d_with_index", outputs="Out Mask", renamed={"ksize": "kernel_size"}
    ),
    "pad": Rule("pad", "X pad_value"),
    "pad2d": Rule("pad2d", "X Paddings|paddings"),
    "pad3d": Rule("pad3d", "X Paddings|paddings", renamed={"value": "pad_value"}),
    # Activations
    "brelu": Rule("hardtanh"),
    "hard_shrink": Rule("hardshrink"),
    "softshrink": Rule("softshrink", renamed={"lambda": "threshold"}),
    "swiglu": Rule("swiglu", "x y", "out"),
    "hard_sigmoid": Rule("hardsigmoid"),
    "hard_swish": Rule("hardswish"),
    "leaky_relu": Rule("leaky_relu", renamed={"alpha": "negative_slope"}),
    "prelu": Rule("prelu", "X Alpha"),
    # Arithmetic
    "arg_max": Rule("argmax", "X axis"),
    "arg_min": Rule("argmin", "X axis"),
    "argsort": Rule("argsort", "X", "Out Indices"),
    "cumsum": Rule("cumsum", "X axis"),
    "einsum": Rule("einsum", "Operands*"),
    "frobenius_norm": Rule("frobenius_norm", "X dim"),
    "cast": Rule("cast", renamed={"out_dtype": "dtype"}),
    "clip": Rule("clip", "X Min|min Max|max"),
    "matmul": Rule(
        "matmul", "X Y", renamed={"transpose_X": "transpose_x", "transpose_Y": "transpose_y"}
    ),
    "matmul_v2": Rule(
        "matmul", "X Y", renamed={"trans_x": "transpose_x", "trans_y": "transpose_y"}
    ),
    "mean": Rule("mean"),
    "pow": Rule("pow", "X FactorTensor|factor"),
    "scale": Rule("scale", "X ScaleTensor|scale"),
    "sum": Rule("add_n", "X*"),
    "top_k": Rule("topk", "X K|k", "Out Indices"),
    "top_k_v2": Rule("topk", "X K|k", "Out Indices"),
    "where": Rule("where", "Condition X Y"),
    "atan2": Rule("atan2", "X1 X2"),
    "copysign": Rule("copysign", "x y", "out"),
    "isclose": Rule("isclose", "Input Other Rtol|rtol Atol|atol"),
    "lerp": Rule("lerp", "X Y Weight"),
    # Matrices
    "addmm": Rule("addmm", "Input X Y", renamed={"Alpha": "alpha", "Beta": "beta"}),
    "cross": Rule("cross", "X Y", renamed={"dim": "axis"}),
    "diag_v2": Rule("diag"),
    "diagonal": Rule("diagonal", "Input"),
    "eye": Rule("eye", "num_rows num_columns"),
    "mv": Rule("mv", "X Vec"),
    "trace": Rule("trace", "Input"),
    # Scattering
    "index_add": Rule("index_add", "X Index AddValue"),
    "index_put": Rule("index_put", "x indices* value", "out"),
    "masked_fill": Rule("masked_fill", "x mask value", "out"),
    "put_along_axis": Rule(
        "put_along_axis",
        "Input Index Value",
        "Result",
        {"Axis": "axis", "Reduce": "reduce", "Include_self": "include_self"},
    ),
    "scatter": Rule("scatter", "X Ids Updates"),
    "scatter_nd_add": Rule("scatter_nd_add", "X Index Updates"),
    # Shapes
    "crop_tensor": Rule("crop", "X ShapeTensor*|Shape|shape OffsetsTensor*|Offsets|offsets"),
    "index_sample": Rule("index_sample", "X Index"),
    "searchsorted": Rule("searchsorted", "SortedSequence Values"),
    "broadcast_tensors": Rule("broadcast_tensors", "X*", "Out*"),
    "concat": Rule("concat", "X* AxisTensor|axis"),
    "expand": Rule("tile", "X ExpandTimes|expand_times_tensor*|expand_times"),
    "expand_v2": Rule("expand", "X Shape|expand_shapes_tensor*|shape"),
    "expand_as_v2": Rule("expand_as", "X Y"),
    "flatten": Rule("flatten_to_matrix"),
    "flatten2": Rule("flatten_to_matrix"),
    "flatten_contiguous_range": Rule("flatten"),
    "gather": Rule("gather", "X Index Axis|axis"),
    "gather_nd": Rule("gather_nd", "X Index"),
    "masked_select": Rule("masked_select", "X Mask", "Y"),
    "take_along_axis": Rule("take_along_axis", "Input Index", "Result", {"Axis": "axis"}),
    "where_index": Rule("nonzero", "Condition"),
    "repeat_interleave": Rule(
        "repeat_interleave", "X RepeatsTensor|Repeats", renamed={"dim": "axis"}
    ),
    "tril_triu": Rule("tril"),
    "roll": Rule("roll", "X ShiftsTensor|shifts"),
    "set_value": Rule(
        "set_value",
        "Input ValueTensor StartsTensorList*|starts EndsTensorList*|ends StepsTensorList*|steps",
        renamed=_VALUES,
    ),
    "share_data": Rule("assign"),
    "size": Rule("numel", "Input"),
    "index_select": Rule("index_select", "X Index", renamed={"dim": "axis"}),
    "lod_reset": Rule("assign"),
    "meshgrid": Rule("meshgrid", "X*", "Out*"),
    "reshape": Rule("reshape", "X Shape|shape"),
    "reshape2": Rule("reshape", "X ShapeTensor*|Shape|shape"),
    "shape": Rule("shape", "Input"),
    "slice": Rule("slice", f"Input {_BOUNDS}"),
    "strided_slice": Rule(
        "strided_slice", f"Input {_BOUNDS} StridesTensor|StridesTensorList*|strides"
    ),
    "split": Rule("split", "X SectionsTensorList*|sections AxisTensor|axis", "Out*"),
    "squeeze": Rule("squeeze", "X axes"),
    "squeeze2": Rule("squeeze", "X axes"),
    "stack": Rule("stack", "X*", "Y"),
    "tile": Rule("tile", "X RepeatTimes|repeat_times_tensor*|repeat_times"),
    "transpose": Rule("transpose", renamed={"axis": "perm"}),
    "transpose2": Rule("transpose", renamed={"axis": "perm"}),
    "unbind": Rule("unbind", "X", "Out*"),
    "unstack": Rule("unstack", "X", "Y*"),
    "unsqueeze": Rule("unsqueeze", "X axes"),
    "unsqueeze2": Rule("unsqueeze", "X AxesTensor|AxesTensorList*|axes"),
    # Constants
    "assign_value": Rule("assign_value", "", renamed=_VALUES),
    "empty": Rule("empty", "ShapeTensor|ShapeTensorList*|shape"),
    "linspace": Rule("linspace", "Start Stop Num"),
    "fill_constant": Rule(
        "full_with_tensor", "ValueTensor|str_value|value ShapeTensor|ShapeTensorList*|shape"
    ),
    "fill_any_like": Rule("full_like", "X value"),
    "fill_zeros_like": Rule("full_like"),
    "fill_constant_batch_size_like": Rule(
        "full_batch_size_like", "Input", renamed={"str_value": "value"}
    ),
    "one_hot_v2": Rule("one_hot", "X depth_tensor|depth"),
    "range": Rule("arange", "Start End Step"),
    # Control flow
    "while": Rule("while", "Condition", ""),
    "conditional_block": Rule("conditional_block", "Cond", "Out*"),
    "select_input": Rule("select_input", "X* Mask"),
    "increment": Rule("increment", renamed={"step": "value"}),
    "lod_array_length": Rule("array_length"),
    "read_from_array": Rule("array_read", "X I"),
    "write_to_array": Rule("array_write", "Out X I"),
    "tensor_array_to_tensor": Rule("array_to_tensor", "X", "Out OutIndex"),
    # Detection
    "yolo_box": Rule("yolo_box", "X ImgSize", "Boxes Scores"),
    "multiclass_nms": Rule("multiclass_nms", "BBoxes Scores"),
    "multiclass_nms2": Rule("multiclass_nms3", "BBoxes Scores", "Out Index"),
    "multiclass_nms3": Rule("multiclass_nms3", "BBoxes Scores RoisNum", "Out Index NmsRoisNum"),
    "matrix_nms": Rule("matrix_nms", "BBoxes Scores", "Out Index RoisNum"),
    "prior_box": Rule("prior_box", "Input Image", "Boxes Variances"),
    "anchor_generator": Rule("anchor_generator", "Input", "Anchors Variances"),
    "box_coder": Rule("box_coder", "PriorBox PriorBoxVar TargetBox", "OutputBox"),
    "box_clip": Rule("box_clip", "Input ImInfo", "Output"),
    "generate_proposals": Rule(
        "generate_proposals", "Scores BboxDeltas ImInfo Anchors Variances", _PROPOSALS, _TOP_N
    ),
    "generate_proposals_v2": Rule(
        "generate_proposals", "Scores BboxDeltas ImShape Anchors Variances", _PROPOSALS, _TOP_N
    ),
    "collect_fpn_proposals": Rule(
        "collect_fpn_proposals",
        "MultiLevelRois* MultiLevelScores* MultiLevelRoIsNum*",
        "FpnRois RoisNum",
        _TOP_N,
    ),
    "distribute_fpn_proposals": Rule(
        "distribute_fpn_proposals",
        "FpnRois RoisNum",
        "MultiFpnRois* MultiLevelRoIsNum* RestoreIndex",
    ),
    "roi_align": Rule("roi_align", "X ROIs RoisNum"),
    # Quantisation
    **{
        name: Rule(name, "X InScale", "Out OutScale")
        for name in (
            "fake_quantize_dequantize_moving_average_abs_max",
            "fake_quantize_moving_average_abs_max",
            "fake_quantize_range_abs_max",
        )
    },
    **{
        name: Rule(name, "X", "Out OutScale")
        for name in (
            "fake_quantize_abs_max",
            "fake_quantize_dequantize_abs_max",
            "fake_channel_wise_quantize_abs_max",
            "fake_channel_wise_quantize_dequantize_abs_max",
        )
    },
    "fake_dequantize_max_abs": Rule("fake_dequantize_max_abs", "X Scale"),
    "fake_channel_wise_dequantize_max_abs": Rule(
        "fake_channel_wise_dequantize_max_abs", "X Scales*"
    ),
    "moving_average_abs_max_scale": Rule("moving_average_abs_max_scale"),
    "quantize_linear": Rule("quantize_linear", "X Scale ZeroPoint", "Y"),
    "dequantize_linear": Rule("dequantize_linear", "X Scale ZeroPoint", "Y"),
}

Slots = dict[str, list[str]]


def translate(op_type: str, inputs: Slots, outputs: Slots, attrs: dict[str, Any]) -> Op:
    rule = RULES.get(op_type)
    if rule is None:
        # Marked, because a Paddle 3 operator of the same name may order its operands differently.
        read = [[Ref(name) for name in names] for names in inputs.values()]
        return Op(f"legacy:{op_type}", read, list(outputs.values()))

    operands = [_operand(choices, outputs | inputs, attrs) for choices in rule.operands.split()]
    results: list[str | list[str] | None] = [
        outputs.get(slot[:-1], [])
        if slot.endswith("*")
        else next(iter(outputs.get(slot, [])), None)
        for slot in rule.outputs.split()
    ]
    for old, new in rule.renamed.items():
        if (value := attrs.pop(old, [])) not in ([], ""):
            attrs[new] = value
    if "dtype" in attrs:
        attrs["dtype"] = DTYPES[attrs["dtype"]] if attrs["dtype"] >= 0 else None
    if "Bias" in inputs and "conv" in op_type:
        attrs["fused_bias"] = True  # only oneDNN-optimised programs have it; refused later
    return Op(rule.type, operands, results, attrs)


def _operand(choices: str, slots: Slots, attrs: dict[str, Any]) -> Any:
    present: list[Any] = []
    for choice in choices.split("|"):
        name = choice.rstrip("*")
        if name in slots:
            refs = [Ref(var) for var in slots[name]]
            present.append(refs if choice.endswith("*") else refs[0])
        elif (value := attrs.pop(name, "")) != "":
            present.append(value)
    return present[0] if present else None
