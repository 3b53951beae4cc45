"""A card's stages, as they run."""

from deploy import card as cards
from deploy.backend.openvino_api import ov
from deploy.backend.stages.base import Stage
from deploy.backend.stages.foreign import LaidOutNms, TableStage
from deploy.backend.stages.graph import GraphStage, Postprocessing, ProposalStage
from deploy.backend.stages.nms import IndexedNms, NmsStage
from deploy.backend.stages.yolo.stage import with_decoding


def plan_stages(
    card: cards.Card, device_is_host: bool, postprocessing: Postprocessing | None = None
) -> list[Stage]:
    """`device_is_host`: it is a CPU in f32, so the host's work may join its call."""
    stages: list[Stage] = []
    for part in card.stages:
        ends, is_on_device = (part.inputs, part.outputs), part.kind == "device"
        match part:
            case cards.Nms(layout=cards.Layout() as layout):
                stages.append(LaidOutNms(*ends, False, part.suppression, layout))
            case cards.Table():
                stages.append(TableStage(*ends, False, part.columns))
            case cards.Nms(outputs=[_, _, _]):
                stages.append(IndexedNms(*ends, False, part.suppression))
            case cards.Nms(heads=[]):
                stages.append(NmsStage(*ends, False, part.suppression))
            case cards.Nms():
                stages = with_decoding(stages, part, card, device_is_host)
            case cards.Subgraph(rows=int(at_once)):
                stages.append(ProposalStage(*ends, is_on_device, card, at_once))
            case _:
                stage = GraphStage(*ends, is_on_device, card)
                if part is card.stages[-1]:  # any earlier one ends at its last layers
                    stage.postprocessing, stage.shows_scores = (
                        postprocessing,
                        is_on_device and not device_is_host,
                    )
                stages.append(stage)
    return stages


def passed_channels_last(stages: list[Stage], whole: ov.Model) -> set[str]:
    return {name for stage in stages for name in stage.wanted_channels_last(whole)}


def graphs_of(
    stages: list[Stage], whole: ov.Model, for_device: ov.Model | None = None
) -> dict[int, ov.Model]:
    """By place in the plan. The device's stages may come from another form of the whole."""
    transposed = passed_channels_last(stages, whole)
    graphs = (x.graph((x.is_on_device and for_device) or whole, transposed) for x in stages)
    return {place: graph for place, graph in enumerate(graphs) if graph is not None}
