"""Any model's raw outputs."""

import json
import pickle

import numpy as np
import pytest

import deploy
from deploy.media.pictures.decoding import save
from tests.helpers import run_deploy
from tests.tiny_models import colour_classifier, flat, node, tiny_model


def means(folder, **options):
    return tiny_model(folder, [node("GlobalAveragePool", ["x"], ["y"])], **options)


def test_each_picture_of_a_batch_gets_its_own_outputs(tmp_path):
    network = deploy.load(means(tmp_path, batch=2), precision="f32")
    results = network.predict([flat(i, 2 * i, 3 * i) for i in (1, 2, 3)])
    assert [x.tensors["y"].shape for x in results] == [(1, 3, 1, 1)] * 3
    assert [x.tensors["y"].ravel().tolist() for x in results] == [[1, 2, 3], [2, 4, 6], [3, 6, 9]]


def test_another_tasks_file_gives_its_outputs_untouched_even_after_pickling(tmp_path):
    network = pickle.loads(
        pickle.dumps(deploy.Network(colour_classifier(tmp_path), "CPU", 0, "f32"))
    )
    np.testing.assert_allclose(
        network.predict(flat(50, 100, 0)).tensors["y"], [[1, 2, 0]], atol=1e-6
    )


def test_outputs_that_mix_a_batch_are_refused(tmp_path):
    with pytest.raises(deploy.ModelError, match="one entry for each picture"):
        tiny_model(tmp_path, [node("ReduceMean", ["x"], ["y"], axes=[0])], batch=2)


def test_the_command_prints_and_saves_them(tmp_path):
    save(picture := tmp_path / "a.png", flat(1, 2, 3))
    run = run_deploy("predict", means(tmp_path), picture, "--save", tmp_path / "out")
    (output,) = json.loads(run.stdout)["results"]
    assert (output["name"], np.ravel(output["values"]).tolist()) == ("y", [1, 2, 3])
    assert np.load(tmp_path / "out/a.npz")["y"].tolist() == output["values"]
