"""Compile ONNX files for a Myriad X. `myriad-compile` runs this in OpenVINO 2021.4."""

import sys
import tempfile
from pathlib import Path

from openvino.inference_engine import IECore


def write_blob(network: Path) -> Path:
    with tempfile.TemporaryDirectory() as cache:
        core = IECore()
        core.set_config({"CACHE_DIR": cache}, "")
        try:
            config = {"VPU_MYRIAD_PLATFORM": "VPU_MYRIAD_2480"}
            core.load_network(core.read_network(str(network)), "MYRIAD", config)
        except RuntimeError:
            # Loading fails for want of a stick, but by then the blob is in the cache.
            if not any(Path(cache).iterdir()):
                raise
        (entry,) = Path(cache).iterdir()
        _header, _, blob = entry.read_bytes().partition(b"\n")
    path = network.with_suffix(".blob")
    path.write_bytes(blob)
    return path


for name in sys.argv[1:]:
    try:
        print(write_blob(Path(name)))
    except Exception as error:  # this release raises plain ones too
        sys.exit(f"{name}: {' '.join(str(error).split())}")
