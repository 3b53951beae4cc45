"""The kernels are built once, and without them everything still runs."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import deploy
from deploy.backend.kernels import abi, build, library
from deploy.backend.rewrites.native import Native
from tests.helpers import run_python
from tests.tiny_models import one_large_convolution

PREDICT = """
import json, sys, deploy
embedder = deploy.Embedder(sys.argv[1], "CPU", precision="f32")
print(json.dumps([embedder.tuning, embedder.predict(sys.argv[2]).vector.tolist()]))
"""
NO_COMPILER = {"PATH": "", "CXX": ""}


@pytest.fixture
def start(tmp_path, scene):
    """A new process with one cache. It must give the plain network's answer."""
    path = one_large_convolution(tmp_path)
    expected = deploy.Embedder(path, "CPU", precision="f32", tune=False).predict(scene).vector

    def run(**variables):
        usual = {"DEPLOY_CACHE": str(tmp_path / "cache"), "DEPLOY_KERNELS": ""}
        done = run_python("-c", PREDICT, path, scene, **usual | variables)
        assert done.returncode == 0, done.stderr
        tuning, vector = json.loads(done.stdout)
        np.testing.assert_allclose(vector, expected, 0, 1e-4 * abs(expected).max())
        assert tuning.startswith("1 convolution as Winograd")
        return tuning, done.stderr

    return run


def test_a_compiler_that_comes_and_goes(start, kernels, tmp_path):
    tuning, said = start(**NO_COMPILER)
    assert "no kernels: no C++ compiler" in tuning and "apt install g++" in said
    assert start(**NO_COMPILER) == (tuning, "")

    # Whatever it is asked to write, it gives the library that a real compiler built for this run.
    ready = os.environ["DEPLOY_KERNELS"]
    (compiler := tmp_path / "c++").write_text(
        '#!/bin/sh\nfor last; do :; done; cp "$READY/${last##*/}" "$last" || touch "$last"'
    )
    compiler.chmod(0o755)
    tuning, said = start(PATH=f"{tmp_path}:{os.environ['PATH']}", CXX="", READY=str(ready))
    assert "no kernels" not in tuning and "Building the CPU kernels" in said
    assert start(**NO_COMPILER) == (tuning, "")

    (built,) = (tmp_path / "cache").glob("*-avx*.so")
    built.write_bytes(built.read_bytes()[:9000])
    assert "no kernels" in start(**NO_COMPILER)[0]


def test_a_compiler_that_is_too_old_is_tried_once(start, kernels, tmp_path):
    compiler = tmp_path / "odd compiler"
    compiler.write_text(
        f"#!/bin/sh\necho >>'{tmp_path}/calls'; echo 'a:1:2: error: too old' >&2; exit 1"
    )
    compiler.chmod(0o755)
    assert "error: too old" in start(CXX=f"'{compiler}' -g")[1]
    calls = (tmp_path / "calls").read_text()
    assert "error: too old" in start(CXX=f"'{compiler}' -g")[0]
    assert (tmp_path / "calls").read_text() == calls


@pytest.mark.parametrize(
    "complaint",
    [
        "g++: fatal error: Killed signal terminated program cc1plus",
        "a.cpp:9:1: fatal error: error writing to a.s: No space left on device",
        "collect2: error: ld returned 1 exit status",
    ],
)
def test_a_build_that_fails_for_a_passing_cause_is_repeated(
    complaint, kernels, tmp_path, monkeypatch
):
    compiler = tmp_path / "compiler"
    compiler.write_text('#!/bin/sh\necho "$COMPLAINT" >&2; exit 1')
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    monkeypatch.setenv("DEPLOY_KERNELS", str(tmp_path))
    monkeypatch.setattr(library, "_loaded", {})
    for each in (complaint, "error: the second try"):
        monkeypatch.setenv("COMPLAINT", each)
        assert library.load().endswith(each)


def test_a_folder_that_cannot_be_written(start, kernels, tmp_path):
    (tmp_path / "file").touch()
    assert "no kernels" in start(DEPLOY_KERNELS=str(tmp_path / "file/below"))[0]


def test_a_library_that_does_not_load(start, kernels, tmp_path, monkeypatch):
    monkeypatch.setattr(build, "build", lambda _, path: path.write_text("no library"))
    for part in build.PARTS:
        library.built(part, tmp_path / "cache")
    assert "no kernels: Cannot add extension" in start()[0]


def test_a_folder_built_beforehand_needs_no_compiler(start, kernels, tmp_path):
    folder = os.environ["DEPLOY_KERNELS"]
    listed = run_python("-m", "deploy.backend.kernels", folder).stdout.splitlines()
    assert [Path(x).stem.partition("-")[2] for x in listed] == ["avx512", "avx2", "operator"]
    for most in ("ALL", "AVX2"):
        tuning, said = start(DEPLOY_KERNELS=folder, ONEDNN_MAX_CPU_ISA=most, **NO_COMPILER)
        assert "no kernels" not in tuning and not said


def test_kernels_that_fail_on_a_model_leave_it_to_stock_operators(kernels, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("planted")

    monkeypatch.setenv("DEPLOY_CACHE", str(tmp_path))
    monkeypatch.setattr(Native, "_operator", fail)
    tuning = deploy.Embedder(one_large_convolution(tmp_path), "CPU", precision="f32").tuning
    assert tuning.startswith("1 convolution") and tuning.endswith("they failed on it: planted")


def test_the_key_follows_the_source_and_the_instructions(kernels, tmp_path, monkeypatch):
    before = library.identity()
    monkeypatch.setattr(build, "version", build.version.__wrapped__)
    monkeypatch.setattr(build, "SOURCE", Path(shutil.copytree(build.SOURCE, tmp_path / "source")))
    assert library.identity() == before
    (build.SOURCE / "vector.hpp").write_text("")
    edited = library.identity()
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "avx")
    assert before != edited != library.identity() and not build.usable()


@pytest.mark.parametrize(
    ("header", "before", "after", "fits"),
    [
        ("node.hpp", "/// \\brief", "/// virtual", True),
        ("node.hpp", "    virtual ~Node();", "    virtual ~Node();\n    void other();", True),
        ("node.hpp", "    virtual ~Node();", "    virtual ~Node();\n    virtual void f();", False),
        ("node.hpp", "    RTMap m_rt_info;", "    RTMap m_rt_info;\n    int m_more{0};", False),
        ("node.hpp", " m_insert_mutex;", " m_insert_mutex;\n    virtual void last();", False),
        ("node.hpp", " Node : public", " Node : public Other, public", False),
        ("attribute_visitor.hpp", "const std::string& name", "std::string_view name", False),
        ("interval.hpp", "value_type m_min_val", "int m_min_val", False),
    ],
)
def test_a_wheels_operator_fits_only_the_same_layout(
    header, before, after, fits, kernels, tmp_path
):
    shutil.copytree(build.openvino() / "include/openvino", tmp_path / "include/openvino")
    path = tmp_path / "include/openvino/core" / header
    assert before in path.read_text()
    path.write_text(path.read_text().replace(before, after))
    older, newer = abi.layout(build.openvino()), abi.layout(tmp_path)
    assert abi.fits(older, newer) == fits
    assert abi.fits(newer, older) == (fits or "last()" in after)
