"""What the user asked of each file, as small records that can travel to a cluster."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from bksvd_cli.axes import Axes
from bksvd_cli.run.output.stamps import stamp
from bksvd_cli.settings import DenoiseSettings, Fill, InpaintSettings

Depth = Literal["8", "16", "float"]


class Crop(NamedTuple):
    """A region of the upright view, from its top left corner."""

    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True, kw_only=True)
class RestoreSpec:
    """Denoise or inpaint one file."""

    settings: DenoiseSettings | InpaintSettings
    fill: Fill | None
    depth: Depth | None
    crop: Crop | None
    stack: bool
    axes: Axes | None
    max_pixels: int
    overwrite: bool

    def stamp(self, **others: object) -> str:
        """`fill` is left out: one mask, drawn either way round, must give the same bytes."""
        command = "inpaint" if isinstance(self.settings, InpaintSettings) else "denoise"
        crop = self.crop and ",".join(map(str, self.crop))
        return stamp(
            command,
            self.settings,
            depth=self.depth,
            crop=crop,
            axes=self.axes,
            stack=self.stack,
            **others,
        )

    @property
    def denoises(self) -> bool:
        return not isinstance(self.settings, InpaintSettings) or self.settings.denoise

    @property
    def recipe(self) -> str:
        return self.stamp(fill=self.fill)


@dataclass(frozen=True, kw_only=True)
class MeasureSpec:
    """Estimate the noise of one file."""

    settings: DenoiseSettings
    axes: Axes | None
    max_pixels: int
    overwrite: bool

    @property
    def recipe(self) -> str:
        return stamp(
            "estimate-noise",
            self.settings,
            quality=None,
            strength=None,
            chroma=None,
            axes=self.axes,
        )
