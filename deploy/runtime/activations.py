"""Logits as probabilities, on the host."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def sigmoid(x: NDArray[Any]) -> NDArray[Any]:
    return 1 / (1 + np.exp(np.minimum(-x, 87)))  # where exp would overflow, the result is 0 anyway


def softmax(x: NDArray[Any]) -> NDArray[Any]:
    powers = np.exp(x - x.max())
    return powers / powers.sum()
