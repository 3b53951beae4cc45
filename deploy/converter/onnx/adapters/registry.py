"""The table of ONNX operators. As with lowerings, an adapter's signature is its schema."""

from collections import defaultdict
from collections.abc import Callable

from deploy.converter.ops.attributes import ANY, by_operator
from deploy.converter.ops.registry import F, Lowering

# These mean in every opset what they mean in 10.
UNCHANGED = frozenset({
    "Abs", "Acos", "Acosh", "And", "ArgMax", "ArgMin", "Asin", "Asinh", "Atan", "Atanh",
    "AveragePool", "Ceil", "Conv", "ConvTranspose", "Cos", "Cosh", "Elu", "Erf", "Exp", "Floor",
    "GlobalAveragePool", "GlobalMaxPool", "Greater", "HardSigmoid", "InstanceNormalization",
    "IsInf", "IsNaN", "LRN", "LeakyRelu", "Less", "Log", "MatMul", "MaxPool", "Neg",
    "Not", "Or", "Reciprocal", "Relu", "Scatter", "Selu", "Sigmoid", "Sign", "Sin",
    "Sinh", "Softplus", "Softsign", "SpaceToDepth", "Sqrt", "Tan", "Tanh", "ThresholdedRelu",
    "Xor",
})  # fmt: skip

# What other opsets added, at the value that means what opset 10 does anyway.
IGNORED = by_operator(
    {
        "And Or Xor Equal Greater Less": {"broadcast": 0},
        "ArgMax ArgMin": {"select_last_index": 0},
        "BatchNormalization": {"momentum": ANY, "is_test": ANY, "training_mode": 0},
        "Cast CastLike": {"round_mode": ANY},
        "QuantizeLinear DequantizeLinear": {"block_size": 0, "output_dtype": 0, "precision": 0},
        "Dropout": {"is_test": ANY, "seed": ANY},
        "GatherND": {"batch_dims": 0},
        "Range": {"stash_type": 1},
        "Resize": {"extrapolation_value": 0, "exclude_outside": 0, "antialias": 0},
        "SpaceToDepth": {"mode": "DCR"},
    }
)

_ADAPTERS: dict[str, dict[int, Lowering]] = defaultdict(dict)


def adapts(*ops: str, since: int = 1) -> Callable[[F], F]:
    def register(function: F) -> F:
        for op in ops:
            _ADAPTERS[op][since] = function
        return function

    return register


def adapter_for(op: str, opset: int) -> Lowering | None:
    versions = [since for since in _ADAPTERS.get(op, ()) if since <= opset]
    return _ADAPTERS[op][max(versions)] if versions else None


def supported_operators() -> list[str]:
    return sorted(UNCHANGED | set(_ADAPTERS))
