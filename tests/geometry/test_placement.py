"""What is seen on the canvas maps back to where it is in the picture, for every fit."""

import numpy as np
from hypothesis import assume, given, settings, strategies as st

from deploy.card import Fitting, Preprocess
from deploy.geometry.placement import Placement
from deploy.media.canvas import place

QUICK = settings(max_examples=200, derandomize=True, deadline=None, database=None)
SIZES = st.tuples(st.integers(8, 200), st.integers(8, 200))
SIDE = st.none() | st.integers(16, 200)
EARLIER = st.builds(Fitting, size=SIZES, fit=st.sampled_from(["stretch", "pad"]))
STEPS = st.builds(
    Preprocess,
    size=SIZES,
    fit=st.sampled_from(["stretch", "pad", "crop"]),
    short_side=SIDE,
    long_side=SIDE,
    multiple=st.sampled_from([1, 1, 8]),
    resize_by_factors=st.booleans(),
    resize_floats=st.just(True),
    colour=st.just("BGR"),
    earlier=st.lists(EARLIER, max_size=1),
)


def seen(size, steps):
    """The canvas of a picture whose pixels hold their own x and y, and where the picture is."""
    y, x = np.indices(size)
    canvas = np.empty((*steps.size, 3), np.float32)
    placement = place(np.dstack([x, y, np.full(size, 255)]).astype(np.uint8), canvas, steps)
    return canvas[..., :2] + 0.5, canvas[..., 2] > 254.99, placement


@QUICK
@given(SIZES, STEPS)
def test_points_go_back_to_where_they_came_from(size, steps):
    origins, is_picture, placement = seen(size, steps)
    centres = np.dstack(np.indices(steps.size)[::-1]) + 0.5
    back = placement.to_picture(centres)
    # Resizing repeats the picture's edge, and an earlier step's pixels may be coarse.
    coarsest = max(
        np.divide(size, Placement.of(size, x).resized).max() for x in [*steps.earlier, steps]
    )
    assume(is_picture.any())
    assert np.abs(back - origins)[is_picture].max() <= 1 + coarsest / 2


@QUICK
@given(SIZES, STEPS)
def test_a_map_goes_back_to_where_it_came_from(size, steps):
    origins, is_picture, placement = seen(size, steps)
    assume(not steps.earlier)
    for axis in (0, 1):
        values = np.where(is_picture, origins[..., 1 - axis], 0).astype(np.float32)
        back = placement.map_to_picture(values)
        assert back.shape == size
        assert back.all() or steps.fit == "crop"
        gaps = np.abs(back - np.indices(size)[axis] - 0.5)[back > 0]
        assert gaps.max(initial=0) <= 1 + 1.5 / placement.scale[axis]


def test_a_tiles_boxes_move_by_its_corner():
    tile = Placement.unscaled((900, 900), (64, 64), (100, 300))
    assert tile.to_picture(np.float32([[1, 2, 3, 4]])).tolist() == [[301, 102, 303, 104]]
