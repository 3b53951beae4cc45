"""A box with what no stand-in gives: an NPU that runs, two GPUs, a device that fails on cue.

The CPU does their work.
"""

import sys

import numpy as np

from deploy.backend.graph.editing import model_of
from deploy.backend.openvino_api import core, ops

INTEL = {"GPU": "Intel(R) Iris Xe", "NPU": "Intel(R) AI Boost"}


class Box:
    def __init__(self, names, faults):
        self.names, self.faults = {"CPU": "Some CPU", **names}, faults
        self.available_devices, self.driver, self.compiled = list(self.names), 1, []
        self._real = core()

    def install(self, monkeypatch):
        for name, module in list(sys.modules.items()):
            if name.startswith("deploy.") and hasattr(module, "core"):
                monkeypatch.setattr(module, "core", lambda: self)
        return self

    def __getattr__(self, name):
        return getattr(self._real, name)

    def get_property(self, device, name):
        if device == "CPU":
            return self._real.get_property(device, name)
        vendor = "0x8086" if "Intel" in self.names[device] else "0x10de"
        return {
            "FULL_DEVICE_NAME": self.names[device],
            "DEVICE_ARCHITECTURE": f"GPU: vendor={vendor}",
            "OPTIMIZATION_CAPABILITIES": ["FP16"] if device == "NPU" else ["FP32", "FP16"],
            "INFERENCE_PRECISION_HINT": ops.constant(np.float16(0)).get_element_type(),
        }.get(name, self.driver)

    def compile_model(self, model, device, config=None):
        fault, kinds = self.faults.get(device), {node.get_type_name() for node in model.get_ops()}
        if device != "CPU":
            self.compiled.append((device, kinds))
        if fault == "refuses" or fault in kinds:
            raise RuntimeError("Exception from somewhere.cpp:1:\nunsupported layer")
        if fault == "is full":
            raise RuntimeError("[GPU] clEnqueueWriteBuffer, error code: -5 CL_OUT_OF_RESOURCES")
        if fault in ("garbage", "nan"):
            factor = np.float32({"garbage": -1, "nan": np.nan}[fault])
            ends = [ops.multiply(result.input_value(0), factor) for result in model.get_results()]
            model = model_of(ends, model.get_parameters())
        return self._real.compile_model(model, "CPU", _for_cpu(device, config))

    def import_model(self, blob, device, config):
        return self._real.import_model(blob, "CPU", _for_cpu(device, config))


def _for_cpu(device, config):
    return (config or {}) | ({} if device == "CPU" else {"INFERENCE_PRECISION_HINT": "f32"})
