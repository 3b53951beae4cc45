"""Random configs, of the steps and in the orders that each toolkit's users write."""

NAMES = ["NEAREST", "LINEAR", "CUBIC", "AREA", "LANCZOS4"]


def side(rng):
    return rng.choice([32, 64, 96, rng.randint(33, 140)])


def sides(rng):
    return [side(rng), side(rng)]


def maybe(rng, **settings):
    """Each is left out at times, for the toolkit's default."""
    return {name: value for name, value in settings.items() if rng.random() < 0.6}


def some(rng, *steps):
    return [step for step in steps if rng.random() < 0.5]


def channels(rng, low, high):
    return [round(rng.uniform(low, high), 3) for _ in range(3)]


def statistics(rng):
    return {"mean": channels(rng, 0, 1), "std": channels(rng, 0.1, 1)}


def typed(kind, **settings):
    return {"type": kind, **settings}


def paddledet(rng):
    size = sides(rng)
    options = maybe(rng, is_scale=rng.random() < 0.7, norm_type=rng.choice(["mean_std", "none"]))
    steps = [
        typed("Resize", target_size=size, keep_ratio=rng.random() < 0.5, interp=rng.randint(0, 4)),
        typed("NormalizeImage", **statistics(rng), **options),
        typed("Permute"),
        *some(rng, typed("PadStride", stride=rng.choice([-1, 8, 32]))),
    ]
    if rng.random() < 0.4:
        fill = maybe(rng, fill_value=channels(rng, 0, 200))
        steps.insert(rng.randint(1, 2), typed("Pad", size=[max(size)] * 2, **fill))
    return {"Preprocess": steps}


def paddledet_warps(rng):
    rows, columns = sides(rng)
    warp = rng.choice([
        typed("TopDownEvalAffine", trainsize=[columns, rows]),
        typed("WarpAffine", input_h=rows, input_w=columns),
        typed("WarpAffine", keep_res=True, **maybe(rng, pad=rng.choice([15, 127]))),
    ])  # fmt: skip
    return {"Preprocess": [warp, typed("NormalizeImage", **statistics(rng)), typed("Permute")]}


def _seg_resize(rng):
    settings = maybe(
        rng, keep_ratio=rng.random() < 0.5, size_divisor=rng.choice([8, 32]),
        interp=rng.choice(NAMES),
    )  # fmt: skip
    return typed("Resize", target_size=sides(rng), **settings)


def paddleseg(rng):
    resizes = [
        _seg_resize(rng),
        typed("ResizeByLong", long_size=side(rng)),
        typed("ResizeByShort", short_size=side(rng), **maybe(rng, max_size=150)),
        typed("LimitLong", **{"max_long": 140, **maybe(rng, min_long=side(rng))}),
    ]
    fill = maybe(rng, im_padding_value=rng.choice([0, 127.5]))
    steps = [
        *rng.sample(resizes, rng.choice([0, 1, 1, 1, 2])),
        *some(rng, typed("Padding", target_size=[160 + side(rng), 160 + side(rng)], **fill)),
    ]
    place = rng.choice([len(steps), rng.randint(0, len(steps))])
    steps.insert(place, typed("Normalize", **maybe(rng, **statistics(rng))))
    return {"Deploy": {"transforms": steps}}


def _class_steps(rng, names):
    size, backend = side(rng), rng.choice(["cv2", "pil"])
    how = maybe(rng, interpolation=rng.choice(names), backend=backend)
    crop = {"CropImage": {"size": size - rng.randint(0, 15)}}
    geometry = rng.choice([
        [{"ResizeImage": {"resize_short": size, **how}}, crop],
        [{"ResizeImage": {"resize_short": size, **how}}],
        [{"ResizeImage": {"size": size, **how}}, *some(rng, crop)],
        [{"ResizeImage": {"size": sides(rng), **how}}],
    ])  # fmt: skip
    normalise = {"order": "", **maybe(rng, scale=rng.choice([1 / 255, 1.0]), **statistics(rng))}
    return {"transform_ops": [*geometry, {"NormalizeImage": normalise}, {"ToCHWImage": None}]}


def paddleclas(rng):
    return {"PreProcess": _class_steps(rng, ["nearest", "bilinear", "bicubic", "lanczos"])}


def paddleocr(rng):
    resize = rng.choice([
        None,
        {"image_shape": sides(rng), **maybe(rng, keep_ratio=True)},
        {"resize_long": side(rng)},
        {"limit_side_len": side(rng), **maybe(rng, limit_type=rng.choice(["max", "resize_long"]))},
    ])  # fmt: skip
    steps = [
        {"DecodeImage": {"img_mode": rng.choice(["BGR", "RGB"]), "channel_first": False}},
        {"DetLabelEncode": None},
        {"DetResizeForTest": resize},
        {"NormalizeImage": {"scale": "1./255.", "order": "hwc", **statistics(rng)}},
        {"ToCHWImage": None},
        {"KeepKeys": {"keep_keys": ["image", "shape"]}},
    ]
    return {"PreProcess": {"transform_ops": steps}, "PostProcess": {"name": "DBPostProcess"}}


def paddleocr_lines(rng):
    resize = {"image_shape": [3, rng.choice([32, 48]), side(rng)]}
    steps = [
        {"DecodeImage": {"img_mode": rng.choice(["BGR", "RGB"]), "channel_first": False}},
        {"RecResizeImg": resize | maybe(rng, padding=False)},
    ]
    return {"PreProcess": {"transform_ops": steps}, "PostProcess": {"name": "CTCLabelDecode"}}


