"""A small YOLOv3 that finds QR codes, ArUco markers and barcodes, as a Paddle folder."""

from pathlib import Path

MODEL = Path(__file__).parent / "model"
SCENE = MODEL / "scene.jpg"
