"""A noise map goes with the upright view of its picture, however either is stored."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

from bksvd_cli.files.noise_maps import noise_maps_in
from bksvd_cli.files.orientation import Turn
from bksvd_cli.files.reader import open_image
from bksvd_cli.frames import Box

ORIENTATION = 274
UPRIGHT = np.arange(9 * 14, dtype=np.float32).reshape(9, 14)


@pytest.mark.parametrize("orientations", [(1, 1), (6, 1), (1, 4), (3, 8), (7, 5)])
def test_a_region_of_the_map_lies_on_that_of_the_picture(tmp_path, orientations):
    for name, orientation in zip(("a.tif", "map.tif"), orientations, strict=True):
        tags = [(ORIENTATION, "H", 1, orientation)]
        tifffile.imwrite(tmp_path / name, Turn.of(orientation).to_stored(UPRIGHT), extratags=tags)
    with open_image(tmp_path / "a.tif") as picture, open_image(tmp_path / "map.tif") as maps:
        (stds,), box = noise_maps_in(maps, picture), Box(1, 2, 6, 5)
        assert_array_equal(stds(0, box), picture.series[0].read(0, box).pixels)
