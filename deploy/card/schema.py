"""The card as a whole, and its text."""

import json
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    PositiveInt,
    SerializeAsAny,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from deploy.card.base import CardSection, first_problem
from deploy.card.migrations import migrated
from deploy.card.preprocess import Preprocess, Role
from deploy.card.readouts import Readout, readout_of
from deploy.card.stages import Restorable, Stage
from deploy.errors import EXPORT_AGAIN, ModelError
from deploy.task_table import TASKS

KEY = "deploy.card"
VERSION = 3


def _known(task: str) -> str:
    if task not in TASKS:
        raise ValueError(f"it should be one of {', '.join(TASKS)}")
    return task


Task = Annotated[str, AfterValidator(_known)]


class Origin(CardSection):
    """The model that was exported."""

    name: str  # of its folder or its file
    version: str | None = None  # the user's
    source_sha256: str


class Card(CardSection):
    model_config = ConfigDict(populate_by_name=True)

    version: int = VERSION
    origin: Origin | None = None
    task: Task | None = None
    # Why the file can be run only as a plain graph, if that is so.
    cannot_predict: str | None = None
    # What the file leaves to whoever runs it.
    ends_before: Literal["NMS", "polygon NMS"] | None = None
    # The other `inputs` are constants that tell the canvas's size, and the outputs are simpler.
    single_input: Literal[True] | None = None
    labels: list[str] = []
    batch: PositiveInt = 1
    inputs: dict[str, Role] = {}
    preprocess: Preprocess | None = None
    restorable: list[Restorable] = Field(
        [], validation_alias="natives", serialization_alias="natives"
    )
    stages: list[Stage] = []
    readout: SerializeAsAny[Readout] | None = None

    @field_validator("readout", mode="before")
    @classmethod
    def _of_its_task(cls, readout: Any, info: ValidationInfo) -> Readout | None:
        return readout and readout_of(info.data.get("task")).model_validate(readout)

    @property
    def pixels(self) -> str:
        """The name of the picture input."""
        return next(name for name, role in self.inputs.items() if role == "pixels")

    def dump(self) -> str:
        # ASCII only, so that labels survive every tool that copies metadata.
        return json.dumps(self.model_dump(exclude_none=True, by_alias=True))


def parse(text: str, origin: object) -> Card:
    try:
        fields = json.loads(text)
        if fields["version"] > VERSION:
            raise ModelError(
                f"{origin} has a card of version {fields['version']}, newer than the version "
                f"{VERSION} that this release reads. Upgrade openvino-deploy, or export again."
            )
        if (task := fields.get("task")) and task not in TASKS:
            raise ModelError(
                f"{origin} is for {task}, a task that this release lacks. Upgrade openvino-deploy."
            )
        return Card.model_validate(migrated(fields))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else error
        raise ModelError(f"{origin} has a damaged card ({cause}). {EXPORT_AGAIN}") from error
