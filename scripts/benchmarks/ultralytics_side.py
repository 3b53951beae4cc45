"""Ultralytics as an oracle, in an environment of its own: ultralytics_side.py JOBS.json.

Each job exports a seeded model, and stores what Ultralytics predicts with that file.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

_SETTINGS = tempfile.TemporaryDirectory()
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
os.environ.update(YOLO_CONFIG_DIR=_SETTINGS.name)

import cv2  # noqa: E402
import numpy as np  # noqa: E402
import torch  # noqa: E402
import ultralytics  # noqa: E402

ultralytics.settings.update(sync=False)  # or it reports usage

_FOUND = 0.01  # the share of a picture's candidates that pass Ultralytics' threshold


def opened(path: str | Path, task: str | None = None) -> Any:
    is_detr = "rtdetr" in Path(path).name
    return ultralytics.RTDETR(str(path)) if is_detr else ultralytics.YOLO(path, task)


def seeded(design: str, pictures: list[str], path: Path, size: Any) -> Any:
    """A new network's activations die out. Fitted to some pictures, it finds many boxes."""
    torch.manual_seed(0)
    network = (model := opened(f"{design}.yaml")).model
    fit = ultralytics.data.augment.LetterBox(size, scale_fill="rtdetr" in design)
    pixels = np.stack([fit(image=cv2.imread(x))[..., ::-1] for x in pictures])
    for name, layer in network.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.weight.data *= 0.5  # or every layer would magnify rounding
            layer.register_forward_pre_hook(_fit_statistics)
        if isinstance(layer, torch.nn.Linear) and not layer.weight.any():
            layer.weight.data.normal_(0, 0.01)  # or RT-DETR's boxes would stay its anchors
        is_last = "score_head" in name or ("cv3." in name and name.endswith(".2"))
        if is_last and isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            layer.register_forward_hook(_fit_scores)
    with torch.no_grad():
        network.eval()(torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255)
    for layer in network.modules():
        layer._forward_pre_hooks.clear()
        layer._forward_hooks.clear()
    torch.save({"model": network, "train_args": {"task": model.task}}, path)
    return opened(path)


def _fit_statistics(layer: Any, inputs: Any) -> None:
    layer.running_mean[:], layer.running_var[:] = (
        inputs[0].mean((0, 2, 3)),
        inputs[0].var((0, 2, 3)),
    )


def _fit_scores(layer: Any, _: Any, logits: Any) -> None:
    logits = logits.movedim(1, -1).flatten(0, 2) if logits.ndim == 4 else logits.flatten(0, 1)
    best = (logits - logits.mean(0)).amax(1)
    passing = best.quantile(1 - _FOUND, interpolation="midpoint")
    gain = 4 / (best.max() - passing)  # so that no two scores tie at 1
    layer.weight *= gain
    layer.bias[:] = (layer.bias - logits.mean(0) - passing) * gain + torch.tensor(0.25).logit()


def as_arrays(result: Any) -> dict[str, Any]:
    if result.probs is not None:
        return {"scores": result.probs.data.numpy()}
    boxes = result.boxes if result.obb is None else result.obb
    found = {"class_id": boxes.cls, "confidence": boxes.conf, "xyxy": boxes.xyxy}
    found |= {} if result.obb is None else {"corners": boxes.xyxyxyxy}
    found |= {} if result.masks is None else {"mask": result.masks.data.bool()}
    found |= {} if result.keypoints is None else {"keypoints": result.keypoints.data}
    return {name: x.numpy() for name, x in found.items()}


def run(design: str, path: str, pictures: list[str], options: dict[str, Any]) -> None:
    model = seeded(design, pictures, Path(path).with_suffix(".pt"), options["imgsz"])
    exported = opened(model.export(**options), model.task)
    for number, picture in enumerate(pictures if options["format"] == "onnx" else ()):
        (result,) = exported.predict(picture, imgsz=options["imgsz"], retina_masks=True)
        np.savez_compressed(f"{path}.{number}.npz", **as_arrays(result))


if __name__ == "__main__":
    for job in json.loads(Path(sys.argv[1]).read_text()):
        run(**job)
