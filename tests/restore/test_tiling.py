import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from bksvd_cli.frames import Box
from bksvd_cli.restore.tiles import grid_of

EDGES = st.lists(st.integers(0, 2600), min_size=3, max_size=3, unique=True).map(sorted)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(EDGES, EDGES, st.sampled_from([32, 64]))
def test_tiles_cover_a_region_once_and_see_their_margin(rows, columns, margin):
    region, whole = Box(rows[0], columns[0], rows[1], columns[1]), Box(0, 0, rows[2], columns[2])
    covered, wanted = np.zeros((2, *whole.shape), np.uint8)
    wanted[region.slices] = 1
    for tile in grid_of(region, whole, margin):
        covered[tile.inner.slices] += 1
        needed = tile.inner.grown(margin, *whole.shape)
        assert tile.outer.overlap(needed) == needed
        assert whole.overlap(tile.outer) == tile.outer
    assert_array_equal(covered, wanted)
