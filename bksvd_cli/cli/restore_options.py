"""The options that `denoise` and `inpaint` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from bksvd_cli.cli.options import (
    CHECKING,
    FILES,
    RESTORING,
    RUNNING,
    input_option,
    name_option,
    option,
    output_option,
)
from bksvd_cli.run.jobs.specs import Depth
from bksvd_cli.settings import NEIGHBOURS, Quality

QualityOption = Annotated[
    Quality | None, option(RESTORING, metavar="LEVEL", help="fast, balanced (default) or best.")
]
NoiseModelOption = Annotated[
    Path | None,
    input_option(RESTORING, "--noise-model", "FILE", "Use a model from bksvd estimate-noise -o."),
]
NoiseMapOption = Annotated[
    Path | None,
    input_option(RESTORING, "--noise-map", "FILE", "Each pixel's standard deviation, as an image."),
]
NeighboursOption = Annotated[
    int | None,
    option(
        RESTORING,
        metavar="N",
        help=f"Planes on each side, in z or time, that may help. Default: {NEIGHBOURS}.",
    ),
]
NoRefineOption = Annotated[
    bool, option(RESTORING, "--no-refine", help="Patches only: leave out the trained correction.")
]


@dataclass(frozen=True, kw_only=True)
class Writing:
    output: Annotated[
        str | None,
        output_option(
            "PATH", "A file, a folder, or - for standard output. Default: beside the input."
        ),
    ] = None
    format: Annotated[
        str | None,
        option(
            FILES,
            metavar="EXT",
            help="png, tif, ome.tif, jpg, webp, avif, jxl, jp2, dng, bmp, gif, pnm, pfm, fits, mrc "
            "or zarr. Default: the input's.",
        ),
    ] = None
    depth: Annotated[
        Depth | None,
        option(FILES, metavar="BITS", help="8, 16 or float. Default: the input's."),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Checking:
    crop: Annotated[
        str | None,
        option(
            CHECKING,
            metavar="X,Y,W,H",
            help="Restore only this region, as the full run would: a quick preview.",
        ),
    ] = None
    compare: Annotated[
        str | None,
        name_option(CHECKING, metavar="PATH", help="Draw before, after, residual and a detail."),
    ] = None
    residual: Annotated[
        str | None,
        name_option(
            CHECKING,
            metavar="PATH",
            help="Save what was removed (TIFF, FITS or PNG), and judge whether it is all noise.",
        ),
    ] = None
    uncertainty: Annotated[
        str | None,
        name_option(
            CHECKING,
            metavar="PATH",
            help="Save each pixel's standard deviation (TIFF, FITS or PNG).",
        ),
    ] = None
    reference: Annotated[
        Path | None,
        input_option(
            CHECKING, "--reference", "PATH", "Report PSNR and SSIM against this image or folder."
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Spreading:
    shard: Annotated[
        str | None,
        option(RUNNING, metavar="I/N", help="Do only part I of N of the files; I counts from 0."),
    ] = None
    cluster: Annotated[
        str | None,
        name_option(RUNNING, metavar="ADDRESS", help="Run on the Dask scheduler at this address."),
    ] = None
