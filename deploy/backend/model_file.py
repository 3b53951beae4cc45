"""An exported ONNX or IR file: its card, and its graph when that is needed."""

from collections.abc import Collection
from copy import copy
from functools import cached_property
from pathlib import Path

from deploy import card as cards
from deploy.backend import cache
from deploy.backend.graph.restore import restore_operators
from deploy.backend.graph.sizes import at_size
from deploy.backend.openvino_api import cause_of, core, ov
from deploy.card import checksum
from deploy.errors import EXPORT_AGAIN, InputError, ModelError
from deploy.geometry.scaling import at_or_above, usual_size
from deploy.support.files import (
    PathLike,
    check_model_file,
    digest,
    refuse_other_frameworks,
    sha256_of,
)

SUFFIXES = (".onnx", ".xml")
CARD_PLACE = ["framework", cards.KEY]
# Not under "framework", where another tool's IR keeps the checksum of the ONNX file's weights.
_CHECKSUM_PLACE = [checksum.KEY]


def parts_of(path: Path) -> list[Path]:
    return [path, path.with_suffix(".bin")] if path.suffix.lower() == ".xml" else [path]


def model_id(sha256: str) -> str:
    """What results are traced by. It differs for each size, threshold and quantisation."""
    return sha256[:12]


def save_ir(graph: ov.Model, path: Path) -> None:
    """Twice, since the checksum that the .xml holds is that of the .bin."""
    ov.save_model(graph, path, compress_to_fp16=False)
    graph.set_rt_info(sha256_of(parts_of(path)[1:]), _CHECKSUM_PLACE)
    ov.save_model(graph, path, compress_to_fp16=False)


