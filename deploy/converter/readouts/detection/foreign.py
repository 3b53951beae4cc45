"""Detectors that were made elsewhere. Their files stay as they are, and the host decodes them."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from deploy.card import Card, Nms, Suppression, Table, YoloHead
from deploy.card.readouts import DetectionReadout, Extras
from deploy.converter.configs.coco import COCO
from deploy.converter.configs.recipe import Recipe
from deploy.converter.graph import serialise
from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.graph.shapes import describe
from deploy.converter.inputs import channels_first, preprocess_of
from deploy.converter.readouts.base import Context, Reading
from deploy.converter.readouts.detection import choice, layouts
from deploy.converter.readouts.detection.layouts import Hints
from deploy.converter.readouts.detection.paddle import COUNTS, ROWS, frame_of
from deploy.converter.readouts.stages import cut_if_possible, whole_network
from deploy.demo import SCENE
from deploy.errors import ConfigError, ModelError
from deploy.geometry.scaling import usual_size
from deploy.support.wording import counted

log = logging.getLogger(__name__)

_NMS_THRESHOLD = 0.45  # Darknet's, YOLOv5's and SSD's
_ULTRALYTICS_NMS_THRESHOLD = 0.7
_SCORE_THRESHOLD = 0.005
_WITHOUT_NMS = "rtdetr_scores", "rfdetr"
_EXTRAS = "deploy.extras"


def _sample_input(g: Graph, context: Context) -> Tensor:
    """The picture's input, at its usual size if that is open."""
    picture = context.picture_in(g)
    if picture.is_static:
        return picture
    assert context.recipe
    steps = preprocess_of(context.recipe, picture)
    first, shape = 2 if steps.layout == "NCHW" else 1, picture.shape
    return replace(picture, shape=(*shape[:first], *usual_size(steps), *shape[first + 2 :]))


def _outputs_on_samples(g: Graph, context: Context, picture: Tensor) -> choice.Runs:
    """A network that drops its faint boxes may give none on one picture, so there are several."""
    from deploy.backend.runtime.inputs import graph_inputs
    from deploy.backend.runtime.reference import run_onnx
    from deploy.media.pictures.decoding import decode

    if any(x.name not in context.roles for x in g.inputs):
        raise ModelError("it cannot be tried on a picture")
    assert context.recipe
    steps = preprocess_of(context.recipe, picture)
    card = Card(batch=picture.dims[0], inputs=context.roles, preprocess=steps, restorable=[])
    noise = [np.random.default_rng(0).integers(0, 256, (n, n, 3), np.uint8) for n in (8, 48)]
    inputs = [graph_inputs(sample, card)[0] for sample in (decode(SCENE), *noise)]
    return run_onnx((context.proto or serialise.to_proto(g)).SerializeToString(), inputs)


def _as_on_samples(x: Tensor, is_viewed: bool, run: Callable[[], choice.Runs]) -> Tensor:
    """An output with the shape that it has there, if the size is open or ONNX could not tell."""
    if x.is_static or not (x.is_sized or (is_viewed and x.rank > 2)):
        return x
    sides = zip(*(each[x.name].shape for each in run()), strict=True)
    return replace(x, shape=tuple(seen[0] if len({*seen}) == 1 else None for seen in sides))


def read(g: Graph, context: Context, batch: int) -> Reading:
    recipe = context.recipe
    assert recipe
    g.composites = [part for part in g.composites if part.op != "nms"]
    picture = _sample_input(g, context)
    run = cache(partial(_outputs_on_samples, g, context, picture))
    outputs = {_as_on_samples(x, context.proto is not None, run): x for x in g.outputs}
    if recipe.outputs == "yolov3":
        return _heads(g, context, picture, outputs, _suppression("yolov3", recipe))
    _, _, height, width = channels_first(picture.shape)
    labels = context.labels or ([] if recipe.preset and recipe.labels == COCO else recipe.labels)
    hints = Hints(batch, (height or 0, width or 0), labels, recipe.keypoints)
    chosen = choice.choose([*outputs], hints, recipe, run)
    if not (recipe.outputs or recipe.declared):
        log.warning("Its outputs fit one layout, and are read as %s.", chosen)
    needs_nms = chosen.layout and chosen.name not in _WITHOUT_NMS
    if recipe.nms_threshold is not None and not (needs_nms or recipe.preset):
        raise ConfigError("nms_threshold has no effect: this model gives its boxes finished")

    targets = [outputs[x] for x in chosen.tensors]
    prototypes = [outputs[chosen.prototypes]] if chosen.prototypes else []
    stages, last = cut_if_possible(g, targets + prototypes), _last_stage(chosen, recipe)
    extras = chosen.extras and Extras(
        tensor=_EXTRAS, values=chosen.extras, prototypes=next((x.name for x in prototypes), None)
    )
    return [*stages, last] if last else stages, DetectionReadout(
        tensors=[ROWS, COUNTS] if last else [x.name for x in targets],
        values="box_first_rows" if chosen.name == "rows" else "rows",
        classes=chosen.classes,
        first_class=chosen.first_class,
        # A graph that is told the picture's size gives the picture's own pixels.
        boxes_in="fractions" if chosen.in_fractions else frame_of(targets, context.roles, False),
        clips=not chosen.name.startswith("rtdetr"),
        keeps_outside=bool(recipe.declared),
        extras=extras,
    )


