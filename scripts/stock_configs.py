"""The toolkits' stock training configs, each as the inference config that its exporter writes."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import yaml

Config = dict[str, Any]
Exporter = Callable[[Path], Config | None]  # None: a fragment that other configs build on

_TRACKERS = ("JDE", "FairMOT", "DeepSORT", "ByteTrack", "CenterTrack")


class _Loader(yaml.CSafeLoader):
    """Reads PaddleDetection's tags, such as !COCODataSet, as plain values."""


def _untagged(loader: _Loader, tag: str, node: yaml.Node) -> Any:
    if isinstance(node, yaml.MappingNode):
        return loader.construct_mapping(node, deep=True)
    return loader.construct_sequence(node) if isinstance(node, yaml.SequenceNode) else node.value


_Loader.add_multi_constructor("", _untagged)


def _read(path: Path, bases: str = "") -> Config:
    """With the files that it names under the key `bases` beneath it."""
    own, below = yaml.load(path.read_bytes(), _Loader) or {}, {}
    names = own.pop(bases, [])
    for name in [names] if isinstance(names, str) else names:
        below = _merged(below, _read(path.parent / name, bases))
    return _merged(below, own)


def _merged(below: Config, above: Config) -> Config:
    if above.get("_inherited_") is False:
        return above
    both = [key for key, x in above.items() if type(x) is type(below.get(key)) is dict]
    return below | above | {key: _merged(below[key], above[key]) for key in both}


def _detection(path: Path) -> Config | None:
    config = _read(path, "_BASE_")
    architecture = config.get("architecture")
    tracks = architecture in _TRACKERS and config.get("metric") not in ("COCO", "VOC")
    reader = config.get("TestMOTReader" if tracks else "TestReader") or {}
    if not architecture or "sample_transforms" not in reader:
        return None
    steps = [
        {"type": kind, **(settings or {})}
        for step in reader["sample_transforms"][1:]
        for kind, settings in step.items()
        if not (kind == "NormalizeImage" and reader.get("fuse_normalize"))
    ]
    declared = (reader.get("inputs_def") or {}).get("image_shape") or [-1, -1]
    for step in steps:
        if step["type"] == "Resize":
            step.setdefault("interp", 1)
            step.update({"target_size": declared[-2:]} if declared[-2] != -1 else {})
    for step in reader.get("batch_transforms") or []:
        if "PadBatch" in step:
            steps.append({"type": "PadStride", "stride": step["PadBatch"]["pad_to_stride"]})
    parts = config.get(architecture) or {}
    has_masks = any([parts.get("mask_head"), parts.get("with_mask"), config.get("with_mask")])
    return {"Preprocess": steps, "mask": has_masks, "label_list": ["thing"], "draw_threshold": 0.5}


def _segmentation(path: Path) -> Config | None:
    config = _read(path, "_base_")
    if "model" not in config or "val_dataset" not in config:
        return None
    return {"Deploy": {"transforms": config["val_dataset"]["transforms"]}}


def _classification(path: Path) -> Config | None:
    config = _read(path)
    if sections := {key: config[key] for key in ("PreProcess", "RecPreProcess") if key in config}:
        return sections | {"PostProcess": config.get("PostProcess")}  # written for inference
    if infer := config.get("Infer"):
        steps, post = infer["transforms"], dict(infer["PostProcess"])
        post.pop("class_id_map_file", None)
        after = {post.pop("name"): post | {"label_list": ["thing"]}}
    elif query := config.get("DataLoader", {}).get("Eval", {}).get("Query"):
        steps = [*query["dataset"]["transform_ops"], {"ToCHWImage": None}]
        after = {"NormalizeFeatures": None}
    else:
        return None
    steps = [step for step in steps if "DecodeImage" not in step]
    for settings in (step["NormalizeImage"] for step in steps if "NormalizeImage" in step):
        top, _, bottom = str(settings["scale"]).partition("/")
        settings.update(scale=float(top) / float(bottom or 1), channel_num=3)
    return {"PreProcess": {"transform_ops": steps}, "PostProcess": after}


def _text(path: Path) -> Config | None:
    config = _read(path)
    if "Eval" not in config or "PostProcess" not in config:
        return None
    has_characters = config["Global"].get("character_dict_path")
    post = config["PostProcess"] | ({"character_dict": ["a"]} if has_characters else {})
    steps = config["Eval"]["dataset"]["transforms"]
    return {"PreProcess": {"transform_ops": steps}, "PostProcess": post}


# By the toolkit: its exporter, and the folders of its checkout that hold configs.
TOOLKITS: dict[str, tuple[Exporter, list[str]]] = {
    "PaddleDetection": (_detection, ["configs"]),
    "PaddleSeg": (_segmentation, ["configs", "contrib/PP-HumanSeg/configs", "Matting/configs"]),
    "PaddleClas": (_classification, ["ppcls/configs", "deploy/configs"]),
    "PaddleOCR": (_text, ["configs"]),
}


def in_checkout(toolkit: str, folder: Path) -> Iterator[tuple[Path, Exporter]]:
    if toolkit == "PaddleX":
        for name, (exporter, _) in TOOLKITS.items():
            for path in sorted(folder.glob(f"paddlex/repo_apis/{name}_api/configs/*.y*ml")):
                yield path, _named(exporter)
        return
    exporter, parts = TOOLKITS[toolkit]
    for path in sorted(path for part in parts for path in (folder / part).rglob("*.y*ml")):
        if not any(part.startswith("_") for part in path.relative_to(folder).parts):
            yield path, exporter


def _named(exporter: Exporter) -> Exporter:
    """PaddleX trains through the other toolkits, and has them add the model's name."""
    return lambda path: (
        (config := exporter(path)) and config | {"Global": {"model_name": path.stem}}
    )
