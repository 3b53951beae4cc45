"""Run a Paddle program on the graph builder. Loops are unrolled, and branches become selects."""

from collections import Counter
from typing import Any

from deploy import limits
from deploy.converter.graph import compose
from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.graph.shapes import Shape
from deploy.converter.ops import LOWERINGS
from deploy.converter.ops.attributes import ignored_in_paddle
from deploy.converter.ops.nms import before_polygon_nms
from deploy.converter.ops.registry import MALFORMED, bind, list_operators
from deploy.converter.paddle.program import Block, Op, Program, Ref
from deploy.converter.readouts.detection.masks import Call, Calls, note_pasting
from deploy.errors import ModelError, UnsupportedError, placed, unsupported

CONTROL_FLOW = ("while", "if", "conditional_block", "select_input")


def unsupported_operators(program: Program) -> Counter[str]:
    types = (op.type for op in program.body.pruned().walk())
    missing = (name for name in types if name not in LOWERINGS and name not in CONTROL_FLOW)
    return Counter(name.removeprefix("legacy:") for name in missing)


def check_operators(program: Program) -> None:
    if missing := unsupported_operators(program):
        raise UnsupportedError(
            f"the model uses operators that are not supported: {list_operators(missing)}"
        )


def lower(program: Program, shapes: dict[str, Shape]) -> Graph:
    """Build the graph for inputs of these shapes."""
    check_operators(program)
    g = Graph()
    run = _Interpreter(g)
    run.values |= {name: g.tensor(weight) for name, weight in program.weights.items()}
    for name, declared in program.inputs.items():
        run.values[name] = g.input(name, shapes[name], declared.dtype)

    # Paddle's names are kept where they mean one value, so that `verify` can compare by name.
    body = program.body.pruned()
    writes = Counter(name for op in body.walk() for name in op.writes())
    run.unique_names = {name for op in body.ops for name in op.writes() if writes[name] == 1}

    outputs = list(zip(program.output_names, run.block(body), strict=True))
    for name, result in outputs:
        if isinstance(result, ModelError):
            raise result
        if not isinstance(result, Tensor):
            raise ModelError(f"the output {name} is not a tensor")
        note_pasting(g, result, run.calls)
    for name, result in before_polygon_nms(g, outputs):
        g.output(name, result)
    return g


