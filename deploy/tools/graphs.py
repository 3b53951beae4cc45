"""Write the networks that a device would be given, for `benchmark_app` and for bug reports."""

from pathlib import Path

from deploy.backend import devices
from deploy.backend.model_file import ModelFile
from deploy.backend.networks import Networks
from deploy.backend.settings import Settings
from deploy.errors import ConfigError
from deploy.loading import exported
from deploy.tasks import predictor_of


def write_graphs(model: str, folder: Path, device: str, precision: str | None) -> list[Path]:
    """A device that is named need not be present."""
    name, *others = (
        devices.candidates(device)[:1] if devices.is_automatic(device) else devices.names_in(device)
    )
    if others:
        raise ConfigError(f"--graphs is for one device at a time, not {device}")
    file = ModelFile(exported(model))
    card = file.card
    if card.task and card.readout and not card.cannot_predict:
        ending = predictor_of(card.task).ending(card)
    else:  # no predictor gives it to a device, so it goes as the file takes its input
        ending = None
        file.card = card.model_copy(update={"stages": card.stages[:1], "preprocess": None})
    is_host = name == "CPU" and Settings(name, precision).cpu_precision() == "f32"
    return Networks(file, name, is_host, ending).write(folder)
