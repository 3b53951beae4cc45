"""A GPU or an NPU gets a static network for each size."""

import json

import deploy
from deploy.backend.compile.networks import Networks
from deploy.backend.model_file import ModelFile
from deploy.backend.openvino_api import core
from deploy.backend.runtime.open_sizes import MOST_STATIC_NETWORKS
from deploy.tasks import runner_class
from tests.tiny_models import blotches, open_segmenter

TWO_SIZES = """
import json, os, sys, deploy
from tests.tiny_models import blotches
gpu, cpu = (deploy.load(sys.argv[1], device, None, "f32") for device in ("GPU", "CPU"))
os.remove(sys.argv[1])
pictures = [blotches(37, 53), blotches(480, 640), blotches(37, 53)]
print(json.dumps([(gpu.predict(x).mask == cpu.predict(x).mask).mean() for x in pictures]))
"""


def test_the_gpu_takes_two_sizes_of_a_file_that_is_gone_by_then(gpu_python, tmp_path):
    run = gpu_python("-c", TWO_SIZES, open_segmenter(tmp_path))
    assert run.returncode == 0, run.stderr
    assert min(json.loads(run.stdout)) > 0.999
    assert [run.stderr.count(f"for GPU at {size}") for size in ("480×640", "37×53")] == [1, 1]


def test_the_npu_compiles_two_sizes(windows_python, tmp_path):
    file, paths = ModelFile(open_segmenter(tmp_path)), []
    argmax = runner_class("segmentation").postprocessing(file.card)
    for size in [(48, 64), (37, 53)]:
        paths += Networks(file.at_size(size), "NPU", False, argmax).write(tmp_path / str(size[0]))
        assert list(core().read_model(paths[-1]).input().shape) == [1, *size, 3]
    run = windows_python("scripts/devices/npu_compile.py", 3720, *paths)
    assert (run.returncode, run.stdout) == (0, ""), run.stderr


def runs_of(predictor):
    return {use.name: use.runs for use in predictor.devices}


def test_auto_gives_a_folder_to_the_cpu_and_cameras_to_the_gpu(box, tmp_path):
    box({"GPU": "Intel Iris Xe"})
    segmenter = deploy.load(open_segmenter(tmp_path))
    for side in range(20, 30):
        segmenter.predict(blotches(side, 40))
    assert runs_of(segmenter) == {"GPU": 1, "CPU": 9}
    frames = [blotches(20, 40), blotches(64, 48)]
    segmenter.predict(frames * 10)
    settled = runs_of(segmenter)
    segmenter.predict(frames * 10)
    assert runs_of(segmenter) == settled | {"GPU": settled["GPU"] + 20}


def test_a_named_gpu_takes_every_size_and_says_that_it_is_slow(box, tmp_path, caplog):
    box({"GPU": "Intel Iris Xe"})
    segmenter = deploy.load(open_segmenter(tmp_path), "GPU")
    for side in range(20, 22 + MOST_STATIC_NETWORKS):
        assert segmenter.predict(blotches(side, 40)).mask.shape == (side, 40)
    assert list(runs_of(segmenter)) == ["GPU"]
    assert caplog.text.count("Many sizes are slow") == 1
