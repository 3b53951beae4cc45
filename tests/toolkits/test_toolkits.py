"""The toolkits' own pre-processing beside ours, on seeded configs and picture sizes."""

import os
import random
from copy import deepcopy

import cv2
import numpy as np
import pytest

from tests.toolkits import configs, theirs
from tests.toolkits.ours import difference, recipe_of

TOOLKITS = [
    "paddledet", "paddledet_warps", "paddleseg", "paddleclas", "paddleocr", "paddleocr_lines",
    *(f"paddlex_{n}" for n in "123"), "paddlex_3_neighbours",
]  # fmt: skip
CONFIGS = int(os.environ.get("DEPLOY_TEST_CONFIGS", "100"))


def pictures(rng, folder):
    """Of noise, which shows the smallest shift: landscape, portrait and tiny."""
    short, long = rng.randint(20, 120), rng.randint(120, 240)
    for size in [(short, long), (long, short), (rng.randint(1, 20), rng.randint(2, 20))]:
        noise = np.random.default_rng(size).integers(0, 256, (*size, 3), np.uint8)
        cv2.imwrite(path := str(folder / "{}x{}.bmp".format(*size)), noise)
        yield path


@pytest.mark.parametrize("name", TOOLKITS)
def test_the_network_gets_what_its_toolkit_gives_it(name, tmp_path):
    compared, failures = 0, []
    for seed in range(CONFIGS):
        rng = random.Random(seed)
        recipe = recipe_of(config := getattr(configs, name)(rng), tmp_path)
        for path in () if recipe.problems else pictures(rng, tmp_path):
            try:
                expected = getattr(theirs, name)(deepcopy(config), path)
            except (ValueError, AssertionError, cv2.error):  # such as a picture past its padding
                continue
            compared += 1
            # A file that is fixed at the toolkit's size for a picture must give the same.
            named = expected["pixels"].shape[1:] if compared % 4 == 0 else None
            problem = difference(recipe, path, expected)
            if problem := problem or (named and difference(recipe, path, expected, named)):
                failures.append(f"{problem}, for {path.rpartition('/')[2]} and {config}")
    assert not failures, "\n".join([f"{len(failures)} of {compared}", *failures[:12]])
    assert compared >= 0.85 * 3 * CONFIGS
