"""Lower a saved case again with sides left open, and compare it with the same run of Paddle."""

from collections import Counter
from dataclasses import replace

from deploy.converter.graph import serialise
from deploy.converter.lower import lower
from deploy.converter.paddle import folder
from deploy.converter.paddle.program import Block
from deploy.converter.passes import optimise
from deploy.errors import ModelError
from tests.paddle_programs import differences, graph_in, run_onnxruntime

# By case: how many of its outputs each operator refuses.
REFUSED = {
    "indexing": {"gather_nd": 1},  # the number of coordinates is open
    "patches": {"fold": 3},
    "pooling": {"pool2d": 3},  # SAME padding, rounding up and gaps between windows, together
    "putting_along_an_axis": {"put_along_axis": 10},  # reductions along an open axis
    "rarer_layers": {"temporal_shift": 1},  # the channels are open
    "rearrangements": {"unbind": 4},
    "scattering_rows": {"scatter_nd_add": 1},  # the number of coordinates is open
    "sizes_that_the_inputs_decide": {"conv2d": 1},  # the filters' own size is open
}


def open_shape(x, case):
    """Its last two sides, but a box keeps its corners."""
    is_boxes = "nms" in case and x.shape[-1:] == (4,)
    last = x.ndim - is_boxes
    first = last - 1 if "nms" in case else last - 2
    return tuple(None if x.ndim > 2 and first <= i < last else n for i, n in enumerate(x.shape))


def _giving(program, numbers):
    body = Block(program.body.ops, [], [program.body.results[i] for i in numbers])
    return replace(program, body=body.pruned(), output_names=[f"y{i}" for i in numbers])


def _refusals(program, shapes):
    for number in range(len(program.output_names)):
        try:
            lower(_giving(program, [number]), shapes)
        except ModelError as error:
            assert "bug in" not in str(error)
            yield number, str(error).split()[0]


def assert_matches_when_open(case, place, feeds, expected):
    program = folder.read_model(folder.locate(graph_in(place)))
    shapes = {name: open_shape(x, case) for name, x in feeds.items()}
    if all(None not in shape for shape in shapes.values()):
        return
    refused = dict(_refusals(program, shapes)) if case in REFUSED else {}
    assert Counter(refused.values()) == REFUSED.get(case, {})
    kept = [i for i in range(len(expected)) if i not in refused]
    g = lower(_giving(program, kept), shapes)
    optimise(g)
    serialise.finish(g)
    found = run_onnxruntime(serialise.to_proto(g).SerializeToString(), feeds)
    assert list(differences(found, [expected[i] for i in kept])) == []
