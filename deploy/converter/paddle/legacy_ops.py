"""Paddle 1.x and 2.x operators, restated under the names and operand order of Paddle 3."""

from dataclasses import dataclass, field
from typing import Any

from deploy.converter.paddle.program import DTYPES, Op, Ref


@dataclass(frozen=True)
class Translation:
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

RULES: dict[str, Translation] = {
    **{name: Translation(name) for name in _SAME_UNARY.split()},
    **{name: Translation(name, "X Y") for name in _SAME_BINARY.split()},
    **{f"elementwise_{old}": Translation(new, "X Y") for old, new in _ELEMENTWISE.items()},
    **{
        f"reduce_{name}": Translation(name, _REDUCED, renamed={"keep_dim": "keepdim"})
        for name in ("sum", "mean", "max", "min", "prod", "amax", "amin", "any", "all")
    },
    **{
        name: Translation(name, "Input Filter", "Output") for name in ("conv2d", "depthwise_conv2d")
    },
    **{
        name: Translation(name, "Input Filter output_size", "Output")
        for name in ("conv2d_transpose", "depthwise_conv2d_transpose")
    },
    **{
        name: Translation(name.removesuffix("_v2"), _INTERP, renamed=_LAYOUT)
        for name in _INTERPOLATIONS.split()
    },
    **{f"{name}_v2": Translation(name) for name in ("isnan", "isinf", "isfinite")},
    # Layers
    "affine_grid": Translation("affine_grid", "Theta OutputShape|output_shape", "Output"),
    "fold": Translation("fold", outputs="Y"),
    "unfold": Translation("unfold", outputs="Y"),
    "lookup_table_v2": Translation("embedding", "Ids W"),
    "pool3d": Translation("pool3d", "X ksize"),
    "unpool": Translation("unpool", "X Indices output_size", renamed={"paddings": "padding"}),
    "affine_channel": Translation("affine_channel", "X Scale Bias", renamed=_LAYOUT),
    "batch_norm": Translation("batch_norm", _NORM, "Y", _LAYOUT),
    "sync_batch_norm": Translation("batch_norm", _NORM, "Y", _LAYOUT),
    "group_norm": Translation("group_norm", "X Scale Bias", "Y", _LAYOUT),
    "instance_norm": Translation("instance_norm", "X Scale Bias", "Y"),
    "layer_norm": Translation("layer_norm", "X Scale Bias", "Y"),
    "norm": Translation("norm"),
    "deformable_conv": Translation("deformable_conv", "Input Offset Filter Mask", "Output"),
    "deformable_conv_v1": Translation("deformable_conv", "Input Offset Filter", "Output"),
    "dropout": Translation(
        "dropout", "X Seed dropout_prob", renamed={"dropout_implementation": "mode"}
    ),
    "grid_sampler": Translation("grid_sample", "X Grid", "Output"),
    "pool2d": Translation("pool2d", "X ksize"),
    "max_pool2d_with_index": Translation(
        "max_pool2d_with_index", outputs="Out Mask", renamed={"ksize": "kernel_size"}
    ),
    "pad": Translation("pad", "X pad_value"),
    "pad2d": Translation("pad2d", "X Paddings|paddings"),
    "pad3d": Translation("pad3d", "X Paddings|paddings", renamed={"value": "pad_value"}),
    # Activations
    "brelu": Translation("hardtanh"),
    "hard_shrink": Translation("hardshrink"),
    "softshrink": Translation("softshrink", renamed={"lambda": "threshold"}),
    "swiglu": Translation("swiglu", "x y", "out"),
    "hard_sigmoid": Translation("hardsigmoid"),
    "hard_swish": Translation("hardswish"),
    "leaky_relu": Translation("leaky_relu", renamed={"alpha": "negative_slope"}),
    "prelu": Translation("prelu", "X Alpha"),
    # Arithmetic
    "arg_max": Translation("argmax", "X axis"),
    "arg_min": Translation("argmin", "X axis"),
    "argsort": Translation("argsort", "X", "Out Indices"),
    "cumsum": Translation("cumsum", "X axis"),
    "einsum": Translation("einsum", "Operands*"),
    "frobenius_norm": Translation("frobenius_norm", "X dim"),
    "cast": Translation("cast", renamed={"out_dtype": "dtype"}),
    "clip": Translation("clip", "X Min|min Max|max"),
    "matmul": Translation(
        "matmul", "X Y", renamed={"transpose_X": "transpose_x", "transpose_Y": "transpose_y"}
    ),
    "matmul_v2": Translation(
        "matmul", "X Y", renamed={"trans_x": "transpose_x", "trans_y": "transpose_y"}
    ),
    "mean": Translation("mean"),
    "pow": Translation("pow", "X FactorTensor|factor"),
    "scale": Translation("scale", "X ScaleTensor|scale"),
    "sum": Translation("add_n", "X*"),
    "top_k": Translation("topk", "X K|k", "Out Indices"),
    "top_k_v2": Translation("topk", "X K|k", "Out Indices"),
    "where": Translation("where", "Condition X Y"),
    "atan2": Translation("atan2", "X1 X2"),
    "copysign": Translation("copysign", "x y", "out"),
    "isclose": Translation("isclose", "Input Other Rtol|rtol Atol|atol"),
    "lerp": Translation("lerp", "X Y Weight"),
    # Matrices
    "addmm": Translation("addmm", "Input X Y", renamed={"Alpha": "alpha", "Beta": "beta"}),
    "cross": Translation("cross", "X Y", renamed={"dim": "axis"}),
    "diag_v2": Translation("diag"),
    "diagonal": Translation("diagonal", "Input"),
    "eye": Translation("eye", "num_rows num_columns"),
    "mv": Translation("mv", "X Vec"),
    "trace": Translation("trace", "Input"),
    # Scattering
    "index_add": Translation("index_add", "X Index AddValue"),
    "index_put": Translation("index_put", "x indices* value", "out"),
    "masked_fill": Translation("masked_fill", "x mask value", "out"),
    "put_along_axis": Translation(
        "put_along_axis",
        "Input Index Value",
        "Result",
        {"Axis": "axis", "Reduce": "reduce", "Include_self": "include_self"},
    ),
    "scatter": Translation("scatter", "X Ids Updates"),
    "scatter_nd_add": Translation("scatter_nd_add", "X Index Updates"),
    # Shapes
    "crop_tensor": Translation("crop", "X ShapeTensor*|Shape|shape OffsetsTensor*|Offsets|offsets"),
    "index_sample": Translation("index_sample", "X Index"),
    "searchsorted": Translation("searchsorted", "SortedSequence Values"),
    "broadcast_tensors": Translation("broadcast_tensors", "X*", "Out*"),
    "concat": Translation("concat", "X* AxisTensor|axis"),
    "expand": Translation("tile", "X ExpandTimes|expand_times_tensor*|expand_times"),
    "expand_v2": Translation("expand", "X Shape|expand_shapes_tensor*|shape"),
    "expand_as_v2": Translation("expand_as", "X Y"),
    "flatten": Translation("flatten_to_matrix"),
    "flatten2": Translation("flatten_to_matrix"),
    "flatten_contiguous_range": Translation("flatten"),
    "gather": Translation("gather", "X Index Axis|axis"),
    "gather_nd": Translation("gather_nd", "X Index"),
    "masked_select": Translation("masked_select", "X Mask", "Y"),
    "take_along_axis": Translation("take_along_axis", "Input Index", "Result", {"Axis": "axis"}),
    "where_index": Translation("nonzero", "Condition"),
    "repeat_interleave": Translation(
        "repeat_interleave", "X RepeatsTensor|Repeats", renamed={"dim": "axis"}
    ),
    "tril_triu": Translation("tril"),
    "roll": Translation("roll", "X ShiftsTensor|shifts"),
    "set_value": Translation(
        "set_value",
        "Input ValueTensor StartsTensorList*|starts EndsTensorList*|ends StepsTensorList*|steps",
        renamed=_VALUES,
    ),
    "share_data": Translation("assign"),
    "size": Translation("numel", "Input"),
    "index_select": Translation("index_select", "X Index", renamed={"dim": "axis"}),
    "lod_reset": Translation("assign"),
    "meshgrid": Translation("meshgrid", "X*", "Out*"),
    "reshape": Translation("reshape", "X Shape|shape"),
    "reshape2": Translation("reshape", "X ShapeTensor*|Shape|shape"),
    "shape": Translation("shape", "Input"),
    "slice": Translation("slice", f"Input {_BOUNDS}"),
    "strided_slice": Translation(
        "strided_slice", f"Input {_BOUNDS} StridesTensor|StridesTensorList*|strides"
    ),
    "split": Translation("split", "X SectionsTensorList*|sections AxisTensor|axis", "Out*"),
    "squeeze": Translation("squeeze", "X axes"),
    "squeeze2": Translation("squeeze", "X axes"),
    "stack": Translation("stack", "X*", "Y"),
    "tile": Translation("tile", "X RepeatTimes|repeat_times_tensor*|repeat_times"),
    "transpose": Translation("transpose", renamed={"axis": "perm"}),
    "transpose2": Translation("transpose", renamed={"axis": "perm"}),
    "unbind": Translation("unbind", "X", "Out*"),
    "unstack": Translation("unstack", "X", "Y*"),
    "unsqueeze": Translation("unsqueeze", "X axes"),
    "unsqueeze2": Translation("unsqueeze", "X AxesTensor|AxesTensorList*|axes"),
    # Constants
    "assign_value": Translation("assign_value", "", renamed=_VALUES),
    "empty": Translation("empty", "ShapeTensor|ShapeTensorList*|shape"),
    "linspace": Translation("linspace", "Start Stop Num"),
    "fill_constant": Translation(
        "full_with_tensor", "ValueTensor|str_value|value ShapeTensor|ShapeTensorList*|shape"
    ),
    "fill_any_like": Translation("full_like", "X value"),
    "fill_zeros_like": Translation("full_like"),
    "fill_constant_batch_size_like": Translation(
        "full_batch_size_like", "Input", renamed={"str_value": "value"}
    ),
    "one_hot_v2": Translation("one_hot", "X depth_tensor|depth"),
    "range": Translation("arange", "Start End Step"),
    # Control flow
    "while": Translation("while", "Condition", ""),
    "conditional_block": Translation("conditional_block", "Cond", "Out*"),
    "select_input": Translation("select_input", "X* Mask"),
    "increment": Translation("increment", renamed={"step": "value"}),
    "lod_array_length": Translation("array_length"),
    "read_from_array": Translation("array_read", "X I"),
    "write_to_array": Translation("array_write", "Out X I"),
    "tensor_array_to_tensor": Translation("array_to_tensor", "X", "Out OutIndex"),
    # Detection
    "yolo_box": Translation("yolo_box", "X ImgSize", "Boxes Scores"),
    "multiclass_nms": Translation("multiclass_nms", "BBoxes Scores"),
    "multiclass_nms2": Translation("multiclass_nms3", "BBoxes Scores", "Out Index"),
    "multiclass_nms3": Translation(
        "multiclass_nms3", "BBoxes Scores RoisNum", "Out Index NmsRoisNum"
    ),
    "matrix_nms": Translation("matrix_nms", "BBoxes Scores", "Out Index RoisNum"),
    "prior_box": Translation("prior_box", "Input Image", "Boxes Variances"),
    "anchor_generator": Translation("anchor_generator", "Input", "Anchors Variances"),
    "box_coder": Translation("box_coder", "PriorBox PriorBoxVar TargetBox", "OutputBox"),
    "box_clip": Translation("box_clip", "Input ImInfo", "Output"),
    "generate_proposals": Translation(
        "generate_proposals", "Scores BboxDeltas ImInfo Anchors Variances", _PROPOSALS, _TOP_N
    ),
    "generate_proposals_v2": Translation(
        "generate_proposals", "Scores BboxDeltas ImShape Anchors Variances", _PROPOSALS, _TOP_N
    ),
    "collect_fpn_proposals": Translation(
        "collect_fpn_proposals",
        "MultiLevelRois* MultiLevelScores* MultiLevelRoIsNum*",
        "FpnRois RoisNum",
        _TOP_N,
    ),
    "distribute_fpn_proposals": Translation(
        "distribute_fpn_proposals",
        "FpnRois RoisNum",
        "MultiFpnRois* MultiLevelRoIsNum* RestoreIndex",
    ),
    "roi_align": Translation("roi_align", "X ROIs RoisNum"),
    # Quantisation
    **{
        name: Translation(name, "X InScale", "Out OutScale")
        for name in (
            "fake_quantize_dequantize_moving_average_abs_max",
            "fake_quantize_moving_average_abs_max",
            "fake_quantize_range_abs_max",
        )
    },
    **{
        name: Translation(name, "X", "Out OutScale")
        for name in (
            "fake_quantize_abs_max",
            "fake_quantize_dequantize_abs_max",
            "fake_channel_wise_quantize_abs_max",
            "fake_channel_wise_quantize_dequantize_abs_max",
        )
    },
    "fake_dequantize_max_abs": Translation("fake_dequantize_max_abs", "X Scale"),
    "fake_channel_wise_dequantize_max_abs": Translation(
        "fake_channel_wise_dequantize_max_abs", "X Scales*"
    ),
    "moving_average_abs_max_scale": Translation("moving_average_abs_max_scale"),
    "quantize_linear": Translation("quantize_linear", "X Scale ZeroPoint", "Y"),
    "dequantize_linear": Translation("dequantize_linear", "X Scale ZeroPoint", "Y"),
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
