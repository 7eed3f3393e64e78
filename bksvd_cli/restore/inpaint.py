"""Inpainting: learn from the pixels that were seen, then fill the others, tile by tile."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bksvd_cli.frames import Box, Flags, Floats, Frame, Restored, Samples, Series
from bksvd_cli.model.holes.fill import fill_planes
from bksvd_cli.parallel import threads
from bksvd_cli.reports import Progress, no_progress
from bksvd_cli.restore.adapt import Adapted, adapt
from bksvd_cli.restore.arrays import as_series, choose
from bksvd_cli.restore.damage import Damage
from bksvd_cli.restore.tiles import result_type, sample_boxes
from bksvd_cli.settings import InpaintSettings, Method, Quality

MODEL_ERROR = 1 / 100  # Of the picture's range.


@dataclass(frozen=True)
class Inpainter:
    """The scale and the dictionary of one series."""

    settings: InpaintSettings
    unit: float
    adapted: Adapted
    sigma: float = 0.0
    warnings: tuple[str, ...] = ()
    few_counts: bool = False

    def restore(
        self,
        frame: Frame,
        mask: Flags | None,
        *,
        region: Box | None = None,
        with_deviation: bool = False,
        progress: Progress = no_progress,
    ) -> Restored:
        """Fill one of the series' frames. Pixels outside the mask come back as they were."""
        damage = Damage.of(frame, mask, self.settings.grow)
        pixels = frame.pixels.astype(result_type(frame))
        for inner, outer in damage.tiles():
            part = damage.crop(outer)
            seen, wanted = ~part.unseen.any(axis=2), part.wanted.any(axis=2)
            planes = np.where(seen, np.moveaxis(frame.pixels[outer.slices], -1, 0) / self.unit, 0)
            coder, grid = self.adapted.coder, self.adapted.schedule.grid
            filled = fill_planes(planes.astype(np.float32), seen, wanted, coder, grid)
            values = np.moveaxis(filled, 0, -1)[inner.within(outer).slices] * self.unit
            np.copyto(pixels[inner.slices], values, where=damage.wanted[inner.slices])
        box = region or Box(0, 0, *pixels.shape[:2])
        deviation = np.zeros(pixels.shape, np.float32) + damage.wanted * np.float32(self.unit)
        return Restored(
            pixels[box.slices],
            deviation[box.slices] if with_deviation else None,
            damage.crop(box).count(),
        )


def fit(
    series: Series,
    masks: Sequence[Flags] | None,
    settings: InpaintSettings,
    *,
    dictionary: Floats | None = None,
    progress: Progress = no_progress,
) -> Inpainter:
    """Learn the dictionary of a series from its seen pixels."""
    samples = []
    for number, frame, box in sample_boxes(series, settings.seed):
        damage = Damage.of(frame, None if masks is None else masks[number], settings.grow)
        seen = ~damage.crop(box).unseen.any(axis=2)
        samples.append((np.where(seen, frame.pixels[box.slices][..., 0], 0), seen))
    unit = MODEL_ERROR * max(float(np.ptp(plane)) for plane, _ in samples) or 1.0
    scaled = [((plane / unit).astype(np.float32), seen) for plane, seen in samples]
    adapted = adapt(scaled, settings, colour=False, dictionary=dictionary, progress=progress)
    return Inpainter(settings, unit, adapted)


def inpaint(
    image: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    quality: str | None = None,
    method: str = "tuned",
    dictionary: Floats | None = None,
    iterations: int | None = None,
    jobs: int | None = None,
) -> Samples:
    """Fill the pixels where `mask` is true, and return floats in the image's own units."""
    settings = InpaintSettings(
        quality=None if quality is None else choose(Quality, quality),
        method=choose(Method, method),
        iterations=iterations,
    )
    series, layout = as_series(image)
    flags = None if mask is None else np.asarray(mask, bool)
    with threads(jobs):
        inpainter = fit(series, None if flags is None else [flags], settings, dictionary=dictionary)
        return layout.rebuild([inpainter.restore(series.frames[0], flags).pixels])
