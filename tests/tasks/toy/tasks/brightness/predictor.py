from deploy.tasks.brightness.result import Brightness

from deploy.tasks.base.predictor import Predictor


class LightMeter(Predictor[Brightness]):
    task = "brightness"

    def _read(self, tensors, index, placement, threshold):
        return Brightness(tensors[self._readout.tensors[0]][index].item() * self._readout.gain)