class ModelFile:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        if self.path.suffix.lower() not in SUFFIXES:
            refuse_other_frameworks(self.path)
            raise ModelError(
                f"{path} is not an exported .onnx or .xml file. For a Paddle model, run "
                "`deploy export` first, or open it with deploy.load."
            )
        self.is_ir = self.path.suffix.lower() == ".xml"
        self.parts = parts_of(self.path)
        for part in self.parts:
            check_model_file(part)
        self.sha256 = sha256_of(self.parts)
        self.key = digest([], self.sha256, cache.code_version())
        self.bytes = sum(part.stat().st_size for part in self.parts)
        self.size: cards.Size | None = None  # to which `at_size` has fixed an open one
        self._unused_graph: ov.Model | None = None
        self._held_graph: ov.Model | None = None

    @cached_property
    def card(self) -> cards.Card:
        if stored := cache.fetch_text(self.key):
            return cards.parse(stored, self.path)
        # Once for each content: a card is in the cache only if its file was sound.
        if not self.is_ir:
            checksum.check_onnx(self.path)
        self._unused_graph = graph = self.read()
        if graph.has_rt_info(_CHECKSUM_PLACE):
            stated = graph.get_rt_info(_CHECKSUM_PLACE).astype(str)
            if stated != sha256_of(self.parts[1:]):
                raise checksum.damaged(self.parts[-1])
        if not graph.has_rt_info(CARD_PLACE):
            remedy = "Export the ONNX file that it was made from" if self.is_ir else "Give it one"
            raise ModelError(
                f"{self.path} has no card, so its task and pre-processing are unknown. {remedy}: "
                "deploy export MODEL.onnx --config FILE_OR_PRESET -o OUT.onnx"
                "\nA file from Ultralytics or RF-DETR needs no --config."
            )
        card = cards.parse(graph.get_rt_info(CARD_PLACE).astype(str), self.path)
        cache.store(self.key, card.dump().encode())
        return card

    def usable_card(self) -> cards.Card:
        """The card, if a predictor can work from it."""
        card = self.card
        if card.cannot_predict:
            raise ModelError(f"cannot predict with {self.path}: {card.cannot_predict}")
        if not (card.task and card.preprocess and card.readout and card.stages):
            raise ModelError(f"{self.path} has an incomplete card. {EXPORT_AGAIN}")
        return card

    @property
    def is_open(self) -> bool:
        """Whether the network's input follows each picture."""
        steps = self.card.preprocess
        return steps is not None and steps.size is None and self.size is None

    def at_size(self, size: cards.Size) -> "ModelFile":
        """The same file and card, with graphs for an input of that size."""
        sized = copy(self)
        sized.size, sized._unused_graph = size if self.is_open else None, None
        return sized

    def hold(self) -> None:
        """Keep the graph, for a size that comes after the file was replaced or deleted."""
        self._held_graph, self._unused_graph = self._unused_graph or self.read(), None

    def checked_size(self, size: cards.Size) -> cards.Size:
        self._unused_graph = graph = self._unused_graph or self.read()
        self._fixed(graph, size)
        return size

    @property
    def usual_size(self) -> cards.Size:
        """Its input's, for whatever needs one before any picture has come."""
        usual = usual_size(self.card.preprocess or cards.Preprocess())
        return at_or_above(usual, self.checked_size) if self.is_open else self.size or usual

    def _fixed(self, graph: ov.Model, size: cards.Size | None) -> ov.Model:
        try:
            return at_size(graph, size, (self.card.preprocess or cards.Preprocess()).height_axis)
        except RuntimeError as error:
            assert size
            raise self.refusal_of(size) from error

    def refusal_of(self, size: cards.Size) -> InputError:
        return InputError(
            f"{self.path.name} cannot take an input of {size[0]}×{size[1]}, and nor could its "
            "toolkit. Many networks need sides that are multiples of 16 or 32: pad or resize the "
            "picture, or export the model with --size."
        )

    def for_raw_outputs(self, task: str) -> "ModelFile":
        """The same file, with a card that reads its own outputs and nothing else."""
        card, graph = self.card, self.read()
        inputs = [port.any_name for port in graph.inputs]
        if not card.preprocess or not card.inputs.keys() >= set(inputs):
            return self
        inputs.sort(key=lambda name: name != card.pixels)
        outputs = list(map(_name_in_file, graph.outputs))
        stages: list[cards.Stage] = [cards.Subgraph(kind="device", inputs=inputs, outputs=outputs)]
        network = card.stages[0]
        if len(card.stages) > 1 and (rest := [x for x in outputs if x not in network.outputs]):
            # As for a detector, boxes are worked out on the host.
            given = [*network.outputs, *inputs[1:]]
            stages = [network, cards.Subgraph(kind="host", inputs=given, outputs=rest)]
        raw = copy(self)
        changes = {"task": task, "stages": stages, "readout": cards.Readout(tensors=outputs)}
        raw.card, raw._unused_graph = (
            card.model_copy(update=changes | {"cannot_predict": None}),
            graph,
        )
        return raw

    def graph(self, composed: Collection[str] = ()) -> ov.Model:
        """A new copy of the whole graph, with OpenVINO's operators restored, but the `composed`."""
        hints = [hint for hint in self.card.restorable if hint.op not in composed]
        model, self._unused_graph = self._unused_graph or self.read(), None
        model = self._fixed(model, self.size or (self.card.preprocess or cards.Fitting()).size)
        try:
            restore_operators(model, hints)
        except (KeyError, TypeError, RuntimeError) as error:
            raise self.disagreement(error) from error
        return model

    def disagreement(self, error: Exception) -> ModelError:
        return ModelError(
            f"{self.path} no longer fits its card ({cause_of(error)}). Another tool may have "
            f"rewritten it. {EXPORT_AGAIN}"
        )

    def read(self) -> ov.Model:
        """The graph just as the file has it."""
        if self._held_graph:
            return self._held_graph.clone()
        try:
            model = core().read_model(self.path)
        except RuntimeError as error:
            raise ModelError(
                f"{self.path} is truncated, damaged or not a model: {cause_of(error)}"
            ) from error
        # Otherwise the new content would be cached under the old content's key.
        if sha256_of(self.parts) != self.sha256:
            raise ModelError(f"{self.path} changed while it was being loaded. Load it again.")
        return model


def _name_in_file(port: ov.Output) -> str:
    """A tensor has several names where OpenVINO dropped a node that did nothing."""
    name = port.get_node().get_friendly_name().removesuffix("/sink_port_0")
    return str(name if name in port.names else port.any_name)
