"""Networks such as RT-DETR rank their queries, and the least rounding changes that order."""

from collections.abc import Sequence

import numpy as np

from deploy.backend.openvino_api import ov

_MOST_COLUMNS = 256  # of each output, by which a query is recognised


def ranked_counts(graph: ov.Model) -> set[int]:
    """How many queries each ranking in it chooses."""
    ranks = (node.output(1) for node in graph.get_ops() if node.get_type_name() == "TopK")
    return {x.shape[1] for x in ranks if x.partial_shape.is_static and len(x.shape) == 2} - {1}


def in_their_order(
    ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray], counts: set[int]
) -> list[np.ndarray]:
    """In the outputs of [batch, queries, …], each of their queries gets the nearest of ours."""
    ours = list(ours)
    for count in counts:
        places = [i for i, x in enumerate(theirs) if x.ndim > 2 and x.shape[1] == count]
        if places and all(np.isfinite(ours[i]).all() for i in places):
            a, b = (np.dstack([_traits(x[i], theirs[i]) for i in places]) for x in (ours, theirs))
            nearest = ((a**2).sum(2)[:, None] - 2 * b @ a.transpose(0, 2, 1)).argmin(2)
            for i in places:
                ours[i] = ours[i][np.arange(len(nearest))[:, None], nearest]
    return ours


def _traits(output: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    rows = output.reshape(*output.shape[:2], -1)
    return rows[..., :: -(-rows.shape[2] // _MOST_COLUMNS)].astype(float) / (theirs.std() or 1)
