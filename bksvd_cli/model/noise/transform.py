"""The change from a file's values to planes with white noise of variance 1, and back."""

import math
from functools import cached_property

import numpy as np

from bksvd_cli.frames import Doubles, Flags, Floats, Frame, Samples, result_type
from bksvd_cli.model.noise.clipping import unclip
from bksvd_cli.model.noise.model import Channel, ChannelGroup
from bksvd_cli.model.noise.whitening import filtered, whitening_gains
from bksvd_cli.model.pyramid import box_means, smooth_fill

TONE_WIDTH = 5  # Smoothing that takes the noise out of a brightness that sets a noise level.
HUE_WIDTH = 11  # Colour is scaled about its mean over this width, so that scaling adds no edges.
PHOTOMETRY_WIDTH = 15  # The mean is kept over this width; the noise that it lets back is under 5%.
LEAST_STRENGTH = 1e-3  # Keeps the planes finite.
SHAPED_ERROR, PROCESSED_ERROR = 0.03, 0.04  # Of the noise's variance.
LARGEST = 1e7  # Deviations. Float32 holds no noise on larger values, and kernels could overflow.


def finite_values(
    frame: Frame, group: ChannelGroup, missing: Flags | None = None
) -> tuple[Samples, Flags | None]:
    """A frame of the group's channels as floats (channels, height, width), and where any was seen.

    Unseen samples, and those marked `missing`, get a rough fill.
    """
    kind = result_type(frame.pixels)
    values, lost = np.moveaxis(frame.pixels, -1, 0).astype(kind, order="C"), frame.unseen()
    # Whitening spreads a gap over its neighbours, so in grain a lone pixel's rough fill stands.
    gaps = lost
    if missing is not None and missing.any():
        lost = missing if lost is None else lost | missing
        gaps = gaps if group.is_correlated else lost
    if lost is None:
        return values, None
    for index, channel in enumerate(group.channels):
        seen, unit = ~lost[..., index], channel.sigma or 1.0
        centred = (np.where(seen, values[index], channel.mean) - channel.mean) / unit
        fill = smooth_fill(centred.clip(-LARGEST, LARGEST), seen) if seen.any() else centred
        np.copyto(values[index], channel.mean + unit * fill, where=~seen)
    return values, None if gaps is None else np.asarray(~gaps.all(axis=2))


