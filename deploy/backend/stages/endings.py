"""Post-processing that a task may move into its last graph."""

from dataclasses import dataclass

import numpy as np

from deploy.backend.openvino_api import Value, ops, ov


@dataclass
class WinningClass:
    """A map of labels, and a mean of the scores, in which a NaN that argmax hides still shows."""

    axis: int
    classes: int | None

    def __call__(self, outputs: list[ov.Output]) -> list[Value]:
        scores = outputs[0]
        if self.classes == 2:
            first, second = ops.split(scores, self.axis, 2).outputs()
            best = ops.greater(second, first).output(0)
        else:
            best = ops.topk(scores, 1, self.axis, "max", "none", "i32").output(1)
        labels = ops.convert(best, np.uint8 if (self.classes or 257) <= 256 else np.int32)
        node = scores.get_node()
        small = node.input_value(0) if node.get_type_name() == "Interpolate" else scores
        return [labels, ops.reduce_mean(small, [0, 1, 2, 3])]
