"""Convolution, normalisation, pooling, padding and resizing."""

from itertools import product

import paddle
import paddle.nn.functional as F
from paddle.vision import ops

from tests.converter.cases.table import case


def picture(b, channels, layout="NCHW", sides=(7, 12)):
    size = b.between(*sides, 2)
    return b.normal(2, channels, *size) if layout == "NCHW" else b.normal(2, *size, channels)


def paddings(b, most=2):
    return [b.between(0, most, 2), b.between(0, most, 4), "SAME", "VALID"]


@case(seeds=2)
def convolutions(b):
    for padding, groups in product(paddings(b), (1, 2, 4)):
        layout = b.one_of("NCHW", "NHWC")
        x, kernel = picture(b, 4, layout), b.between(1, 3, 2)
        settings = {
            "stride": b.between(1, 3, 2), "dilation": b.between(1, 2, 2), "padding": padding,
            "groups": groups, "data_format": layout,
        }  # fmt: skip
        yield F.conv2d(x, b.weights(8, 4 // groups, *kernel), b.weights(8), **settings)
        extra = [b.between(0, stride - 1) for stride in settings["stride"]]
        weights = b.weights(4, 4 // groups, *kernel)
        yield F.conv2d_transpose(x, weights, b.weights(4), output_padding=extra, **settings)
    yield F.conv2d_transpose(
        b.normal(1, 2, 4, 5), b.weights(2, 3, 3, 3), stride=2, output_size=[10, 11]
    )
    x = picture(b, 4)
    if b.is_json:
        weights, same = b.weights(4, 1, 3, 3), ([2, 1], [1, 1])
        yield paddle._C_ops.depthwise_conv2d(x, weights, *same, "EXPLICIT", 4, [1, 1], "NCHW")
    else:
        yield b.op("depthwise_conv2d", "Output", Input=x, Filter=b.weights(4, 1, 3, 3), groups=4)


@case(seeds=2)
def deformable_convolutions(b):
    for groups, parts, has_mask in [(1, 1, True), (2, 2, False), (1, 2, True), (2, 1, True)]:
        x, kernel = picture(b, 4), b.between(1, 3, 2)
        stride, dilation, padding = b.between(1, 2, 2), b.between(1, 2, 2), b.between(0, 2, 2)
        size = [
            (x.shape[2 + i] + 2 * padding[i] - dilation[i] * (kernel[i] - 1) - 1) // stride[i] + 1
            for i in range(2)
        ]
        taps = parts * kernel[0] * kernel[1]
        yield ops.deform_conv2d(
            x, b.normal(2, 2 * taps, *size, spread=3), b.weights(6, 4 // groups, *kernel), None,
            stride, padding, dilation, parts, groups,
            b.uniform(2, taps, *size) if has_mask else None,
        )  # fmt: skip


@case()
def normalisations(b):
    scale, bias, mean = (b.weights(6) for _ in range(3))
    variance = b.constant(b.rng.uniform(0.01, 2, 6))
    for layout in ("NCHW", "NHWC"):
        x = picture(b, 6, layout)
        yield F.batch_norm(x, mean, variance, scale, bias, epsilon=0.001, data_format=layout)
        yield F.group_norm(x, 3, 0.001, scale, bias, layout)
        if b.is_json:
            yield paddle._C_ops.affine_channel(x, scale, bias, layout)
        else:
            yield b.op("affine_channel", X=x, Scale=scale, Bias=bias, data_layout=layout)
    yield F.batch_norm(b.normal(3, 6), mean, variance, scale, bias)
    yield F.batch_norm(b.normal(2, 6, 6), mean, variance, scale, bias, data_format="NCL")
    x = b.normal(2, 6, 3, 2)
    yield F.instance_norm(x, weight=scale, bias=bias, eps=0.001)
    yield F.layer_norm(x, [3, 2], scale, bias, 0.001), F.layer_norm(x, [2])
    if b.is_json:
        yield F.normalize(x), F.normalize(x, p=1, axis=-1)
        yield paddle._C_ops.norm(x, -2, 0.01, True)[0]
    else:
        yield b.op("norm", "Out Norm", X=x, axis=-2, epsilon=0.01)[0]


@case(seeds=3)
def pooling(b):
    for ceil_mode, padding in product((False, True), paddings(b, 1)):
        if padding == "VALID" and ceil_mode:
            continue
        layout = b.one_of("NCHW", "NHWC")
        x, window = picture(b, 2, layout), (b.between(2, 4, 2), b.between(1, 3, 2), padding)
        yield F.max_pool2d(x, *window, ceil_mode=ceil_mode, data_format=layout)
        for exclusive in (True, False):
            yield F.avg_pool2d(x, *window, ceil_mode, exclusive, data_format=layout)
    small = b.normal(1, 2, 3, 3)
    yield F.avg_pool2d(small, 4, 4), F.max_pool2d(small, 4, 4), F.max_pool2d(small, 13, 1, 6)


@case(seeds=2)
def adaptive_pooling(b):
    x = b.normal(2, 3, *b.between(5, 13, 2))
    for size in (1, b.between(2, 6, 2), b.between(2, 16, 2), [None, 3], [1, 2]):
        yield F.adaptive_avg_pool2d(x, size), F.adaptive_max_pool2d(x, size)
    yield F.adaptive_avg_pool2d(x, [3, 2], "NHWC"), F.adaptive_avg_pool2d(b.normal(1, 2, 6, 8), 2)


@case()
def padding(b):
    for mode, layout in product(("constant", "reflect", "replicate", "circular"), ("NCHW", "NHWC")):
        yield F.pad(picture(b, 2, layout), b.between(0, 3, 4), mode, 1.5, layout)
    yield F.pad(b.normal(2, 3, 4), b.between(0, 2, 6), value=-1.0)


@case(seeds=2)
def resizing(b):
    conventions = [("nearest", False, 0), ("bilinear", True, 0)]
    conventions += [("bilinear", False, 0), ("bilinear", False, 1)]
    for mode, align_corners, align_mode in conventions:
        layout = b.one_of("NCHW", "NHWC")
        x = picture(b, 2, layout, sides=(4, 14))
        for target in [
            {"size": b.between(15, 40, 2)},
            {"size": b.between(2, 9, 2)},
            {"size": [1, b.between(1, 9)]},
            {"size": b.constant(b.between(2, 30, 2), "int32")},
            {"size": [paddle.shape(x)[2], 9]},
            {"scale_factor": 2},
            {"scale_factor": b.rng.uniform(0.3, 3, 2).tolist()},
            {"scale_factor": [1.05, 0.4]},
        ]:
            yield F.interpolate(
                x, mode=mode, align_corners=align_corners, align_mode=align_mode,
                data_format=layout, **target,
            )  # fmt: skip
        yield F.interpolate(b.normal(1, 2, 1, 1), [4, 3], None, mode, align_corners, align_mode)
        yield F.interpolate(b.normal(1, 1, 7, 14), [31, 46], None, mode, align_corners, align_mode)


@case("pdmodel", seeds=2)
def old_resizing(b):
    for kind, suffix, align_corners, align_mode in product(
        ("bilinear", "nearest"), ("", "_v2"), (False, True), (0, 1)
    ):
        x, factor = picture(b, 2), b.rng.uniform(0.4, 2.7)
        for target in [
            {"out_h": b.between(1, 30), "out_w": b.between(2, 30)},
            {"scale": [factor] * 2 if suffix else factor},
            {"OutSize": b.constant(b.between(2, 30, 2), "int32"), "out_h": 5, "out_w": 5},
        ]:
            yield b.op(
                f"{kind}_interp{suffix}", X=x, interp_method=kind, align_corners=align_corners,
                align_mode=align_mode, **target,
            )  # fmt: skip
