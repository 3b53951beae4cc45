"""Which devices get a model: the one named, those of a list, or the first that works."""

import logging
from dataclasses import dataclass, field, replace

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
            choice.working.append(_compile(file, settings, device, ending, len(names) > 1))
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


def _compile(
    file: ModelFile, settings: Settings, device: str, ending: Ending | None, has_others: bool
) -> Compiled:
    """A CPU's own default, too, is given up if it fails the check."""
    if device != "CPU":
        return compile_for(file, settings, device, ending, heeds_refusal=has_others)
    if settings.precision is None and settings.cpu_precision() != "f32":
        try:
            return compile_for(file, settings, device, ending, heeds_refusal=True)
        except DeviceError as error:
            log.warning("Using f32 in place of this CPU's default: %s", error)
            settings = replace(settings, precision="f32")
    return compile_for(file, settings, device, ending)
