"""The changes of scale, against the distributions that they are meant for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bksvd_cli.model.noise.clipping import unclip, variance_left
from bksvd_cli.model.noise.curve import Curve
from bksvd_cli.model.noise.whitening import MARGIN
from bksvd_cli.restore.arrays import as_series
from bksvd_cli.restore.denoise.series_noise import SeriesNoise
from bksvd_cli.settings import DenoiseSettings
from tests.scenes.noisy import COLOUR, RAMP, grainy, random, white

CURVES = [
    Curve.even(9, 100),
    Curve((32768.0,), (4.0,), 2.5),
    Curve((10.0, 50.0, 200.0), (4.0, 100.0, 9.0)),
]


def prepared(noisy):
    series, _ = as_series(noisy)
    return SeriesNoise.of(series, DenoiseSettings()).prepare(0, series, 0, series.box)


@pytest.mark.parametrize("curve", CURVES)
def test_stabilising_is_invertible_and_has_the_slope_of_the_noise(curve):
    values = curve.levels[0] + np.linspace(-100, 400, 5001)
    stable = curve.stabilise(values)
    assert_allclose(curve.unstabilise(stable), values, atol=1e-8)
    assert_allclose(np.gradient(stable, values) * curve.deviation(values), 1, atol=0.02)


@pytest.mark.parametrize("photons", [0.05, 0.3, 1, 4, 30])
def test_the_inverse_is_unbiased_for_counts(photons):
    curve, counts = Curve((100.0,), (0.0,), 2.0), np.arange(200)
    mean = stats.poisson.pmf(counts, photons) @ curve.stabilise(100 + 2.0 * counts)
    assert (curve.expected(np.array(mean)) - 100) / 2 == pytest.approx(photons, rel=0.01, abs=0.005)


@pytest.mark.parametrize("value", [2.0, 10.0, 30.0])
def test_clipping_against_a_simulation(value):
    clipped = np.maximum(random().normal(value, 10, 1_000_000), 0)
    assert unclip(np.array([clipped.mean()]), 0, 10) == pytest.approx(value, abs=0.05)
    assert unclip(np.array([255 - clipped.mean()]), 255, -10) == pytest.approx(
        255 - value, abs=0.05
    )
    assert variance_left(np.mean(clipped == 0)) == pytest.approx(clipped.var() / 100, abs=0.01)


@pytest.mark.parametrize(
    ("noisy", "level"),
    [
        (white(RAMP, 7), 1),
        (random().poisson(RAMP) * 3.0, 1),
        (white(RAMP, np.linspace(4, 16, 256)[:, None]), 1),
        (grainy(RAMP, 10, 0.6), 1 / MARGIN),
    ],
)
def test_observed_noise_has_variance_one_in_every_tone(noisy, level):
    (plane,) = prepared(noisy).whitening.white
    noise = plane - plane.mean(axis=0)
    assert [part.std() for part in np.split(noise, 4, axis=1)] == pytest.approx(
        [level] * 4, rel=0.15
    )
    assert abs(np.mean(noise[1:] * noise[:-1])) < 0.2


def test_removing_nothing_gives_the_values_back():
    noisy = COLOUR + grainy(np.zeros_like(COLOUR), 1) * (3 + COLOUR.mean(2, keepdims=True) / 20)
    tile = prepared(noisy)
    assert tile.stabiliser.group.is_correlated
    assert_allclose(tile.values_for(tile.whitening.white), np.moveaxis(noisy, -1, 0), atol=1e-6)
