"""Stages that are a piece of the file's graph, and post-processing that may join the last."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from deploy.backend.graph.editing import (
    channels_first,
    channels_last,
    extract,
    held_channels_last,
    model_of,
    substitute,
)
from deploy.backend.graph.raw_scores import scores_behind
from deploy.backend.openvino_api import Value, ops, ov
from deploy.backend.stages.base import Batch, Request, Stage, Tensors
from deploy.card import Card, Preprocess
from deploy.media.canvas import pixel_type

# Post-processing that moves into a graph. It adds one output at the end, which has this name.
Postprocessing = Callable[[list[ov.Output]], list[Value]]
ADDED_OUTPUT = "deploy.added"


@dataclass
class GraphStage(Stage):
    card: Card
    postprocessing: Postprocessing | None = field(default=None, kw_only=True)
    # Its outputs may be decisions, so its graph also gives the scores behind each.
    shows_scores: bool = field(default=False, kw_only=True)

    @property
    def takes_picture(self) -> bool:
        return self.card.preprocess is not None and self.inputs[0] == self.card.pixels

    @property
    def score_names(self) -> list[str]:
        return [f"deploy.scores.{x}" for x in self.outputs] if self.shows_scores else self.outputs

    def wanted_channels_last(self, whole: ov.Model) -> set[str]:
        """It makes RoIAlign several times as fast."""
        pooled = [node for node in whole.get_ops() if node.get_type_name() == "ROIAlign"]
        features = {name for node in pooled for name in node.input_value(0).get_names()}
        return features.intersection(self.inputs, self.card.stages[0].outputs)

    def graph(self, whole: ov.Model, transposed: set[str]) -> ov.Model:
        part = self._part_of(whole)
        parameters = self._parameters(part, self.outputs, transposed)
        outputs = [
            channels_last(result.input_value(0)).output(0)
            if name in transposed
            else result.input_value(0)
            for name, result in zip(self.outputs, part.get_results(), strict=True)
        ]
        scores = [scores_behind(x, not self.postprocessing) for x in outputs if self.shows_scores]
        return model_of(
            [*(self.postprocessing(outputs) if self.postprocessing else outputs), *scores],
            parameters,
        )

    def run(self, tensors: Tensors, batch: Batch, request: Request | None) -> Tensors:
        assert request
        for index, name in enumerate(self.inputs):
            request.feed(index, tensors[name])
        results = request.infer(self.is_on_device)
        names = [*self.outputs, ADDED_OUTPUT] if self.postprocessing else self.outputs
        named = dict(zip(names, results, strict=False))
        if self.shows_scores:
            named.update(zip(self.score_names, results[-len(self.outputs) :], strict=True))
        return named

    def _part_of(self, whole: ov.Model) -> ov.Model:
        return extract(whole, self.inputs, self.outputs)

    def _parameters(self, part: ov.Model, ends: list[str], transposed: set[str]) -> list[ov.Node]:
        """The part's inputs, in the forms in which they come."""
        parameters: list[ov.Node] = list(part.get_parameters())
        for place, name in enumerate(self.inputs):
            if self.card.preprocess and name == self.card.pixels:
                parameters[place] = take_pixels(parameters[place], self.card.preprocess)
            elif name in transposed:
                parameters[place] = _take_channels_last(parameters[place], name in ends)
        return parameters


@dataclass
class ProposalStage(GraphStage):
    """A static network that is fed its proposals a fixed number at a time, the last ones padded."""

    at_once: int

    def run(self, tensors: Tensors, batch: Batch, request: Request | None) -> Tensors:
        assert request
        count = len(tensors[self.inputs[0]])
        results = request.empty_outputs(count)
        for start in range(0, count, self.at_once):
            used = min(self.at_once, count - start)
            for index, name in enumerate(self.inputs):
                buffer = request.buffer(index)
                buffer[:used], buffer[used:] = tensors[name][start : start + used], 0
            for result, output in zip(results, request.infer(self.is_on_device), strict=True):
                result[start : start + used] = output[:used]
        return dict(zip(self.outputs, results, strict=True))

    def _part_of(self, whole: ov.Model) -> ov.Model:
        return extract(whole, self.inputs, self.outputs, self.at_once)


def _take_channels_last(old: ov.Node, is_passed_on: bool) -> ov.Node:
    batch, channels, height, width = old.partial_shape
    new = ops.parameter(ov.PartialShape([batch, height, width, channels]), np.float32)
    same = channels_first(new) if is_passed_on else held_channels_last(channels_first(new))
    substitute(old.output(0), same.output(0))
    return new


def take_pixels(old: ov.Node, steps: Preprocess) -> ov.Node:
    """Feed the network from [batch, height, width, channels] grey levels."""
    sides = list(old.partial_shape)
    batch, height, width = sides[:3] if steps.layout == "NHWC" else (sides[0], *sides[2:])
    channels = len(steps.mean)
    shape = ov.PartialShape([batch, height, width, ov.Dimension(channels)])
    pixels = ops.parameter(shape, pixel_type(steps))
    mean, factor = np.array(steps.mean, np.float32), 1 / np.array(steps.std, np.float32)
    # As whole rows, since three channels at a time would not vectorise.
    x = ops.convert(ops.reshape(pixels, [0, 0, -1], True), np.float32)
    repeats = ops.gather(ops.shape_of(pixels), [2], 0)
    if any(steps.mean):
        x = ops.subtract(x, ops.tile(mean, repeats))
    x = ops.reshape(ops.multiply(x, ops.tile(factor, repeats)), [0, 0, -1, channels], True)
    x = channels_first(x) if steps.layout == "NCHW" else x
    x = x if old.element_type == ov.Type.f32 else ops.convert(x, old.element_type)
    substitute(old.output(0), x.output(0))
    return pixels


@dataclass
class ArgMax:
    """A map of labels, and a mean of the scores, in which a NaN that argmax hides still shows.

    `with_confidence` gives the probability of each pixel's label in place of that mean.
    """

    axis: int
    classes: int | None
    with_confidence: bool = False

    def __call__(self, outputs: list[ov.Output]) -> list[Value]:
        scores = outputs[0]
        if self.classes == 2:
            first, second = ops.split(scores, self.axis, 2).outputs()
            best = ops.greater(second, first).output(0)
        else:
            best = ops.topk(scores, 1, self.axis, "max", "none", "i32").output(1)
        labels = ops.convert(best, np.uint8 if (self.classes or 257) <= 256 else np.int32)
        if self.with_confidence:
            return [labels, self._confidence(scores)]
        node = scores.get_node()
        small = node.input_value(0) if node.get_type_name() == "Interpolate" else scores
        return [labels, ops.reduce_mean(small, [0, 1, 2, 3])]

    def _confidence(self, scores: ov.Output) -> ov.Node:
        best, earlier = ops.reduce_max(scores, [self.axis], True), scores.get_node()
        while earlier.get_type_name() in ("Convert", "Interpolate", "Reshape", "Transpose"):
            earlier = earlier.input_value(0).get_node()
        if earlier.get_type_name() in ("Softmax", "Sigmoid"):  # they are probabilities already
            return best
        powers = ops.exp(ops.subtract(scores, best))
        return ops.divide(np.float32(1), ops.reduce_sum(powers, [self.axis], True))
