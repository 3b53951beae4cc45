"""What a classifier gives."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from deploy.media.pictures import Picture, Pixels
from deploy.tasks.base.result import Listed, Record, rounded


@dataclass(eq=False)
class Classes(Listed):
    """Parallel arrays, best first. Index it as you would one of them."""

    class_id: NDArray[np.int64]
    confidence: NDArray[np.float32]
    names: list[str]

    def to_list(self) -> list[Record]:
        rows = zip(self.names, self.class_id.tolist(), rounded(self.confidence, 6), strict=True)
        return [{"label": name, "class_id": i, "score": score} for name, i, score in rows]

    def caption(self) -> str:
        return f"({self.names[0]})" if self.names else ""

    def draw(self, img: Picture) -> Pixels:
        from deploy.media.drawing import draw_legend

        best = [
            (row["class_id"], row["label"], f"{row['score']:.2f}") for row in self[:5].to_list()
        ]
        return draw_legend(self._pixels(img).copy(), best)