class _Interpreter:
    """A failure is a value here, raised only if an output needs it.

    Paddle's converted Python is full of placeholders that flow into branches and are never used.
    """

    def __init__(self, g: Graph) -> None:
        self.g = g
        self.values: dict[str, Any] = {}
        self.calls: Calls = {}
        self.unique_names: set[str] = set()
        self.budget = limits.UNROLLED_OPERATORS
        self.open_branches = 0

    def read(self, operand: Any) -> Any:
        if isinstance(operand, Ref):
            return self.values.get(operand.name)
        return [self.read(item) for item in operand] if isinstance(operand, list) else operand

    def block(self, block: Block, arguments: list[Any] | None = None) -> list[Any]:
        self.values.update(zip(block.parameters, arguments or [], strict=False))
        for op in block.ops:
            self.budget -= 1
            if self.budget < 0:
                raise ModelError(
                    f"unrolled, it is past the limit of {limits.UNROLLED_OPERATORS:,} operators"
                )
            if op.type in CONTROL_FLOW:
                self.store(op, self.control(op))
                continue
            try:
                self.store(op, self.ordinary(op))
            except ModelError as failure:
                if op.type == "array_write":
                    raise
                self.values.update(dict.fromkeys(op.writes(), failure))
        return [self.values.get(name) for name in block.results]

    def ordinary(self, op: Op) -> tuple[Any, ...]:
        for name in op.reads():
            if isinstance(self.values.get(name), ModelError):
                raise self.values[name].with_traceback(None)
        if op.type == "array_write" and self.open_branches:
            raise unsupported("writing to a tensor array under a computed condition")
        attrs = {name: self.read(value) for name, value in op.attrs.items()}
        lowering, ignored = LOWERINGS[op.type], ignored_in_paddle(op.type, attrs)
        try:
            positional, named = bind(lowering, self.g, self.read(op.operands), attrs, ignored)
            result = lowering(self.g, *positional, **named)
        except (ModelError, *MALFORMED) as error:
            raise placed(error, f"{op.type} (giving {next(op.writes(), '')})") from error
        self.note(result, Call(op.type, named))
        return result if isinstance(result, tuple) else (result,)

    def note(self, result: Any, call: Call) -> None:
        if isinstance(result, Tensor) and all(result is not x for x in call.arguments.values()):
            self.calls.setdefault(result, call)

    def store(self, op: Op, results: tuple[Any, ...]) -> None:
        unmade = ModelError(f"{op.type}: the model reads an output that only training gives")
        self.values.update(dict.fromkeys(op.writes() if results else [], unmade))
        for names, result in zip(op.outputs, results, strict=False):
            pairs = (
                zip(names, result, strict=False) if isinstance(names, list) else [(names, result)]
            )
            for name, value in pairs:
                if name is not None:
                    self.values[name] = value
                if name in self.unique_names and isinstance(value, Tensor) and not value.name:
                    value.name = name or ""

    def control(self, op: Op) -> tuple[Any, ...]:
        try:
            operands = self.read(op.operands)
            match op.type:
                case "while":
                    return self.loop(op.blocks[0], operands[0], operands[1:])
                case "if":
                    return self.branch(operands[0], *op.blocks)
                case "conditional_block":
                    return self.conditional_block(operands[0], op)
                case _:
                    if_false, if_true = operands[0]
                    return (self.select(operands[1], if_true, if_false),)
        except MALFORMED as error:
            raise placed(error, f"{op.type} is malformed") from error

    def loop(self, body: Block, condition: Any, carried: list[Any]) -> tuple[Any, ...]:
        while (goes_on := _known(condition)) is not False:
            if goes_on is None:
                raise unsupported("a loop whose length depends on the data")
            self.budget -= 1
            if not body.ops:
                raise ModelError("a loop never ends")
            condition, *carried = self.block(body, carried)
        return tuple(carried)

    def branch(self, condition: Any, if_true: Block, if_false: Block) -> tuple[Any, ...]:
        if (taken := _known(condition)) is not None:
            return tuple(self.block(if_true if taken else if_false))
        pairs = zip(self.speculate(if_true), self.speculate(if_false), strict=True)
        return tuple(self.select(condition, a, b) for a, b in pairs)

    def conditional_block(self, condition: Any, op: Op) -> tuple[Any, ...]:
        """The older `if`: one branch, which assigns to the variables around it."""
        if (taken := _known(condition)) is None:
            before = {name: self.values.get(name) for name in op.writes()}
            self.speculate(op.blocks[0])
            for name, old in before.items():
                self.values[name] = self.select(condition, self.values.get(name), old)
        elif taken:
            self.block(op.blocks[0])
        return ()

    def speculate(self, block: Block) -> list[Any]:
        self.open_branches += 1
        results = self.block(block)
        self.open_branches -= 1
        return results

    def select(self, condition: Any, if_true: Any, if_false: Any) -> Any:
        if (taken := _known(condition)) is not None:
            return if_true if taken else if_false
        if if_true is None or if_false is None or if_true is if_false:
            return if_false if if_true is None else if_true
        for value in (if_true, if_false):
            if not isinstance(value, Tensor):
                is_failure = isinstance(value, ModelError)
                return value if is_failure else unsupported("a branch between tensor arrays")
        try:
            chosen = compose.choose(condition, if_true, if_false)
        except ModelError as failure:
            return failure
        self.note(chosen, Call("if", {"if_true": if_true, "if_false": if_false}))
        return chosen


def _known(condition: Any) -> bool | None:
    if isinstance(condition, ModelError):
        raise condition
    return None if condition.value is None else bool(condition.value.all())
