"""Each toolkit's config layout, read into the right pre-processing."""

import pytest
import yaml
from hypothesis import given, settings, strategies as st

from deploy import ConfigError, limits
from deploy.converter.configs import canvas, config_beside, find_config, preset_names, read_config
from deploy.support.yaml_file import read_yaml

IMAGENET = {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}
HALVES = {"mean": [127.5] * 3, "std": [127.5] * 3}
UNTOUCHED = {"mean": [0] * 3, "std": [1] * 3}
STATISTICS = "mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]"

DETECTION = f"""\
arch: YOLO
Preprocess:
- {{type: Resize, interp: 2, keep_ratio: false, target_size: [320, 416]}}
- {{type: NormalizeImage, is_scale: true, {STATISTICS}}}
- type: Permute
label_list:
- no
- 010
- traffic light
- 猫
"""

# The text of a file, and what must come of it.
LAYOUTS = {
    "PaddleDetection": (DETECTION, {
        "task": "detection", "size": (320, 416), "fit": "stretch", "interpolation": "cubic",
        "resize_by_factors": True, "colour": "RGB", **IMAGENET,
        "labels": ["no", "010", "traffic light", "猫"],
    }),
    "PaddleDetection R-CNN": (f"""
        Preprocess:
        - {{type: Resize, interp: 2, keep_ratio: true, target_size: [800, 1333]}}
        - {{type: NormalizeImage, {STATISTICS}}}
        - {{type: PadStride, stride: 32}}
    """, {
        "size": (800, 1344), "fit": "pad", "short_side": 800, "long_side": 1333,
        "pad_value": IMAGENET["mean"],
    }),
    "PaddleDetection, norm_type none": ("""
        Preprocess:
        - {type: Resize, keep_ratio: false, target_size: [640, 640]}
        - {type: NormalizeImage, norm_type: none, mean: [9, 9, 9], std: [9, 9, 9]}
    """, {"mean": [0] * 3, "std": [255] * 3, "interpolation": "linear"}),
    "PaddleDetection, fused normalisation": ("""
        Preprocess:
        - {type: Resize, keep_ratio: true, target_size: [416, 416]}
        - {type: Pad, size: [416, 416], fill_value: [114.0, 114.0, 114.0]}
    """, {"size": (416, 416), "fit": "pad", "pad_value": [114] * 3, **UNTOUCHED}),
    "PaddleDetection before 2.0": ("""
        arch: SSD
        with_background: true
        Preprocess:
        - {type: Resize, interp: 1, max_size: 0, target_size: 300, use_cv2: false}
        - {type: Normalize, is_scale: false, mean: [1, 2, 3], std: [4, 5, 6]}
        - {type: Permute, channel_first: true, to_bgr: true}
    """, {"size": (300, 300), "colour": "BGR", "mean": [3, 2, 1], "std": [6, 5, 4]}),
    "PaddleX 1.x detector": ("""
        version: 1.3.11
        TransformsMode: BGR
        Transforms:
        - Resize: {interp: CUBIC, target_size: [416, 320]}
        - Normalize: {}
        _Attributes: {model_type: detector, labels: [a, b], fixed_input_shape: null}
    """, {
        "task": "detection", "size": (320, 416), "colour": "BGR", "interpolation": "cubic",
        "resize_floats": True, "labels": ["a", "b"], **IMAGENET,
    }),
    "PaddleX 1.x classifier": ("""
        version: 1.3.11
        Transforms: [ResizeByShort: {short_size: 256, max_size: -1}, CenterCrop: {crop_size: 224}]
        _Attributes: {model_type: classifier}
    """, {"task": "classification", "size": (224, 224), "fit": "crop", "short_side": 256}),
    "PaddleX 1.x segmenter": ("""
        version: 1.3.11
        Transforms:
        - ResizeByLong: {long_size: 512}
        - Padding: {target_size: [512, 384]}
        - Normalize: {}
        _Attributes: {model_type: segmenter}
    """, {"size": (384, 512), "fit": "pad", "long_side": 512, "pad_value": [127.5] * 3, **HALVES}),
    "PaddleX 2.x": (f"""
        version: 2.1.0
        Transforms:
        - Resize: {{interp: CUBIC, keep_ratio: false, target_size: !!python/tuple [320, 416]}}
        - Normalize: {{is_scale: true, min_val: [0, 0, 0], max_val: [255, 255, 255], {STATISTICS}}}
        _Attributes:
          model_type: detector
          fixed_input_shape: [-1, 3, 320, 416]
          eval_metrics: {{bbox_map: !!python/object/apply:numpy.core.multiarray.scalar [1]}}
    """, {"size": (320, 416), "colour": "RGB", "resize_floats": False, **IMAGENET}),
    "PaddleSeg": ("""
        Deploy:
          transforms: [{type: Resize, target_size: [398, 224]}, {type: Normalize}]
    """, {"task": "segmentation", "size": (224, 398), "labels": [], **HALVES}),
    "PaddleSeg without a resize": ("""
        Deploy: {input_shape: [1, 3, 512, 1024], transforms: [{type: Normalize}]}
    """, {"size": (512, 1024), "fit": "stretch"}),
    "PaddleSeg's matting": ("""
        Deploy:
          transforms:
          - {type: LoadImages, to_rgb: false}
          - {type: ResizeByShort, short_size: 512}
          - {type: ResizeToIntMult, mult_int: 32}
          - {type: Normalize}
    """, {"size": (512, 672), "colour": "BGR", "labels": ["background", "foreground"], **HALVES}),
    "PaddleClas": (f"""
        PreProcess:
          transform_ops:
          - ResizeImage: {{resize_short: 256, backend: pil, interpolation: bicubic}}
          - CropImage: {{size: 224}}
          - NormalizeImage: {{scale: 1.0/255.0, order: '', channel_num: 3, {STATISTICS}}}
          - ToCHWImage:
        PostProcess: {{main_indicator: Topk, Topk: {{topk: 5, class_id_map_file: ../x/ids.txt}}}}
    """, {
        "task": "classification", "size": (224, 224), "fit": "crop", "short_side": 256,
        "interpolation": "pil_cubic", "labels": ["beside"], **IMAGENET,
    }),
    "PaddleClas recognition": ("""
        RecPreProcess: {transform_ops: [ResizeImage: {size: [128, 256]}]}
    """, {"task": "embedding", "size": (256, 128), "unit_length": True}),
    "PaddleX 3 multi-label": ("""
        Global: {model_name: a}
        PreProcess: {transform_ops: [ResizeImage: {size: [160, 80]}]}
        PostProcess: {MultiLabelThreshOutput: {threshold: 0.5, label_list: [a, b]}}
    """, {"size": (80, 160), "multi_label": True, "labels": ["a", "b"]}),
    "PaddleX 3 detector": ("""
        Global: {model_name: a}
        Preprocess:
        - {type: Resize, target_size: [320, 416]}
        - {type: NormalizeImage, norm_type: none, mean: [0.5, 0.5, 0.5], std: [0.5, 0.5, 0.5]}
    """, {"size": (320, 416), "interpolation": "cubic", "resize_by_factors": False, **HALVES}),
    "our own": ("""
        {task: segmentation, size: [48, 192], fit: pad, pad_value: 9,
         colour: BGR, mean: 0.5, std: 0.5}
    """, {"size": (48, 192), "fit": "pad", "pad_value": [9] * 3, "colour": "BGR", **HALVES}),
}  # fmt: skip


