"""`bksvd denoise`."""

from typing import Annotated

from bksvd_cli.cli.options import (
    RESTORING,
    BayerOption,
    Coding,
    Reading,
    Running,
    Sigma,
    option,
)
from bksvd_cli.cli.restore_options import (
    Checking,
    NeighboursOption,
    NoiseMapOption,
    NoiseModelOption,
    NoRefineOption,
    QualityOption,
    Spreading,
    Writing,
)
from bksvd_cli.cli.restoring import restore
from bksvd_cli.run.tasks import Role
from bksvd_cli.settings import DenoiseSettings, NoiseKind, Stripes


def denoise(
    *,
    writing: Writing,
    reading: Reading,
    quality: QualityOption = None,
    strength: Annotated[
        float,
        option(RESTORING, metavar="F", help="1 is as estimated (default); 0 changes nothing."),
    ] = 1.0,
    chroma: Annotated[
        float, option(RESTORING, metavar="F", help="Extra strength on colour noise. Default: 1.")
    ] = 1.0,
    keep_grain: Annotated[
        float,
        option(RESTORING, metavar="F", help="Leave this share of the grain in, 0 (default) to 1."),
    ] = 0.0,
    hot_pixels: Annotated[
        bool,
        option(
            RESTORING,
            "--hot-pixels",
            help="Fill hot and dead pixels, and salt and pepper; spare stars.",
        ),
    ] = False,
    stripes: Annotated[
        Stripes | None,
        option(RESTORING, metavar="ALONG", help="Remove banding too: rows, columns or both."),
    ] = None,
    neighbours: NeighboursOption = None,
    stack: Annotated[
        bool,
        option(
            RESTORING, "--stack", help="The inputs, in natural order, are frames of one series."
        ),
    ] = False,
    bayer: BayerOption = None,
    sigma: Sigma = None,
    noise: Annotated[
        NoiseKind,
        option(
            RESTORING,
            metavar="KIND",
            help="auto (default), white, poisson or correlated. --sigma alone means white.",
        ),
    ] = NoiseKind.AUTO,
    noise_model: NoiseModelOption = None,
    noise_map: NoiseMapOption = None,
    no_refine: NoRefineOption = False,
    checking: Checking,
    coding: Coding,
    running: Running,
    spreading: Spreading,
) -> None:
    """Remove noise from images. The noise is measured; there is nothing to tune.

    bksvd denoise noisy.png -o clean.png
    bksvd denoise scans/ -o clean/ --recursive
    bksvd denoise big.tif --crop 900,600,512,512 -o part.tif --compare preview.png
    bksvd denoise < noisy.png > clean.png

    INPUTS are image files, folders, or - for standard input.
    """
    settings = DenoiseSettings.chosen_in(locals() | vars(coding) | vars(running))
    groups = writing, reading, checking, coding, running, spreading
    restore(
        settings, {Role.NOISE_MODEL: noise_model, Role.NOISE_MAP: noise_map}, groups, stack=stack
    )
