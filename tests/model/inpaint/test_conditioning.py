import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import distance_transform_cdt, gaussian_filter, uniform_filter

from bksvd_cli.model.inpaint import conditioning
from bksvd_cli.model.inpaint.conditioning import Pass, refine
from bksvd_cli.model.pyramid import box_means, depths, double, halve

SHAPE = (41, 47)


def dense_posterior(planes, doubts, row, column, members):
    """The equations of model/inpaint/conditioning.py for one patch, in float64."""
    patches = sliding_window_view(planes.astype(float), (8, 8), axis=(1, 2))
    patches = np.moveaxis(patches, 0, 2).reshape(*patches.shape[1:3], len(planes), 64)
    lost = sliding_window_view(doubts != 0, (8, 8)).mean(axis=(2, 3))
    own, doubt = patches[row, column], doubts[row : row + 8, column : column + 8].ravel()
    top, left = np.clip([row - 16, column - 16], 0, np.subtract(lost.shape, 32))
    window = np.s_[top : top + 32, left : left + 32]
    penalties = 1 + conditioning.PENALTY * lost[window].ravel()
    candidates = patches[window].reshape(-1, len(planes), 64)

    gaps = (candidates - own).mean(axis=1)
    scores = (1 + np.sum((gaps - 0.9 * gaps.mean(1, keepdims=True)) ** 2, axis=1)) * penalties
    scores[(row - top) * 32 + column - left] = np.inf
    group = np.sort(np.argsort(scores)[:members])
    trusts = np.where(doubt == 0, 1, conditioning.TRUST)
    trusts, gaps = trusts / trusts.sum(), candidates[group] - own
    distances = ((gaps - 0.9 * (gaps @ trusts)[..., None]) ** 2 @ trusts).mean(axis=1)
    weights = ((distances + conditioning.ALIKE) * penalties[group]) ** -1.5
    weights /= weights.sum()

    x = candidates[group, np.arange(members) % len(planes)]
    x, d = x - x.mean(axis=1, keepdims=True), weights @ distances
    moment = x.T * weights @ x
    variance = np.trace(moment) / 64 + conditioning.NUGGET
    points = np.argwhere(np.ones((8, 8)))
    apart = np.linalg.norm(points[:, None] - points, axis=2) / conditioning.REACH
    covariance = moment + d * conditioning.SMOOTH * (1 + apart) * np.exp(-apart) + 4 * variance
    covariance += (conditioning.NUGGET + conditioning.WHITE * d) * np.eye(64)
    known, mean = doubt >= 0, own.mean(axis=1, keepdims=True)
    observed = covariance[np.ix_(known, known)] + np.diag(doubt[known] * variance)
    gain = np.linalg.solve(observed, covariance[known])
    estimate = mean + (own - mean)[:, known] @ gain
    return estimate, covariance.diagonal() - np.sum(covariance[known] * gain, axis=0)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_pass_matches_the_dense_posterior(channels):
    random = np.random.default_rng(channels)
    planes = gaussian_filter(random.normal(0, 60, (channels, *SHAPE)), (0.7, 0.7, 1.2)).astype("f4")
    doubts = random.choice(np.float32([0, -1, 2]), SHAPE, p=[0.5, 0.4, 0.1])
    wanted = np.zeros(SHAPE, bool)
    wanted[20, 23] = wanted[6, 7] = wanted[33, 38] = True
    doubts[wanted] = -1
    planes[:, wanted] += 10

    sums, weights = np.zeros(planes.shape), np.zeros(SHAPE)
    middles = sliding_window_view(wanted, (8, 8))[..., 1:-1, 1:-1]
    for row, column in np.argwhere(middles.any(axis=(2, 3))):
        place = np.s_[..., row : row + 8, column : column + 8]
        estimate, variance = dense_posterior(planes, doubts, row, column, 40)
        precision = wanted[place] / np.where(wanted[place], variance.reshape(8, 8), 1)
        sums[place] += estimate.reshape(-1, 8, 8) * precision
        weights[place] += precision

    result, _ = refine(planes, doubts, wanted, [Pass(step=1, members=40)])
    expected = sums[:, wanted] / weights[wanted]
    # The search rounds its distances, which can swap the furthest member of a group.
    assert_allclose(result[:, wanted], expected, atol=0.01 * planes.std())
    assert np.abs(expected - planes[:, wanted]).max() > 0.05 * planes.std()
    assert_array_equal(result[:, ~wanted], planes[:, ~wanted])


@pytest.mark.parametrize("step", range(1, 7))
def test_every_step_reaches_every_wanted_pixel(step):
    wanted = np.random.default_rng(step).random(SHAPE) < 0.02
    wanted[[0, 0, -1, -1, 1], [0, -1, 0, -1, 9]] = True
    planes = np.where(wanted, 13, 10).astype(np.float32)[None]
    result, _ = refine(planes, -wanted.astype(np.float32), wanted, [Pass(step)] * 2)
    assert_allclose(result, 10, atol=0.5)


def test_the_pyramid_keeps_a_ramp_and_ignores_unseen_pixels():
    ramp = np.add.outer(np.arange(20), 2 * np.arange(30)).astype(np.float32)
    seen = np.ones(ramp.shape, bool)
    assert_allclose(double(halve(ramp, seen)[0], ramp.shape)[1:-1, 1:-1], ramp[1:-1, 1:-1])
    seen[:2, :3] = False
    small, small_seen = halve(np.where(seen, ramp, 1e6), seen)
    assert (small_seen[0, 0], small[0, 1]) == (False, ramp[:2, 3].mean())


def test_depths_and_box_means_match_scipy():
    seen = np.random.default_rng(0).random(SHAPE) < 0.03
    assert_array_equal(depths(seen, 4), np.minimum(distance_transform_cdt(~seen), 4))
    assert_allclose(box_means(seen, 5), uniform_filter(seen.astype(float), 5), atol=1e-6)
