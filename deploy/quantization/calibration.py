"""Calibrate a model's static network with NNCF, and put it back among its float stages."""

import logging
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from types import ModuleType

import numpy as np

from deploy.backend.graph.editing import (
    extract,
    fold_constants,
    outputs_by_name,
    readers,
    substitute,
)
from deploy.backend.graph.restore import restore_operators
from deploy.backend.model_file import CARD_PLACE, ModelFile, save_ir
from deploy.backend.openvino_api import cause_of, ov
from deploy.backend.runtime.inputs import graph_inputs
from deploy.errors import DeployError, InputError
from deploy.media.pictures.decoding import decode
from deploy.support.extras import hidden, require

# Of an open input. The middle of a larger one shows the same ranges, in far less memory.
_LONGEST_SIDE = 1536


def import_nncf() -> ModuleType:
    """Without the package through which it reports usage, NNCF reports nothing."""
    with hidden("openvino_telemetry"), redirect_stdout(sys.stderr):
        nncf = require("nncf", "quantize")
    # NNCF's own `set_log_level` would also change the handlers that others gave its logger.
    logging.getLogger("nncf").setLevel(logging.ERROR)
    return nncf


def _round_shared_outputs(network: ov.Model) -> None:
    """An output that later layers also read, such as an R-CNN's features, leaves as they get it.

    With open shapes, OpenVINO's CPU plugin gives those layers zeros if it leaves unrounded.
    """
    for result in network.get_results():
        others = readers(exact := result.input_value(0))
        if rounding := next((x for x in others if x.get_type_name() == "FakeQuantize"), None):
            result.input(0).replace_source_output(rounding.output(0))
            exact.get_tensor().set_names(set())  # the whole graph gives them to the new output


class Quantiser:
    def __init__(
        self, file: ModelFile, calibration: Sequence[Path], bits: int | None = None
    ) -> None:
        self._file, self._calibration, self._bits = file, calibration, bits
        self._stage = file.card.stages[0]
        self._check_size = cache(file.checked_size)
        self.network = extract(self._whole_graph(), self._stage.inputs, self._stage.outputs)
        fold_constants(self.network)

    def _whole_graph(self) -> ov.Model:
        """As open as the file is, even if its card names a size."""
        whole = self._file.read()
        restore_operators(whole, self._file.card.restorable)
        return whole

    def feed(self, picture: Path, longest_side: int = _LONGEST_SIDE) -> list[np.ndarray]:
        card = self._file.card
        inputs, placement = graph_inputs(decode(picture, bits=self._bits), card)
        if self._file.is_open and card.preprocess:
            rows, columns = (min(side, longest_side) for side in placement.canvas)
            try:
                self._check_size((rows, columns))
            except InputError as error:
                raise InputError(f"{picture}: {error}") from error
            top, left = (placement.canvas[0] - rows) // 2, (placement.canvas[1] - columns) // 2
            before = [slice(None)] * card.preprocess.height_axis
            middle = (*before, slice(top, top + rows), slice(left, left + columns))
            inputs[card.pixels] = inputs[card.pixels][middle].copy()
        return [inputs[name] for name in self._stage.inputs]

    def write(self, path: Path, float_layers: list[str]) -> None:
        nncf = import_nncf()
        with redirect_stdout(sys.stderr):
            quantised = nncf.quantize(
                self.network.clone(),
                nncf.Dataset(self._calibration, self.feed),
                # Asymmetric activations: after a leaky ReLU, symmetric ones waste many levels.
                preset=nncf.QuantizationPreset.MIXED,
                subset_size=len(self._calibration),
                ignored_scope=nncf.IgnoredScope(names=float_layers),
                # 7-bit weights in every layer, since 8 bits overflow on CPUs without VNNI.
                advanced_parameters=nncf.AdvancedQuantizationParameters(
                    overflow_fix=nncf.OverflowFix.ENABLE
                ),
            )
        if self._file.is_open:
            _round_shared_outputs(quantised)
        try:
            save_ir(self._in_whole_graph(quantised), path)
        except RuntimeError as error:
            raise DeployError(f"cannot write {path}: {cause_of(error)}") from error

    def _in_whole_graph(self, network: ov.Model) -> ov.Model:
        whole = self._whole_graph()
        tensors = outputs_by_name(whole)
        for name, parameter in zip(self._stage.inputs, network.get_parameters(), strict=True):
            substitute(parameter.output(0), tensors[name])
        for name, result in zip(self._stage.outputs, network.get_results(), strict=True):
            substitute(tensors[name], result.input_value(0))
        # An IR holds OpenVINO's own operators, so none is left to restore.
        whole.set_rt_info(self._file.card.model_copy(update={"restorable": []}).dump(), CARD_PLACE)
        whole.validate_nodes_and_infer_types()
        return whole
