"""Denoising and inpainting behind one face, for files and arrays alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike

from bksvd_cli.frames import Box, Flags, Region, Series
from bksvd_cli.model.noise.model import NoiseModel
from bksvd_cli.reports import Progress, no_progress
from bksvd_cli.restore import mosaic
from bksvd_cli.restore.denoise.denoiser import Denoiser
from bksvd_cli.restore.inpaint.inpainter import Inpainter
from bksvd_cli.settings import DenoiseSettings, InpaintSettings


@dataclass(frozen=True)
class Restorer:
    """A series, and what was learned from it."""

    series: Series
    fitted: Denoiser | Inpainter

    @classmethod
    def fit(
        cls,
        series: Series,
        settings: DenoiseSettings | InpaintSettings,
        *,
        masks: Sequence[Flags] | None = None,
        dictionary: ArrayLike | None = None,
        noise_model: NoiseModel | None = None,
        progress: Progress = no_progress,
    ) -> "Restorer":
        """`masks` has one for each frame; without them, inpainting fills what has no value."""
        if noise_model:
            settings.check_room_for_noise_model()
        cells = mosaic.as_cells(series)
        if isinstance(settings, DenoiseSettings):
            return cls(series, Denoiser.fit(cells, settings, dictionary, noise_model, progress))
        masks = mosaic.masks_of_cells(series, masks)
        return cls(series, Inpainter.fit(cells, masks, settings, dictionary, noise_model, progress))

    def regions(
        self, box: Box | None = None, *, with_std: bool = False, progress: Progress = no_progress
    ) -> Iterator[Region]:
        """Restore `box` (default: all) of every frame. Unseen pixels come back as they were."""
        box = box or self.series.box
        if not self.series.mosaic:
            return self.fitted.regions(box, with_std, progress)
        cells = self.fitted.regions(mosaic.cells_over(box), with_std, progress)
        return mosaic.as_mosaic(cells, box)
