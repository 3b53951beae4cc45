"""What did not reach an output."""

import logging
import math
import threading
import time
from collections import Counter

log = logging.getLogger(__name__)

_QUIET_SECONDS = 60


class Losses:
    def __init__(self) -> None:
        self.by_output = Counter[str]()
        self._said: dict[str, float] = {}
        self._lock = threading.Lock()

    def add(self, output: str, count: int, cause: object) -> None:
        """Each is counted, and the log gets a line a minute."""
        with self._lock:
            self.by_output[output] += count
            if time.monotonic() - self._said.get(output, -math.inf) > _QUIET_SECONDS:
                self._said[output] = time.monotonic()
                log.warning("%s: %d lost so far: %s", output, self.by_output[output], cause)
