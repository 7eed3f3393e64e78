"""A store is restored block by block: here or on a cluster, and going on where a run stopped."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from bksvd_cli.files.output_spec import OutputSpec
from bksvd_cli.files.writer import StoreWriter
from bksvd_cli.frames import Box, Region, whole_frames
from bksvd_cli.reports import Progress, no_progress, share_of
from bksvd_cli.restore.restorer import Restorer
from bksvd_cli.run.output.stores import AtomicStore, Ledger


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
    """The same pixels as `restore_block` gives, for those who need to see them all."""
    for index, box in enumerate(boxes):
        its_progress = share_of(progress, index, len(boxes))
        yield from restorer.regions(box, with_std=with_std, progress=its_progress)


def restore_block(
    writer: StoreWriter, restorer: Restorer, block: StoreBlock, progress: Progress = no_progress
) -> None:
    ledger, filled = Ledger(writer.path), 0
    if ledger.filled(block.name) is not None:  # Dask repeats the work of a worker that it lost.
        return
    regions = restorer.regions(block.box, progress=progress)
    for frame, box, restored in whole_frames(regions, block.box):  # So each chunk is written once.
        writer.put(block.series, frame, box, restored.pixels)
        filled += restored.filled
    ledger.enter(block.name, filled)


def restore_blocks(
    writer: StoreWriter,
    restorers: Sequence[Restorer],
    elsewhere: Callable[[Sequence[StoreBlock]], Iterable[object]] | None,
    progress: Progress,
) -> int:
    """Do the blocks that are not done, or have `elsewhere` do them. Return the pixels filled."""
    ledger = Ledger(writer.path)
    blocks = [StoreBlock(s, box) for s in range(len(restorers)) for box in writer.blocks(s)]
    waiting = [block for block in blocks if ledger.filled(block.name) is None]
    step = partial(share_of, progress)
    if elsewhere:
        for done, _ in enumerate(elsewhere(waiting), len(blocks) - len(waiting) + 1):
            progress("Restoring on the cluster", done / len(blocks))
    else:
        for done, block in enumerate(waiting, len(blocks) - len(waiting)):
            restore_block(writer, restorers[block.series], block, step(done, len(blocks)))
    counts = [ledger.filled(block.name) for block in blocks]
    if None in counts:
        raise OSError("the workers wrote to another file system than this machine sees")
    return sum(filter(None, counts))
