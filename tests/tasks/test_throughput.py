"""Many stored pictures get OpenVINO's throughput mode, without the hint."""

import cv2
import numpy as np
import pytest

import deploy
from deploy.backend.compile.compiled import Compiled
from deploy.backend.runtime.engine import Engine
from deploy.support import cores, memory
from tests.tiny_models import blotches, one_large_convolution, open_segmenter

pytestmark = pytest.mark.skipif(cores.usable() < 2, reason="needs two cores")
PICTURES = [np.roll(blotches(64, 80), 2 * shift, 1) for shift in range(24)]
LATENCY, THROUGHPUT = "LATENCY", "THROUGHPUT"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return one_large_convolution(tmp_path_factory.mktemp("model"))


@pytest.fixture
def modes(monkeypatch):
    """Of each run, as OpenVINO reports it."""
    noted, run = [], Engine.run

    def noting(engine, *arguments):
        noted.append(engine._compiled.networks[0].get_property("PERFORMANCE_HINT"))
        return run(engine, *arguments)

    monkeypatch.setattr(Engine, "run", noting)
    return noted


def test_a_long_list_gives_the_same_bits_as_single_pictures(model, modes):
    embedder = deploy.load(model, "CPU")
    together = embedder.predict(PICTURES)
    alone = [embedder.predict(picture) for picture in PICTURES]
    assert modes == [THROUGHPUT] * 24 + [LATENCY] * 24
    assert all(np.array_equal(a.vector, b.vector) for a, b in zip(together, alone, strict=True))
    assert embedder.devices[0].runs == 48


def test_a_folder_changes_over_once_it_proves_long(model, modes, tmp_path):
    for number, picture in enumerate(PICTURES):
        cv2.imwrite(str(tmp_path / f"{number:02}.png"), picture)
    embedder = deploy.load(model, "CPU")
    sources = [result.frame.source for result in embedder.stream(tmp_path)]
    assert sources == sorted(map(str, tmp_path.iterdir()))
    assert modes == [LATENCY] * 16 + [THROUGHPUT] * 8
    assert len(list(embedder.stream(tmp_path))) == 24 and modes[24:] == [THROUGHPUT] * 24


def test_it_needs_neither_the_file_nor_the_cache(modes, tmp_path, monkeypatch):
    segmenter = deploy.load(path := open_segmenter(tmp_path), "CPU")
    expected = segmenter.predict(PICTURES[-1]).mask
    path.unlink()
    monkeypatch.setenv("DEPLOY_CACHE", str(tmp_path / "empty"))
    assert np.array_equal(segmenter.predict(PICTURES)[-1].mask, expected)
    assert modes[1:] == [THROUGHPUT] * 24


@pytest.mark.parametrize(
    ("options", "source"),
    [({}, PICTURES[:16]), ({}, iter(PICTURES)), ({"hint": "latency"}, PICTURES),
     ({"threads": 1}, PICTURES)],
    ids=["few", "an iterator", "the hint", "one thread"],
)  # fmt: skip
def test_where_it_would_not_gain(options, source, model, modes):
    assert list(deploy.load(model, "CPU", **options).stream(source))
    assert set(modes) == {LATENCY}


def test_it_waits_for_free_memory(model, modes, monkeypatch):
    embedder = deploy.load(model, "CPU")
    with monkeypatch.context() as patch:
        patch.setattr(memory, "spare_bytes", lambda: 1e6)
        embedder.predict(PICTURES)
    embedder.predict(PICTURES)
    assert modes == [LATENCY] * 24 + [THROUGHPUT] * 24


def test_a_picture_that_fits_only_alone_is_run_alone(modes, tmp_path, monkeypatch):
    segmenter = deploy.load(open_segmenter(tmp_path), "CPU")
    segmenter.predict(PICTURES)
    monkeypatch.setattr(Compiled, "bytes_to_run", lambda _, size: 1e9 * (size == (99, 99)))
    monkeypatch.setattr(memory, "spare_bytes", lambda: 1.5e9)
    assert segmenter.predict([*PICTURES, blotches(99, 99)])[-1].mask.shape == (99, 99)
    assert modes[24:].count(LATENCY) == 1
