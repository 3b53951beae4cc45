"""Which devices get a model: the one named, those of a list, or the first that works."""

import logging
from dataclasses import dataclass, field

from deploy.backend import devices
from deploy.backend.compiler import Compiled, compile_for
from deploy.backend.model_file import ModelFile
from deploy.backend.settings import Settings
from deploy.backend.stages.graph import Ending
from deploy.errors import DeviceError

log = logging.getLogger(__name__)


@dataclass
class Choice:
    working: list[Compiled] = field(default_factory=list)
    refused: dict[str, DeviceError] = field(default_factory=dict)
    reason: str = "it was asked for"


def choose(file: ModelFile, settings: Settings, ending: Ending | None = None) -> Choice:
    names, is_automatic = devices.candidates(settings.device), devices.is_automatic(settings.device)
    choice = Choice()
    for device in names:
        try:
            heeds_refusal = device != "CPU" and len(names) > 1
            choice.working.append(compile_for(file, settings, device, ending, heeds_refusal))
        except DeviceError as error:
            if device == names[-1] and not choice.working:
                raise
            words = "AUTO passes over %s: %s" if is_automatic else "Going on without %s: %s"
            log.warning(words, device, error)
            choice.refused[device] = error
        if is_automatic and choice.working:
            break
    if choice.refused:
        chooser = "AUTO" if is_automatic else "the list"
        choice.reason = f"{chooser} could not use {' or '.join(choice.refused)}"
    elif is_automatic and names == ["CPU"]:
        choice.reason = "AUTO found no Intel GPU or NPU; `deploy devices` says why"
    elif is_automatic:
        choice.reason = "AUTO prefers a working Intel GPU, then an NPU"
    return choice
