import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from bksvd_cli.kernels.lanes import aligned_copy
from bksvd_cli.model.groups import GroupPass, filter_pass, find_groups
from bksvd_cli.model.patches import Grid


def references_of(shape, settings):
    step = settings.step
    return Grid(step, step, step // 2).corners(shape, settings.size, 0, shape[0])


def dense_pass(pilot, noisy, variance, settings, groups):
    """The equations of model/groups.py in their left-hand forms, in float64."""
    size, k = settings.size, settings.members
    total, weights = np.zeros(pilot.shape), np.zeros(pilot.shape[1:])
    for group in groups:
        corners = zip(*np.unravel_index(group, weights.shape), strict=True)
        places = [np.s_[..., r : r + size, c : c + size] for r, c in corners]
        x, z = (np.array([image[p].ravel() for p in places], float) for image in (pilot, noisy))
        mean = x.mean(0) + settings.trust * (z.mean(0) - x.mean(0))
        x, z, n = x - x.mean(0), z - z.mean(0), x.shape[1]
        pixels = np.linalg.solve(x.T @ x + settings.pixel_ridge * k * variance * np.eye(n), x.T @ x)
        patches = np.linalg.solve(x @ x.T + n * variance * np.eye(k), x @ x.T)
        result = mean + (1 - settings.patch_share) * z @ pixels + settings.patch_share * patches @ z
        weight = 1 / (np.sum(pixels**2) / n + 1 / k)
        for place, patch in zip(places, result, strict=True):
            total[place] += weight * patch.reshape(-1, size, size)
            weights[place] += weight
    return total / weights


@pytest.mark.parametrize(("size", "members", "window"), [(8, 32, (32, 32)), (5, 16, (12, 64))])
def test_groups_are_the_nearest_patches_in_the_window(size, members, window):
    guide = aligned_copy(np.random.default_rng(0).normal(size=(71, 83)))
    settings = GroupPass(size, members, size, window)
    patches = sliding_window_view(guide, (size, size))
    references = references_of(guide.shape, settings)
    for reference, group in zip(references, find_groups(guide, references, settings), strict=True):
        place = np.array(divmod(reference, 83))
        distances = np.square(patches - patches[tuple(place)]).sum(axis=(2, 3))
        top, left = np.clip(place - np.array(window) // 2, 0, np.subtract(distances.shape, window))
        nearest = np.sort(distances[top : top + window[0], left : left + window[1]], axis=None)
        assert len(set(group)) == members
        # Tags take the low 12 bits of a distance.
        assert_allclose(np.sort(distances[np.divmod(group, 83)]), nearest[:members], rtol=1e-3)


def test_a_reference_is_in_its_own_group_even_when_all_patches_tie():
    settings = GroupPass(8, 16, 4)
    references = references_of((50, 60), settings)
    groups = find_groups(aligned_copy(np.ones((50, 60))), references, settings)
    assert (groups == references[:, None]).any(axis=1).all()


@pytest.mark.parametrize(
    ("channels", "size", "members", "patch_share"), [(1, 8, 32, 0.4), (3, 5, 16, 0), (1, 11, 48, 1)]
)
def test_a_pass_matches_the_dense_filters(channels, size, members, patch_share):
    rng = np.random.default_rng(0)
    pilot = aligned_copy(rng.normal(size=(channels, 45, 52)).cumsum(axis=2))
    noisy = pilot + rng.normal(size=pilot.shape).astype(np.float32)
    settings = GroupPass(size, members, 5, pixel_ridge=1.3, patch_share=patch_share, guide_noise=0)
    groups = find_groups(pilot[0], references_of(pilot.shape[1:], settings), settings)
    expected = dense_pass(pilot, noisy, 0.9, settings, groups)
    assert_allclose(filter_pass(pilot, noisy, 0.9, settings), expected, atol=0.01)


def test_settings_that_would_overrun_a_kernel_are_refused():
    with pytest.raises(ValueError, match="cannot run"):
        GroupPass(8, 20, 4)
    with pytest.raises(ValueError, match="a side"):
        filter_pass(*np.zeros((2, 1, 20, 90), np.float32), 1.0, GroupPass(8, 16, 4))
