"""What the scenes and their noise are made with. An image is (SIDE, SIDE, channels), 0 to 255."""

import io

import numpy as np
from PIL import Image

from bksvd_cli.frames import Floats, Samples
from bksvd_cli.model import blurs

Random = np.random.Generator

SIDE = 256
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def between(random: Random, low: float, high: float) -> float:
    """Evenly on a logarithmic scale."""
    return float(low * (high / low) ** random.random())


def chance(random: Random, share: float) -> bool:
    return random.random() < share


def normal(random: Random, *shape: int) -> Floats:
    return random.standard_normal(shape, np.float32)


def blur(image: Samples, width: float) -> Floats:
    if image.ndim == 2:
        return blurs.blur(image, width)
    return np.dstack([blurs.blur(plane, width) for plane in np.moveaxis(image, 2, 0)])


def resized(image: Samples, side: int, method: Image.Resampling) -> Floats:
    planes = np.moveaxis(np.atleast_3d(image), 2, 0).astype(np.float32, order="C")
    pictures = (Image.fromarray(plane).resize((side, side), method) for plane in planes)
    return np.dstack(list(map(np.asarray, pictures)))


def clouds(random: Random, slope: float) -> Floats:
    """A field of variance 1 whose amplitude falls as this power of the frequency."""
    radii = np.hypot(np.fft.fftfreq(SIDE)[:, None], np.fft.rfftfreq(SIDE)) + 1 / SIDE
    waves = normal(random, *radii.shape) + 1j * normal(random, *radii.shape)
    field = np.fft.irfft2(waves * radii**-slope)
    return ((field - field.mean()) / field.std()).astype(np.float32)


def rounded(image: Samples) -> Floats:
    return np.rint(image).clip(0, 255).astype(np.float32)


def jpeg(image: Samples, quality: float, subsampling: int) -> Floats:
    stream = io.BytesIO()
    picture = Image.fromarray(rounded(image).astype(np.uint8).squeeze())
    picture.save(stream, "JPEG", quality=int(quality), subsampling=int(subsampling))
    return np.asarray(Image.open(stream), np.float32).reshape(image.shape)


def sampled(image: Samples) -> Floats:
    """What a sensor behind an RGGB filter sees of a colour image."""
    rows, columns = np.ogrid[:SIDE, :SIDE]
    return np.take_along_axis(image, (rows % 2 + columns % 2)[..., None], 2)[..., 0]
