"""Run compiled graphs on one made-up input, to compare their answers."""

from collections.abc import Sequence

import cv2
import numpy as np

from deploy.backend.graph.editing import model_of, substitute
from deploy.backend.openvino_api import ops, ov

_MOST_COLUMNS = 256  # of each output, by which a query is recognised


def tensor_error(ours: np.ndarray, theirs: np.ndarray, least: float = 1e-6) -> float:
    """The largest error against the largest value; for whole numbers, the share that differ."""
    if ours.size != theirs.size:
        return np.inf
    ours, theirs = ours.ravel(), theirs.ravel()
    if theirs.dtype.kind != "f":
        return float(np.mean(ours != theirs)) if ours.size else 0.0
    with np.errstate(invalid="ignore"):
        gaps, largest = np.abs(ours - theirs), np.abs(theirs).max(initial=least)
    if not np.isfinite(gaps.max(initial=0)):  # the same infinity or NaN on both sides is no error
        gaps[(ours == theirs) | (np.isnan(ours) & np.isnan(theirs))] = 0
        largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=least)
    return float(np.nan_to_num(gaps.max(initial=0) / largest, nan=np.inf, posinf=np.inf))


def _rankings(graph: ov.Model) -> list[ov.Node]:
    """Those that choose some of a transformer's queries."""
    nodes = (node for node in graph.get_ordered_ops() if node.get_type_name() == "TopK")
    static = (node for node in nodes if node.output(1).partial_shape.is_static)
    return [x for x in static if len(shape := x.output(1).shape) == 2 and shape[1] > 1]


def ranked_counts(graph: ov.Model) -> set[int]:
    return {node.output(1).shape[1] for node in _rankings(graph)}


def unranked(graph: ov.Model) -> ov.Model:
    """A copy that chooses the first queries, and also gives the scores that would choose them."""
    rankings = _rankings(copy := graph.clone())
    for chosen in (node.output(1) for node in rankings):
        first = np.indices(chosen.shape)[1].astype(chosen.element_type.to_dtype())
        substitute(chosen, ops.constant(first).output(0))
    ends = [node.input_value(0) for node in (*copy.get_results(), *rankings)]
    return model_of(ends, copy.get_parameters())


def in_their_order(
    ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray], counts: set[int]
) -> list[np.ndarray]:
    """In the outputs of [batch, queries, …], each of their queries gets the nearest of ours."""
    ours = list(ours)
    for count in counts:
        shapes = (_by_query(x, count).shape for x in theirs)
        places = [i for i, shape in enumerate(shapes) if len(shape) > 2 and shape[1] == count]
        if places and all(np.isfinite(ours[i]).all() for i in places):
            a, b = (
                np.dstack([_traits(_by_query(x[i], count), theirs[i]) for i in places])
                for x in (ours, theirs)
            )
            nearest = ((a**2).sum(2)[:, None] - 2 * b @ a.transpose(0, 2, 1)).argmin(2)
            for i in places:
                chosen = _by_query(ours[i], count)[np.arange(len(nearest))[:, None], nearest]
                ours[i] = chosen.reshape(ours[i].shape)
    return ours


def _by_query(output: np.ndarray, count: int) -> np.ndarray:
    """A graph that is cut right after a linear layer gives [batch × queries, values]."""
    is_flat = output.ndim == 2 and output.size and len(output) % count == 0
    return output.reshape(-1, count, output.shape[1]) if is_flat else output


def _traits(output: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    rows = output.reshape(*output.shape[:2], -1)
    return rows[..., :: -(-rows.shape[2] // _MOST_COLUMNS)].astype(float) / (theirs.std() or 1)


def primed(compiled: ov.CompiledModel, is_picture: bool = False, seed: int = 0) -> ov.InferRequest:
    """A request that has run once. Every graph with the same inputs gets the same values."""
    request, rng = compiled.create_infer_request(), np.random.default_rng(seed)
    for place, tensor in enumerate(request.input_tensors):
        if is_picture and place == 0:
            # Blotches excite a network as a photograph does; plain noise averages out.
            _, height, width, channels = tensor.data.shape
            blotches = rng.uniform(0, 255, (height // 12 + 2, width // 12 + 2, channels))
            tensor.data[:] = cv2.resize(blotches, (width, height)).reshape(height, width, channels)
        else:
            tensor.data[...] = rng.random(tensor.data.shape, np.float32)
    request.infer(share_outputs=True)
    return request


def answers(compiled: ov.CompiledModel, is_picture: bool = True) -> list[np.ndarray]:
    """Those of fixed shape: in the others, a rounding error can add a row."""
    request = primed(compiled, is_picture)
    pairs = zip(request.model_outputs, request.output_tensors, strict=True)
    return [tensor.data.copy() for port, tensor in pairs if port.partial_shape.is_static]


def difference(found: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    """The worst output's error. A lone number has no range, and need only be finite."""
    if not all(np.isfinite(x).all() for x in found):
        return np.inf
    pairs = zip(found, expected, strict=True)
    return max((tensor_error(a, b, least=1e-3) for a, b in pairs if b.size > 1), default=0.0)
