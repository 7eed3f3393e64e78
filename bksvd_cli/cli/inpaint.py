"""`bksvd inpaint`."""

from pathlib import Path
from typing import Annotated

from bksvd_cli.cli.options import (
    RESTORING,
    BayerOption,
    Coding,
    Reading,
    Running,
    Sigma,
    check_fill,
    input_option,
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
from bksvd_cli.settings import Fill, InpaintSettings

MASK = "What to fill"


def inpaint(
    *,
    mask: Annotated[
        Path | None,
        input_option(
            MASK,
            "--mask",
            "PATH",
            "One mask for all inputs, or a folder of masks named like them. "
            "Default: the NaN and no-data pixels.",
        ),
    ] = None,
    fill: Annotated[
        Fill | None,
        option(MASK, metavar="COLOUR", help="The mask's colour to fill: white (default) or black."),
    ] = None,
    grow: Annotated[int, option(MASK, metavar="N", help="Widen the mask by N pixels.")] = 0,
    writing: Writing,
    reading: Reading,
    quality: QualityOption = None,
    denoise: Annotated[
        bool, option(RESTORING, "--denoise", help="Remove the noise from the rest as well.")
    ] = False,
    neighbours: NeighboursOption = None,
    bayer: BayerOption = None,
    sigma: Sigma = None,
    noise_model: NoiseModelOption = None,
    noise_map: NoiseMapOption = None,
    no_refine: NoRefineOption = False,
    checking: Checking,
    coding: Coding,
    running: Running,
    spreading: Spreading,
) -> None:
    """Fill in scratches, text, holes and lost pixels. The rest stays as it is.

    bksvd inpaint damaged.png --mask mask.png -o repaired.png
    bksvd inpaint scans/ --mask masks/ -o repaired/ --grow 2
    bksvd inpaint --mask mask.png < damaged.png > repaired.png

    INPUTS are image files, folders, or - for standard input.
    """
    settings = InpaintSettings.chosen_in(locals() | vars(coding) | vars(running))
    check_fill(fill, mask)
    groups = writing, reading, checking, coding, running, spreading
    restore(
        settings,
        {Role.MASK: mask, Role.NOISE_MODEL: noise_model, Role.NOISE_MAP: noise_map},
        groups,
        fill=fill,
    )
