"""Comparisons and commands that many tests need."""

import os
import subprocess
import sys

import numpy as np

import deploy

# For the reference models that come without a config.
PRESETS = {
    "v2_embedding": "embedding",
    "v3_embedding": "embedding",
    "v3_resnet18": "imagenet",
    "trained_ppocr_cls": "imagenet",
    "trained_ppocr_det": "segmenter",
}


def assert_same_rows(found, expected, score=0.002, corner=0.5):
    """Rows of (class, score, box) pair up, one to one."""
    assert found.shape == expected.shape
    is_free = np.ones(len(expected), bool)
    for row in found:
        gaps = (np.abs(expected - row) / [1e-6, score, *[corner] * (len(row) - 2)]).max(1)
        nearest = np.where(is_free, gaps, np.inf).argmin()
        assert is_free[nearest] and gaps[nearest] <= 1, f"{row} has no partner"
        is_free[nearest] = False


def rows_of(found):
    return np.column_stack([found.class_id, found.confidence, found.xyxy])


def recorded(folder):
    """The inputs by name and the outputs in order that Paddle recorded for a reference model."""
    with np.load(folder / "reference.npz") as file:
        inputs = {key[3:]: file[key] for key in file if key.startswith("in_")}
        return inputs, [file[f"out_{i}"] for i in range(len(file) - len(inputs))]


def export_reference(folder, output, **options):
    """At the size of its recorded input."""
    size = next(x.shape[2:] for x in recorded(folder)[0].values() if x.ndim == 4)
    return deploy.export(folder, output, size, config=PRESETS.get(folder.name), **options)


def drop_checksum(model):
    """Of an ONNX model whose weights are changed on purpose."""
    (entry,) = (x for x in model.metadata_props if x.key == "deploy.weights_sha256")
    model.metadata_props.remove(entry)
    return model


def keep_host_apart(monkeypatch):
    """Have a CPU in f32 run the stages that an accelerator would."""
    from deploy.backend.compile import networks

    plan = networks.plan_stages
    monkeypatch.setattr(
        networks, "plan_stages", lambda card, _, postprocessing: plan(card, False, postprocessing)
    )


def run_python(*arguments, unset=(), **variables):
    env = {k: v for k, v in os.environ.items() if k not in unset} | variables
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=env, timeout=600)


def run_deploy(*arguments, **variables):
    return run_python("-m", "deploy", *arguments, **variables)
