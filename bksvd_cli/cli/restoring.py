"""From the options of `denoise` or `inpaint` to a plan, and its run."""

from collections.abc import Mapping
from pathlib import Path

from bksvd_cli.cli import messages
from bksvd_cli.cli.console import Console
from bksvd_cli.cli.options import (
    Coding,
    Reading,
    Running,
)
from bksvd_cli.cli.restore_options import Checking, Spreading, Writing
from bksvd_cli.errors import UsageError
from bksvd_cli.run.execute.batch import run_batch
from bksvd_cli.run.jobs.deferred import FileJob
from bksvd_cli.run.jobs.specs import Crop, RestoreSpec
from bksvd_cli.run.jobs.unmasked import refuse_mere_copying
from bksvd_cli.run.plan import naming
from bksvd_cli.run.plan.inputs import is_batch
from bksvd_cli.run.plan.pipes import piped_companions, with_pipes_copied
from bksvd_cli.run.plan.planner import Shard, plan
from bksvd_cli.run.plan.stacks import as_stack, mixed_channels, refuse_one_file
from bksvd_cli.run.tasks import STREAM, Role
from bksvd_cli.settings import DenoiseSettings, Fill, InpaintSettings, check_given_noise


def _whole_numbers(text: str, separator: str, count: int) -> list[int] | None:
    try:
        numbers = [int(part) for part in text.split(separator)]
    except ValueError:
        return None
    return numbers if len(numbers) == count and min(numbers) >= 0 else None


def _parse_crop(text: str) -> Crop:
    numbers = _whole_numbers(text, ",", 4)
    if numbers is None or 0 in numbers[2:]:
        raise UsageError(f"--crop must be X,Y,W,H in pixels, such as 100,50,512,512, not {text}.")
    return Crop(*numbers)


def _parse_shard(text: str) -> Shard:
    numbers = _whole_numbers(text, "/", 2)
    if numbers is None or numbers[0] >= numbers[1]:
        raise UsageError(f"--shard must be I/N with I from 0 to N - 1, such as 0/8, not {text}.")
    return Shard(*numbers)


def restore(
    settings: DenoiseSettings | InpaintSettings,
    reads: Mapping[Role, Path | None],
    groups: tuple[Writing, Reading, Checking, Coding, Running, Spreading],
    *,
    fill: Fill | None = None,
    stack: bool = False,
) -> None:
    """Plan the run, and do it. `reads` holds the command's own options that name a file to read."""
    writing, reading, checking, coding, running, spreading = groups
    if coding.update_coefficients and coding.dictionary and not coding.iterations:
        raise UsageError("--update-coefficients needs --iterations when --dictionary is given.")
    check_given_noise(settings, reads[Role.NOISE_MODEL], reads[Role.NOISE_MAP])
    job = RestoreSpec(
        settings=settings,
        fill=fill,
        depth=writing.depth,
        crop=None if checking.crop is None else _parse_crop(checking.crop),
        stack=stack,
        axes=reading.order,
        max_pixels=reading.max_pixels,
        overwrite=reading.overwrite,
    )
    shard = None if spreading.shard is None else _parse_shard(spreading.shard)
    writes = naming.of_restoring(
        writing.output,
        writing.format,
        inpainting=isinstance(settings, InpaintSettings),
        uncertainty=checking.uncertainty,
        residual=checking.residual,
        compare=checking.compare,
    )
    tasks, passed_over = plan(
        reading.names,
        {**reads, Role.DICTIONARY: coding.dictionary, Role.REFERENCE: checking.reference},
        writes,
        recursive=reading.recursive,
        overwrite=reading.overwrite,
    )
    outputs = {target.label for task in tasks for target in task.writes.values()}
    running.check_standard_output(*outputs)
    piped = STREAM in outputs or STREAM in (reading.names or [STREAM])
    if piped and (shard or spreading.cluster is not None):
        raise UsageError("--shard and --cluster work on files, not on standard input or output.")
    if spreading.cluster is not None and (pipes := piped_companions(tasks)):
        raise UsageError(f"The workers of --cluster cannot read the pipe {pipes[0]}. Name a file.")
    if not (job.denoises or reads[Role.MASK]) and any(task.source.found for task in tasks):
        refuse_mere_copying(job, tasks)  # Over all shards, so that they agree.
    if stack:
        if is_batch(reading.names):
            refuse_one_file(writing.output)
        if warning := mixed_channels(tasks):
            messages.warn(warning)
        tasks = as_stack(tasks, settings.reach, shard)
    elif shard:
        tasks = shard.of(tasks)
    console = Console(running, settings.method, passed_over)
    with console.watching(), with_pipes_copied(tasks) as tasks:
        run_batch(
            FileJob(job),
            tasks,
            console,
            jobs=running.jobs,
            cluster=spreading.cluster,
            in_turn=stack,
        )
