"""npu_compile.py PLATFORM FILE.xml...: compile for an NPU. `windows-python` runs this."""

import sys

from deploy.backend.devices.settings import RuntimeSettings
from deploy.backend.openvino_api import cause_of, core

platform, *networks = sys.argv[1:]
config = RuntimeSettings().for_device("NPU") | {
    "NPU_COMPILER_TYPE": "PLUGIN",
    "NPU_PLATFORM": platform,
}
for network in networks:
    try:
        core().compile_model(core().read_model(network), "NPU", config)
    except RuntimeError as error:
        sys.exit(cause_of(error))
