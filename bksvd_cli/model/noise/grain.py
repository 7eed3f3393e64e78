"""Correlated noise: its spectrum, its dependence on tone, and how it is told from texture.

DCT coefficients whose indices have an even sum are independent of those with an odd sum. So each
half of a block says whether the block is flat, and the other half is measured without bias.

The flattest blocks of a tone may still be texture. They are taken for noise only if many are alike
and they are either Gaussian or as noisy in colour as a sensor makes them: texture has fine detail
in brightness and hardly any in colour.
"""

from dataclasses import dataclass

import numpy as np

from bksvd_cli.frames import Doubles, Flags, Floats
from bksvd_cli.model.noise.blocks import block_cosines
from bksvd_cli.model.noise.brightness import Points, free_curve
from bksvd_cli.model.noise.curve import Curve
from bksvd_cli.model.noise.flat import brightness_bins, flat_variance
from bksvd_cli.model.noise.model import NoiseSpectrum
from bksvd_cli.model.noise.rings import (
    BRIGHTNESS_RING,
    COLOUR_RING,
    PARITY,
    RADIUS,
    RING,
    RING_MEANS,
    SIDE,
    half_means,
    noise_spectrum,
)

MOST_BLOCKS = 3300
FEWEST_BLOCKS = 60  # With fewer, the flattest are too few to give a spectrum.
TONES = 6  # More would leave some without a flat block.
ROUNDS = 3
FLAT = 1.1  # A flat block holds at most this much of the noise's power.
FLATTEST_SHARE = 0.25  # Of the flat blocks, those with the least coarse detail give the spectrum.

# The frequencies that give each level, that choose the flattest blocks, and that are tested.
BRIGHTNESS_BAND, COLOUR_BAND, COARSE_BAND = (2.0, 6.5), (0.6, 5.0), (0.6, 4.0)
GAUSSIAN_BAND = (1.2, 6.5)

ALIKE_SHARE, FEWEST_ALIKE, PLENTY_ALIKE = 0.1, 20, 55  # Of a tone's blocks, how many must be flat.
GAUSSIAN_EXCESS = 0.35  # Of kurtosis. Grass and gravel have 0.5 to 1.5.
PROCESSED_KURTOSIS = 4.0  # A camera's own noise reduction leaves heavier tails.
SENSOR_COLOUR = 0.7  # Colour noise as a share of brightness noise, each in its own ring.
LEAST_COLOUR = 0.35  # Below this, even Gaussian detail in a colour picture is texture, like sand.
SUPPORT = 0.55  # With a smaller share of colour, the colour is in part texture too.
MOST_OVER_COLOUR = 1.6  # How far brightness noise may exceed colour noise without other evidence.
WIDESPREAD = 0.4  # Noise is everywhere: unless it is sure for this share of the picture's tones...
MOST_OVER_QUIETEST = 2.5  # ...no tone is given more than this many times the quietest one's.
QUIET = 0.25  # An area this much quieter than the picture's typical detail is flat.
# Powers of the noise's share in the flattest blocks. A half would just take the picture out; the
# more there is of it the less sure the rest, and too high a level costs more than too low a one.
BRIGHTNESS_CAUTION, COLOUR_CAUTION = 0.7, 0.35
MOST_COLOUR = 1.7  # Times the brightness noise, peak for peak: both come from the same sensor.
MOST_OVER_TYPICAL = 1.5  # Bounds the colour noise of a tone, against coloured texture.
TOO_WIDE = 2.2**2  # Power that falls faster cannot be told from clouds or a scene out of focus.
WIDEST_RANGE = 20.0  # From the quietest tone to the noisiest; keeps the change of scale sound.
EVEN_TONES, ODD_TONES = 0.3, 0.2  # Noise is even if few tones' variances differ by more than that.
BLOCK_ERROR, TEXTURE_ERROR = 0.6, 0.1  # Relative errors of a tone's variance; see `brightness`.


@dataclass(frozen=True)
class Flats:
    """What the flat blocks of one plane hold.

    Attributes:
        power: at each frequency, relative to that in the plane's own ring.
        deviations: for each tone, in that ring.
        flat: (blocks,).
        counts: for each tone, how many blocks are flat.
    """

    power: Doubles
    deviations: Doubles
    flat: Flags
    counts: Doubles


def measure_grains(
    coefficients: Floats, brightness: Doubles, *, trusting: bool
) -> list[NoiseSpectrum]:
    """The grain of each plane; none if there is only texture.

    Args:
        coefficients: (planes, blocks, SIDE * SIDE); the first plane is brightness.
        brightness: each block's mean in the first plane.
        trusting: take the flattest blocks for noise, whatever they look like.
    """
    bins = brightness_bins(brightness, np.ones(len(brightness), bool), TONES)
    _, tones, sizes = np.unique(bins, return_inverse=True, return_counts=True)
    levels = np.bincount(tones, brightness) / sizes
    first = _find_flats(coefficients[0], tones, BRIGHTNESS_BAND, BRIGHTNESS_RING)
    others = [_find_flats(plane, tones, COLOUR_BAND, COLOUR_RING) for plane in coefficients[1:]]
    colour = np.sqrt(sum(f.deviations**2 for f in others) / len(others)) if others else None
    rings = first.power @ RING_MEANS
    if rings[BRIGHTNESS_RING] > TOO_WIDE * rings[BRIGHTNESS_RING + 1] and not trusting:
        return []
    deviations = first.deviations if trusting else _believed(first, colour, coefficients[0], tones)
    if deviations is None:
        return []
    spectrum, noise_share = noise_spectrum(first.power, BRIGHTNESS_RING)
    deviations = np.minimum(deviations, first.deviations * noise_share**BRIGHTNESS_CAUTION)
    grains = [_grain(spectrum, deviations, first.counts, levels)]
    ceiling = MOST_COLOUR * np.max(grains[0].spectrum)
    for flats in others:
        typical = np.median(np.repeat(flats.deviations, np.ceil(flats.counts + 1).astype(int)))
        deviations = np.minimum(flats.deviations, MOST_OVER_TYPICAL * typical)
        deviations *= noise_share**COLOUR_CAUTION
        spectrum, _ = noise_spectrum(flats.power, COLOUR_RING)
        spectrum = np.minimum(spectrum, ceiling / np.median(deviations))
        grains.append(_grain(spectrum, deviations, flats.counts, levels))
    return grains


