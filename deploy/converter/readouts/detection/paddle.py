"""Find where the decoding of one of Paddle's detectors starts, and what it gives."""

from collections import Counter
from typing import Literal

import numpy as np

from deploy.card import Column, Role, Suppression, Table, YoloHead
from deploy.card.readouts import DetectionReadout, MaskStep, Pasting
from deploy.converter.graph.builder import Composite, Graph, Tensor, ancestors
from deploy.converter.graph.shapes import describe
from deploy.converter.readouts.base import Context, Reading
from deploy.converter.readouts.stages import cut_if_possible
from deploy.errors import ConfigError, ModelError
from deploy.geometry.detector_outputs import WIDTH

ROWS, COUNTS = "deploy.rows", "deploy.counts"  # of an NMS that the file lacks
# PaddleDetection's settings for its anchor-free detectors, and for its rotated ones.
_USUAL_SUPPRESSION = Suppression(
    score_threshold=0.01, nms_threshold=0.6, nms_top_k=1000, keep_top_k=100
)
_ROTATED_SUPPRESSION = Suppression(
    score_threshold=0.1, nms_threshold=0.1, nms_top_k=2000, keep_top_k=-1
)


def _start_at_heads(g: Graph, nms: Composite, roles: dict[str, Role]) -> None:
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


def has_nms(g: Graph) -> bool:
    return any(part.op == "nms" for part in g.composites)


def has_paddle_outputs(g: Graph, context: Context, batch: int) -> bool:
    """Whether an ONNX file ends as Paddle's detectors do."""
    is_told_sizes = len(context.roles) > 1
    return any(is_told_sizes or not x.is_sized for x in _tables(g)) or (
        _boxes_and_scores(g, batch) is not None
        and (is_told_sizes or not (context.recipe and context.recipe.is_own))
    )


def _tables(g: Graph) -> list[Tensor]:
    return [
        x
        for x in g.outputs
        if x.is_float and (x.shape[1:] == (WIDTH,) or (x.shape == (None, None) and not x.is_sized))
    ]


def has_levels(g: Graph) -> bool:
    """As PicoDet has without its decoding: scores and distances for each stride."""
    cells = Counter(x.shape[1] if x.rank == 3 else None for x in g.outputs)
    return len(cells) > 1 and None not in cells and set(cells.values()) == {2}


def read_in_order(g: Graph, context: Context, batch: int) -> Reading | None:
    """PP-DocLayoutV3's rows end in their place in the reading order, and V2's in two such keys."""
    widths: dict[object, int] = {(WIDTH + 1,): 1, (WIDTH + 2,): 2}
    if not (rows := next((x for x in g.outputs if x.is_float and x.shape[1:] in widths), None)):
        return None
    if batch > 1 and not rows.is_static:
        raise ModelError("its rows do not say which picture they belong to. Use --batch 1.")
    columns: list[Column] = ["class", "score", "box", "order", "order"]
    columns = columns[: 3 + widths[rows.shape[1:]]]
    table = Table(inputs=[rows.name], outputs=[ROWS, COUNTS], columns=columns)
    frame = frame_of([rows], context.roles, False)
    readout = DetectionReadout(
        tensors=[ROWS, COUNTS],
        boxes_in=frame,
        spans_canvas=_spans_canvas([rows], context.roles),
        keeps_order=True,
    )
    return [*cut_if_possible(g, [rows]), table], readout


def read(g: Graph, context: Context, batch: int) -> tuple[list[Tensor], DetectionReadout]:
    """What a predictor reads. Adds or shortens the graph's NMS composite."""
    roles, recipe = context.roles, context.recipe
    mask_tensors, masks = _masks(g, batch)
    if masks and (columns := _classes_and_scores(g)) and not _tables(g):
        names = [x.name for x in columns]
        return columns + mask_tensors, DetectionReadout(
            tensors=names, values="columns", masks=masks
        )

    rows, nms = _rows_and_nms(g, context, batch)
    targets = [rows]
    if batch > 1:
        counts = [x for x in g.outputs + (nms.outputs if nms else []) if x.shape == (batch,)]
        if not counts:
            raise ModelError("its rows do not say which picture they belong to. Use --batch 1.")
        targets.append(counts[0])

    classes, first_class, background_is_last = None, 0, False
    if nms:
        scores = nms.inputs[1]
        if scores.rank == 3 and scores.shape[0] != batch:
            raise ModelError("its heads are built for another picture size or batch")
        background, count = nms.attrs["suppression"].background_label, scores.shape[1] or 0
        first_class, background_is_last = int(background == 0), background == count - 1 > 0
        classes = count - first_class - background_is_last
    ends = [rows, *(nms.inputs if nms else [])]
    readout = DetectionReadout(
        tensors=[x.name for x in targets],
        classes=classes,
        boxes_in=frame_of(ends, roles, context.has_priors),
        first_class=first_class,
        background_is_last=background_is_last,
        spans_canvas=_spans_canvas(ends, roles),
        expects_centred=bool(recipe and recipe.is_always_padded),
        masks=masks,
    )
    if nms and not _read_by(targets + mask_tensors).intersection(nms.outputs[2:]):
        _start_at_heads(g, nms, roles)
    return targets + mask_tensors, readout


