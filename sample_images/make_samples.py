"""Make the sample images from scikit-image's pictures, and the manual's figures from those.

Run by `make samples`. README.md in this folder has the credits.
"""

from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter
from skimage import data

from bksvd_cli import denoise, inpaint

SAMPLES = Path(__file__).parent
FIGURES = SAMPLES.parent / "docs" / "images"
GAP = 6


def as_bytes(values):
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


def save(name, pixels):
    Image.fromarray(pixels).save(SAMPLES / name, optimize=True)
    return pixels


def draw_figure(name, **panels):
    """Labelled panels, side by side."""
    pictures = [Image.fromarray(as_bytes(pixels)).convert("RGB") for pixels in panels.values()]
    width, height = pictures[0].size
    sheet = Image.new("RGB", (len(pictures) * (width + GAP) - GAP, height), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for index, (label, picture) in enumerate(zip(panels, pictures, strict=True)):
        left = index * (width + GAP)
        sheet.paste(picture, (left, 0))
        pen.text((left + GAP, GAP), label, "white", font, stroke_width=2, stroke_fill="black")
    sheet.save(FIGURES / name, quality=92, subsampling=0)


def portrait(random):
    clean = data.astronaut()[10:330, 70:390]
    noisy = save("portrait_noisy.png", as_bytes(random.normal(clean, 25)))
    draw_figure("portrait.jpg", before=noisy, after=denoise(noisy))


def cat(_):
    clean = data.chelsea()[20:276, 100:420]
    drawn = Image.new("1", clean.shape[1::-1])
    pen = ImageDraw.Draw(drawn)
    pen.multiline_text(
        (24, 30), "Summer at home\n14 July", 1, ImageFont.load_default(34), spacing=80
    )
    pen.line([(20, 250), (150, 190), (230, 90), (315, 40)], 1, width=3, joint="curve")
    pen.ellipse((250, 190, 276, 214), 1)
    mask = save("cat_mask.png", np.asarray(drawn))
    damaged = save("cat_damaged.png", np.where(mask[..., None], np.uint8(255), clean))
    draw_figure("cat.jpg", before=damaged, after=inpaint(damaged, mask))


def counted(name, photons, offset, gain, read_noise, random):
    """A 16-bit camera's view of a scene given in photons, with its figure and error map."""
    counts = random.normal(offset + gain * random.poisson(photons), read_noise)
    noisy = np.rint(counts).astype(np.uint16)
    tifffile.imwrite(SAMPLES / f"{name}_noisy.tif", noisy, compression="zlib", predictor=True)
    clean, deviation = denoise(noisy, return_std=True)
    black, white = np.percentile(clean, (0.5, 99.5))
    before, after = (255 * (values - black) / (white - black) for values in (noisy, clean))
    deviation *= 255 / np.percentile(deviation, 99.5)
    draw_figure(f"{name}.jpg", before=before, after=after, uncertainty=deviation)


def cell(random):
    counted("cell", data.cell()[250:506, 290:546] / 8, 100, 12, 6, random)


def galaxies(random):
    sky = data.hubble_deep_field()[380:636, 560:816].mean(axis=2)
    counted("galaxies", 40 + sky, 1000, 2, 8, random)


def movie(random):
    """A drifting cell at a few photons a pixel. The movie itself is not kept."""
    frames = np.array(
        [data.cell()[240 + t : 496 + t, 270 + 2 * t : 526 + 2 * t] for t in range(12)]
    )
    noisy = random.poisson(frames / 16) * 16.0
    alone, together = (denoise(noisy, axes="TYX", neighbours=n)[6] for n in (0, None))
    draw_figure("movie.jpg", before=noisy[6], alone=alone, together=together, truth=frames[6])


def scan(random):
    """Film grain, which is coarser than a pixel."""
    clean = data.camera()[60:316, 130:386]
    grain = gaussian_filter(random.normal(size=clean.shape), 0.7)
    noisy = save("scan_grainy.png", as_bytes(20 + 0.85 * clean + 12 * grain / grain.std()))
    draw_figure("scan.jpg", before=noisy, after=denoise(noisy))


def deep_field(_):
    """The README's picture. Its noise is real, so nothing is added."""
    noisy = data.hubble_deep_field()

    def shown(pixels):
        brightened = 255 * (np.clip(pixels[430:565, 650:810], 0, 255) / 255) ** 0.6
        return brightened.repeat(3, axis=0).repeat(3, axis=1)

    draw_figure("deep_field.png", before=shown(noisy), after=shown(denoise(noisy)))


if __name__ == "__main__":
    FIGURES.mkdir(exist_ok=True)
    for make in (portrait, cat, cell, galaxies, movie, scan, deep_field):
        make(np.random.default_rng(0))
