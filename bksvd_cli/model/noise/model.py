"""The noise model of one series.

Each channel's curve brings its noise to variance 1. Colour channels are then rotated to brightness
and colour planes. Whatever is still not white in a plane is in that plane's spectrum.
"""

import math
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

import numpy as np

from bksvd_cli.frames import Doubles
from bksvd_cli.model.cells import CELL_PLACES
from bksvd_cli.model.colour import opponent_basis
from bksvd_cli.model.noise.bands import WIDTHS, shares
from bksvd_cli.model.noise.curve import Curve
from bksvd_cli.settings import NoiseKind

FEW_COUNTS = 6.0  # Photons a pixel. Below this, rounding adds more error than denoising leaves.
COARSE_GAIN = 0.5  # With fewer units a photon, rounding to units has already mixed the photons.
ROUNDING = 0.25  # The most variance that a flicker between two whole numbers can have.
NOTABLE_CLIPPING = 0.0005


@dataclass(frozen=True)
class Channel:
    """The noise of one channel, in the file's units.

    Attributes:
        sigma: its root mean square over the image.
        darkest, mean, brightest: the brightness of the blocks that it was measured on.
        black, white: the values at which the noise is clipped, if it is.
        clipped: the share of samples at either end of the range.
        tails: the signs of the outliers that the noise has far more of than a Gaussian.
    """

    curve: Curve
    sigma: float
    darkest: float = 0.0
    mean: float = 0.0
    brightest: float = 0.0
    black: float | None = None
    white: float | None = None
    clipped: float = 0.0
    tails: tuple[int, ...] = ()

    @property
    def has_few_counts(self) -> bool:
        # A nearly constant area that flickers by one step looks like counts above its own level.
        is_rounding = self.sigma**2 < ROUNDING and self.curve.levels[0] != 0
        return self.curve.gain >= COARSE_GAIN and self.sigma**2 < FEW_COUNTS and not is_rounding

    def photon_noise(self) -> tuple[float, float]:
        """The black level, and the read noise there.

        One image cannot tell the two apart. Black is taken to be 0 if the variance is still
        positive there, and else to be the darkest area, which makes the read noise an upper bound.
        """
        curve = self.curve
        at_zero = curve.variances[0] - curve.gain * curve.levels[0]
        if at_zero >= 0 and self.darkest >= 0:
            return 0.0, math.sqrt(at_zero)
        return self.darkest, math.sqrt(curve.variance(np.array(self.darkest)))

    def scaled(self, factor: float) -> "Channel":
        return replace(self, curve=self.curve.scaled(factor), sigma=self.sigma * factor)


@dataclass(frozen=True)
class NoiseSpectrum:
    """The noise of one plane.

    Attributes:
        levels: for each band, the standard deviation of white noise that is as strong there.
        tone: a factor on its variance, by the value of the first plane.
    """

    levels: tuple[float, ...]
    tone: Curve = Curve.even(1)  # noqa: RUF009  It is frozen.

    @classmethod
    def white(cls, level: float) -> "NoiseSpectrum":
        return cls((float(level),) * len(WIDTHS))

    @property
    def is_white(self) -> bool:
        return len(set(self.levels)) == 1

    @property
    def variance(self) -> float:
        return self.levels[0] ** 2 if self.is_white else float(shares() @ np.square(self.levels))

    @property
    def size(self) -> float:
        """The side in pixels of a square that holds one independent value; 1 for white noise."""
        return 1.0 if self.is_white else max(self.levels) / math.sqrt(self.variance)


@dataclass(frozen=True)
class ChannelGroup:
    """Channels that are restored together, and the spectra of as many planes.

    Attributes:
        uneven: the noise is white, but its level varies by place. The gauge then reads each image.
    """

    channels: tuple[Channel, ...]
    spectra: tuple[NoiseSpectrum, ...]
    uneven: bool = False

    @classmethod
    def white(cls, channels: tuple[Channel, ...]) -> "ChannelGroup":
        return cls(channels, (NoiseSpectrum.white(1),) * len(channels))

    @property
    def is_noisy(self) -> bool:
        return all(channel.sigma > 0 for channel in self.channels)

    @property
    def is_correlated(self) -> bool:
        return not all(spectrum.is_white for spectrum in self.spectra)

    @property
    def is_mosaic(self) -> bool:
        """Its channels are the places in a cell, and stay as they are."""
        return len(self.channels) == CELL_PLACES

    @property
    def noisy_planes(self) -> int:
        """All of them; or brightness alone, in a grey picture that was saved as colour."""
        return len(self.spectra) if self.spectra[-1].variance else 1

    def scaled(self, factor: float) -> "ChannelGroup":
        return replace(self, channels=tuple(channel.scaled(factor) for channel in self.channels))

    def basis(self) -> Doubles:
        """The rotation from stabilised channels to planes."""
        if self.is_mosaic:
            return np.eye(CELL_PLACES)
        return opponent_basis(
            np.array([c.curve.deviation(np.array(c.mean)) for c in self.channels])
        )

    def brightness(self, values: Doubles) -> Doubles:
        """The first plane's value, for (channels, n) values."""
        pairs = zip(self.channels, values, strict=True)
        return self.basis()[0] @ np.array([channel.curve.stabilise(v) for channel, v in pairs])

    def variances(self, values: Doubles) -> Doubles:
        """The noise's variance in each channel, at (channels, n) values."""
        own = np.array([c.curve.variance(v) for c, v in zip(self.channels, values, strict=True)])
        if not self.is_noisy:
            return own
        brightness = self.brightness(values)
        planes = np.array([each.variance * each.tone.variance(brightness) for each in self.spectra])
        return own * (self.basis().T ** 2 @ planes)