def _paddlex(rng, version, model, kind, steps):
    steps.insert(
        rng.randint(0, len(steps)) if kind != "classifier" else len(steps),
        {"Normalize": maybe(rng, **statistics(rng))},
    )
    attributes = {"model_type": kind}
    return {"version": version, "Model": model, "_Attributes": attributes, "Transforms": steps}


def _by_short(rng, **more):
    limit = rng.choice([-1, 150])
    return {"ResizeByShort": {"short_size": side(rng), "max_size": limit, **more}}


def _cropped(rng):
    size = side(rng)
    return [{"ResizeByShort": {"short_size": size + 9}}, {"CenterCrop": {"crop_size": size}}]


def paddlex_1(rng):
    resize = {"Resize": {"target_size": side(rng), **maybe(rng, interp=rng.choice(NAMES))}}
    oblong = {"Resize": resize["Resize"] | {"target_size": sides(rng)}}
    by_long = {"ResizeByLong": {"long_size": side(rng)}}
    padding = {"Padding": {"target_size": [150 + side(rng), 150 + side(rng)]}}
    stride = {"Padding": {"coarsest_stride": rng.choice([1, 32])}}
    at_least = {"Padding": {"target_size": sides(rng)}}  # a segmenter's leaves a larger picture
    resizes = rng.sample([oblong, by_long, _by_short(rng)], rng.choice([0, 1, 1]))
    segmenting = [*resizes, *some(rng, rng.choice([padding, at_least]))]
    model = rng.choice([
        ("MobileNetV2", "classifier", _cropped(rng)),
        ("YOLOv3", "detector", [rng.choice([resize, oblong])]),
        ("FasterRCNN", "detector", [_by_short(rng), rng.choice([stride, padding])]),
        ("UNet", "segmenter", segmenting),
    ])  # fmt: skip
    return _paddlex(rng, "1.3.11", *model) | maybe(rng, TransformsMode=rng.choice(["RGB", "BGR"]))


def paddlex_2(rng):
    how = maybe(rng, interp=rng.choice(NAMES))
    resize = rng.choice([
        {"Resize": {"target_size": sides(rng), **how, **maybe(rng, keep_ratio=True)}},
        {"ResizeByLong": {"long_size": side(rng), **how}},
        _by_short(rng, **how),
    ])  # fmt: skip
    padding = maybe(
        rng, target_size=[150 + side(rng), 150 + side(rng)], im_padding_value=channels(rng, 0, 200)
    )
    stride = {"Padding": {"size_divisor": rng.choice([8, 12]), "im_padding_value": [0.5] * 3}}
    model = rng.choice([
        ("ResNet18", "classifier", _cropped(rng)),
        (rng.choice(["PPYOLO", "PicoDet", "FasterRCNN"]), "detector", [resize, *some(rng, stride)]),
        ("UNet", "segmenter", [*some(rng, stride), resize, *some(rng, {"Padding": padding})]),
    ])  # fmt: skip
    return _paddlex(rng, "2.1.0", *model)


def paddlex_3(rng):
    def named(*names):
        return {"Global": {"model_name": rng.choice(names)}}

    resize = _seg_resize(rng)
    segmenting = [*some(rng, resize), typed("Normalize", **maybe(rng, **statistics(rng)))]
    features = _class_steps(rng, ["bilinear", "bicubic"])
    features["transform_ops"] = [x for x in features["transform_ops"] if "CropImage" not in x]
    return rng.choice([
        named("RT-DETR-L", "PicoDet-S") | paddledet(rng) | {"label_list": ["a"]},
        named("PP-LiteSeg-T") | {"Deploy": {"transforms": rng.sample(segmenting, len(segmenting))}},
        named("PP-LCNet_x1_0")
        | {"PreProcess": _class_steps(rng, ["nearest", "bilinear", "bicubic"])}
        | {"PostProcess": {"Topk": {"topk": 5}}},
        named("PP-ShiTuV2_rec")
        | {"PreProcess": features, "PostProcess": {"NormalizeFeatures": None}},
        named("PP-OCRv5_mobile_det", "PP-OCRv4_server_seal_det") | paddleocr(rng),
    ])  # fmt: skip


def paddlex_3_neighbours(rng):
    """The modules that share a layout with one of those above."""
    normalise = typed("Normalize", **maybe(rng, **statistics(rng)))
    several = _class_steps(rng, ["nearest", "bilinear", "bicubic"])
    features = {"transform_ops": [x for x in several["transform_ops"] if "CropImage" not in x]}
    joints = [typed("TopDownEvalAffine", trainsize=sides(rng)), typed("Permute")]
    joints.insert(1, typed("NormalizeImage", **statistics(rng)))
    lines = paddleocr_lines(rng)
    lines["PostProcess"]["character_dict"] = ["a"]
    name, config = rng.choice([
        ("STFPM", {"Deploy": {"transforms": [_seg_resize(rng), normalise]}}),
        ("ResNet50_ML", {"PreProcess": several}
         | {"PostProcess": {"MultiLabelThreshOutput": {"threshold": 0.5}}}),
        ("MobileFaceNet", {"PreProcess": features, "PostProcess": {"NormalizeFeatures": None}}),
        ("Mask-RT-DETR-S", paddledet(rng) | {"label_list": ["a"], "draw_threshold": 0.5}),
        ("PP-TinyPose_128x96", {"Preprocess": joints}),
        ("PP-OCRv5_mobile_rec", lines),
    ])  # fmt: skip
    return {"Global": {"model_name": name}} | config