def _find_flats(
    coefficients: Floats, tones: np.ndarray, band: tuple[float, float], ring: int
) -> Flats:
    powers = np.square(coefficients)
    powers += np.float32(1e-8)  # Far below the noise, which is near 1; keeps every ratio finite.
    power = np.median(powers @ RING_MEANS, axis=0)[RING]
    for _ in range(ROUNDS):
        rings = (power @ RING_MEANS).astype(np.float32)
        relative = (rings[ring] / rings)[RING, None]
        halves = powers @ (half_means(band) * relative)
        variances = np.array(
            [
                flat_variance(members[:, ::-1].ravel() / FLAT, members.ravel())[0]
                for members in (halves[tones == tone] for tone in range(tones.max() + 1))
            ]
        )
        expected = variances[tones, None].astype(np.float32)
        excess = halves[:, ::-1] / expected
        flat = excess <= max(FLAT, excess.min(axis=0).max())
        coarse = (powers @ (half_means(COARSE_BAND) * relative))[:, ::-1] / expected
        coarse[~flat] = np.inf
        chosen = coarse <= np.sort(coarse, axis=0)[int(FLATTEST_SHARE * flat.sum(axis=0).min())]
        means = (chosen / expected).T @ powers / chosen.sum(axis=0)[:, None]
        power = means[PARITY, np.arange(SIDE**2)]
    scale = (power @ RING_MEANS)[ring]
    counts = np.bincount(tones, flat.mean(axis=1)).astype(np.float64)
    return Flats(power / scale, np.sqrt(variances * scale), flat.any(axis=1), counts)


def _kurtosis(flats: Flats, coefficients: Floats, tones: np.ndarray) -> Doubles:
    """For each tone, that of its flat blocks' pixels once they are whitened; 3 for a Gaussian."""
    inside = (GAUSSIAN_BAND[0] < RADIUS) & (GAUSSIAN_BAND[1] > RADIUS)
    weights = inside / np.sqrt(flats.power @ RING_MEANS)[RING]
    basis = (weights[:, None] * block_cosines(SIDE)).astype(np.float32)
    squares = np.square(coefficients[flats.flat] @ basis, dtype=np.float64) + 1e-12
    each = np.mean(squares**2, axis=1) / np.mean(squares, axis=1) ** 2
    tones, count = tones[flats.flat], len(flats.counts)
    return np.bincount(tones, each, count) / np.maximum(np.bincount(tones, minlength=count), 1)


def _believed(
    flats: Flats, colour: Doubles | None, coefficients: Floats, tones: np.ndarray
) -> Doubles | None:
    """How much of each tone's deviation in brightness is noise; None if it is all texture."""
    measured = flats.deviations
    kurtosis = _kurtosis(flats, coefficients, tones)
    sure, bound = np.abs(kurtosis - 3) <= GAUSSIAN_EXCESS, np.zeros_like(measured)
    if colour is not None:
        sure &= colour >= LEAST_COLOUR * measured
        sure |= (colour >= SENSOR_COLOUR * measured) & (kurtosis <= PROCESSED_KURTOSIS)
        bound = MOST_OVER_COLOUR * colour * np.minimum(colour / (SUPPORT * measured), 1)
    sizes = np.bincount(tones)
    sure &= flats.counts >= np.clip(ALIKE_SHARE * sizes, FEWEST_ALIKE, PLENTY_ALIKE)
    typical = np.sqrt(np.median(np.square(coefficients) @ RING_MEANS[:, BRIGHTNESS_RING]))
    if sure.any():
        order = np.arange(len(sure))
        bound = np.maximum(bound, np.interp(order, order[sure], measured[sure]))
    elif measured.min() <= QUIET * typical:
        bound = np.maximum(bound, measured.min())
    elif colour is None:
        return None
    if sizes[sure].sum() < WIDESPREAD * sizes.sum():
        bound = np.minimum(bound, MOST_OVER_QUIETEST * measured.min())
    return np.minimum(measured, bound)


def _grain(
    spectrum: Doubles, deviations: Doubles, counts: Doubles, levels: Doubles
) -> NoiseSpectrum:
    deviations = np.maximum(deviations, deviations.max() / WIDEST_RANGE)
    typical = float(np.median(deviations))
    errors = np.hypot(BLOCK_ERROR / np.sqrt(counts + FEWEST_ALIKE), TEXTURE_ERROR)
    points, even = Points(levels, (deviations / typical) ** 2, errors), Curve.even(1)
    tone = free_curve(points) if points.share_off(even, EVEN_TONES) > ODD_TONES else even
    table = typical * spectrum
    return NoiseSpectrum(tuple(map(tuple, table.tolist())), tone)
