"""Files as cameras make them, all of one scene."""

import subprocess
from pathlib import Path

import cv2
import numpy as np

CLIP_FRAMES = 25


def camera_files(picture: Path, folder: Path) -> dict[str, str]:
    """By their titles."""
    scene, files = cv2.imread(str(picture)), {}
    for title, size in {"1080p JPEG": (1920, 1080), "12-megapixel JPEG": (4000, 3000)}.items():
        path = folder / f"{size[1]}.jpg"
        cv2.imwrite(str(path), _shot(scene, size, 0), [cv2.IMWRITE_JPEG_QUALITY, 90])
        files[f"{title} of {path.stat().st_size / 1e6:.1f} MB"] = str(path)

    clip = folder / "clip.mp4"
    frames = b"".join(
        np.roll(_shot(scene, (1920, 1080), i), 4 * i, axis=1).tobytes() for i in range(CLIP_FRAMES)
    )
    encode = "ffmpeg -v error -f rawvideo -pix_fmt bgr24 -s 1920x1080 -i - -pix_fmt yuv420p -b:v 4M"
    subprocess.run([*encode.split(), "-c:v", "libx264", "-y", clip], input=frames, check=True)
    return files | {f"1080p H.264 clip of {CLIP_FRAMES} frames": str(clip)}


def _shot(scene: np.ndarray, size: tuple[int, int], seed: int) -> np.ndarray:
    """With a sensor's noise, or the enlarged picture would decode too easily."""
    enlarged = cv2.resize(scene, size, interpolation=cv2.INTER_CUBIC)
    noise = np.random.default_rng(seed).normal(0, 2, (*size[::-1], 1)).astype(np.float32)
    return (enlarged + noise).round().clip(0, 255).astype(np.uint8)
