"""What each toolkit gives its network for a config and a picture file, by the inputs' roles."""

import os
import re
import sys
from contextlib import nullcontext
from importlib import import_module
from types import SimpleNamespace
from unittest import mock

import cv2
import numpy as np
import pytest

from tests.toolkits.wheels import toolkit


def _rgb(path):
    return cv2.imread(path)[..., ::-1].copy()


def paddledet(config, path):
    """Its inference script is in no wheel. PaddleClas ships a copy of these two steps from it."""
    with toolkit("paddleclas==2.6.0", "paddleclas.deploy.python.det_preprocess") as script:
        copied = {"Resize": script.DetResize, "PadStride": script.DetPadStride}
    with toolkit("paddledet==2.6.0", "ppdet.data.transform.operators") as operators:
        image = _rgb(path)
        told = {"im_shape": image.shape[:2], "scale_factor": (1, 1), "input_shape": [3, 0, 0]}
        for step in config["Preprocess"]:
            kind = step.pop("type")
            if kind in copied:
                image, told = copied[kind](**step)(image, told)
            else:
                # The script's default, which is not the training operator's.
                defaults = {"fill_value": [114.0] * 3} if kind == "Pad" else {}
                image = getattr(operators, kind)(**defaults | step)({"image": image})["image"]
    return {"pixels": image, "resized_size": told["im_shape"], "scale": told["scale_factor"]}


