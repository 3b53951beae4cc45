"""Draw training scenes: codes and markers, warped and blurred on cluttered backgrounds."""

import string

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

LABELS = ["qr_code", "aruco_marker", "barcode"]
ARUCO_FAMILIES = [cv2.aruco.DICT_4X4_250, cv2.aruco.DICT_5X5_250, cv2.aruco.DICT_6X6_250]

Pixels = NDArray[np.uint8]


def words(rng: Generator, longest: int) -> str:
    return "".join(rng.choice(list(string.ascii_letters + string.digits), rng.integers(3, longest)))


def colour(rng: Generator) -> list[int]:
    return np.clip(rng.integers(256) + rng.normal(0, 45, 3), 0, 255).astype(int).tolist()


def qr_code(rng: Generator) -> Pixels:
    code = np.asarray(cv2.QRCodeEncoder.create().encode(words(rng, 60)))
    x, y, w, h = cv2.boundingRect(255 - code)
    return code[y : y + h, x : x + w]


def aruco_marker(rng: Generator) -> Pixels:
    family = cv2.aruco.getPredefinedDictionary(int(rng.choice(ARUCO_FAMILIES)))
    return np.asarray(family.generateImageMarker(int(rng.integers(250)), family.markerSize + 2))


def barcode(rng: Generator) -> Pixels:
    widths = rng.choice([1, 1, 2, 2, 3, 4], 2 * rng.integers(14, 30) + 1)
    bars = np.repeat(np.arange(len(widths)) % 2 * 255, widths).astype(np.uint8)
    return np.tile(bars, (int(len(bars) * rng.uniform(0.35, 0.75)), 1))


def decoy(rng: Generator) -> Pixels:
    """Black on white, yet no code: a chessboard or lines of print."""
    if rng.random() < 0.4:
        return (np.indices(rng.integers(3, 10, 2)).sum(0) % 2 * 255).astype(np.uint8)
    page = np.full((96, 96), 255, np.uint8)
    for y in range(12, 96, int(rng.integers(11, 30))):
        cv2.putText(page, words(rng, 20), (0, y), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (0,))
    return page


def background(rng: Generator, height: int, width: int) -> Pixels:
    blobs = rng.normal(colour(rng), 45, (*rng.integers(2, 12, 2), 3)).clip(0, 255)
    scene = np.asarray(cv2.resize(blobs.astype(np.uint8), (width, height)))
    for _ in range(rng.integers(3, 30) * height * width // 192**2):
        a = rng.integers(0, (width, height))
        b = a + rng.integers(-70, 70, 2)
        match rng.integers(5):
            case 0:
                cv2.rectangle(scene, a.tolist(), b.tolist(), colour(rng), int(rng.choice([-1, 2])))
            case 1:
                cv2.circle(scene, a.tolist(), int(rng.integers(2, 35)), colour(rng), -1)
            case 2:
                cv2.putText(scene, words(rng, 12), a.tolist(), 0, rng.uniform(0.3, 1), colour(rng))
            case 3:
                corners = (a + rng.integers(-50, 50, (5, 2))).astype(np.int32)
                cv2.fillPoly(scene, [corners], colour(rng))
            case _:
                cv2.line(scene, a.tolist(), b.tolist(), colour(rng), int(rng.integers(1, 5)))
    return scene


def place(rng: Generator, scene: Pixels, pattern: Pixels, longest: float) -> NDArray[np.float32]:
    """Choose where the pattern's four corners fall."""
    half = np.array(pattern.shape[::-1]) / max(pattern.shape) * longest / 2
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * half
    corners += rng.normal(0, 0.1 * half.min(), (4, 2))
    angle = rng.integers(4) * np.pi / 2 + rng.normal(0, 0.3)
    corners = corners @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    room = np.maximum(np.array(scene.shape[1::-1]) - np.ptp(corners, axis=0), 0)
    return (corners - corners.min(0) + rng.random(2) * room).astype(np.float32)


def paste(rng: Generator, scene: Pixels, pattern: Pixels, corners: NDArray[np.float32]) -> None:
    longest = 1.3 * np.ptp(corners, axis=0).max() / max(pattern.shape)
    sharp = cv2.resize(pattern, None, fx=6, fy=6, interpolation=cv2.INTER_NEAREST)
    sharp = cv2.resize(sharp, None, fx=longest / 6, fy=longest / 6, interpolation=cv2.INTER_AREA)
    h, w = sharp.shape
    margin = int(rng.uniform(0.04, 0.25) * min(h, w)) + 1
    ink, paper = (
        rng.uniform(0, 70) + rng.uniform(0, 20, 3),
        rng.uniform(150, 235) + rng.uniform(0, 20, 3),
    )
    label = ink + np.pad(sharp, margin, constant_values=255)[..., None] / 255 * (paper - ink)
    source = (np.array([[0, 0], [w, 0], [w, h], [0, h]]) + margin).astype(np.float32)
    warp = cv2.getPerspectiveTransform(source, corners)
    size = scene.shape[1::-1]
    cv2.warpPerspective(
        label.astype(np.uint8), warp, size, scene, borderMode=cv2.BORDER_TRANSPARENT
    )


def photograph(rng: Generator, scene: Pixels) -> Pixels:
    """Add what a camera adds: uneven light, blur and noise."""
    light = cv2.resize(rng.uniform(0.55, 1.2, (3, 3)).astype(np.float32), scene.shape[1::-1])
    blurred = cv2.GaussianBlur(scene, (0, 0), rng.uniform(0.2, 1.0), sigmaY=rng.uniform(0.2, 1.0))
    noise = rng.standard_normal(scene.shape, np.float32) * rng.uniform(0, 7)
    return (blurred * light[..., None] + noise).clip(0, 255).astype(np.uint8)


def draw_scene(
    rng: Generator, height: int, width: int, tries: int = 6
) -> tuple[Pixels, list[tuple[int, NDArray[np.float32]]]]:
    """A picture, and the class and corners (x1, y1, x2, y2) of each code in it."""
    scene = background(rng, height, width)
    placed: list[tuple[int, NDArray[np.float32]]] = []
    for kind in rng.integers(len(LABELS) + 1, size=tries):
        pattern = (qr_code, aruco_marker, barcode, decoy)[kind](rng)
        corners = place(rng, scene, pattern, np.exp(rng.uniform(np.log(30), np.log(150))))
        box = np.concatenate([corners.min(0), corners.max(0)])
        if all((box[:2] > b[2:] + 6).any() or (box[2:] < b[:2] - 6).any() for _, b in placed):
            paste(rng, scene, pattern, corners)
            placed.append((int(kind), box.clip(0, [width, height] * 2)))
    return photograph(rng, scene), [(kind, box) for kind, box in placed if kind < len(LABELS)]
