"""The change from a file's values to planes whose noise does not follow brightness, and back."""

import math
from collections.abc import Sequence

import numpy as np

from bksvd_cli.frames import Doubles, Flags, Floats, Frame, Samples, result_type
from bksvd_cli.model.blurs import wide_blur
from bksvd_cli.model.noise.clipping import unclip
from bksvd_cli.model.noise.model import Channel, ChannelGroup
from bksvd_cli.model.pyramid import smooth_fill

TONE_WIDTH = 2.0  # A blur that takes the noise out of a brightness that sets a noise level.
PHOTOMETRY_WIDTH = 6.0  # The mean is kept over this blur; the noise that it lets back is under 5%.
LARGEST = 1e7  # Times the noise. Float32 holds none on larger values, and kernels could overflow.


def centred_values(frame: Frame, middles: Doubles, unit: float) -> Floats:
    """(values - middles) / unit as (channels, height, width), with a rough fill where unseen."""
    kind, unseen = result_type(frame.pixels), frame.unseen()
    centred = np.empty((frame.pixels.shape[2], *frame.pixels.shape[:2]), np.float32)
    for index, (plane, middle) in enumerate(zip(centred, middles, strict=True)):
        with np.errstate(over="ignore", invalid="ignore"):
            exact = (frame.pixels[..., index] - kind(middle)) / kind(unit)
        np.clip(exact, -LARGEST, LARGEST, out=plane)
        if unseen is not None:
            seen = ~unseen[..., index]
            plane[~seen] = 0
            plane[:] = smooth_fill(plane, seen) if seen.any() else 0
    return centred


def finite_values(frame: Frame, group: ChannelGroup) -> tuple[Samples, Flags | None]:
    """A frame as floats (channels, height, width), roughly filled; and where any was seen."""
    kind, unseen = result_type(frame.pixels), frame.unseen()
    values = np.moveaxis(frame.pixels, -1, 0).astype(kind, order="C")
    if unseen is None:
        return values, None
    means = np.array([channel.mean for channel in group.channels])
    unit = max(channel.sigma for channel in group.channels) or 1.0
    fill = means[:, None, None] + unit * centred_values(frame, means, unit).astype(np.float64)
    np.copyto(values, fill, where=np.moveaxis(unseen, -1, 0))
    return values, np.asarray(~unseen.all(axis=2))


def rotate(basis: Samples, planes: Samples) -> Samples:
    if basis.size == 1:
        return planes
    flat = basis.astype(planes.dtype) @ planes.reshape(len(planes), -1)
    return flat.reshape(-1, *planes.shape[1:])


class Stabiliser:
    """One tile of a group's channels.

    Attributes:
        values: as from `finite_values`.
        basis: the rotation from channels to the planes that have noise.
        planes: stabilised by each channel's curve, and rotated.
        width: of the blur under which counts keep their sum.
    """

    def __init__(self, values: Samples, group: ChannelGroup, *, helped: bool = False) -> None:
        # The sums bring their noise back. With neighbours' help there is less bias to pay it for.
        self.width = PHOTOMETRY_WIDTH * (2 if helped else 1)
        self.values, self.group, self.channels = values, group, group.channels
        self.basis = group.basis()[: group.noisy_planes]
        self.planes = self.planes_of(values)

    def planes_of(self, values: Samples) -> Floats:
        planes = np.empty(values.shape, np.float32)
        for plane, channel, value in zip(planes, self.channels, values, strict=True):
            plane[:] = stable(channel, value)
        return rotate(self.basis, planes)

    def values_after(self, change: Floats, removed: float | Floats = 1.0) -> Samples:
        """The file's values, once `change` is added to the planes.

        The change is carried back, and not the planes, so that float64 keeps its precision.
        `removed` is the noise that went, as a multiple of the curves'. Its clipping is undone.
        """
        values = np.empty_like(self.values)
        for index, own in enumerate(rotate(self.basis.T, change)):
            values[index] = _unbiased(
                self.channels[index], self.values[index], own, removed, self.width
            )
        return values

    def units_at(self, values: Samples) -> list[Samples | float]:
        """For each channel, how much a step of its stabilised scale is at these smooth values."""
        return [
            math.sqrt(c.curve.variances[0]) if c.curve.is_even else c.curve.deviation(value)
            for c, value in zip(self.channels, values, strict=True)
        ]

    def mean_free(self, change: Floats, units: Sequence[Samples | float]) -> Samples:
        """A small stabilised change, in the file's units. Counts keep their mean."""
        values = np.empty_like(self.values)
        for value, own, unit in zip(values, change, units, strict=True):
            np.multiply(own, unit, out=value, dtype=value.dtype)
            if isinstance(unit, np.ndarray):
                value -= spread(value, unit, self.width)
        return values

    @property
    def returned_variance(self) -> float:
        """The share of the noise's variance that keeping the sums lets back; see `spread`."""
        even = all(channel.curve.is_even for channel in self.channels)
        return 0.0 if even else 1 / (8 * math.pi * self.width**2)

    def stds_of(self, plane_stds: Floats, values: Samples, *, stabilised: bool = True) -> Floats:
        """Each channel's standard deviation, for those of the planes around the `values`.

        Unless `stabilised`, the planes' are multiples of the curve's noise, which few photons
        do not reach on that scale.
        """
        stds = np.empty(values.shape, np.float32)
        own = np.sqrt(rotate(self.basis.T**2, np.square(plane_stds)))
        for index, (channel, unit) in enumerate(
            zip(self.channels, self.units_at(values), strict=True)
        ):
            stds[index] = own[index] * (
                unit if stabilised else np.sqrt(channel.curve.variance(values[index]))
            )
        return stds


def spread(excess: Samples, stds: Samples, width: float) -> Samples:
    """A smooth plane with the same sum, shared out in proportion to the noise's variance."""
    unit = float(stds.min())
    sizes = np.minimum(stds / unit, LARGEST)
    variances = np.square(sizes)
    shares = np.where(sizes < LARGEST, excess, 0) / unit / wide_blur(variances, width)
    return wide_blur(shares, width) * variances * unit


def stable(channel: Channel, values: Samples) -> Samples:
    """On the scale on which the channel's noise has variance 1."""
    with np.errstate(over="ignore"):
        return channel.curve.stabilise(values).clip(-LARGEST, LARGEST)


def _unbiased(
    channel: Channel, noisy: Samples, change: Floats, removed: float | Floats, width: float
) -> Samples:
    """One channel's values, after a change on its stabilised scale."""
    curve = channel.curve
    if curve.is_even:
        values = noisy + change * noisy.dtype.type(math.sqrt(curve.variances[0]))
    else:
        before = stable(channel, noisy)
        values = np.where(np.abs(before) < LARGEST, curve.expected(before + change), noisy)
        # That inverse is exact only for true counts and a denoiser that keeps the mean.
        values += spread(noisy - values, curve.deviation(values), width)
    for limit, inward in ((channel.black, 1), (channel.white, -1)):
        if limit is not None and np.any(removed):
            sigma = removed * math.sqrt(curve.variance(np.array(limit)))
            values = unclip(values, limit, inward * sigma)
    return values
