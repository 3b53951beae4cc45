"""The ONNX project's own operator cases: each one matches, or is refused by name."""

import gc
import re
import warnings
from itertools import islice

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case import node

import deploy
from tests.paddle_programs import run_everywhere

LEAST_MATCHING = 600
# Only the first inputs of these are data. Real files hold the rest as constants.
DATA_INPUTS = {
    **dict.fromkeys(["ConstantOfShape", "Range"], 0),
    **dict.fromkeys(
        [
            "CumSum",
            "DequantizeLinear",
            "Dropout",
            "Expand",
            "Pad",
            "QuantizeLinear",
            "ReduceL1",
            "ReduceL2",
            "ReduceMax",
            "ReduceMean",
            "ReduceMin",
            "ReduceProd",
            "ReduceSum",
            "ReduceSumSquare",
            "Reshape",
            "Resize",
            "Slice",
            "Split",
            "Squeeze",
            "Tile",
            "TopK",
            "Unsqueeze",
            "Upsample",
        ],
        1,
    ),
    "NonMaxSuppression": 2,
}


def as_array(value):
    return (
        numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    )


def outcome(case, folder):
    """None if the case matches, and otherwise what went wrong."""
    graph, (inputs, expected) = case.model.graph, case.data_sets[0]
    feeds = {x.name: value for x, value in zip(graph.input, inputs, strict=True)}
    for name in list(feeds)[DATA_INPUTS.get(graph.node[0].op_type, len(feeds)) :]:
        graph.initializer.append(numpy_helper.from_array(as_array(feeds.pop(name)), name))
    onnx.save(case.model, folder / "in.onnx")
    path = deploy.export(folder / "in.onnx", folder / "out.onnx")
    feeds = {name: as_array(value) for name, value in feeds.items()}
    feeds = {name: x.astype("float32") if x.dtype.kind == "f" else x for name, x in feeds.items()}
    try:
        # OpenVINO mishandles empty inputs and empty constants, whatever made the file.
        has_empty = any(as_array(x).size == 0 for x in (*feeds.values(), *expected))
        for runtime, found in islice(run_everywhere(path, feeds), 1 if has_empty else None):
            for ours, theirs in zip(found, map(as_array, expected), strict=True):
                # The cases' own relative tolerance; sums of float32 need the absolute one.
                least = 1e-2 if theirs.dtype == "float16" else 1e-5
                if ours.shape != theirs.shape or not np.allclose(
                    ours, theirs, case.rtol, least, True
                ):
                    return f"{runtime} differs"
    except Exception as error:  # the runtimes' errors share no base
        return str(error)[-200:]
    return None


def test_each_case_matches_or_is_refused(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = node.collect_testcases(None)
    gc.freeze()  # or each collection would walk all the cases
    wrong, matching = {}, 0
    for case in cases:
        kinds = {x.op_type for x in case.model.graph.node}
        if "_expanded" in case.name:
            continue  # the same case again, spelled out
        try:
            problem = outcome(case, tmp_path)
        except deploy.DeployError as error:
            is_named = re.search("|".join([*kinds, "the input", "the type"]), str(error))
            problem = None if is_named else str(error)
        else:
            matching += problem is None
        if problem:
            wrong[case.name] = problem
    assert wrong == {}
    assert matching >= LEAST_MATCHING
