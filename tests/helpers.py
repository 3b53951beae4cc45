"""Comparisons and commands that many tests need."""

import os
import subprocess
import sys

import numpy as np


def assert_same_rows(found, expected, score=0.002, corner=0.5):
    """Rows of (class, score, box) pair up. Those that tie with the last kept score may differ."""
    assert found.shape == expected.shape
    for ours, theirs in ((found, expected), (expected, found)):
        gaps = np.abs(ours[:, None] - theirs)
        is_pair = (gaps[..., 0] == 0) & (gaps[..., 1] <= score) & (gaps[..., 2:].max(-1) <= corner)
        ties = ours[:, 1] <= theirs[:, 1].min(initial=1) + 1e-6
        assert (is_pair.any(1) | ties).all(), ours[~is_pair.any(1)]


def rows_of(found):
    return np.column_stack([found.class_id, found.confidence, found.xyxy])


def recorded(folder):
    """The inputs by name and the outputs in order that Paddle recorded for a reference model."""
    with np.load(folder / "reference.npz") as file:
        inputs = {key[3:]: file[key] for key in file if key.startswith("in_")}
        return inputs, [file[f"out_{i}"] for i in range(len(file) - len(inputs))]


def run_python(*arguments, unset=(), **variables):
    env = {k: v for k, v in os.environ.items() if k not in unset} | variables
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=env, timeout=600)


def run_deploy(*arguments, **variables):
    return run_python("-m", "deploy", *arguments, **variables)
