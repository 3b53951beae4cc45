"""A toy task: one number for a picture."""

from dataclasses import dataclass

from deploy.tasks.base.predictor import Predictor
from deploy.tasks.base.result import Result
from deploy.tasks.base.runner import Runner


@dataclass(eq=False)
class Brightness(Result):
    level: float

    def to_list(self):
        return [{"level": round(self.level, 3)}]

    def draw(self, img):
        return 255 - self._pixels(img)


class BrightnessRunner(Runner[Brightness]):
    task = "brightness"

    def _read(self, tensors, index, placement, threshold):
        return Brightness(tensors[self._readout.tensors[0]][index].item() * self._readout.gain)


class LightMeter(Predictor[Brightness], runner=BrightnessRunner):
    """Gives a picture's brightness."""