@dataclass(frozen=True)
class NoiseModel:
    """What `estimate_noise` found. The groups hold the image's channels, in order.

    Attributes:
        names: what the file calls the channels, if anything.
    """

    groups: tuple[ChannelGroup, ...]
    names: tuple[str, ...] = field(default=(), compare=False)

    @property
    def channels(self) -> list[Channel]:
        return [channel for group in self.groups for channel in group.channels]

    def spans(self) -> list[tuple[ChannelGroup, slice]]:
        """Each group, with the channels that it stands for."""
        stops = accumulate(len(group.channels) for group in self.groups)
        pairs = zip(self.groups, stops, strict=True)
        return [(group, slice(stop - len(group.channels), stop)) for group, stop in pairs]

    @property
    def channel_sigmas(self) -> tuple[float, ...]:
        return tuple(channel.sigma for channel in self.channels)

    @property
    def sigma(self) -> float:
        """The root mean square noise over all samples."""
        return math.hypot(*self.channel_sigmas) / math.sqrt(len(self.channels))

    @property
    def kind(self) -> NoiseKind:
        if any(group.is_correlated for group in self.groups):
            return NoiseKind.CORRELATED
        even = all(channel.curve.is_even for channel in self.channels)
        return NoiseKind.WHITE if even else NoiseKind.POISSON

    @property
    def uneven(self) -> bool:
        return any(group.uneven for group in self.groups)

    @property
    def label(self) -> str:
        """The kind, in a few words."""
        photons = any(channel.curve.gain for channel in self.channels)
        kind = _KINDS[self.kind]
        kind = "photon noise" if photons and self.kind is NoiseKind.POISSON else kind
        kind = f"heavy-tailed {kind}" if any(channel.tails for channel in self.channels) else kind
        return f"uneven {kind}" if self.uneven else kind

    @property
    def few_counts(self) -> bool:
        """Whether rounding the result to whole numbers would undo the work."""
        noisy = [channel for channel in self.channels if channel.sigma]
        return bool(noisy) and all(channel.has_few_counts for channel in noisy)

    def scaled(self, factors: list[float]) -> "NoiseModel":
        """With each group's noise multiplied by its factor."""
        return NoiseModel(tuple(map(ChannelGroup.scaled, self.groups, factors)), self.names)

    def summary(self) -> dict[str, Any]:
        """The findings as plain numbers; None where a channel's noise has no gain."""
        photons = [c.photon_noise() if c.curve.gain else (None, None) for c in self.channels]
        return {
            "kind": str(self.kind),
            "uneven": self.uneven,
            "sigma": self.sigma,
            "channel_sigmas": list(self.channel_sigmas),
            "gains": [channel.curve.gain or None for channel in self.channels],
            "black_levels": [black for black, _ in photons],
            "read_noises": [read for _, read in photons],
            "grain_size": max(group.spectra[0].size for group in self.groups),
            "clipped_share": float(np.mean([channel.clipped for channel in self.channels])),
        }

    def describe(self) -> list[str]:
        """The findings in plain words, one a line."""
        if not self.sigma:
            return ["No noise was found."]
        lines = [f"{self.label.capitalize()}, sigma {_number(self.sigma)}."]
        several = len(self.channels) > 1
        names = self.names or [f"Channel {n + 1}" for n in range(len(self.channels))]
        if several:
            pairs = zip(names, map(_number, self.channel_sigmas), strict=True)
            part = "place in the colour mosaic" if self.groups[0].is_mosaic else "channel"
            lines.append(f"By {part}: {', '.join(f'{name} {sigma}' for name, sigma in pairs)}.")
        for own_name, channel in zip(names, self.channels, strict=True):
            if not channel.curve.is_even:
                name = own_name if several else "By brightness"
                lines.append(f"{name}: {_describe_curve(channel)}.")
        lines += [_describe_grain(group) for group in self.groups if group.is_correlated]
        clipped = self.summary()["clipped_share"]
        if clipped >= NOTABLE_CLIPPING:
            lines.append(f"{clipped:.1%} of the samples are clipped at black or at saturation.")
        if self.few_counts:
            lines.append("With so few counts a pixel, a denoised image needs floating point.")
        return lines


_KINDS = {
    NoiseKind.WHITE: "white noise",
    NoiseKind.POISSON: "noise that depends on brightness",
    NoiseKind.CORRELATED: "correlated noise",
}


def _number(value: float) -> str:
    return f"{value:.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def _describe_curve(channel: Channel) -> str:
    curve = channel.curve
    if curve.gain:
        black, read = channel.photon_noise()
        return (
            f"gain {_number(curve.gain)} units a photon, "
            f"and read noise {_number(read)} if black is {_number(black)}"
        )
    least, most = (
        f"{_number(math.sqrt(variance))} at level {_number(level)}"
        for variance, level in (
            pick(zip(curve.variances, curve.levels, strict=True)) for pick in (min, max)
        )
    )
    return f"sigma runs from {least} to {most}"


def _describe_grain(group: ChannelGroup) -> str:
    first, *others = group.spectra
    words = f"The grain is {first.size:.1f} pixels wide"
    if group.noisy_planes > 1:
        words += f" in brightness and {max(grain.size for grain in others):.1f} in colour"
    if not first.tone.is_even:
        ratio = math.sqrt(max(first.tone.variances) / min(first.tone.variances))
        words += f", and {ratio:.1f} times as strong in some tones as in others"
    return words + "."