class NoiseTransform:
    """One tile of a group's channels: stabilised, rotated, evened out by tone, then whitened."""

    def __init__(
        self, values: Samples, group: ChannelGroup, *, strength: float = 1.0, chroma: float = 1.0
    ) -> None:
        """`values` is as from `finite_values`."""
        self._values, self._group = values, group
        self._basis = group.basis().astype(values.dtype)
        self._strengths = [strength] + [strength * chroma] * (len(values) - 1)
        stable = np.empty_like(values)
        with np.errstate(over="ignore"):
            for plane, channel, value in zip(stable, group.channels, values, strict=True):
                np.clip(channel.curve.stabilise(value), -LARGEST, LARGEST, out=plane)
        self._rotated = _rotate(self._basis, stable)

    @cached_property
    def planes(self) -> Floats:
        """(planes, height, width), with noise that is white and has variance 1."""
        return np.array([self.plane(index) for index in range(len(self._values))])

    def plane(self, index: int) -> Floats:
        plane, tone = self._rotated[index], self._group.grains[index].tone
        if not tone.is_even and index == 0:
            plane = tone.stabilise(plane)
        elif not tone.is_even:
            hue = _smoothed(plane, HUE_WIDTH)
            plane = hue + (plane - hue) / self._tone_scales[index]
        return filtered(plane.astype(np.float32, copy=False), 1 / self._spectrum(index))

    def values_of(self, estimate: Floats) -> Samples:
        """The file's values for an estimate of the planes.

        What was removed is carried back, not the estimate, so that float64 keeps its precision.
        """
        changes = np.zeros_like(self._rotated)
        for index, grain in enumerate(self._group.grains):
            if self._strengths[index]:
                _, noise_share = whitening_gains(self._group, index)
                gains = self._spectrum(index) * noise_share
                changes[index] = filtered(estimate[index] - self.planes[index], gains)
            if not grain.tone.is_even and index == 0:
                even = grain.tone.stabilise(self._rotated[0]) + changes[0]
                changes[0] = grain.tone.unstabilise(even) - self._rotated[0]
            elif not grain.tone.is_even:
                changes[index] *= self._tone_scales[index]
        changes = _rotate(self._basis.T, changes)
        for change, channel, noisy in zip(changes, self._group.channels, self._values, strict=True):
            change[:] = self._unbiased(noisy, change, channel)
        return changes

    def deviation_of(self, variance: Floats, values: Samples) -> Floats:
        """The deviation of the restored `values`, for a variance of the planes' estimate."""
        planes = np.empty_like(variance)
        for index, grain in enumerate(self._group.grains):
            # The error lies where the noise does, so the gain is averaged with the noise's weights.
            gain = np.average(self._spectrum(index) ** 2, weights=np.square(grain.spectrum))
            planes[index] = (
                (variance[index] + self._model_error) * np.square(self._tone_scales[index]) * gain
            )
        deviations = np.sqrt(_rotate(self._basis.T**2, planes), dtype=np.float32)
        for plane, channel, value in zip(deviations, self._group.channels, values, strict=True):
            plane *= channel.curve.deviation(
                np.array(channel.mean) if channel.curve.is_even else value
            )
        return deviations

    @property
    def _model_error(self) -> float:
        """The error map is calibrated on white noise. Other noise is never made quite white."""
        if self._group.is_processed:
            return PROCESSED_ERROR
        even = all(channel.curve.is_even for channel in self._group.channels)
        return 0.0 if even and not self._group.is_correlated else SHAPED_ERROR

    @cached_property
    def _tone_scales(self) -> list[Samples | float]:
        """For each plane, the factor on its noise at each pixel."""
        tones = [grain.tone for grain in self._group.grains]
        if all(tone.is_even for tone in tones):
            return [1.0] * len(tones)
        brightness: Samples = _smoothed(self._rotated[0], TONE_WIDTH)
        return [1.0 if tone.is_even else tone.deviation(brightness) for tone in tones]

    def _spectrum(self, index: int) -> Doubles:
        deviations, _ = whitening_gains(self._group, index)
        return deviations * max(self._strengths[index], LEAST_STRENGTH)

    def _unbiased(self, noisy: Samples, change: Samples, channel: Channel) -> Samples:
        """One channel's values, after a change on its stabilised scale."""
        curve = channel.curve
        if curve.is_even:
            values = noisy + change * math.sqrt(curve.variances[0])
        else:
            with np.errstate(over="ignore"):
                stable = curve.stabilise(noisy).clip(-LARGEST, LARGEST)
            ordinary = np.abs(stable) < LARGEST
            stable += change
            values = np.where(ordinary, curve.expected(stable), noisy)
            # That inverse is exact only for true counts and a denoiser that keeps the mean.
            scale = curve.deviation(curve.unstabilise(_smoothed(stable, TONE_WIDTH).astype(float)))
            values += scale * _smoothed((noisy - values) / scale, PHOTOMETRY_WIDTH)
        for limit, inward in ((channel.black, 1), (channel.white, -1)):
            if limit is not None:
                sigma = min(self._strengths[0], 1) * math.sqrt(curve.variance(np.array(limit)))
                values = unclip(values, limit, inward * sigma)
        return values


def _smoothed(plane: Samples, width: int) -> Floats:
    return box_means(box_means(plane, width), width)


def _rotate(basis: Samples, planes: Samples) -> Samples:
    return np.tensordot(basis, planes, 1) if len(basis) > 1 else planes
