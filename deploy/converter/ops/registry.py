"""The table of lowerings. A lowering is one function, and its signature is its schema."""

import inspect
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.ops.attributes import Ignored, refuse_unread
from deploy.errors import ModelError, unsupported
from deploy.support.wording import counted

Lowering = Callable[..., Any]
Sizes = list[int | Tensor]  # a shape, some of whose sides may depend on the data
F = TypeVar("F", bound=Lowering)

LOWERINGS: dict[str, Lowering] = {}
# What a damaged program's operands and attributes can make a lowering raise.
MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


def lowers(*names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        for name in names:
            if name in LOWERINGS:
                raise ValueError(f"{name} is lowered twice")
            LOWERINGS[name] = function
        return function

    return register


def list_operators(counts: Counter[str]) -> str:
    return ", ".join(f"{name} ×{count}" for name, count in sorted(counts.items()))


def call(
    lowering: Lowering, g: Graph, operands: list[Any], attrs: dict[str, Any], ignored: Ignored
) -> Any:
    positional, named = bind(lowering, g, operands, attrs, ignored)
    return lowering(g, *positional, **named)


def bind(
    lowering: Lowering, g: Graph, operands: list[Any], attrs: dict[str, Any], ignored: Ignored
) -> tuple[list[Any], dict[str, Any]]:
    """A lowering's arguments, each in the form that its annotation asks for."""
    parameters = _parameters(lowering)
    if parameters[0].kind is parameters[0].VAR_POSITIONAL:
        named = {p.name: attrs[p.name] for p in parameters if p.name in attrs}
        refuse_unread({k: v for k, v in attrs.items() if k not in named}, ignored)
        return operands, named
    positional = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    if any(operand is not None for operand in operands[len(positional) :]):
        raise unsupported(f"more than {counted(len(positional), 'operand')}")
    given = attrs | {k: v for k, v in zip(positional, operands, strict=False) if v is not None}

    arguments = {}
    for parameter in parameters:
        if (value := given.pop(parameter.name, None)) is not None:
            arguments[parameter.name] = _FORMS.get(parameter.annotation, _as_is)(g, value)
        elif parameter.default is parameter.empty:
            raise ModelError(f"it lacks its {parameter.name}")
    refuse_unread(given, ignored)
    return [], arguments


@cache
def _parameters(lowering: Lowering) -> list[inspect.Parameter]:
    """Without the graph, which comes first."""
    return list(inspect.signature(lowering).parameters.values())[1:]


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
