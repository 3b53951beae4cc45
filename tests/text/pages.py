"""Seeded pages whose text is known."""

import random
from typing import NamedTuple

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

FONT = "wqy-microhei.ttc"  # it has both scripts
LATIN = (
    "parcel order weight total invoice street north box meter reading valve pressure batch date "
    "serial number fragile keep dry depot express signed return customer Monday Berlin Lisbon kg"
)
CHINESE = (
    "包裹 订单 重量 合计 发票 街道 仓库 电表 读数 阀门 压力 批次 日期 编号 易碎 "
    "保持 干燥 快递 签收 退回 客户 北京 上海 产品 质量 检验"
)


class Page(NamedTuple):
    pixels: np.ndarray
    text: list[str]
    corners: np.ndarray  # of each line's ink, with a margin

    def label(self):
        """As PaddleOCR's Label.txt lists it."""
        lines = zip(self.text, self.corners.round().tolist(), strict=True)
        return [{"transcription": text, "points": points} for text, points in lines]


def sentence(rng, characters, is_chinese=False):
    """At most so long."""
    text, (words, gap) = "", (CHINESE, "") if is_chinese else (LATIN, " ")
    while True:
        is_number = rng.random() < 0.15
        word = str(rng.randrange(10, 10_000)) if is_number else rng.choice(words.split())
        if text and len(text + gap + word) > characters:
            return text
        text += gap + word if text else word


def written(size, lines):
    """Black on white. Each line is its text, its left and top, and its font's size."""
    sheet, boxes = Image.new("RGB", size[::-1], "white"), []
    pen = ImageDraw.Draw(sheet)
    for text, x, y, height in lines:
        try:
            font = ImageFont.truetype(FONT, height)
        except OSError:
            pytest.skip("needs Debian's fonts-wqy-microhei", allow_module_level=True)
        pen.text((x, y), text, "black", font)
        boxes.append(np.add(pen.textbbox((x, y), text, font), np.repeat([-1, 1], 2) * height / 8))
    corners = np.reshape(boxes, (-1, 4))[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
    return Page(np.array(sheet), [text for text, *_ in lines], corners)


def turned(page, degrees):
    height, width = page.pixels.shape[:2]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    pixels = cv2.warpAffine(page.pixels, matrix, (width, height), borderValue=(255, 255, 255))
    return Page(pixels, page.text, page.corners @ matrix[:, :2].T + matrix[:, 2])


def random_page(seed, longest_side=900):
    """Latin and Chinese in several sizes, tinted, perhaps turned a little, and perhaps noisy."""
    rng, lines = random.Random(seed), []
    height, width = rng.randrange(160, longest_side), rng.randrange(260, longest_side)
    y = 20 + width // 12
    while y + (size := rng.choice([14, 18, 24, 32, 44])) < height - 20 - width // 12 or not lines:
        is_chinese, x = rng.random() < 0.4, 20 + height // 12 + rng.randrange(width // 8)
        room = (width - x - 20 - height // 12) / size * (1 if is_chinese else 1.6)
        lines.append((sentence(rng, room * rng.uniform(0.4, 1), is_chinese), x, y, size))
        y += round(size * rng.uniform(1.7, 3))
    page = turned(written((height, width), lines), rng.choice([0, rng.uniform(-8, 8)]))
    noise = np.random.default_rng(seed).normal(0, rng.choice([0, 6, 14]), page.pixels.shape)
    tinted = page.pixels * [rng.uniform(0.65, 0.9) for _ in range(3)] + 20 + noise
    return page._replace(pixels=tinted.clip(0, 255).astype(np.uint8))


def label():
    lines = ["Express parcel 20417", "北京市海淀区 88 号", "Weight 12.5 kg"]
    return written((256, 480), [(text, 30, 30 + 70 * i, 36) for i, text in enumerate(lines)])


def parcel_label():
    return written((160, 352), [("Parcel-20417", 30, 24, 36), ("北京仓库", 30, 94, 36)])


def a4_page():
    """60 lines, at 150 dots an inch."""
    rng = random.Random(0)
    texts = [sentence(rng, 50, True) if i % 3 == 2 else sentence(rng, 95) for i in range(60)]
    return written((1754, 1240), [(text, 110, 65 + 27 * i, 18) for i, text in enumerate(texts)])
