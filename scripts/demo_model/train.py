"""Train the bundled YOLOv3 with Paddle and write it as an inference folder.

python scripts/demo_model/train.py deploy/demo/model     # about 20 minutes; needs the paddle extra
"""

import argparse
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import paddle
import yaml
from paddle import Tensor, nn
from paddle.static import InputSpec
from paddle.vision.ops import yolo_box, yolo_loss
from scenes import LABELS, draw_scene

ANCHORS = [36, 36, 64, 40, 40, 64, 76, 76, 130, 84, 84, 130, 150, 150]
HEADS = [(32, [3, 4, 5, 6]), (16, [0, 1, 2])]  # stride, anchors
TRAIN_SIDE, EXPORT_SIDE, BATCH, MOST_BOXES = 192, 416, 16, 6


def stack(channels: int, *layers: tuple[int, int]) -> nn.Sequential:
    """3×3 convolutions, each given as its width and stride."""
    parts: list[nn.Layer] = []
    for width, stride in layers:
        convolution = nn.Conv2D(channels, width, 3, stride, 1, bias_attr=False)
        parts += [convolution, nn.BatchNorm2D(width), nn.LeakyReLU(0.1)]
        channels = width
    return nn.Sequential(*parts)


class TinyYolo(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.fine = stack(3, (8, 2), (16, 2), (32, 2), (32, 1), (48, 2), (48, 1))
        self.coarse = stack(48, (64, 2), (64, 1), (64, 1))
        self.route = nn.Sequential(nn.Conv2D(64, 32, 1), nn.Upsample(scale_factor=2))
        self.neck = stack(80, (48, 1))
        self.heads = nn.LayerList(
            nn.Conv2D(width, len(mask) * (5 + len(LABELS)), 1)
            for width, (_, mask) in zip((64, 48), HEADS, strict=True)
        )
        for head in self.heads:  # nearly every cell is empty, so start by saying so
            head.bias.set_value(np.resize(np.float32([0, 0, 0, 0, -5, 0, 0, 0]), head.bias.shape))

    def logits(self, image: Tensor) -> list[Tensor]:
        fine = self.fine(image)
        coarse = self.coarse(fine)
        merged = self.neck(paddle.concat([self.route(coarse), fine], axis=1))
        return [self.heads[0](coarse), self.heads[1](merged)]

    def forward(self, image: Tensor, im_shape: Tensor, scale_factor: Tensor) -> list[Tensor]:
        size = (im_shape / scale_factor).astype("int32")
        boxes, scores = [], []
        for index, head in enumerate(self.logits(image)):
            stride, mask = HEADS[index]
            anchors = np.reshape(ANCHORS, (-1, 2))[mask].ravel().tolist()
            box, score = yolo_box(head, size, anchors, len(LABELS), 0.005, stride)
            boxes.append(box)
            scores.append(score.transpose([0, 2, 1]))
        rows, _, counts = paddle._C_ops.multiclass_nms3(
            paddle.concat(boxes, 1),
            paddle.concat(scores, 2),
            None,
            0.01,
            1000,
            100,
            0.3,
            True,
            1.0,
            -1,
        )
        return [rows, counts]


def batches(rng: np.random.Generator) -> Iterator[list[Tensor]]:
    """Drawing a scene takes longer than learning from it, so each is shown a few times, turned."""
    recent = deque((draw_scene(rng, TRAIN_SIDE, TRAIN_SIDE) for _ in range(200)), maxlen=3000)
    while True:
        recent.extend(draw_scene(rng, TRAIN_SIDE, TRAIN_SIDE) for _ in range(3))
        images = np.zeros((BATCH, 3, TRAIN_SIDE, TRAIN_SIDE), np.float32)
        boxes = np.zeros((BATCH, MOST_BOXES, 4), np.float32)
        labels = np.zeros((BATCH, MOST_BOXES), np.int32)
        for i in range(BATCH):
            scene, codes = recent[rng.integers(len(recent))]
            for j, (kind, box) in enumerate(codes):
                boxes[i, j] = np.r_[(box[:2] + box[2:]) / 2, box[2:] - box[:2]] / TRAIN_SIDE
                labels[i, j] = kind
            for _ in range(rng.integers(4)):
                scene, (x, y, w, h) = np.rot90(scene), boxes[i].T
                boxes[i] = np.stack([y, 1 - x, h, w], axis=1)
            images[i] = scene.transpose(2, 0, 1)[rng.permutation(3)]
        yield [paddle.to_tensor(array) for array in (images / 127.5 - 1, boxes, labels)]


def train(model: TinyYolo, steps: int) -> None:
    optimiser = paddle.optimizer.AdamW(0.0, parameters=model.parameters(), weight_decay=0.02)
    for step, (images, boxes, labels) in enumerate(
        islice(batches(np.random.default_rng(0)), steps)
    ):
        progress = (step + 1) / steps
        optimiser.set_lr(float(5e-3 * min(progress / 0.02, (1 + np.cos(np.pi * progress)) / 2)))
        losses = [
            yolo_loss(head, boxes, labels, ANCHORS, mask, len(LABELS), 0.6, stride, None, False)
            for head, (stride, mask) in zip(model.logits(images), HEADS, strict=True)
        ]
        loss = paddle.add_n(losses).mean()
        loss.backward()
        optimiser.step()
        optimiser.clear_grad()
        if step % 100 == 0:
            print(f"{progress:4.0%}  step {step}  loss {float(loss):.2f}", flush=True)


def save(model: TinyYolo, folder: Path) -> None:
    model.eval()
    inputs = [
        InputSpec([None, 3, None, None], name="image"),
        InputSpec([None, 2], name="im_shape"),
        InputSpec([None, 2], name="scale_factor"),
    ]
    static = paddle.jit.to_static(model, input_spec=inputs, full_graph=True)
    paddle.jit.save(static, str(folder / "model"))
    (folder / "model.pdiparams.info").unlink(missing_ok=True)
    steps = [
        {"type": "Resize", "target_size": [EXPORT_SIDE] * 2, "keep_ratio": False, "interp": 1},
        {"type": "NormalizeImage", "is_scale": True, "mean": [0.5] * 3, "std": [0.5] * 3},
        {"type": "Permute"},
    ]
    config = {"arch": "YOLO", "Preprocess": steps, "label_list": LABELS}
    (folder / "infer_cfg.yml").write_text(yaml.safe_dump(config, default_flow_style=None))
    scene, _ = draw_scene(np.random.default_rng(55), 360, 480, tries=14)
    cv2.imwrite(str(folder / "scene.jpg"), scene, [cv2.IMWRITE_JPEG_QUALITY, 85])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=3800)
    arguments = parser.parse_args()
    paddle.seed(0)
    detector = TinyYolo()
    train(detector, arguments.steps)
    save(detector, arguments.folder)
