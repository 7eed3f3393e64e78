"""Maps with a scale."""

import matplotlib
import numpy as np
from numpy.testing import assert_array_equal

from bksvd_cli.files.figures.maps import draw_deviations
from bksvd_cli.files.figures.plotting import plotted
from tests.files.making import noise


def test_a_map_does_not_depend_on_the_users_settings():
    planes = {"": abs(noise(400, 400, 1, dtype="f4"))}
    usual = draw_deviations(planes)[:]
    with matplotlib.rc_context({"font.family": "serif", "text.usetex": True, "axes.grid": True}):
        assert_array_equal(draw_deviations(planes)[:], usual)


def test_dollar_signs_are_drawn_as_they_are():
    drawn = plotted(200, 30, lambda figure: figure.text(0, 0.3, r"$\nonsense$"))
    assert drawn.shape == (30, 200, 3) and np.ptp(drawn) > 200
