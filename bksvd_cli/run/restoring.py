"""One file through `denoise` or `inpaint`: read, learn, restore plane by plane, and write."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from bksvd_cli.errors import FileError
from bksvd_cli.files.formats import JPEG
from bksvd_cli.files.pictures import Picture
from bksvd_cli.files.plans import Plan, lossless_format, plan_output
from bksvd_cli.files.writing import write_picture
from bksvd_cli.frames import Box, Frame, Samples
from bksvd_cli.reports import Findings, Progress, part_of
from bksvd_cli.run.attempts import blaming
from bksvd_cli.run.checks import Check, Step, checks_for
from bksvd_cli.run.delivery import Delivery
from bksvd_cli.run.jobs import RestoreJob
from bksvd_cli.run.opening import is_stamped, open_source, pixel_count, pooled_sigma
from bksvd_cli.run.records import content_digest
from bksvd_cli.run.restorers import Restorer, prepare_fits
from bksvd_cli.run.tasks import Lease, Role, Task
from bksvd_cli.settings import InpaintSettings

LEARNING_PIXELS = 150_000  # For the bar: learning takes about as long as restoring so many pixels.
DIGEST_DIGITS = 12  # Enough to tell apart the dictionaries and noise models that anyone has.
NO_MASK = "There is no --mask, and no pixel is NaN or marked as no data"
FEW_COUNTS = "there are only a few counts a pixel, and rounding to integers would undo the work"


def restore_file(job: RestoreJob, task: Task, lease: Lease, progress: Progress) -> Findings:
    with (
        Delivery(task, job.recipe, is_stamped, overwrite=job.overwrite) as delivery,
        open_source(task.source, job.max_pixels) as picture,
        lease.admitted(pixel_count(picture)),
        ExitStack() as resources,
        ExitStack() as computing,
    ):
        progress("Reading", 0)
        plan = _plan(job, task, picture, job.depth)
        fits = prepare_fits(job, task, picture)
        checks = checks_for(job, task, picture, resources)
        stamp = _stamp(job, task)
        picture.read(0)  # While another file has the CPUs, and before any folder is made.
        delivery.prepare()

        computing.enter_context(lease.computing())
        learning = LEARNING_PIXELS / (LEARNING_PIXELS + _restored_pixels(plan) / len(fits))
        restorers = [
            fit(part_of(progress, learning * index / len(fits), learning * (index + 1) / len(fits)))
            for index, fit in enumerate(fits)
        ]
        sigma = pooled_sigma(picture, [restorer.sigma for restorer in restorers])
        findings = Findings(sigma, notes=[f"noise {sigma:.4g}"] if job.denoises else [])
        # Counts do not survive lossy compression, so there they are a misreading.
        if not picture.lossy and any(restorer.few_counts for restorer in restorers):
            plan = _keeping_fractions(job, task, plan, findings)
        frames = _Frames(task, plan, restorers, checks, part_of(progress, learning, 1), computing)
        delivery.write(
            Role.OUTPUT, partial(write_picture, plan=plan, stamp=stamp, restore=frames.restore)
        )

        warnings = [text for restorer in restorers for text in restorer.warnings]
        findings.warnings.extend(dict.fromkeys([*warnings, *plan.notes]))
        _report_filling(job, task, plan, frames.filled, findings)
        for check in checks:
            check.conclude(plan, stamp, delivery, findings)
        sides = {role: to.label for role, to in task.writes.items() if role is not Role.OUTPUT}
        findings.figures.update({f"{role}_file": label for role, label in sides.items()})
        delivery.publish(findings)
    return findings


class _Frames:
    """Restores each frame as the writer asks for it, and gives up the CPUs after the last."""

    def __init__(
        self,
        task: Task,
        plan: Plan,
        restorers: Sequence[Restorer],
        checks: Sequence[Check],
        progress: Progress,
        computing: ExitStack,
    ) -> None:
        self._plan, self._restorers, self._checks = plan, restorers, checks
        self._progress, self._computing = progress, computing
        self._done, self._total = 0, sum(len(series.frames) for series in plan.picture.series)
        self._with_deviation = Role.UNCERTAINTY in task.writes
        self.filled = 0

    def restore(self, series: int, index: int, frame: Frame) -> Samples:
        restorer, region = self._restorers[series], self._plan.region(series)
        progress = part_of(self._progress, self._done / self._total, (self._done + 1) / self._total)
        restored = restorer.restore(
            frame, region=region, with_deviation=self._with_deviation, progress=progress
        )
        self.filled += restored.filled
        before = frame.crop(region) if region else frame
        for check in self._checks:
            check.add(Step(self._plan, series, index, before, restored, restorer))
        self._done += 1
        if self._done == self._total:
            self._computing.close()
            self._progress("Writing", 1)
        return restored.pixels


def _plan(job: RestoreJob, task: Task, picture: Picture, depth: str | None) -> Plan:
    format = task.writes[Role.OUTPUT].format
    if format is None and isinstance(job.settings, InpaintSettings):
        format = lossless_format(picture)
    box = None
    if crop := job.crop:
        box = picture.stored_box(Box(crop.y, crop.x, crop.y + crop.height, crop.x + crop.width))
    return plan_output(picture, format, depth=depth, crop=box)


def _restored_pixels(plan: Plan) -> int:
    return sum(math.prod(conversion.target.shape) for conversion in plan.conversions)


def _stamp(job: RestoreJob, task: Task) -> str:
    """A dictionary or a noise model is named by its content, since a stamp holds no path."""
    digests = {}
    for role in (Role.DICTIONARY, Role.NOISE_MODEL):
        if path := task.reads.get(role):
            with blaming(path, "read"):
                digests[role.value] = content_digest(path)[:DIGEST_DIGITS]
    return job.stamp(**digests)


def _keeping_fractions(job: RestoreJob, task: Task, plan: Plan, findings: Findings) -> Plan:
    """The plan for a picture with few counts: float, unless the user chose a depth."""
    if all(conversion.target.limits is None for conversion in plan.conversions):
        return plan
    if job.depth:
        if any(conversion.gain <= 1 for conversion in plan.conversions):
            findings.warnings.append(f"Use --depth float: {FEW_COUNTS}.")
        return plan
    try:
        as_floats = _plan(job, task, plan.picture, "float")
    except FileError:
        cause = f"{FEW_COUNTS}, but {plan.format.name} cannot hold floats"
        remedy = "Write a TIFF, with -o NAME.tif or --format tif"
        raise FileError(plan.picture.name, cause, remedy) from None
    findings.warnings.append(f"Written as float: {FEW_COUNTS}.")
    return as_floats


def _report_filling(
    job: RestoreJob, task: Task, plan: Plan, filled: int, findings: Findings
) -> None:
    if isinstance(job.settings, InpaintSettings):
        share = filled / _restored_pixels(plan)
        findings.figures.update(filled_pixels=filled, filled_share=share)
        findings.notes.append(f"filled {100 * share:.3g}% ({filled:,} pixels)")
        if not filled:
            lack = "The mask is empty" if Role.MASK in task.reads else NO_MASK
            where = " inside --crop" if job.crop else ""
            findings.warnings.append(f"{lack}{where}, so nothing was filled.")
        others = sum(plane.layout.shape != plan.picture.shape for plane in plan.picture.planes)
        if others and Role.MASK in task.reads:
            findings.warnings.append(f"Not filled: {others} page(s) of another size than the mask.")
        if plan.format is JPEG or (plan.picture.lossy and plan.keeps_format):
            findings.warnings.append("The format is lossy, so pixels outside the mask change too.")
    elif job.settings.hot_pixels:
        findings.figures.update(hot_pixels=filled)
        findings.notes.append(f"{filled:,} hot pixels")
