"""The kernels as OpenVINO's operators: in a compiled graph, on its threads, and named by a file."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice

import numpy as np
import pytest

from deploy.backend import rewrites
from deploy.backend.devices.settings import F32, RuntimeSettings
from deploy.backend.graph.editing import channels_first, channels_last, model_of, substitute
from deploy.backend.kernels.library import kernel_of
from deploy.backend.openvino_api import core, ops, ov
from deploy.backend.rewrites.layout import keep_channels_last
from tests.helpers import run_python
from tests.kernels import cases
from tests.kernels.calls import settings_of


def rewritten(model, kernels):
    """Every rewrite wherever it can stand."""
    model = model.clone()
    for rewrite in rewrites.in_order(kernels):
        for match in rewrite.find(model):
            if (variant := rewrite.variant_for(match)) is not None:
                substitute(match.end, rewrite.apply(match, variant, *match.inputs).output(0))
        model.validate_nodes_and_infer_types()
    keep_channels_last(model)
    return model


def kinds_in(model):
    return [kernel_of(node) or node.get_type_name() for node in model.get_ordered_ops()]


@pytest.fixture(scope="module")
def net():
    net = cases.Net(np.random.default_rng(1), 3, 96, 96).convolve(32, 5, 2).convolve(64, 3)
    return net.convolve(96).convolve(None, 3).convolve(40).perhaps_add_residual()


def assert_right(found, net):
    expected = net.values.transpose(0, 2, 3, 1)
    np.testing.assert_allclose(found, expected, 0, 1e-4 * abs(expected).max())


@pytest.mark.parametrize(
    "settings",
    [RuntimeSettings(), RuntimeSettings(hint="throughput"), RuntimeSettings(threads=1)],
    ids=str,
)
def test_many_threads_get_their_own_answers_from_an_imported_network(settings, net, kernels):
    model = rewritten(net.model(), kernels)
    assert {"Direct", "Winograd", "Separable"} <= set(kinds_in(model))
    blob = core().compile_model(model, "CPU", settings.for_host()).export_model()
    network = core().import_model(blob, "CPU", settings.for_host())
    inputs = [[x * scale for x in net.inputs] for scale in (1, 2, -1, 0.5)]
    alone = [network(each)[0].copy() for each in inputs]
    assert_right(alone[0], net)
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda x: network.create_infer_request().infer(x)[0], inputs * 25)
        assert all(map(np.array_equal, answers, alone * 25))


@pytest.mark.parametrize("activation", cases.ACTIVATIONS)
def test_every_activation_survives_the_cache(activation, kernels, monkeypatch):
    monkeypatch.setattr(cases, "ACTIVATIONS", [activation])
    net = cases.Net(np.random.default_rng(0), 8, 9, 9).convolve(8)
    blob = core().compile_model(rewritten(net.model(), kernels), "CPU", F32).export_model()
    assert_right(core().import_model(blob, "CPU", F32)(net.inputs)[0], net)


COUNT_THREADS = """
import os, sys, numpy as np
from deploy.backend.kernels import library
from deploy.backend.openvino_api import core
from deploy.backend.devices.settings import RuntimeSettings

library.load()
config = RuntimeSettings(threads=int(sys.argv[2])).for_host()
network = core().compile_model(sys.argv[1], "CPU", config)
request = network.create_infer_request()
ticks = lambda: {
    task: sum(map(int, open(f"/proc/self/task/{task}/stat").read().split(")")[1].split()[11:13]))
    for task in os.listdir("/proc/self/task")
}
before = ticks()
# On a busy box a second thread gets little time, so it is waited for.
patience = 100 if sys.argv[2] == "1" else 6000
while True:
    spent = [n - before.get(task, 0) for task, n in ticks().items()]
    if (working := sum(each > 15 for each in spent)) > 1 or sum(spent) > patience:
        break
    for _ in range(20):
        request.infer([np.ones(list(x.shape), "f") for x in network.inputs])
