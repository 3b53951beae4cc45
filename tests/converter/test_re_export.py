"""Exporting a file that was exported before."""

import numpy as np
import pytest
import yaml

import deploy
from tests.paddle_programs import card_of
from tests.tiny_models import colour_classifier, colour_segmenter, node, tiny_model


def fcn(folder):
    """Its resize becomes tables that fit one size."""
    nodes = [
        node("AveragePool", ["x"], ["coarse"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Resize", ["coarse", "", "scales"], ["y"], mode="linear"),
    ]
    return tiny_model(folder, nodes, {"scales": np.float32([1, 1, 2, 2])}, task="segmentation")


MODELS = {
    "segmentation": fcn,
    "classification": colour_classifier,
    "embedding": lambda folder: colour_classifier(folder, task="embedding", labels=None),
    "pose": lambda folder: colour_segmenter(folder, task="pose", labels=None),
    "network": lambda folder: colour_segmenter(folder, task="network"),
}


@pytest.mark.parametrize("task", [*MODELS, "detection"])
def test_another_size_or_batch_must_come_from_the_source(task, demo_onnx, tmp_path):
    path = MODELS[task](tmp_path) if task in MODELS else demo_onnx
    (plain := tmp_path / "plain.yml").write_text(f"task: {task}")
    (sized := tmp_path / "sized.yml").write_text(yaml.safe_dump({"task": task, "size": 16}))
    for options in (
        {"size": 16},
        {"size": 16, "config": plain},
        {"size": 16, "keep_opset": True},
        {"batch": 2},
        {"config": sized},
    ):
        with pytest.raises(deploy.ConfigError, match=r"built in.*export from the source") as error:
            deploy.export(path, tmp_path / "again.onnx", **options)

    size = card_of(path).preprocess.size
    assert "add --size {}x{}".format(*size) in str(error.value)
    kept = card_of(deploy.export(path, tmp_path / "again.onnx", size, config=sized))
    assert (kept.task, kept.preprocess.size, kept.cannot_predict) == (task, size, None)


def test_a_config_with_no_task_or_labels_leaves_the_files_own(tmp_path):
    path = colour_segmenter(tmp_path)
    (tmp_path / "own.yml").write_text("colour: BGR")
    card = card_of(deploy.export(path, tmp_path / "again.onnx", config=tmp_path / "own.yml"))
    assert (card.task, card.labels) == ("segmentation", ["red", "green", "blue"])
    assert card.preprocess.colour == "BGR"
