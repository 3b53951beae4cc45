from dataclasses import dataclass

from deploy.tasks.base.result import Result


@dataclass(eq=False)
class Brightness(Result):
    level: float

    def to_list(self):
        return [{"level": round(self.level, 3)}]

    def draw(self, img):
        return 255 - self._pixels(img)
