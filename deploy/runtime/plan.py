"""The stages as they run: the card's, with the decoding of YOLO heads as a graph of its own."""

from deploy.card import Card, Nms, Stage, Subgraph

# The decoding's inputs: each picture's (width, height) twice, and the score that a box must beat.
SIZES, FLOOR = "deploy.sizes", "deploy.floor"


class Decoding(Subgraph):
    """From its inputs, through any layers that remain, to the heads of `nms` and their boxes."""

    nms: Nms


def decoded_names(picture: int) -> list[str]:
    return [f"deploy.{name}.{picture}" for name in ("boxes", "scores", "rows", "objectness")]


def plan_stages(card: Card, device_decodes: bool) -> list[Stage]:
    """A CPU that computes in f32 decodes in the same call as the network."""
    stages: list[Stage] = []
    for stage in card.stages:
        if isinstance(stage, Nms) and stage.heads:
            joins = device_decodes and [set(s.outputs) for s in stages] == [set(stage.inputs)]
            decoding = Decoding(
                kind="device" if joins else "host",
                inputs=[*(stages.pop() if joins else stage).inputs, SIZES, FLOOR],
                outputs=[name for i in range(card.batch) for name in decoded_names(i)],
                nms=stage,
            )
            stages.append(decoding)
        stages.append(stage)
    return stages