def _last_stage(chosen: layouts.Reading, recipe: Recipe) -> Nms | Table | None:
    """A predictor reads the two plainest kinds of rows as they are."""
    ends: Any = {
        "inputs": [x.name for x in chosen.tensors],
        "outputs": [ROWS, COUNTS, *[_EXTRAS] * bool(chosen.extras)],
    }
    if chosen.columns:
        is_plain = chosen.name in ("rows", "paddle_rows")
        return None if is_plain else Table(**ends, columns=chosen.columns)
    rule = _suppression(chosen.name, recipe)
    rule = rule.model_copy(update={"background_label": chosen.first_class - 1})
    return Nms(**ends, layout=chosen.layout, suppression=rule)


def _suppression(layout: str, recipe: Recipe) -> Suppression:
    """As each one's maker has it."""
    if recipe.suppression and layout == "picodet":
        return recipe.suppression
    usual = _ULTRALYTICS_NMS_THRESHOLD if recipe.declared else _NMS_THRESHOLD
    return Suppression(
        method="none" if layout in _WITHOUT_NMS else "probiou" if "_obb" in layout else "hard",
        across_classes=layout == "yolox" or None,
        score_threshold=_SCORE_THRESHOLD,
        nms_threshold=usual if recipe.nms_threshold is None else recipe.nms_threshold,
        nms_top_k=-1 if recipe.declared else 1000,
        keep_top_k=recipe.declared.most_objects if recipe.declared else 300,
    )


def _heads(
    g: Graph,
    context: Context,
    picture: Tensor,
    outputs: dict[Tensor, Tensor],
    suppression: Suppression,
) -> Reading:
    """The largest anchors belong to the coarsest grid, in whatever order each is given.

    `outputs` has the graph's own, by what each is for this picture.
    """
    assert context.recipe
    anchors = sorted(context.recipe.anchors, key=lambda sides: sum(sides) / len(sides))
    maps = [x for x in outputs if x.rank == 4 and x.is_static]
    shapes = ", ".join(describe(x.shape) for x in outputs)
    if len(anchors) != len(maps) or not maps:
        raise ConfigError(
            f"`anchors` needs one list for each head of [1, channels, height, width]. It has "
            f"{len(anchors)}, and the outputs are {shapes}."
        )
    _, _, height, width = channels_first(picture.shape)
    heads = []
    for x, sides in zip(sorted(maps, key=lambda x: -x.dims[2]), anchors, strict=True):
        (values, rest), stride = divmod(x.dims[1], len(sides) // 2), (width or 0) // x.dims[3]
        if rest or values <= 5 or (x.dims[2] * stride, x.dims[3] * stride) != (height, width):
            raise ConfigError(
                f"the output {describe(x.shape)} is not a YOLOv3 head of "
                f"{counted(len(sides) // 2, 'anchor')} for {height}×{width}: it needs 5 + classes "
                "channels for each anchor, and a stride that is a whole number"
            )
        heads.append(
            YoloHead(
                tensor=x.name,
                anchors=sides,
                class_num=values - 5,
                conf_thresh=_SCORE_THRESHOLD,
                downsample_ratio=stride,
                clip_bbox=True,
                scale_x_y=1,
                iou_aware=False,
                iou_aware_factor=0,
            )
        )
    if len({head.class_num for head in heads}) > 1:
        raise ConfigError(f"with these anchors, the heads ({shapes}) differ in their classes")
    strides = ", ".join(str(head.downsample_ratio) for head in heads)
    log.warning("Reading its outputs as yolov3: raw heads, by stride: %s.", strides)
    nms = Nms(
        inputs=[x.tensor for x in heads],
        outputs=[ROWS, COUNTS],
        heads=heads,
        suppression=suppression,
    )
    readout = DetectionReadout(
        tensors=[ROWS, COUNTS], classes=heads[0].class_num, spans_canvas=True
    )
    return [*whole_network(g, [outputs[x] for x in maps]), nms], readout
