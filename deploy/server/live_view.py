"""A camera run through the model without pause, for anyone who asks for the newest frame."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from deploy.errors import ConfigError
from deploy.media.live import LiveReader
from deploy.media.sources import is_live, name_of
from deploy.server.answers import answer
from deploy.tasks.base.predictor import Predictor
from deploy.tasks.base.result import Record, Result


def check_live(source: str) -> None:
    if not is_live(source):
        raise ConfigError(
            f"--source takes a camera's number or a stream's URL, not {name_of(source)}. "
            "Use `deploy predict` for files."
        )


@dataclass
class LiveFrame:
    source: str
    index: int
    picture: np.ndarray
    result: Result

    def __post_init__(self) -> None:
        self._answers: dict[bool, Record] = {}
        self._lock = threading.Lock()

    def answer(self, draw: bool) -> Record:
        """Drawn once however many watch, and not at all if nobody does."""
        with self._lock:
            if draw not in self._answers:
                self._answers[draw] = answer(
                    self.source, self.picture, self.result, draw, self.index
                )
            return self._answers[draw]


class LiveView:
    def __init__(self, predictor: Predictor[Any], source: str) -> None:
        self.reader = LiveReader(source, name_of(source))
        self.newest: LiveFrame | None = None
        self.failure: Exception | None = None
        self._thread = threading.Thread(target=self._watch, args=(predictor,), name="live view")
        self._thread.start()

    def close(self) -> None:
        self.reader.close()
        self._thread.join()

    def _watch(self, predictor: Predictor[Any]) -> None:
        try:
            for index, picture in self.reader:
                self.newest = LiveFrame(
                    self.reader.name, index, picture, predictor.predict(picture)
                )
        except Exception as error:
            self.failure = error
