"""Cut a graph into stages: static networks for the device, and the rest for the host."""

from collections import defaultdict
from typing import get_args

from deploy.card import Native, Nms, Stage, Subgraph
from deploy.converter.graph import Graph, ancestors
from deploy.converter.tensor import Composite, Node, Tensor

Unit = Node | Composite

NATIVE_OPS = get_args(Native.model_fields["op"].annotation)
# Stages come in rounds of these three, and a unit joins the first that follows its inputs.
_DEVICE, _HOST, _NMS = range(3)
_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "deformable_conv")
# These treat each proposal by itself, so padding the proposals changes no result.
_ROW_WISE = (
    "Add", "Mul", "Relu", "LeakyRelu", "Reshape", "AveragePool", "GlobalAveragePool", "MaxPool",
    "InstanceNormalization",
)  # fmt: skip
_PROPOSALS_AT_ONCE = 250


def natives_of(g: Graph) -> list[Native]:
    return [
        Native(
            op=part.op,  # type: ignore[arg-type]
            inputs=_names(part.inputs),
            output=part.outputs[0].name,
            attrs=part.attrs,
        )
        for part in g.composites
        if part.op in NATIVE_OPS
    ]


def whole_network(g: Graph, targets: list[Tensor]) -> list[Stage]:
    read = {x for node in ancestors(targets, lambda x: x.producer) for x in node.inputs}
    inputs = [x.name for x in g.inputs if x in read or x in targets]
    return [Subgraph(kind="device", inputs=inputs, outputs=_names(targets))]


def cut_detector(g: Graph, targets: list[Tensor]) -> list[Stage]:
    """The device gets the layers with weights and all before them. Boxes stay in f32."""
    whole = {
        x: part for part in g.composites if part.op in (*NATIVE_OPS, "nms") for x in part.outputs
    }

    def source(tensor: Tensor) -> Unit | None:
        return whole.get(tensor) or tensor.producer

    # What does not depend on an input, such as dequantised weights, belongs to no stage.
    computed, settled = set(g.inputs), set(g.inputs)
    units: list[Unit] = []
    for unit in ancestors(targets, source):
        if fed := [x for x in unit.inputs if x in computed]:
            units.append(unit)
            computed.update(unit.outputs)
            settled.update(x for x in unit.outputs if x.is_static and settled.issuperset(fed))

    def is_layer(unit: Unit) -> bool:
        return unit.op in _LAYERS and not computed.issuperset(unit.inputs)

    ends = [unit.outputs[0] for unit in units if is_layer(unit) and unit.outputs[0] in settled]
    network = set(ancestors(ends, source))

    stage_of: dict[Tensor, int] = {}
    members: dict[int, list[Unit]] = defaultdict(list)
    for unit in units:
        earlier = [stage_of.get(x, 0) for x in unit.inputs if x in computed]
        follows_head = all(stage > 0 and stage % 3 == _DEVICE for stage in earlier)
        if unit in network:
            stage = 0
        elif unit.op == "nms":
            stage = _next(max(earlier), _NMS)
        elif _keeps_rows(unit) and (is_layer(unit) or (follows_head and unit.op in _ROW_WISE)):
            stage = _next(max(1, *earlier), _DEVICE)
        else:
            stage = _next(max(earlier), _HOST)
        members[stage].append(unit)
        stage_of |= dict.fromkeys(unit.outputs, stage)

    inputs = {
        stage: [
            x for unit in group for x in unit.inputs if x in computed and stage_of.get(x) != stage
        ]
        for stage, group in members.items()
    }
    wanted = {*targets, *(x for tensors in inputs.values() for x in tensors)}
    return [_stage(stage, members[stage], inputs[stage], wanted) for stage in sorted(members)]


def _next(stage: int, kind: int) -> int:
    return stage + (kind - stage) % 3


def _keeps_rows(unit: Unit) -> bool:
    ends = unit.inputs[0], unit.outputs[0]
    is_by_row = all(x.rank > 1 and x.shape[0] is None and None not in x.shape[1:] for x in ends)
    return is_by_row and (unit.op != "Reshape" or ends[0].row_size == ends[1].row_size)


def _stage(stage: int, units: list[Unit], inputs: list[Tensor], wanted: set[Tensor]) -> Stage:
    if stage % 3 == _NMS:
        (nms,) = units
        return Nms(inputs=_names(nms.inputs), outputs=_names(nms.outputs), **nms.attrs)
    outputs = _names([x for unit in units for x in unit.outputs if x in wanted])
    if stage % 3 == _HOST:
        return Subgraph(kind="host", inputs=_names(inputs), outputs=outputs)
    rows = _PROPOSALS_AT_ONCE if stage else None
    return Subgraph(kind="device", inputs=_names(inputs), outputs=outputs, rows=rows)


def _names(tensors: list[Tensor]) -> list[str]:
    return list(dict.fromkeys(x.name for x in tensors))
