"""Photometry: a denoiser flattens a point of light and spreads it, and this gives its flux back."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bksvd_cli.frames import Doubles, Floats, Samples
from bksvd_cli.kernels.lanes import aligned_empty
from bksvd_cli.model.noise.curve import ANSCOMBE
from bksvd_cli.model.noise.model import Channel
from bksvd_cli.model.photometry.detection import FILTERS, Sources, find_sources, merged
from bksvd_cli.parallel import ordered_map

WIDTHS = np.array([0.45, 0.9, 1.7, 3.2])  # Of Gaussians that add up to any core, wings and halo.
CORE = 2  # So many of them lie within the narrowest star.
RADIUS = 10
MOST_SHRINKAGE = 2.0  # Standard deviations. A source unlike its peers, such as a flash, stays so.
SMOOTH_SKY, SMOOTH_RISE = 0.02, 0.08  # See `find_sources`. A rise has several frames' errors.
LEAST_RISE = 3.0  # Times the noise. Less is the usual change from plane to plane.
TEXTURE = 0.7  # Times the noise: a ground's range. On an evener one, `keep_flux` sees a spot.
LARGEST = 1e12  # Times the noise; squares must fit float32.


def keep_flux(
    restored: Samples, noisy: Samples, channels: Sequence[Channel], suspected: Samples | None = None
) -> None:
    """Give each star or spot, in place, what was removed from it.

    What was removed is projected on concentric Gaussians at each source. Aperture sums are then
    those of `noisy`, which has no bias, and the rest of the noise stays out. A source in any
    channel is restored in all, or its colour would change.

    Args:
        restored, noisy: (channels, height, width).
        channels: only their overall noise is used, so it may be uneven and correlated.
        suspected: like `restored`. It gets what sources too faint to be believed may have lost.
    """
    removed, sources = _survey(restored, noisy, channels, SMOOTH_SKY)
    _give_back(restored, removed, channels, sources.only(sources.believed))
    if suspected is not None:
        _give_back(suspected, removed, channels, sources.only(~sources.believed))


def keep_transients(
    restored: Samples, noisy: Samples, ground: Samples, top: Samples, channels: Sequence[Channel]
) -> None:
    """As `keep_flux`, for spots that come and go on texture.

    They are sought between the `ground` and the `top` of the frames around, where they stand free.
    So a frame also gives up what has leaked into it from its neighbours.
    """
    rise = top - ground
    removed, sources = _survey(rise, rise + (noisy - restored), channels, SMOOTH_RISE)
    rows, columns = np.rint(sources.places).astype(np.intp).T
    near, (_, height, width) = np.arange(-2, 3), ground.shape
    down, across = (
        (rows[:, None] + near).clip(0, height - 1),
        (columns[:, None] + near).clip(0, width - 1),
    )
    noise = np.outer([channel.sigma for channel in channels], sources.noise)
    rough = np.ptp(ground[:, down[:, :, None], across[:, None]], axis=(2, 3)) > TEXTURE * noise
    risen = rise[:, rows, columns] > LEAST_RISE * noise
    own = (restored[:, rows, columns] - ground[:, rows, columns]) / noise
    chosen = sources.believed & risen.any(axis=0) & rough.any(axis=0)
    # A spot's peers are those that are as high in this frame.
    _give_back(
        restored,
        removed,
        channels,
        sources._replace(heights=own.max(axis=0, initial=1)).only(chosen),
    )


def _survey(
    restored: Samples, noisy: Samples, channels: Sequence[Channel], smooth: float
) -> tuple[Sequence[Floats], Sources]:
    """What was removed from each plane, in units of its sigma, and the sources of all."""
    if not all(channel.sigma for channel in channels) or min(restored.shape[1:]) <= FILTERS[-1][1]:
        return (), Sources.none()
    searched = ordered_map(
        lambda each: _search(*each, smooth), zip(restored, noisy, channels, strict=True)
    )
    removed, found = zip(*searched, strict=True)
    return removed, merged(found, restored.shape[1:])


def _search(
    restored: Samples, noisy: Samples, channel: Channel, smooth: float
) -> tuple[Floats, Sources]:
    """What was removed from a plane, in units of its sigma, and the plane's sources."""
    estimate, removed = aligned_empty(*restored.shape), aligned_empty(*restored.shape)
    with np.errstate(over="ignore"):
        np.subtract(restored, np.median(restored[::32, ::32]), out=estimate)
        np.subtract(noisy, restored, out=removed)
        for plane in (estimate, removed):
            plane *= np.float32(1 / channel.sigma)
            np.clip(plane, -LARGEST, LARGEST, out=plane)
    least = math.sqrt(ANSCOMBE) * channel.curve.gain / channel.sigma  # A lone photon is no star.
    return removed, find_sources(estimate, removed, least, smooth)


def _give_back(
    planes: Samples, removed: Sequence[Floats], channels: Sequence[Channel], sources: Sources
) -> None:
    if len(sources.places):
        for plane, lost, channel in zip(planes, removed, channels, strict=True):
            _add_losses(plane, lost, channel, sources)


def _add_losses(restored: Samples, removed: Floats, channel: Channel, sources: Sources) -> None:
    (height, width), (places, heights, noise, _) = removed.shape, sources
    corners = np.rint(places).astype(np.intp)
    offsets = (corners - places)[..., None] + np.arange(-RADIUS, RADIUS + 1)
    profiles = np.exp(-0.5 * np.square(offsets[:, :, None] / WIDTHS[:, None]), dtype=np.float32)
    down, across = profiles[:, 0], profiles[:, 1]
    side = 2 * RADIUS + 1
    windows = sliding_window_view(np.pad(removed, RADIUS), (side, side))[tuple(corners.T)]
    gram = np.prod(profiles @ profiles.swapaxes(2, 3), axis=1, dtype=np.float64)
    orthonormal = np.linalg.inv(np.linalg.cholesky(gram))
    losses = np.einsum("sij,sj->si", orthonormal, np.sum(down @ windows * across, axis=2))
    noises = np.repeat(noise[:, None], len(WIDTHS), axis=1)
    if channel.curve.gain:  # A core has the noise of its own photons, not that of the sky.
        cores = channel.curve.deviation(restored[tuple(corners.T)]) / channel.sigma
        noises[:, :CORE] = np.maximum(noise, cores)[:, None]
    losses = _pooled(losses / noises, heights) * noises
    amplitudes = np.einsum("sij,si->sj", orthonormal, losses)
    stars = (down * amplitudes[..., None].astype(np.float32)).swapaxes(1, 2) @ across
    for (row, column), star in zip(
        corners.tolist(), stars * restored.dtype.type(channel.sigma), strict=True
    ):
        top, left = row - RADIUS, column - RADIUS
        part = star[max(-top, 0) : height - top, max(-left, 0) : width - left]
        restored[max(top, 0) : top + side, max(left, 0) : left + side] += part


def _pooled(losses: Doubles, heights: Doubles) -> Doubles:
    """Shrink each loss to the mean of sources about as high, as far as they differ by noise alone.

    The mean flux stays, and an estimate from many planes does not get the noise of one. It is the
    limited translation rule of Efron & Morris (1972), for losses with noise of variance 1.
    """
    octaves, pooled = np.floor(np.log2(heights)), losses.copy()
    for octave in np.unique(octaves):
        peers = octaves == octave
        own = losses[peers] - losses[peers].mean(axis=0)
        variance = np.square(own).sum(axis=0) / max(len(own) - 1, 1)
        pooled[peers] -= np.clip(own / np.maximum(variance, 1), -MOST_SHRINKAGE, MOST_SHRINKAGE)
    return pooled