def read(folder, content):
    path = folder / "config.yml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_config(path)


def outcome(recipe):
    return vars(recipe) | canvas.preprocess(recipe, canvas.default_size(recipe)).model_dump()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(tmp_path, layout):
    text, expected = LAYOUTS[layout]
    (tmp_path / "ids.txt").write_text("0 beside\n")
    found = outcome(read(tmp_path, text))
    assert not found["problems"]
    for key, value in expected.items():
        is_measure = key in ("mean", "std", "pad_value")
        assert found[key] == (pytest.approx(value) if is_measure else value), key


@pytest.mark.parametrize("name", preset_names())
def test_a_preset_is_found_by_name(name):
    assert read_config(find_config(name)).preset


def test_an_unknown_preset_is_refused_with_the_known_ones():
    with pytest.raises(ConfigError, match=r"embedding, imagenet, .*, yolov3_coco"):
        find_config("imagnet")


def test_other_yaml_files_in_a_folder_are_ignored(tmp_path):
    for name in ("pipeline.yml", "quant.yml", "model.yml"):
        (tmp_path / name).touch()
    assert config_beside(tmp_path) == tmp_path / "model.yml"


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(
    start=st.sampled_from(["", "\ufeff", "---\n", "\ufeff# 配置\n\n"]),
    padding=st.sampled_from(["", "  ", " # note"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
)
def test_a_config_reads_alike_however_it_was_saved(tmp_path_factory, start, padding, newline):
    folder = tmp_path_factory.mktemp("config")
    saved = start + (padding + newline).join(DETECTION.splitlines())
    assert read(folder, saved) == read(folder, DETECTION)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.data())
def test_a_damaged_config_is_read_or_explained(tmp_path_factory, data):
    text = data.draw(st.sampled_from([text for text, _ in LAYOUTS.values()]))
    words = text.split(" ")
    place = data.draw(st.sampled_from([i for i, word in enumerate(words) if word]))
    words[place] = data.draw(st.sampled_from(["", "0,", "-1,", "[],", "~,", "{},", "1e999,", "*a"]))
    try:
        recipe = read(tmp_path_factory.getbasetemp(), " ".join(words))
    except ConfigError as error:
        assert "config.yml" in str(error)
    else:
        assert canvas.preprocess(recipe, (32, 32)).size == (32, 32)


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))
REFUSALS = {
    "deviation or a range of 0": "{task: embedding, std: 0}",
    "one for each of three": "{task: embedding, mean: [1, 2]}",
    "scale": "{task: embedding, scale: __import__('os').getpid()}",
    "not a model config": "just: words",
    "line 2 repeats the key task": "task: embedding\ntask: detection",
    "not usable YAML": "task: [",
    "not UTF-8": "task: embedding".encode("utf-16"),
    "nests deeper than the limit": "[" * 70 + "]" * 70,
    "nest": "[" * 100_000,
    "aliases expanded": LAUGHS,
    "past the limit": "a: &a [*a]",
    "larger than the limit": "#" * (limits.CONFIG_BYTES + 1),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_refusal(tmp_path, cause):
    with pytest.raises(ConfigError, match=cause):
        read(tmp_path, REFUSALS[cause])


PROBLEMS = {
    "step CULaneResize is not supported": "Preprocess: [{type: CULaneResize}]",
    "use_udp": "Preprocess: [{type: TopDownEvalAffine, trainsize: 64, use_udp: true}]",
    "Resize: colour": "Preprocess: [{type: Resize, target_size: 9, colour: red}]",
    "Resize: target_size": "Preprocess: [{type: Resize, target_size: [0, 9]}]",
    "layout_nms": "{Global: {model_name: a}, Preprocess: [], layout_nms: true}",
    "step Binarize": "{PreProcess: {transform_ops: []}, PostProcess: {Binarize: {}}}",
    "step SARLabelDecode": "{PreProcess: {transform_ops: []}, PostProcess: {name: SARLabelDecode}}",
}


@pytest.mark.parametrize("cause", PROBLEMS)
def test_a_step_that_cannot_be_followed_is_named(tmp_path, cause):
    (problem,) = read(tmp_path, PROBLEMS[cause]).problems
    assert cause in problem


def test_anchors_and_merged_keys_are_followed(tmp_path):
    steps = "- &a {type: Resize, target_size: 9, keep_ratio: false}\n- {<<: *a, target_size: 12}"
    assert read(tmp_path, f"Preprocess:\n{steps}").size == (12, 12)


def test_a_config_never_runs_code(tmp_path):
    call = f"!!python/object/apply:os.mkdir ['{tmp_path / 'ran'}']"
    assert read(tmp_path, f"{DETECTION}extra: {call}").task == "detection"
    assert not (tmp_path / "ran").exists()


def test_no_break_spaces_from_a_web_page_are_spaces(tmp_path):
    clean = "Global:\n  model_name: PP-OCRv5_mobile_det\nlabels:\n  - a\xa0b\n"
    (tmp_path / "pasted.yml").write_text(clean.replace("  ", "\xa0 ").replace(": ", ":\xa0"))
    assert read_yaml(tmp_path / "pasted.yml") == yaml.safe_load(clean)


@pytest.mark.parametrize(
    ("text", "scale"),
    [
        ("mean: [123.675, 116.28, 103.53]", "1"),
        ("std: 255", "1"),
        ("{scale: 0.017, mean: [103.94, 116.78, 123.68]}", "1"),
        (f"{{scale: 1, {STATISTICS}}}", "1/255"),
        ("{scale: 255, std: 0.5}", "1/255"),
    ],
)
def test_statistics_in_other_units_than_the_scales_are_refused(tmp_path, text, scale):
    with pytest.raises(ConfigError, match=f"write `scale: {scale}`"):
        read(tmp_path, text)
    assert read(tmp_path, yaml.safe_dump(yaml.safe_load(text) | {"scale": scale})).is_own


@pytest.mark.parametrize(
    ("text", "mean", "std"),
    [
        ("{scale: 1, mean: 127.5, std: 127.5}", 127.5, 127.5),
        ("{scale: 2/255, mean: 1}", 127.5, 127.5),
        ("{mean: 0.5, std: 1/255}", 127.5, 1),
        ("{scale: -1/255, mean: -1}", 255, -255),
        ("{scale: 0.017, mean: 2.04}", 120, 1 / 0.017),
        ("scale: 1", 0, 1),
        ("scale: 1/65535", 0, 65535),
    ],
)
def test_statistics_in_the_scales_units_are_taken(tmp_path, text, mean, std):
    recipe = read(tmp_path, text)
    assert (recipe.mean[0], recipe.std[0]) == pytest.approx((mean, std))


@pytest.mark.parametrize(
    ("text", "key", "value"),
    [
        ("{size: 224, short_side: 256}", "fit", "crop"),
        ("{size: 224, pad_value: 114}", "fit", "pad"),
        ("{size: 224, short_side: 256, fit: stretch}", "fit", "stretch"),
        ("{size: 224, multi_label: true}", "task", "classification"),
    ],
)
def test_a_key_implies_what_it_needs(tmp_path, text, key, value):
    assert outcome(read(tmp_path, text))[key] == value
