"""Each kernel gives the plain layer's answer, at both widths, and stays within its buffers."""

import shutil
import subprocess
from functools import partial
from itertools import islice

import numpy as np
import pytest

from deploy.backend.graph.quantised import without_rounding
from deploy.backend.kernels import build, library
from deploy.backend.openvino_api import ops, ov
from deploy.backend.rewrites.integer_winograd import IntegerWinograd
from deploy.backend.rewrites.native import Direct
from tests.helpers import run_python
from tests.kernels import calls, cases
from tests.kernels.strict import STRICT, build_strictly


@pytest.fixture(params=build.INSTRUCTION_SETS, ids=lambda each: each.name)
def each_width(request, kernels):
    if request.param not in build.usable():
        pytest.skip(f"this CPU has no {request.param.name}")
    return library.load(request.param)


@pytest.fixture
def calls_of(made_once):
    """The file of a kernel's calls at a library's width. They take longer to make than to check."""

    def file(kernel, library):
        name = f"{kernel.__name__}-{library.instructions.name}.calls"
        return made_once(name, partial(calls.save, (case.call(library) for case in kernel())))

    return file


@pytest.mark.parametrize("kernel", cases.KERNELS)
def test_every_remainder(kernel, each_width, calls_of):
    assert calls.check_all(calls_of(kernel, each_width), each_width) > 200


@pytest.mark.parametrize(
    "kernel", [cases.winograd, cases.direct, cases.separable, cases.perceptron]
)
def test_nan_comes_through_every_activation(kernel, each_width):
    for case in islice(kernel(), 60):
        if min(case.net.inputs[0].shape[1:3]) > 3:  # or a window might read only padding
            case.net.inputs[0][:] = np.nan
            assert np.isnan(case.run(each_width)).any()


def activated(activation, x, library):
    net = cases.Net(np.random.default_rng(0), 1, 1, len(x))
    net.inputs[0][:] = x[:, None]
    same = ops.convolution(net.node, np.ones((1, 1, 1, 1), "f"), [1, 1], [0, 0], [0, 0], [1, 1])
    net.node = activation(same)
    return cases.Case(net, Direct, "direct").run(library)[0, 0, 0]


WHOLE_RANGE = np.concatenate([np.linspace(-100, 100, 4001), [-1e30, 1e30]]).astype(np.float32)


def test_swish_is_exact_over_the_whole_range(each_width):
    found = activated(lambda x: ops.multiply(x, ops.sigmoid(x)), x := WHOLE_RANGE, each_width)
    with np.errstate(over="ignore"):
        expected = x / (1 + np.exp(-x.astype(np.float64)))
    np.testing.assert_allclose(found[:-2], expected[:-2], 5e-7, 1e-8)
    assert abs(found[-2]) < 1e-4 and found[-1] == x[-1]


@pytest.mark.parametrize("spelling", cases.OTHER_GELUS)
def test_gelu_is_exact_over_the_whole_range(spelling, each_width):
    found = activated(spelling, WHOLE_RANGE, each_width)
    np.testing.assert_allclose(found, cases.gelu(WHOLE_RANGE.astype(np.float64)), 2e-7, 7e-7)


def test_winograd_leaves_a_layer_whose_sums_could_overflow(kernels):
    def matches(weight):
        x = ops.parameter([1, 128, 8, 8], np.float32)
        rounded = ops.fake_quantize(x, *np.float32([0, 1, 0, 1]), 256)
        whole = ops.convert(np.full((16, 128, 3, 3), weight, np.int8), np.float32)
        weights = ops.multiply(whole, np.ones((16, 1, 1, 1), "f"))
        y = ops.convolution(rounded, weights, [1, 1], [1, 1], [1, 1], [1, 1])
        return len(IntegerWinograd(kernels).find(without_rounding(ov.Model([y], [x]))))

    assert (matches(37), matches(38)) == (1, 0)  # 255 × 42² × 128 × 38 is past 2³¹


@pytest.mark.parametrize("wanted", build.PARTS, ids=lambda each: each.name)
def test_they_compile_with_no_warning(wanted, kernels):
    assert build_strictly(wanted).stat().st_size


def assert_all_cases_pass(wanted, built, operator, files, **variables):
    done = run_python(
        "-m", "tests.kernels.calls", wanted.name, built, operator, *files, **variables
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert int(done.stdout) > 2000


def test_no_step_outside_a_buffer(each_width, calls_of, tmp_path):
    wanted = each_width.instructions
    build.build(wanted, tmp_path / "checked.so", ["-O0", "-fsanitize=address"])
    paths = [
        subprocess.check_output([*build.compiler(), f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    # Noting the stack of each allocation is slow, and only adds to a report.
    options = "detect_leaks=0:malloc_context_size=0"
    sanitizer = {"LD_PRELOAD": " ".join(paths), "ASAN_OPTIONS": options}
    sanitizer["TBB_ENABLE_SANITIZERS"] = "1"
    sanitizer["ONEDNN_MAX_CPU_ISA"] = "AVX2"  # so that the integers are also tested without VNNI
    files = [calls_of(kernel, each_width) for kernel in cases.KERNELS]
    operator = build_strictly(build.OPERATOR)
    assert_all_cases_pass(wanted, tmp_path / "checked.so", operator, files, **sanitizer)


@pytest.mark.skipif(not shutil.which("clang++"), reason="needs clang++")
def test_clang_builds_them_too(kernels, calls_of, tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "clang++")
    build.build(kernels.instructions, tmp_path / "clang.so", STRICT)
    build.build(build.OPERATOR, operator := tmp_path / "operator.so", [*STRICT, "-O0"])
    files = [calls_of(x, kernels) for x in cases.KERNELS]
    assert_all_cases_pass(kernels.instructions, tmp_path / "clang.so", operator, files)
