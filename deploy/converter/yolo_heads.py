"""Find the YOLO heads behind an NMS, whatever the model is called."""

from deploy.card import Role, YoloHead
from deploy.converter.graph import Graph
from deploy.converter.tensor import Composite, Tensor


def start_at_heads(g: Graph, nms: Composite, roles: dict[str, Role]) -> None:
    """If NMS reads nothing but yolo_box, the host can decode just the cells that pass."""
    boxes, scores = nms.inputs
    by_boxes = {part.outputs[0]: part for part in g.composites if part.op == "yolo_box"}
    heads = [by_boxes.get(part) for part in _parts(boxes, 1)]
    if class_last := _transposed(scores):
        head_scores: list[Tensor | None] = list(_parts(class_last, 1))
    else:
        head_scores = [_transposed(part) for part in _parts(scores, 2)]
    if [head and head.outputs[1] for head in heads] != head_scores:
        return
    found = [head for head in heads if head and _is_picture_size(head.inputs[1], roles)]
    if len(found) == len(heads):
        nms.inputs = [head.inputs[0] for head in found]
        nms.attrs["heads"] = [YoloHead(tensor=h.inputs[0].name, **h.attrs) for h in found]


def _parts(tensor: Tensor, axis: int) -> list[Tensor]:
    node = tensor.made_by("Concat")
    return node.inputs if node and node.attrs["axis"] == axis else [tensor]


def _transposed(tensor: Tensor) -> Tensor | None:
    node = tensor.made_by("Transpose")
    return node.inputs[0] if node and node.attrs["perm"] == [0, 2, 1] else None


def _is_picture_size(size: Tensor, roles: dict[str, Role]) -> bool:
    while cast := size.made_by("Cast"):
        size = cast.inputs[0]
    if quotient := size.made_by("Div"):
        return [roles.get(x.name) for x in quotient.inputs] == ["resized_size", "scale"]
    return roles.get(size.name) == "picture_size"
