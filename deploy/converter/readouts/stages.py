"""Cut a graph into stages: networks for the device, and the rest for the host."""

from collections import defaultdict
from enum import IntEnum
from typing import NamedTuple

from deploy.card import Nms, Restorable, Stage, Subgraph
from deploy.converter.graph.builder import Composite, Graph, Node, Tensor, ancestors

_Unit = Node | Composite

_RESTORABLE_OPS = (
    "resize",
    "resize_nearest",
    "range",
    "pad_to",
    "pool",
    "adaptive_pool",
    "hard_sigmoid",
    "hard_swish",
    "normalize_l2",
    "deformable_conv",
    "roi_align",
    "grid_sample",
)
_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "deformable_conv")
# These treat each proposal by itself, so padding the proposals changes no result.
_ROW_WISE = (
    "Add", "Mul", "Relu", "LeakyRelu", "Reshape", "AveragePool", "GlobalAveragePool", "MaxPool",
    "InstanceNormalization",
)  # fmt: skip
_PROPOSALS_AT_ONCE = 250
_OBJECTS_AT_ONCE = 4  # a mask head costs much for each, and few pass a threshold


class _StageKind(IntEnum):
    DEVICE, HOST, NMS = range(3)


class _Slot(NamedTuple):
    """A place for a stage. Stages come in rounds, each of which has the kinds in their order."""

    round: int
    kind: _StageKind

    def first_from_here(self, kind: _StageKind) -> "_Slot":
        return _Slot(self.round + (kind < self.kind), kind)


_NETWORK, _FIRST_HEAD = _Slot(0, _StageKind.DEVICE), _Slot(1, _StageKind.DEVICE)


def restorable_in(g: Graph) -> list[Restorable]:
    return [
        Restorable(op=x.op, inputs=_names(x.inputs), output=x.outputs[0].name, attrs=x.attrs)
        for x in g.composites
        if x.op in _RESTORABLE_OPS
    ]


def whole_network(g: Graph, targets: list[Tensor]) -> list[Stage]:
    read = {x for node in ancestors(targets, lambda x: x.producer) for x in node.inputs}
    inputs = [x.name for x in g.inputs if x in read or x in targets]
    return [Subgraph(kind="device", inputs=inputs, outputs=_names(targets))]


def cut_if_possible(g: Graph, targets: list[Tensor]) -> list[Stage]:
    """A graph that is only viewed does not show its weights, or all its shapes."""
    is_viewed = any(
        x.producer is None and x.value is None and x not in g.inputs
        for node in g.nodes()
        for x in node.inputs
    )
    stages = [] if is_viewed else cut_detector(g, targets)
    return stages if stages and stages[0].kind == "device" else whole_network(g, targets)


def cut_detector(g: Graph, targets: list[Tensor]) -> list[Stage]:
    """The device gets the layers with weights and all before them. Boxes stay in f32."""
    whole = {
        x: part
        for part in g.composites
        if part.op in (*_RESTORABLE_OPS, "nms")
        for x in part.outputs
    }

    def source(tensor: Tensor) -> _Unit | None:
        return whole.get(tensor) or tensor.producer

    # What does not depend on an input, such as dequantised weights, belongs to no stage.
    computed, sized = set(g.inputs), set(g.inputs)
    units: list[_Unit] = []
    for unit in ancestors(targets, source):
        if fed := [x for x in unit.inputs if x in computed]:
            units.append(unit)
            computed.update(unit.outputs)
            sized.update(x for x in unit.outputs if x.is_sized and sized.issuperset(fed))

    def is_layer(unit: _Unit) -> bool:
        # At one size, what is computed from sizes alone is a constant.
        varies = {x in computed and not x.is_from_sizes for x in unit.inputs}
        return unit.op in _LAYERS and len(varies) == 2

    ends = [unit.outputs[0] for unit in units if is_layer(unit) and unit.outputs[0] in sized]
    network = set(ancestors(ends, source))

    slot_of: dict[Tensor, _Slot] = {}
    members: dict[_Slot, list[_Unit]] = defaultdict(list)
    for unit in units:
        earlier = [slot_of.get(x, _NETWORK) for x in unit.inputs if x in computed]
        # The host gets a feature map's shape, and not the map to read it from.
        is_shape = unit.op == "Shape" and earlier == [_NETWORK]
        is_early = unit in network or is_shape
        slot = _NETWORK if is_early else _slot_after(earlier, unit, is_layer(unit))
        members[slot].append(unit)
        slot_of |= dict.fromkeys(unit.outputs, slot)

    inputs = {
        slot: [x for unit in group for x in unit.inputs if x in computed and slot_of.get(x) != slot]
        for slot, group in members.items()
    }
    wanted = {*targets, *(x for tensors in inputs.values() for x in tensors)}
    nms = [slot for slot in members if slot.kind == _StageKind.NMS]
    return [
        _stage(slot, members[slot], inputs[slot], wanted, any(each < slot for each in nms))
        for slot in sorted(members)
    ]


def _slot_after(earlier: list[_Slot], unit: _Unit, is_layer: bool) -> _Slot:
    """The first slot of the unit's kind in which all its inputs are ready."""
    if unit.op == "nms":
        return max(earlier).first_from_here(_StageKind.NMS)
    follows_head = all(slot != _NETWORK and slot.kind == _StageKind.DEVICE for slot in earlier)
    if _keeps_rows(unit) and (is_layer or (follows_head and unit.op in _ROW_WISE)):
        return max(_FIRST_HEAD, *earlier).first_from_here(_StageKind.DEVICE)
    return max(earlier).first_from_here(_StageKind.HOST)


def _keeps_rows(unit: _Unit) -> bool:
    ends = unit.inputs[0], unit.outputs[0]
    is_by_row = all(x.rank > 1 and x.shape[0] is None and None not in x.shape[1:] for x in ends)
    is_by_row = is_by_row and not ends[0].is_sized
    return is_by_row and (unit.op != "Reshape" or ends[0].row_size == ends[1].row_size)


def _stage(
    slot: _Slot,
    units: list[_Unit],
    inputs: list[Tensor],
    wanted: set[Tensor],
    follows_nms: bool,
) -> Stage:
    if slot.kind == _StageKind.NMS:
        (nms,) = units
        given = nms.outputs[:2] + [index for index in nms.outputs[2:] if index in wanted]
        return Nms(inputs=_names(nms.inputs), outputs=_names(given), **nms.attrs)
    outputs = _names([x for unit in units for x in unit.outputs if x in wanted])
    if slot.kind == _StageKind.HOST:
        return Subgraph(kind="host", inputs=_names(inputs), outputs=outputs)
    rows = None if slot == _NETWORK else _OBJECTS_AT_ONCE if follows_nms else _PROPOSALS_AT_ONCE
    return Subgraph(kind="device", inputs=_names(inputs), outputs=outputs, rows=rows)


def _names(tensors: list[Tensor]) -> list[str]:
    return list(dict.fromkeys(x.name for x in tensors))
