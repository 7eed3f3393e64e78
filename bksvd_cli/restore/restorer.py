"""Denoising and inpainting behind one face, for files and arrays alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike

from bksvd_cli.errors import UsageError
from bksvd_cli.frames import Box, Flags, NoiseMap, Region, Series
from bksvd_cli.model.noise.model import NoiseModel
from bksvd_cli.reports import Progress, no_progress
from bksvd_cli.restore import mosaic
from bksvd_cli.restore.denoise.denoiser import Denoiser
from bksvd_cli.restore.inpaint.damage import nothing_to_fill_from, with_damage
from bksvd_cli.restore.inpaint.inpainter import Inpainter
from bksvd_cli.restore.stripes import Stripe, stripes_in, without_stripes
from bksvd_cli.settings import DenoiseSettings, InpaintSettings, check_given_noise


@dataclass(frozen=True)
class Restorer:
    """A series, and what was learned from it."""

    series: Series
    fitted: Denoiser | Inpainter
    stripes: tuple[Stripe, ...] = ()

    @classmethod
    def fit(
        cls,
        series: Series,
        settings: DenoiseSettings | InpaintSettings,
        *,
        masks: Sequence[Flags] | None = None,
        dictionary: ArrayLike | None = None,
        noise_model: NoiseModel | None = None,
        noise_map: NoiseMap | None = None,
        progress: Progress = no_progress,
    ) -> "Restorer":
        """`masks` has one for each frame; without them, inpainting fills what has no value."""
        check_given_noise(settings, noise_model, noise_map)
        if not isinstance(noise_model, NoiseModel | None):
            raise UsageError("noise_model must be what estimate_noise returns.")
        # A model of one channel says that the picture is no mosaic, unless its tags do.
        if settings.bayer or not (noise_model and len(noise_model.channels) == 1):
            damaged = isinstance(settings, InpaintSettings) and masks is not None
            seen = with_damage(series, masks) if damaged else None
            series = mosaic.with_pattern(series, settings.bayer, seen)
        cells, noise = (
            mosaic.as_cells(series),
            noise_model or (noise_map and mosaic.map_of_cells(series, noise_map)),
        )
        if isinstance(settings, DenoiseSettings):
            stripes = stripes_in(cells, settings)
            even = without_stripes(cells, stripes)
            return cls(series, Denoiser.fit(even, settings, dictionary, noise, progress), stripes)
        masks = mosaic.masks_of_cells(series, masks)
        return cls(series, Inpainter.fit(cells, masks, settings, dictionary, noise, progress))

    @property
    def denoiser(self) -> Denoiser | None:
        return self.fitted if isinstance(self.fitted, Denoiser) else self.fitted.denoiser

    def regions(
        self, box: Box | None = None, *, with_std: bool = False, progress: Progress = no_progress
    ) -> Iterator[Region]:
        """Restore `box` (default: all) of every frame. Unseen pixels come back as they were."""
        box = box or self.series.box
        if not self.series.mosaic:
            return self.fitted.regions(box, with_std, progress)
        cells = self.fitted.regions(mosaic.cells_over(box), with_std, progress)
        return mosaic.as_mosaic(cells, box)


def refuse_without_values(restorers: Sequence[Restorer]) -> None:
    """One empty channel passes through inpainting, but a wholly empty image is a mistake."""
    if all(isinstance(each.fitted, Inpainter) and each.fitted.empty for each in restorers):
        raise nothing_to_fill_from(0)
