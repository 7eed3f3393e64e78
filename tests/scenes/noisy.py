"""Pictures and noise whose truth is known."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage, special
from skimage import data

GREY = data.camera()[40:296, 130:386].astype(float)
COLOUR = data.astronaut()[10:202, 110:334].astype(float)
RAMP = np.linspace(20, 220, 256) * np.ones((256, 1))


def random(seed=0):
    return np.random.default_rng(seed)


def white(clean, sigma, seed=0):
    return random(seed).normal(clean, sigma)


def grainy(clean, sigma, width=1.0, seed=0):
    noise = ndimage.gaussian_filter(random(seed).normal(size=clean.shape), width, axes=(0, 1))
    return clean + sigma * noise / noise.std()


def as_bytes(values):
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


def as_jpeg(values, quality):
    stream = io.BytesIO()
    Image.fromarray(as_bytes(values)).save(stream, "JPEG", quality=quality)
    return np.asarray(Image.open(stream))


def rms(values):
    return np.sqrt(np.mean(np.square(values, dtype=float)))


def page(size, mode="RGB"):
    """Antialiased type, from edge to edge."""
    image, letters = Image.new(mode, (320, 240), "white"), list("abcdefghijklmnopqrstuvwxyz    TEA")
    for top in range(0, image.height, size + 2):
        line = "".join(random(top).choice(letters, 90))
        ImageDraw.Draw(image).text((2, top), line, "navy", ImageFont.load_default(size))
    return np.asarray(image)


def star_field(width, fluxes, sky=100.0):
    """Stars of that full width at half maximum, 32 pixels apart, and where they are."""
    side = 32 * int(np.sqrt(len(fluxes)))
    places = np.argwhere(np.ones((side // 32,) * 2)) * 32 + 16 + random().random((len(fluxes), 2))
    edges = np.arange(side + 1) - 0.5
    profiles = np.diff(special.ndtr((edges - places[..., None]) * 2.355 / width))
    return sky + np.einsum("s,si,sj->ij", fluxes, profiles[:, 0], profiles[:, 1]), places
