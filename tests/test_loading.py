"""`deploy.load`: its options, and its cache of exported folders."""

import pytest
from paddle import nn

import deploy
from deploy.loading import exported, load_to_print
from tests.paddle_programs import card_of, save_network
from tests.tiny_models import colour_classifier, flat

CONFIG = """
PreProcess: {transform_ops: [ResizeImage: {size: 8}]}
PostProcess: {Topk: {class_id_map_file: %s}}
"""


def classifier():
    return nn.Sequential(nn.Conv2D(3, 3, 8), nn.Flatten())


@pytest.mark.parametrize("name", ["ids.list", "lists/ids", "linked.names"])
def test_a_label_file_that_comes_changes_or_goes_is_seen(name, tmp_path):
    save_network(classifier, {"x": [None, 3, 8, 8]}, folder := tmp_path / "model", "json")
    (folder / "inference.yml").write_text(CONFIG % name)
    (file := folder / name).parent.mkdir(exist_ok=True)
    if "linked" in name:
        file = tmp_path / "elsewhere"
        (folder / name).symlink_to(file)
    assert card_of(exported(folder)).labels == []
    for labels in ("abc", "cba"):
        file.write_text("".join(f"{i} {label}\n" for i, label in enumerate(labels)))
        assert card_of(exported(folder)).labels == list(labels)
    file.unlink()
    assert card_of(exported(folder)).labels == []


@pytest.mark.parametrize(
    ("task", "options", "words"),
    [
        ("detection", {"top_k": 5}, "top_k is an option for classification"),
        ("detection", {"dark": False}, "dark is an option for pose"),
        ("detection", {"treshold": 0.1}, "no option named treshold.* threshold"),
        ("classification", {"tile": True}, "tile is an option for detection"),
        ("embedding", {"threshold": 0.3}, "this model is for embedding"),
    ],
)
def test_an_option_that_the_task_lacks_is_an_error(task, options, words, demo_onnx, tmp_path):
    path = demo_onnx if task == "detection" else colour_classifier(tmp_path, task=task)
    with pytest.raises(deploy.ConfigError, match=words):
        deploy.load(path, **options)


def test_a_commands_default_suits_every_task(tmp_path):
    assert load_to_print(colour_classifier(tmp_path), top_k=None, tile=False).top_k == 5
    embedder = load_to_print(colour_classifier(tmp_path, task="embedding"), top_k=None)
    assert len(embedder.predict(flat(1, 2, 3)).vector) == 3