def _warp_as_opencv_4(picture, matrix, size, flags):
    """The toolkits require that release, which reads at whole 32nds of a pixel."""
    back = cv2.invertAffineTransform(matrix) * 1024
    xs, ys = np.meshgrid(*map(np.arange, size))
    grid = [(np.rint(a * xs) + np.rint(b * ys + c) + 16) // 32 / 32 for a, b, c in back]
    return cv2.remap(picture, *cv2.convertMaps(*np.float32(grid), cv2.CV_16SC2), flags)


def warping_as_opencv_4():
    is_4 = cv2.__version__.startswith("4.")
    return nullcontext() if is_4 else mock.patch.object(cv2, "warpAffine", _warp_as_opencv_4)


def paddledet_warps(config, path):
    real = "ppdet.data.transform.operators", "ppdet.data.transform.keypoint_operators"
    with (
        toolkit("paddledet==2.6.0", *real, "ppdet.modeling.keypoint_utils") as operators,
        warping_as_opencv_4(),
    ):
        steps, image = vars(import_module(real[1])) | vars(operators), _rgb(path)
        sample = {"image": image, "im_shape": np.float32(image.shape[:2])}
        for step in config["Preprocess"]:
            sample = steps[step.pop("type")](**step)(sample)
    return {"pixels": sample["image"]}


def paddleseg(config, path):
    real = "paddleseg.deploy.infer", "paddleseg.transforms*", "paddleseg.cvlibs.manager"
    with toolkit("paddleseg==2.8.0", *real) as infer:
        steps = infer.DeployConfig.load_transforms(config["Deploy"]["transforms"])
        return {"pixels": steps({"img": path})["img"]}


def paddleclas(config, path):
    with toolkit("paddleclas==2.6.0", "paddleclas.deploy.python.preprocess") as preprocess:
        image, section = _rgb(path), config.get("PreProcess") or config["RecPreProcess"]
        for step in preprocess.create_operators(section["transform_ops"]):
            image = step(image)
    return {"pixels": image}


def paddleocr(config, path):
    with toolkit("paddleocr==2.10.0", "paddleocr.ppocr.data.imaug.operators") as operators:
        data = {"image": np.fromfile(path, np.uint8).tobytes()}
        for step in config["PreProcess"]["transform_ops"]:
            ((kind, settings),) = step.items()
            if kind not in ("DetLabelEncode", "KeepKeys"):
                data = getattr(operators, kind)(**settings or {})(data)
    return {"pixels": data["image"]}


class _Reached(Exception):
    """The predictor has called its network."""


def _network(x):
    raise _Reached(x)


def paddleocr_lines(config, path):
    """By its inference script, which is told on its command line what the config says."""
    steps = {kind: x for step in config["PreProcess"]["transform_ops"] for kind, x in step.items()}
    real = "paddleocr.tools.infer.predict_rec", "paddleocr.ppocr.data.imaug.operators"
    with (
        mock.patch.object(sys, "path", list(sys.path)),  # importing the script adds to both
        mock.patch.dict(os.environ),
        toolkit("paddleocr==2.10.0", *real) as script,
    ):
        decode = import_module(real[1]).DecodeImage(**steps["DecodeImage"])
        line = decode({"image": np.fromfile(path, np.uint8).tobytes()})["image"]
        reader = object.__new__(script.TextRecognizer)
    vars(reader).update(
        rec_image_shape=steps["RecResizeImg"]["image_shape"],
        rec_algorithm="CRNN" if steps["RecResizeImg"].get("padding", True) else "SVTR",
        rec_batch_num=1, benchmark=False, use_onnx=True, output_tensors=None,
        input_tensor=SimpleNamespace(name="pixels", shape="nchw"),
        predictor=SimpleNamespace(run=lambda _, inputs: _network(inputs["pixels"])),
    )  # fmt: skip
    with pytest.raises(_Reached) as call:
        reader([line])
    return {"pixels": call.value.args[0][0]}


def paddlex_1(config, path):
    kind, package = config["_Attributes"]["model_type"], "paddlex.cv.transforms"
    parts = "*_transforms", "ops", "box_utils"
    with toolkit("paddlex==1.3.11", package, *(f"{package}.{x}" for x in parts)) as transforms:
        transforms.seg_transforms.imghdr.what = lambda _: "bmp"  # gone from Python 3.13
        is_rgb = config.get("TransformsMode", "RGB") == "RGB"
        steps = transforms.build_transforms(kind, config["Transforms"], is_rgb)
        transforms.arrange_transforms(kind, config["Model"], steps, "test")
        pixels, *told = steps(path)
    roles = {"YOLOv3": ["picture_size"], "FasterRCNN": ["resized_info", "picture_info"]}
    return {"pixels": pixels, **dict(zip(roles.get(config["Model"], ()), told, strict=False))}


def paddlex_2(config, path):
    package = "paddlex.cv.transforms"
    with toolkit("paddlex==2.1.0", package, f"{package}.*operators", f"{package}.functions") as x:
        sample = x.Decode()({"image": path})
        for step in x.build_transforms(config["Transforms"]).transforms:
            sample = step(sample)
        if config["Model"] in ("PicoDet", "FasterRCNN"):  # as their _compose_batch_transform does
            (sample,) = x._BatchPadding(pad_to_stride=32)([sample])
    told = {"resized_size": sample["im_shape"], "scale": sample["scale_factor"]}
    is_detector = config["_Attributes"]["model_type"] == "detector"
    return {"pixels": sample["image"].transpose(2, 0, 1), **(told if is_detector else {})}


# By a model's name: the package of its predictor, the class, and the package of its base.
_PADDLEX_3 = {
    "RT-DETR-L PicoDet-S": ("object_detection", "DetRunner"),
    "PP-LiteSeg-T": ("semantic_segmentation", "SegRunner"),
    "PP-OCRv5_mobile_det PP-OCRv4_server_seal_det": ("text_detection", "TextDetRunner"),
    "PP-ShiTuV2_rec": ("image_feature", "ImageFeatureRunner"),
    "PP-LCNet_x1_0": ("image_classification", "ClasRunner"),
    "STFPM": ("anomaly_detection", "UadRunner"),
    "ResNet50_ML": ("image_multilabel_classification", "MLClas", "image_classification"),
    "MobileFaceNet": ("face_feature", "FaceFeature", "image_feature"),
    "Mask-RT-DETR-S": ("instance_segmentation", "InstanceSegRunner", "object_detection"),
    "PP-TinyPose_128x96": ("keypoint_detection", "KptRunner", "object_detection"),
    "PP-OCRv5_mobile_rec": ("text_recognition", "TextRecRunner"),
}


class _Batch(list):
    """Some predictors take the pictures, and others a batch that holds them."""

    input_paths = page_indexes = None

    @property
    def instances(self):
        return self


def run_paddlex_3(config, picture, network, like=None):
    """`like` names a listed model of the same module, for one that is not listed."""
    model = config["Global"]["model_name"]
    task, name, *bases = next(
        x for names, x in _PADDLEX_3.items() if (like or model) in names.split()
    )
    models = "paddlex.inference.models"
    real = [
        *(f"{models}.{each}.predictor" for each in (*bases, task)), f"{models}.*.processors",
        f"{models}.common", f"{models}.common.vision*", "paddlex.inference.common.reader",
        "paddlex.inference.common.reader.image_reader", "paddlex.utils.func_register",
    ]  # fmt: skip
    with toolkit("paddlex==3.7.2", *real), warping_as_opencv_4():
        for base in bases:  # what their packages pass on
            package = import_module(f"{models}.{base}")
            vars(package).update(vars(import_module(f"{models}.{base}.predictor")))
        given = {"config": config, "model_name": model, "get_vis_font": lambda _: None}
        predictor = type(
            name, (getattr(import_module(real[len(bases)]), f"{name}Predictor"),), given
        )()
        predictor.runner = network
        is_page = re.fullmatch(r"PP-OCRv\d+_[a-z]+_det", model)  # its pipeline gives it these
        limits = {"limit_side_len": 64, "limit_type": "min"} if is_page else {}
        return predictor.process(_Batch([picture]), **limits)


def paddlex_3(config, path, like=None):
    with pytest.raises(_Reached) as call:
        run_paddlex_3(config, cv2.imread(path), _network, like)
    inputs = [batch[0] for batch in call.value.args[0]]
    roles = {1: ["pixels"], 2: ["pixels", "scale"], 3: ["resized_size", "pixels", "scale"]}
    return dict(zip(roles[len(inputs)], inputs, strict=True))


paddlex_3_neighbours = paddlex_3
