"""One open file through `denoise` or `inpaint`: fit, restore region by region, and write."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from operator import call

from bksvd_cli.errors import FileError, blaming
from bksvd_cli.files.arranging import is_arranged
from bksvd_cli.files.output_spec import OutputSpec, lossless_format, output_spec
from bksvd_cli.files.reader import ImageFile
from bksvd_cli.files.writer import ImageWriter, StoreWriter
from bksvd_cli.frames import Box, Tally
from bksvd_cli.parallel import ordered_map
from bksvd_cli.reports import Progress, Result, part_of, share_of
from bksvd_cli.restore.restorer import Restorer, refuse_without_values
from bksvd_cli.run.diagnostics.selection import checks_for
from bksvd_cli.run.diagnostics.steps import Check, SideOutput, Step
from bksvd_cli.run.diagnostics.summary import report_denoising, report_stripes
from bksvd_cli.run.jobs import stores
from bksvd_cli.run.jobs.opening import (
    open_source,
    pooled_sigma,
    series_maps,
    series_masks,
    series_models,
    start_dictionary,
)
from bksvd_cli.run.jobs.specs import RestoreSpec
from bksvd_cli.run.jobs.stack import stacked_fits
from bksvd_cli.run.output.delivery import Delivery
from bksvd_cli.run.output.fingerprints import content_digest
from bksvd_cli.run.output.records import records_of
from bksvd_cli.run.tasks import CpuGrant, Role, Spread, Task
from bksvd_cli.settings import DenoiseSettings, InpaintSettings

LEARNING_PIXELS = 150_000  # For the bar: learning takes about as long as restoring so many pixels.
DIGEST_DIGITS = 12  # Enough to tell apart the dictionaries and noise models that anyone has.
NO_MASK = "There is no --mask, and no pixel is NaN or marked as no data"
CROP_REPLACES = "The crop replaces the whole result of an earlier run. Give a preview its own -o."
FEW_COUNTS = "there are only a few counts a pixel, and rounding to integers would undo the work"


def restore_file(
    job: RestoreSpec,
    task: Task,
    picture: ImageFile,
    delivery: Delivery,
    grant: CpuGrant,
    progress: Progress,
    spread: Spread | None,
) -> Result:
    with ExitStack() as resources:
        spec = _output_spec(job, task, picture, job.depth)
        fits = _fits(job, task, picture, resources)
        measures, sides = checks_for(job.settings, task, spec, delivery, job.max_pixels, resources)
        checks = [*measures, *sides.values()]
        stamp = _stamp(job, task)
        delivery.prepare(as_store=spec.format.store)
        if isinstance(job.settings, DenoiseSettings):  # Inpainting takes whole frames anyway.
            with blaming(task.writes[Role.OUTPUT].label, "written"):
                for file in (picture, *(file for measure in measures for file in measure.files)):
                    file.set_aside(delivery.folder(Role.OUTPUT))
        remarks: list[str] = []

        with grant.computing():
            learning = LEARNING_PIXELS / (LEARNING_PIXELS + _restored_pixels(spec) / len(fits))
            if job.stack:
                fits = stacked_fits(job, task, fits, delivery.folder(Role.OUTPUT), remarks)
            restorers = [
                fit(progress=share_of(part_of(progress, 0, learning), index, len(fits)))
                for index, fit in enumerate(fits)
            ]
            refuse_without_values(restorers)
            fitted = [restorer.fitted for restorer in restorers]
            sigma = pooled_sigma(picture, [each.sigma for each in fitted])
            result = Result(sigma)
            # Counts do not survive lossy compression, so there they are a misreading.
            if not picture.lossy and any(each.few_counts for each in fitted):
                spec = _keeping_fractions(job, task, spec, result)
            restoring = part_of(progress, learning, 1)
            with blaming(task.writes[Role.OUTPUT].label, "written"):
                writer = _writer(spec, delivery, stamp, resources)
                if isinstance(writer, StoreWriter) and not (checks or job.stack):
                    reopen = partial(_reopen, job, task.absolute(), spec.depth)
                    filled, tallies = stores.restore(writer, restorers, spread, reopen, restoring)
                else:
                    filled, tallies = _restore(task, spec, restorers, writer, checks, restoring)
            if job.denoises:
                report_denoising(restorers, tallies, result, residual=Role.RESIDUAL in task.writes)
                report_stripes(restorers, result, transposed=picture.turn.swap)
            if any(restorer.series.mosaic for restorer in restorers):
                result.notes.append("colour mosaic")

        warnings = [text for each in fitted for text in each.warnings]
        result.warnings.extend(dict.fromkeys([*remarks, *warnings, *spec.notes]))
        if job.axes is None and is_arranged(picture.contents):
            result.notes.append(f"read as {len(picture.series)} interleaved channels")
        _report_filling(job, task, spec, filled, result)
        _report_crop(task, spec, result)
        result.notes.extend(spec.changes)
        if any(tally.guessed for tally in tallies):
            result.notes.append("a hole is so wide that its fill is only a guess")
        for measure in measures:
            measure.report(result)
        labels = {role: to.label for role, to in task.writes.items() if role is not Role.OUTPUT}
        result.figures.update({f"{role}_file": label for role, label in labels.items()})

        progress("Writing", 1)
        with grant.assisting():
            _write_files(task, spec, writer, sides, delivery, stamp)
    return result


def _writer(
    spec: OutputSpec, delivery: Delivery, stamp: str, resources: ExitStack
) -> ImageWriter | StoreWriter:
    if spec.format.store:
        return stores.begin(spec, delivery.store, stamp)
    return resources.enter_context(ImageWriter(spec, delivery.folder(Role.OUTPUT)))


def _reopen(
    job: RestoreSpec, task: Task, depth: str | None, resources: ExitStack
) -> tuple[OutputSpec, Sequence[partial[Restorer]]]:
    """The same plan and the same fits, on a worker."""
    picture = resources.enter_context(open_source(task.source, job.max_pixels, job.axes))
    return _output_spec(job, task, picture, depth), _fits(job, task, picture, resources)


def _fits(
    job: RestoreSpec, task: Task, picture: ImageFile, resources: ExitStack
) -> list[partial[Restorer]]:
    """The fitting of each series, with its dictionary, its mask and what is known of its noise."""
    settings = job.settings
    if isinstance(settings, DenoiseSettings) and settings.stripes and picture.turn.swap:
        settings = replace(settings, stripes=settings.stripes.transposed)
    fit = partial(Restorer.fit, settings=settings, dictionary=start_dictionary(task))
    models, masks = series_models(task, picture), series_masks(task, picture, job.fill)
    maps = series_maps(task, picture, job.max_pixels, resources)
    return [
        partial(fit, series, masks=its_masks, noise_model=model, noise_map=stated)
        for series, its_masks, model, stated in zip(
            picture.series, masks, models, maps, strict=True
        )
    ]


def _restore(
    task: Task,
    spec: OutputSpec,
    restorers: Sequence[Restorer],
    writer: ImageWriter | StoreWriter,
    checks: Sequence[Check],
    progress: Progress,
) -> tuple[int, list[Tally]]:
    """Pass each region to the writer and the checks. Count the filled pixels, and each series."""
    filled, tallies, with_std = 0, [Tally()] * len(restorers), Role.UNCERTAINTY in task.writes
    for series, restorer in enumerate(restorers):
        its_progress = share_of(progress, series, len(restorers))
        if isinstance(writer, StoreWriter):
            regions = stores.regions_by_block(
                restorer, writer.blocks(series), with_std=with_std, progress=its_progress
            )
        else:
            box = spec.region(series)
            regions = restorer.regions(box, with_std=with_std, progress=its_progress)
        for frame, box, restored in regions:
            takers = [partial(writer.put, series, frame, box, restored.pixels)]
            if checks:
                before = restorer.series.read(frame, box)
                step = Step(spec, series, frame, box, before, restored, restorer)
                takers += [partial(check.add, step) for check in checks]
            _side_by_side(takers)
            filled, tallies[series] = filled + restored.filled, tallies[series].plus(restored.tally)
    return filled, tallies


def _write_files(
    task: Task,
    spec: OutputSpec,
    writer: ImageWriter | StoreWriter,
    sides: Mapping[Role, SideOutput],
    delivery: Delivery,
    stamp: str,
) -> None:
    files = [(role, side.format, side.writer(f"{stamp} {role}")) for role, side in sides.items()]
    if isinstance(writer, StoreWriter):
        with blaming(task.writes[Role.OUTPUT].label, "written"):
            writer.finish()
    else:
        files.insert(0, (Role.OUTPUT, spec.format, partial(writer.write, stamp=stamp)))
    # Files in the input's format may copy from its one stream, so they take turns.
    queues: dict[Role | None, list[Callable[[], None]]] = defaultdict(list)
    for role, format, write in files:
        turn = None if format.is_like(spec.picture.format) else role
        queues[turn].append(partial(delivery.write, role, write))
    _side_by_side([partial(list, map(call, queue)) for queue in queues.values()])


def _side_by_side(jobs: Sequence[Callable[[], object]]) -> None:
    list(ordered_map(call, jobs))


def _output_spec(job: RestoreSpec, task: Task, picture: ImageFile, depth: str | None) -> OutputSpec:
    format, inpainted = task.writes[Role.OUTPUT].format, isinstance(job.settings, InpaintSettings)
    if format is None and inpainted:
        format = lossless_format(picture)
    box = None
    if crop := job.crop:
        box = picture.stored_box(Box(crop.y, crop.x, crop.y + crop.height, crop.x + crop.width))
    return output_spec(
        picture, format, depth=depth, crop=box, inpainted=inpainted, denoised=job.denoises
    )


def _restored_pixels(spec: OutputSpec) -> int:
    return sum(math.prod(conversion.target.shape) for conversion in spec.conversions)


def _stamp(job: RestoreSpec, task: Task) -> str:
    """A dictionary, a noise model or a map is named by its content, since a stamp holds no path."""
    digests = {}
    for role in (Role.DICTIONARY, Role.NOISE_MODEL, Role.NOISE_MAP):
        if path := task.reads.get(role):
            with blaming(path, "read"):
                digests[role.value] = content_digest(path)[:DIGEST_DIGITS]
    return job.stamp(**digests)


def _keeping_fractions(
    job: RestoreSpec, task: Task, spec: OutputSpec, result: Result
) -> OutputSpec:
    """The output for a picture with few counts: float, unless the user chose a depth."""
    if all(conversion.target.limits is None for conversion in spec.conversions):
        return spec
    if job.depth:
        if any(conversion.gain <= 1 for conversion in spec.conversions):
            result.warnings.append(f"Use --depth float: {FEW_COUNTS}.")
        return spec
    try:
        as_floats = _output_spec(job, task, spec.picture, "float")
    except FileError:
        cause = f"{FEW_COUNTS}, but {spec.format.name} cannot hold floats"
        remedy = "Write a TIFF, with -o NAME.tif or --format tif"
        raise FileError(spec.picture.name, cause, remedy) from None
    result.warnings.append(f"Written as float: {FEW_COUNTS}.")
    return as_floats


def _report_filling(
    job: RestoreSpec, task: Task, spec: OutputSpec, filled: int, result: Result
) -> None:
    if isinstance(job.settings, InpaintSettings):
        share = filled / _restored_pixels(spec)
        result.figures.update(filled_pixels=filled, filled_share=share)
        result.notes.append(f"filled {100 * share:.3g}% ({filled:,} pixels)")
        if not filled:
            lack = "The mask is empty" if Role.MASK in task.reads else NO_MASK
            where = " inside --crop" if job.crop else ""
            result.warnings.append(f"{lack}{where}, so nothing was filled.")
        others = sum(plane.layout.shape != spec.picture.shape for plane in spec.picture.planes)
        if others and Role.MASK in task.reads:
            result.warnings.append(f"Not filled: {others} page(s) of another size than the mask.")
        if spec.format.lossy or (spec.picture.lossy and spec.format.may_be_lossy):
            result.warnings.append("The format is lossy, so pixels outside the mask change too.")
    elif job.settings.hot_pixels:
        result.figures.update(hot_pixels=filled)
        result.notes.append(f"{filled:,} hot pixels")


def _report_crop(task: Task, spec: OutputSpec, result: Result) -> None:
    """A preview has the name that the whole result would, so it must not pass for that."""
    if spec.crop is None:
        return
    height, width = spec.picture.turn.shape(*spec.crop.shape)
    result.notes.append(f"cropped to {width}x{height}")
    target = task.writes[Role.OUTPUT]
    if target.derived and target.path and target.path.exists():
        latest = next(records_of(task, target.path), None)
        if latest and " crop=" not in latest.recipe:
            result.warnings.append(CROP_REPLACES)