def _rows_and_nms(g: Graph, context: Context, batch: int) -> tuple[Tensor, Composite | None]:
    tables, suppressions = _tables(g), [part for part in g.composites if part.op == "nms"]
    if not (tables or suppressions):
        nms = _added_nms(g, context, batch)
        return nms.outputs[0], nms
    if context.recipe and context.recipe.states_decoding:
        raise ConfigError("nms_threshold has no effect: this model has its own NMS, or needs none")
    if len(suppressions) == 1:
        (nms,) = suppressions
        if not (tables or nms.outputs[0].producer is None):
            raise _raw_outputs(g)
        return (tables or nms.outputs)[0], nms
    # A threshold could not be applied before each of several, so they run as the file has them.
    g.composites = [part for part in g.composites if part.op != "nms"]
    if suppressions and (len(tables) > 1 or batch > 1):
        raise ModelError(
            f"it runs NMS {len(suppressions)} times, which a predictor reads only as one list "
            "of boxes at a batch of 1. deploy.Network gives the raw outputs."
        )
    if not tables:
        raise _raw_outputs(g)
    return tables[0], None


def _masks(g: Graph, batch: int) -> tuple[list[Tensor], Pasting | None]:
    """The tensors that the host pastes masks from, and how."""
    part = next((x for x in g.composites if x.op == "paste"), None)
    if part is None:
        unsized = [x for x in g.outputs if not x.is_sized]
        if any(x.rank == 3 and None in x.shape[1:] for x in unsized) and _tables(g):
            raise ModelError(
                "its masks are not made by a threshold, which a predictor cannot read. "
                "deploy.Network gives the raw outputs."
            )
        return [], None
    if batch > 1:
        raise ModelError("Paddle makes its masks for one picture at a time. Use --batch 1.")
    steps = [
        MaskStep(op=op, y=getattr(y, "name", y), x=getattr(x, "name", x))
        for op, y, x in part.attrs["steps"]
    ]
    return part.inputs, Pasting(maps=part.inputs[0].name, steps=steps, above=part.attrs["above"])


def _classes_and_scores(g: Graph) -> list[Tensor]:
    """As SOLOv2 gives them, with no boxes."""
    columns = sorted((x for x in g.outputs if x.shape == (None,)), key=lambda x: x.is_float)
    return columns if [x.is_float for x in columns] == [False, True] else []


def _raw_outputs(g: Graph) -> ModelError:
    shapes = ", ".join(describe(x.shape) for x in g.outputs)
    return ModelError(
        f"its outputs ({shapes}) are not decoded boxes. If it is PaddleDetection's, export it "
        "there again with its post-processing: without exclude_post_process=True, "
        "export.post_process=False or export.benchmark=True. Otherwise name its layout under "
        "`outputs` in a config of your own, or take the raw outputs from deploy.Network."
    )


def _boxes_and_scores(g: Graph, batch: int) -> list[Tensor] | None:
    """Outputs of boxes [n, m, 4 or 8] and scores [n, classes, m]."""
    for boxes, scores in (g.outputs, g.outputs[::-1]) if len(g.outputs) == 2 else ():
        if scores.rank == 3 and boxes.shape in [(batch, scores.shape[2], n) for n in (4, 8)]:
            return [boxes, scores]
    return None


def _added_nms(g: Graph, context: Context, batch: int) -> Composite:
    """NMS on the host alone."""
    if not (inputs := _boxes_and_scores(g, batch)):
        raise _raw_outputs(g)
    recipe, width = context.recipe, inputs[0].side(2)
    suppression = (
        _ROTATED_SUPPRESSION
        if width == 8
        else (recipe and recipe.suppression) or _USUAL_SUPPRESSION
    )
    if recipe and recipe.nms_threshold is not None:
        suppression = suppression.model_copy(update={"nms_threshold": recipe.nms_threshold})
    rows = Tensor(g, (None, 2 + width), np.dtype("float32"), name=ROWS)
    counts = Tensor(g, (batch,), np.dtype("int32"), name=COUNTS)
    g.composites.append(Composite("nms", inputs, [rows, counts], {"suppression": suppression}))
    return g.composites[-1]


def _read_by(tensors: list[Tensor]) -> set[Tensor]:
    return {x for node in ancestors(tensors, lambda x: x.producer) for x in node.inputs}


def frame_of(
    tensors: list[Tensor], roles: dict[str, Role], has_priors: bool
) -> Literal["picture", "canvas", "fractions"]:
    """Boxes can be in the picture's own pixels only if the graph was told the picture's size."""
    read = {x.name for x in _read_by(tensors)}
    if any(role not in ("pixels", "resized_size") for name, role in roles.items() if name in read):
        return "picture"
    return "fractions" if has_priors and "resized_size" not in map(roles.get, read) else "canvas"


def _spans_canvas(tensors: list[Tensor], roles: dict[str, Role]) -> bool:
    """Whether something read from the pixels is multiplied by a size that the graph is told."""
    sources: dict[str, set[Role]] = {name: {role} for name, role in roles.items()}
    for node in ancestors(tensors, lambda x: x.producer):
        read = [sources.get(x.name, set()) for x in node.inputs]
        has_size = any("pixels" not in x and x & {"resized_size", "picture_size"} for x in read)
        if node.op == "Mul" and has_size and any("pixels" in x for x in read):
            return True
        passed: set[Role] = set() if node.op == "Shape" else set().union(*read)
        sources |= {x.name: passed for x in node.outputs}
    return False
