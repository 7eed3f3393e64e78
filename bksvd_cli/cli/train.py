"""`bksvd train`."""

from pathlib import Path
from typing import Annotated

from bksvd_cli.cli.console import Console
from bksvd_cli.cli.options import (
    FILES,
    Coding,
    Reading,
    Running,
    check_fill,
    input_option,
    name_option,
    option,
    output_option,
)
from bksvd_cli.run.plan import naming
from bksvd_cli.run.plan.pipes import with_pipes_copied
from bksvd_cli.run.plan.planner import plan_training
from bksvd_cli.settings import Fill, TrainSettings

LEARNING = "What to learn"


def train(
    *,
    output: Annotated[str, output_option("FILE", "The dictionary to write (.npz).")],
    atlas: Annotated[str | None, name_option(FILES, metavar="PNG", help="Draw the atoms.")] = None,
    reading: Reading,
    atoms: Annotated[
        int | None, option(LEARNING, metavar="K", help="The number of atoms. Default: 256.")
    ] = None,
    patch_size: Annotated[
        int | None, option(LEARNING, metavar="P", help="An atom's side in pixels. Default: 8.")
    ] = None,
    patches: Annotated[
        int | None, option(LEARNING, metavar="N", help="The most patches to sample, in all.")
    ] = None,
    sigma: Annotated[
        float | None,
        option(LEARNING, metavar="S", help="The images' noise, in their units. Default: found."),
    ] = None,
    mask: Annotated[
        Path | None,
        input_option(
            LEARNING, "--mask", "PATH", "Damage to leave out: one mask, or a folder of them."
        ),
    ] = None,
    fill: Annotated[
        Fill | None,
        option(LEARNING, metavar="COLOUR", help="The damage's colour: white (default) or black."),
    ] = None,
    coding: Coding,
    running: Running,
) -> None:
    """Learn a dictionary from images, clean or noisy, to reuse with --dictionary.

    bksvd train photos/ -o photos.npz --atlas atoms.png
    bksvd train more/ --dictionary photos.npz -o refined.npz
    bksvd denoise noisy.png --dictionary photos.npz

    INPUTS are image files, folders, or - for standard input.
    """
    settings = TrainSettings.chosen_in(locals() | vars(coding) | vars(running))
    check_fill(fill, mask)
    running.check_standard_output(output, atlas)
    inputs, outcome, passed_over = plan_training(
        reading.names,
        naming.of_training(output, atlas),
        mask=mask,
        dictionary=coding.dictionary,
        recursive=reading.recursive,
        overwrite=reading.overwrite,
    )
    console = Console(running, settings.method, passed_over)
    with console.watching(), with_pipes_copied([outcome, *inputs]) as (outcome, *inputs):
        # Imported here so that --help and bad options load neither numpy nor numba.
        from bksvd_cli.run.jobs.train import TrainJob, run_training

        job = TrainJob(settings, inputs, fill, reading.order, reading.max_pixels, reading.overwrite)
        run_training(job, outcome, console, jobs=running.jobs)
