from deploy.card.readouts import BrightnessReadout
from deploy.converter.readouts.base import ReadoutFinder, first_vector
from deploy.converter.readouts.stages import whole_network


def _read(g, context, batch):
    level = first_vector(g, batch, "brightness", is_flat=True)
    return whole_network(g, [level]), BrightnessReadout(tensors=[level.name], gain=100)


READER = ReadoutFinder(_read)