print(working)
"""


@pytest.mark.parametrize("threads", [1, 2])
def test_they_obey_threads(threads, net, kernels, tmp_path):
    if len(os.sched_getaffinity(0)) < threads:
        pytest.skip("needs more cores")
    ov.save_model(rewritten(net.model(), kernels), tmp_path / "a.xml", compress_to_fp16=False)
    done = run_python("-c", COUNT_THREADS, tmp_path / "a.xml", threads, OPENBLAS_NUM_THREADS="1")
    assert done.stdout.split() == [str(threads)], done.stderr


def pyramid(mode, order, window=1):
    rng = np.random.default_rng(0)

    def layer(x, filters, size=1, stride=1):
        channels = x.output(0).partial_shape[1].get_length()
        weights = rng.normal(0, 0.2, (filters, channels, size, size)).astype("f")
        sums = ops.convolution(x, weights, [stride] * 2, [size // 2] * 2, [size // 2] * 2, [1, 1])
        return ops.swish(ops.add(sums, rng.normal(size=(1, filters, 1, 1)).astype("f")))

    x = ops.parameter([1, 12, 18, 3], np.float32)
    fine = layer(channels_first(x), 12)
    enlarged = ops.interpolate(
        layer(fine, 40, stride=2), np.float32([2, 2]), mode, "scales", axes=[2, 3],
        coordinate_transformation_mode="asymmetric", nearest_mode="floor",
    )  # fmt: skip
    joined = ops.concat([enlarged, fine][::order], 1)
    return ov.Model([layer(joined, 20), layer(joined, 9, window)], [x])


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("mode", ["nearest", "linear_onnx"])
@pytest.mark.parametrize(("window", "channels"), [(1, [9, 20]), (3, [52])])
def test_mixing_comes_before_an_enlargement(mode, order, window, channels, kernels):
    """Unless a wider window needs the concatenation anyway."""
    tuned = rewritten(plain := pyramid(mode, order, window), kernels)
    assert sorted(x.shape[3] for x in tuned.get_ops() if kernel_of(x) == "Resize") == channels
    assert not {"Concat", "Swish"} & set(kinds_in(tuned))
    pixels = np.random.default_rng(1).normal(size=(1, 12, 18, 3)).astype("f")
    found, expected = (core().compile_model(x, "CPU", F32)(pixels) for x in (tuned, plain))
    for ours, theirs in zip(found.values(), expected.values(), strict=True):
        np.testing.assert_allclose(ours, theirs, 0, 1e-5 * abs(theirs).max())


def test_no_transpose_is_left_between_kernels(net, kernels):
    model = rewritten(net.model(), kernels)
    assert "Transpose" not in kinds_in(model)


@pytest.mark.parametrize("seed", range(25))
def test_what_stands_between_kernels_keeps_its_meaning(seed, kernels):
    rng, x = np.random.default_rng(seed), ops.parameter([2, 8, 8, 8], np.float32)
    step = [1, 1], [0, 0], [0, 0], [1, 1]

    def mix(y):
        return ops.convolution(y, rng.normal(0, 0.3, (8, y.shape[1], 1, 1)).astype("f"), *step)

    def constant(*shape):
        return rng.normal(size=shape).astype("f")

    def spread(y):
        wide = ops.convolution_backprop_data(mix(y), constant(8, 8, 2, 4) / 3, [2, 4])
        return ops.relu(ops.add(wide, constant(1, 8, 1, 1)))

    forms = [
        lambda a, b: ops.add(mix(a), mix(b)),
        lambda a, b: ops.add(mix(a), ops.reduce_max(b, [2, 3], True)),
        lambda a, b: ops.multiply(a, ops.sigmoid(mix(ops.reduce_mean(b, [-2, -1], True)))),
        lambda a, b: ops.subtract(ops.reduce_mean(a, [1], True), ops.clamp(b, -1, 1)),
        lambda a, b: ops.maximum(a, constant(*[(), (1,), (8,), (8, 1, 1), (1, 8, 1, 1)][seed % 5])),
        lambda a, b: ops.concat([a, b], -3),
        lambda a, b: ops.prelu(
            ops.elu(a, 0.5), constant(*[(8,), (8, 1, 1), (1,), (8, 8)][seed % 4])
        ),
        lambda a, b: ops.add(ops.pad(a, [0, 0, -1, 2], [0, 0, 1, -2], "constant"), b),
        lambda a, b: ops.subtract(a, ops.divide(ops.reduce_sum(b, [2], True), np.float32(8))),
        lambda a, b: ops.add(spread(ops.avg_pool(a, [2, 4], [0, 0], [0, 0], [2, 4], True)), mix(b)),
        lambda a, b: ops.concat(ops.variadic_split(mix(a), 1, [3, 5]).outputs()[::-1], 1),
        lambda a, b: ops.gather(ops.slice(a, [1], [99], [1], [1]), [7, 0, 1, 2, 3, 4, 5, 5], -1),
        lambda a, b: ops.reshape(
            ops.transpose(ops.reshape(mix(a), [2, 2, 4, 8, 8], False), [0, 2, 1, 3, 4]),
            ops.shape_of(mix(b)),
            False,
        ),
        lambda a, b: ops.hard_sigmoid(ops.gelu(a, "erf"), np.float32(0.2), np.float32(0.5)),
        lambda a, b: ops.max_pool(
            ops.concat([a, b], 2), [2, 1], [1, 1], [0, 0], [0, 0], [2, 1]
        ).output(0),
        lambda a, b: ops.concat([ops.softmax(a, 1), b], 1),
    ]
    made = [mix(channels_first(x))]
    for _ in range(8):
        a, b = (made[i] for i in rng.integers(len(made), size=2))
        made.append(mix(forms[rng.integers(len(forms))](a, b)))
    model, pixels = model_of(map(channels_last, made[1:]), [x]), constant(2, 8, 8, 8)
    ours, theirs = (
        core().compile_model(each, "CPU", F32)(pixels)
        for each in (rewritten(model, kernels), model)
    )
    for found, expected in zip(ours.values(), theirs.values(), strict=True):
        np.testing.assert_allclose(found, expected, 0, 1e-5 * abs(expected).max())


@pytest.mark.parametrize("kernel", cases.KERNELS)
def test_no_attribute_in_a_file_takes_a_kernel_outside_its_buffers(kernel, kernels):
    """Each is refused, or else runs within an output that has a guard on either side."""
    refused = 0
    for case in islice(kernel(), 3):
        node = case.operator(kernels)
        inputs = [ops.parameter(x.shape, x.element_type) for x in node.input_values()]
        tensors = [ov.Tensor(np.full(list(x.shape), 99, x.element_type.to_dtype())) for x in inputs]
        for name, right in (attributes := settings_of(node)).items():
            wrong = {int: [-1, 0, 2, 17, 40, 2**40], float: [np.nan, 9.0], str: ["other"]}
            for value in wrong.get(type(right), [not right]):
                try:
                    odd = kernels.node(kernel_of(node), inputs, attributes | {name: value})
                    guarded = np.full([3, *odd.shape], -7, np.float32)
                    assert odd.evaluate([ov.Tensor(guarded[1], shared_memory=True)], tensors)
                except RuntimeError:
                    refused += 1
                    continue
                assert (guarded[::2] == -7).all()
    assert refused >= 3 * len(attributes)


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ('instructions="', 'instructions="other ', "no kernels are loaded for other"),
        ('kernel="Direct', 'kernel="Other', "no such kernel"),
        (" filters=", " filters=1 filters=", "no setting filters"),
        (" filters=", " other=", "lacks the setting filters"),
        (" filters=", " filters ", "has no value"),
        (" filters=", " filters=0x", "out of range"),
        (" filters=", " filters=" + "9" * 30, "out of range"),
        (" activation_low=", " activation_low=x", "not a number"),
    ],
)
def test_a_file_with_odd_settings_is_refused(right, wrong, cause, kernels, tmp_path):
    net, path = cases.Net(np.random.default_rng(0), 8, 9, 9).convolve(8), tmp_path / "a.xml"
    ov.save_model(rewritten(net.model(), kernels), path, compress_to_fp16=False)
    assert_right(core().compile_model(core().read_model(path), "CPU", F32)(net.inputs)[0], net)
    path.write_text(path.read_text().replace(right, wrong))
    with pytest.raises(RuntimeError, match=cause):
        core().read_model(path)


@pytest.mark.parametrize("kernel", cases.KERNELS)
def test_tensors_of_other_shapes_and_types_are_refused(kernel, kernels):
    name, attributes, inputs, *_ = next(kernel()).call(kernels)

    def operator(*shapes):
        parameters = [ops.parameter(x, y.dtype) for x, y in zip(shapes, inputs * 5, strict=False)]
        return kernels.node(name, parameters, attributes)

    x, *others = (list(each.shape) for each in inputs)
    refusals = {"wrong number of inputs": [x] * 5, "four axes": [x[1:], *others]}
    if "filters" in attributes:
        refusals |= {
            r"takes \d+ weights": [x, [others[0][0] - 1], *others[1:]],
            r"takes \d+ channels": [[*x[:3], x[3] + 1], *others],
            "residual must be shaped": [x, others[0], [1, 99, 99, 1]],
        }
    for cause, shapes in refusals.items():
        with pytest.raises(RuntimeError, match=cause):
            operator(*shapes)
    node = operator(x, *others)
    right = [np.zeros(list(node.shape), np.float32), *inputs]
    for place, tensor in enumerate(right):
        for wrong in (np.append(tensor, tensor), np.zeros_like(tensor, np.float16)):
            output, *given = map(ov.Tensor, [*right[:place], wrong, *right[place + 1 :]])
            with pytest.raises(RuntimeError, match="another tensor"):
                node.evaluate([output], given)


@pytest.mark.parametrize("kernel", cases.KERNELS)
def test_one_compiled_operator_takes_its_size_when_it_runs(kernel, kernels):
    for case in islice(kernel(), 5):
        call = case.call(kernels)
        shapes = [[x.shape[0], -1, -1, x.shape[3]] if x.ndim == 4 else [-1] for x in call.inputs]
        parameters = [ops.parameter(x, y.dtype) for x, y in zip(shapes, call.inputs, strict=True)]
        node = kernels.node(call.operator, parameters, call.attributes)
        network = core().compile_model(model_of([node], parameters), "CPU", F32)
        with suppress(RuntimeError):  # at which its residual may not fit
            network([np.tile(x, (1, 2, 3, 1)) if x.ndim == 4 else x for x in call.inputs])
        found = network(call.inputs)[0].transpose(0, 3, 1, 2)
        np.testing.assert_array_equal(found, call.run(kernels))
