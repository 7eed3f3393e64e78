"""The change from a file's values to planes with white noise of variance 1, and back."""

import numpy as np

from bksvd_cli.frames import Floats, Samples
from bksvd_cli.model.noise import whitening
from bksvd_cli.model.noise.clipping import unclip
from bksvd_cli.model.noise.record import Bundle, Channel, Grain
from bksvd_cli.model.noise.scales import smoothed
from bksvd_cli.model.noise.whitening import assumed_spectrum, filtered

TONE_WIDTH = 5  # Smoothing that takes the noise out of the brightness that colour noise follows.
HUE_WIDTH = 11  # Colour is scaled about its mean over this width, so that scaling adds no edges.
PHOTOMETRY_WIDTH = 21  # The mean is kept over this width; the noise that it lets back is under 4%.
LEAST_STRENGTH = 1e-3  # Keeps the planes finite.
MARGINS = (1.0, 1.2)


class Observation:
    """One tile of a bundle's channels.

    Attributes:
        planes: (planes, height, width), with noise that is white and has variance 1.
    """

    def __init__(
        self, values: Samples, bundle: Bundle, *, strength: float = 1.0, chroma: float = 1.0
    ) -> None:
        """`values` is (channels, height, width), finite floats."""
        self._values, self._bundle, self._strength = values, bundle, strength
        self._basis = bundle.basis().astype(values.dtype)
        self._strengths = [strength] + [strength * chroma] * (len(values) - 1)
        stable = [c.curve.stabilise(v) for c, v in zip(bundle.channels, values, strict=True)]
        self._rotated = _rotate(self._basis, np.array(stable, values.dtype))
        self._tone_scales: list[Samples | float] = [1.0] * len(values)
        self._even = list(self._rotated)
        self._even_out_tones()
        self._spectra = [
            assumed_spectrum(grain)
            * max(factor, LEAST_STRENGTH)
            * (1 if grain.is_white else MARGINS[i > 0])
            for i, (grain, factor) in enumerate(zip(bundle.grains, self._strengths, strict=True))
        ]
        self.planes: Floats = np.array(
            [
                filtered(plane.astype(np.float32, copy=False), 1 / spectrum)
                for plane, spectrum in zip(self._even, self._spectra, strict=True)
            ]
        )

    def _even_out_tones(self) -> None:
        first, *others = self._bundle.grains
        if not first.tone.is_even:
            self._even[0] = first.tone.stabilise(self._rotated[0])
        if all(grain.tone.is_even for grain in others):
            return
        brightness = smoothed(self._rotated[0], TONE_WIDTH)
        for index, grain in enumerate(others, 1):
            plane, scale = self._rotated[index], grain.tone.deviation(brightness)
            hue = smoothed(plane, HUE_WIDTH)
            self._even[index], self._tone_scales[index] = hue + (plane - hue) / scale, scale

    def values_of(self, estimate: Floats) -> Samples:
        """The file's values for an estimate of the planes.

        What was removed is carried back, not the estimate, so that float64 keeps its precision.
        """
        rotated = self._rotated.copy()
        for index, grain in enumerate(self._bundle.grains):
            if not self._strengths[index]:
                continue
            gains = self._spectra[index] * _noise_share(grain, index)
            change = filtered(estimate[index] - self.planes[index], gains)
            if index == 0 and not grain.tone.is_even:
                rotated[0] = grain.tone.unstabilise(self._even[0] + change)
            else:
                rotated[index] += change * self._tone_scales[index]
        stable = _rotate(self._basis.T, rotated)
        for plane, channel, noisy in zip(stable, self._bundle.channels, self._values, strict=True):
            plane[:] = self._unbiased(plane, channel, noisy)
        return stable

    def _unbiased(self, stable: Samples, channel: Channel, noisy: Samples) -> Samples:
        curve = channel.curve
        values = curve.expected(stable)
        if not curve.is_even:
            # The inverse is exact only for true photon counts and a denoiser that keeps the mean.
            scale = curve.deviation(values)
            values += scale * smoothed((noisy - values) / scale, PHOTOMETRY_WIDTH)
        for limit, inward in ((channel.black, 1), (channel.white, -1)):
            if limit is not None:
                sigma = min(self._strength, 1) * float(curve.variance(np.array(limit))) ** 0.5
                values = unclip(values, limit, inward * sigma)
        return values

    def deviation_of(self, variance: Floats, values: Samples) -> Floats:
        """The deviation of the restored `values`, for a variance of the planes' estimate."""
        scales = [
            self._bundle.grains[0].tone.deviation(smoothed(self._rotated[0], TONE_WIDTH))
            if not self._bundle.grains[0].tone.is_even
            else 1.0,
            *self._tone_scales[1:],
        ]
        planes = [
            plane * np.square(scale) * np.mean(np.square(spectrum))
            for plane, scale, spectrum in zip(variance, scales, self._spectra, strict=True)
        ]
        stable = np.sqrt(_rotate(self._basis.T**2, np.array(planes, np.float32)), dtype=np.float32)
        for plane, channel, value in zip(stable, self._bundle.channels, values, strict=True):
            plane *= channel.curve.deviation(
                np.array(channel.mean) if channel.curve.is_even else value
            )
        return stable


def _noise_share(grain: Grain, index: int) -> np.ndarray:
    """Of what is removed at each frequency, the share that is noise; the rest is given back."""
    share = np.array(grain.spectrum) / assumed_spectrum(grain)
    return (
        np.clip((share / whitening.BACK) ** 2, 0.01, 1)
        if whitening.BACK and index == 0
        else np.ones_like(share)
    )


def _rotate(basis: np.ndarray, planes: Samples) -> Samples:
    return np.tensordot(basis, planes, 1) if len(basis) > 1 else planes
