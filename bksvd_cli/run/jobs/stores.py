"""A store is restored block by block: here or on a cluster, and going on where a run stopped."""

import secrets
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from bksvd_cli.errors import blaming
from bksvd_cli.files.output_spec import OutputSpec
from bksvd_cli.files.writer import StoreWriter
from bksvd_cli.frames import Box, Region, Tally, whole_frames
from bksvd_cli.reports import Progress, no_progress, share_of
from bksvd_cli.restore.restorer import Restorer
from bksvd_cli.run.output.stores import AtomicStore, Ledger
from bksvd_cli.run.tasks import Spread

# Opens the input again, and gives the output's plan and the fitting of each series.
Reopen = Callable[[ExitStack], tuple[OutputSpec, Sequence[Callable[[], Restorer]]]]

_fitting = threading.Lock()  # A worker's threads share one fit.


class StoreBlock(NamedTuple):
    """One unit of work: a box in every frame of a series. No two share a chunk of the output."""

    series: int
    box: Box

    @property
    def name(self) -> str:
        return f"{self.series}-{self.box.top}-{self.box.left}"


def begin(spec: OutputSpec, store: AtomicStore, stamp: str) -> StoreWriter:
    """The writer of a store that is new, or that an earlier run began in the same way."""
    writer = StoreWriter(spec, store.path, stamp)
    if not store.resumes(sorted({conversion.target.dtype.name for conversion in spec.conversions})):
        writer.create()
        store.begun()
    return writer


def regions_by_block(
    restorer: Restorer, boxes: Sequence[Box], *, with_std: bool, progress: Progress
) -> Iterator[Region]:
    """The same pixels as `restore` writes, for those who need to see them all."""
    for index, box in enumerate(boxes):
        its_progress = share_of(progress, index, len(boxes))
        regions = restorer.regions(box, with_std=with_std, progress=its_progress)
        yield from whole_frames(regions, box)


def restore(
    writer: StoreWriter,
    restorers: Sequence[Restorer],
    spread: Spread | None,
    reopen: Reopen,
    progress: Progress,
) -> tuple[int, list[Tally]]:
    """Do the blocks that are not done. Count the filled pixels, and each series, over all."""
    ledger = Ledger(writer.path)
    blocks = [StoreBlock(s, box) for s in range(len(restorers)) for box in writer.blocks(s)]
    found = {block: counts for block in blocks if (counts := ledger.counts(block.name))}
    waiting = [block for block in blocks if block not in found]
    if spread:
        # The counts travel back, since NFS goes on missing a file that was looked for too early.
        ended: Iterable[Any] = spread(BlockJob(writer.path, writer.stamp, reopen), waiting)
        for block, counts in ended:
            found[block] = counts
            progress("Restoring on the cluster", len(found) / len(blocks))
    else:
        for block in waiting:
            its_progress = share_of(progress, len(found), len(blocks))
            found[block] = _restore_block(writer, restorers[block.series], block, its_progress)
    filled, tallies = 0, [Tally()] * len(restorers)
    for block in blocks:
        counts = found[block]
        filled += counts[0]
        tallies[block.series] = tallies[block.series].plus(Tally(*counts[1:]))
    return filled, tallies


def _restore_block(
    writer: StoreWriter, restorer: Restorer, block: StoreBlock, progress: Progress = no_progress
) -> list[Any]:
    ledger, filled, tally = Ledger(writer.path), 0, Tally()
    if counts := ledger.counts(block.name):  # Dask repeats the work of a worker that it lost.
        return counts
    regions = restorer.regions(block.box, progress=progress)
    for frame, box, restored in whole_frames(regions, block.box):  # So each chunk is written once.
        writer.put(block.series, frame, box, restored.pixels)
        filled, tally = filled + restored.filled, tally.plus(restored.tally)
    return ledger.enter(block.name, [filled, *tally])


@dataclass(frozen=True)
class BlockJob:
    """What a worker does with a block. It fits the series itself, which always gives the same."""

    store: Path
    stamp: str
    reopen: Reopen = field(compare=False)
    run: str = field(default_factory=secrets.token_hex)  # A worker outlives a run, and its input.

    def __call__(self, block: StoreBlock) -> tuple[StoreBlock, list[Any]]:
        with _fitting:
            writer, restorer_of = _prepared(self)
            restorer = restorer_of(block.series)
        with blaming(self.store, "written"):
            return block, _restore_block(writer, restorer, block)


@lru_cache(maxsize=1)
def _prepared(job: BlockJob) -> tuple[StoreWriter, Callable[[int], Restorer]]:
    """A worker keeps the latest input open, with what it has learned from it."""
    spec, fits = job.reopen(resources := ExitStack())
    writer = StoreWriter(spec, job.store, job.stamp)
    weakref.finalize(writer, resources.close)
    return writer, cache(lambda series: fits[series]())
