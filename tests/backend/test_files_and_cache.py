"""Exported files that are odd or broken, and a cache that is."""

import json
import os
import shutil

import onnx
import pytest

import deploy
from deploy import loading
from deploy.backend import cache
from deploy.backend.compile import compiler
from deploy.backend.model_file import ModelFile, save_ir
from tests.helpers import drop_checksum
from tests.tiny_models import colour_classifier, flat, node, tiny_model


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DEPLOY_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def with_card(source, path, change):
    model = onnx.load(source)
    (entry,) = (x for x in model.metadata_props if x.key == "deploy.card")
    if change is None:
        del model.metadata_props[:]
    else:
        entry.value = json.dumps(json.loads(entry.value) | change)
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (None, "no card.*deploy export"),
        ({"version": 99}, "version 99.*Upgrade"),
        ({"batch": "many"}, "damaged card.*batch"),
        ({"stages": []}, "incomplete card"),
        (
            {"stages": [{"kind": "device", "inputs": ["image"], "outputs": ["gone"]}]},
            "no longer fits",
        ),
    ],
)
def test_card_problems_are_explained(change, message, demo_onnx, tmp_path):
    with pytest.raises(deploy.ModelError, match=message):
        deploy.load(with_card(demo_onnx, tmp_path / "odd.onnx", change))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda whole: whole[: len(whole) // 2], "truncated"),
        (lambda whole: b"", "empty"),
        (lambda whole: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_broken_files_are_explained(content, message, demo_onnx, tmp_path):
    (tmp_path / "broken.onnx").write_bytes(content(demo_onnx.read_bytes()))
    with pytest.raises(deploy.ModelError, match=message):
        deploy.Detector(tmp_path / "broken.onnx")


def zero_some(path, start=0.5, count=4096):
    data = bytearray(path.read_bytes())
    at = int(len(data) * start)
    data[at : at + count] = bytes(count)
    path.write_bytes(data)
    return path


@pytest.mark.parametrize(("start", "count"), [(0.3, 8), (0.5, 65536), (0.8, 4096)])
def test_damaged_weights_are_refused_and_not_exported_again(start, count, demo_onnx, tmp_path):
    path = zero_some(shutil.copy(demo_onnx, tmp_path / "m.onnx"), start, count)
    for attempt in (deploy.load, lambda path: deploy.export(path, tmp_path / "again.onnx")):
        with pytest.raises(deploy.ModelError, match=r"m\.onnx is .*damaged"):
            attempt(path)


def test_damaged_weights_of_an_ir_are_refused(demo_onnx, scene, tmp_path):
    save_ir(ModelFile(demo_onnx).read(), path := tmp_path / "m.xml")
    assert len(deploy.load(path, tune=False).predict(scene)) >= 3
    zero_some(tmp_path / "m.bin")
    with pytest.raises(deploy.ModelError, match=r"m\.bin is damaged"):
        deploy.load(path)


def test_weights_may_be_changed_on_purpose_and_all_else_freely(tmp_path):
    model, picture = onnx.load(path := colour_classifier(tmp_path)), flat(200, 100, 0)
    model.metadata_props.add(key="author", value="someone")
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    assert deploy.load(path).predict(picture).names[0] == "red"
    (gain,) = (x for x in model.graph.initializer if x.data_type == onnx.TensorProto.FLOAT)
    gain.CopyFrom(onnx.numpy_helper.from_array(-onnx.numpy_helper.to_array(gain), gain.name))
    onnx.save(model, path)
    with pytest.raises(deploy.ModelError, match=r"remove deploy\.weights_sha256"):
        deploy.load(path)
    onnx.save(drop_checksum(model), path)
    assert deploy.load(path).predict(picture).names[0] == "blue"


def test_a_model_without_a_config_says_how_to_give_one(demo_folder, tmp_path):
    shutil.copytree(demo_folder, tmp_path / "bare", ignore=shutil.ignore_patterns("*.yml"))
    with pytest.raises(deploy.ModelError, match="--config"):
        deploy.Detector(deploy.export(tmp_path / "bare", tmp_path / "bare.onnx", 64))


def test_weights_outside_the_files_folder_are_not_read(demo_onnx, tmp_path):
    (tmp_path / "inner").mkdir()
    onnx.save(onnx.load(demo_onnx), tmp_path / "m.onnx", save_as_external_data=True, location="w")
    model = onnx.load(tmp_path / "m.onnx", load_external_data=False)
    drop_checksum(model)
    for entry in (e for weight in model.graph.initializer for e in weight.external_data):
        entry.value = "../w" if entry.key == "location" else entry.value
    (tmp_path / "inner/m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(deploy.ModelError):
        deploy.load(tmp_path / "inner/m.onnx")


def test_the_second_load_compiles_nothing(own_cache, demo_onnx, scene, monkeypatch):
    expected = deploy.Detector(demo_onnx).predict(scene).to_list()
    monkeypatch.delattr(compiler._Compilation, "in_any_form")
    assert deploy.Detector(demo_onnx).predict(scene).to_list() == expected


def test_new_weights_at_the_same_path_are_not_served_stale(own_cache, tmp_path):
    picture = flat(200, 100, 0)
    assert deploy.load(colour_classifier(tmp_path)).predict(picture).names[0] == "red"
    assert deploy.load(colour_classifier(tmp_path, gain=-0.02)).predict(picture).names[0] == "blue"


@pytest.mark.parametrize("damage", ["flipped", "truncated"])
def test_a_corrupt_cache_is_rebuilt(damage, own_cache, demo_folder, scene):
    expected = deploy.load(demo_folder, tune=False).predict(scene, 0).to_list()
    for path in own_cache.iterdir():
        data = bytearray(path.read_bytes())
        data[len(data) // 2 :] = b"" if damage == "truncated" else data[len(data) // 2 :][::-1]
        path.write_bytes(data)
    assert deploy.load(demo_folder, tune=False).predict(scene, 0).to_list() == expected


def test_an_unwritable_cache_costs_only_time(own_cache, demo_folder, scene, caplog):
    own_cache.write_text("a file where the folder should be")
    cache._warn_once.cache_clear()
    assert len(deploy.load(demo_folder).predict(scene)) >= 3
    assert "DEPLOY_CACHE" in caplog.text


def test_a_full_disk_leaves_no_entry(own_cache, demo_onnx, scene, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(cache._Passing, "__init__", full)
    assert len(deploy.load(demo_onnx).predict(scene)) >= 3
    assert list(own_cache.iterdir()) == []


def test_the_cache_drops_its_oldest_entries_and_nothing_else(own_cache, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 250)
    own_cache.mkdir()
    (own_cache / "mine.onnx").write_bytes(bytes(1000))
    for age, key in enumerate(letter * 32 for letter in "abc"):
        cache.store(key, bytes(100))
        os.utime(own_cache / f"{key}.entry", (age, age))
    assert sorted(path.name[0] for path in own_cache.iterdir()) == ["b", "c", "m"]


def test_an_export_in_use_outlives_newer_entries(own_cache, demo_folder, monkeypatch):
    path = loading.exported(demo_folder)
    for each in own_cache.iterdir():
        os.utime(each, (0, 0))
    idle = own_cache / f"{'0' * 32}.entry"
    idle.write_bytes(bytes(5000))
    os.utime(idle, (1, 1))
    assert loading.exported(demo_folder) == path
    monkeypatch.setattr(cache, "MOST_BYTES", path.stat().st_size + 1000)
    cache.store("1" * 32, b"new")
    assert path.exists() and not idle.exists()


@pytest.mark.parametrize(
    ("hint", "is_followed"),
    [
        ({}, True),
        ({"op": "from_a_later_release"}, False),
        ({"attrs": {"beta": 2}}, False),
        ({"devices": ["NPU"]}, False),
    ],
)
@pytest.mark.parametrize("version", [1, 2])
def test_a_hint_that_is_not_wholly_known_is_skipped(hint, is_followed, version, tmp_path):
    """This one is false, so following it shows."""
    path = tiny_model(tmp_path, [node("Neg", ["x"], ["y"])], size=(1, 1), task="embedding")
    false = {"op": "hard_swish", "inputs": ["x"], "output": "y"} | hint
    odd = with_card(path, tmp_path / "odd.onnx", {"version": version, "natives": [false]})
    vector = deploy.load(odd, precision="f32").predict(flat(9, 9, 9)).vector
    assert vector.tolist() == [9 if is_followed else -9] * 3


def test_a_readout_holds_only_its_tasks_own_keys(tmp_path):
    readout = {"tensors": ["y"], "values": "logits", "boxes_in": "canvas"}
    odd = with_card(colour_classifier(tmp_path), tmp_path / "odd.onnx", {"readout": readout})
    with pytest.raises(deploy.ModelError, match=r"damaged card.*boxes_in"):
        deploy.load(odd)
