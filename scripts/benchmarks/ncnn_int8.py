"""An ncnn model in INT8, for timing alone: its activations are not calibrated.

The tools that do this are not in ncnn's wheel.
"""

from pathlib import Path

import numpy as np

_KINDS = {"Convolution": 2, "ConvolutionDepthWise": 1}  # with the mark of their kind of scales
_BYTES_TAG, _GIVES_BYTES = 0x000D4B38, 100
_SCALE = np.float32([127 / 8])


def quantise(source: Path, target: Path) -> None:
    """Both are paths without .param and .bin."""
    magic, counts, *lines = Path(f"{source}.param").read_text().splitlines()
    layers, floats = [line.split() for line in lines], np.fromfile(f"{source}.bin", np.float32)
    read_by_convolutions = {layer[4] for layer in layers if layer[0] in _KINDS}
    with Path(f"{target}.bin").open("wb") as file:
        for layer in (layer for layer in layers if layer[0] in _KINDS):
            settings = dict(field.split("=") for field in layer[6:])
            filters, count = int(settings["0"]), int(settings["6"])
            ends = np.cumsum([1, count, filters * int(settings.get("5", 0))])
            _, weights, bias, floats = np.split(floats, ends)
            weights = weights.reshape(int(settings.get("7", filters)), -1)
            scales = 127 / np.maximum(abs(weights).max(1, keepdims=True), 1e-9)
            whole = np.pad((weights * scales).round().astype(np.int8).ravel(), (0, -count % 4))
            gives_bytes = layer[5] in read_by_convolutions
            layer.append(f"8={_KINDS[layer[0]] + _GIVES_BYTES * gives_bytes}")
            parts = np.uint32(_BYTES_TAG), whole, bias, scales, *[_SCALE] * (1 + gives_bytes)
            file.writelines(part.tobytes() for part in parts)
    if floats.size:
        raise SystemExit("it has weights outside convolutions")
    Path(f"{target}.param").write_text("\n".join([magic, counts, *map(" ".join, layers), ""]))
