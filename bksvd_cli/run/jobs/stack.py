"""--stack: a file's frames are restored with those of the files around it.

The first task to need a part of the series restores all of it to a temporary file, from which the
others take their frames.
"""

import io
import pickle
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from threading import RLock
from typing import Any, NamedTuple

from bksvd_cli.errors import FileError
from bksvd_cli.files.reader import ImageFile
from bksvd_cli.frames import Box, NoiseMap, Region, Series
from bksvd_cli.reports import Progress, no_progress
from bksvd_cli.restore.mosaic import as_cells
from bksvd_cli.restore.restorer import Restorer
from bksvd_cli.run.jobs.opening import open_source, pixel_count, series_maps
from bksvd_cli.run.jobs.specs import RestoreSpec
from bksvd_cli.run.output.fingerprints import signs_of
from bksvd_cli.run.plan.stacks import part_around
from bksvd_cli.run.tasks import Role, Task

HELD_PIXELS = 1 << 25  # Of the files that stay open, with what they have decoded.
PARTS_HELD = 2  # Tasks come in order, but those at the seam of two parts may cross.
ALONE = (
    "Restored without the other files of --stack: "
    "those beside it cannot be read, or are not of its size and type."
)


class _Opened(NamedTuple):
    picture: ImageFile
    maps: Sequence[NoiseMap | None]
    resources: ExitStack


class _Files:
    """The files of a part, of which the latest few are open."""

    def __init__(self, job: RestoreSpec, tasks: Sequence[Task]) -> None:
        self._job, self._tasks, self._lock = job, tasks, RLock()
        self._open: dict[int, _Opened] = {}
        weakref.finalize(self, _close_all, self._open)

    def _opened(self, number: int) -> _Opened:
        if (opened := self._open.pop(number, None)) is None:
            task, job = self._tasks[number], self._job
            with ExitStack() as resources:
                picture = resources.enter_context(
                    open_source(task.source, job.max_pixels, job.axes)
                )
                maps = series_maps(task, picture, job.max_pixels, resources)
                opened = _Opened(picture, maps, resources.pop_all())
            while self._open and len(self._open) * pixel_count(picture) > HELD_PIXELS:
                self._open.pop(next(iter(self._open))).resources.close()
        self._open[number] = opened
        return opened

    def kind(self, number: int) -> object:
        """What the files of one series share; None for one that cannot be read."""
        with self._lock:
            try:
                picture = self._opened(number).picture
                for plane in range(len(picture.planes)):
                    picture.read_region(plane, Box(0, 0, 1, 1))
            except FileError:
                return None
        layouts = [(plane.layout, plane.mosaic, plane.std is None) for plane in picture.planes]
        return layouts, picture.planes_of, picture.upright_shape

    def across(
        self, pick: Callable[[_Opened], Any], first: int, count: int
    ) -> Callable[[int, Box], Any]:
        """One reader for the files from `first` on, from each one's reader of `count` frames."""

        def read(index: int, box: Box) -> Any:
            with self._lock:
                return pick(self._opened(first + index // count))(index % count, box)

        return read


def _close_all(files: dict[int, _Opened]) -> None:
    for opened in files.values():
        opened.resources.close()


class _Spooled:
    """A series across files: fitted, and at the first request restored to a temporary file."""

    def __init__(self, restorer: Restorer, folder: Path | None) -> None:
        self.restorer = restorer
        self._places: dict[Box, dict[int, list[int]]] = {}
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def regions(
        self, frames: range, box: Box, with_std: bool, progress: Progress
    ) -> Iterator[Region]:
        with _LOCK:
            if box not in self._places:
                places = defaultdict(list)
                for region in self.restorer.regions(box, with_std=with_std, progress=progress):
                    places[region.frame].append(self._file.seek(0, io.SEEK_END))
                    pickle.dump(region, self._file, pickle.HIGHEST_PROTOCOL)
                self._places[box] = places
        for frame in frames:
            for place in self._places[box][frame]:
                with _LOCK:
                    self._file.seek(place)
                    region = pickle.load(self._file)
                yield region._replace(frame=frame - frames.start)


@dataclass(frozen=True, kw_only=True)
class _Share(Restorer):
    """One file's frames of a longer series."""

    whole: _Spooled
    frames: range

    def regions(
        self, box: Box | None = None, *, with_std: bool = False, progress: Progress = no_progress
    ) -> Iterator[Region]:
        return self.whole.regions(self.frames, box or self.series.box, with_std, progress)


@dataclass
class _Part:
    files: _Files
    kinds: list[object]
    fitted: dict[tuple[int, int], _Spooled] = field(default_factory=dict)


_LOCK = RLock()
_PARTS: dict[object, _Part] = {}


def _part(job: RestoreSpec, task: Task, tasks: Sequence[Task]) -> _Part:
    """A worker may outlive the run, so the key has all that a result depends on."""
    states = {(path, signs_of(path)) for role, path in task.reads.items() if role != Role.REFERENCE}
    key = job, tuple(t.source.path for t in tasks), frozenset(task.writes), frozenset(states)
    with _LOCK:
        if key not in _PARTS:
            if len(_PARTS) == PARTS_HELD:
                del _PARTS[next(iter(_PARTS))]
            files = _Files(job, tasks)
            _PARTS[key] = _Part(files, list(map(files.kind, range(len(tasks)))))
        return _PARTS[key]


def stacked_fits(
    job: RestoreSpec,
    task: Task,
    fits: Sequence[partial[Restorer]],
    folder: Path | None,
    warnings: list[str],
) -> list[partial[Restorer]]:
    """In place of `fits`, which would fit each series of the file alone. `folder` has room."""
    tasks, own = part_around(task)
    part = _part(job, task, tasks)
    before, after = (
        len(list(takewhile(lambda kind: kind and kind == part.kinds[own], kinds)))
        for kinds in (reversed(part.kinds[:own]), part.kinds[own + 1 :])
    )
    if not (before or after):
        warnings += [ALONE] * (len(tasks) > 1)
        return list(fits)
    first, length = own - before, before + 1 + after

    def fit(number: int, progress: Progress) -> Restorer:
        alone = fits[number]
        series: Series = alone.args[0]
        count = series.count
        across = partial(part.files.across, first=first, count=count)
        with _LOCK:
            if (first, number) not in part.fitted:
                axes = series.frame_axes
                name = next(name for name in "TZI" if name not in dict(axes))
                joined = replace(
                    series,
                    count=length * count,
                    axes=((name, length), *axes),
                    reader=across(lambda file: file.picture.series[number].reader),
                    stated_std=series.stated_std
                    and across(lambda file: file.picture.series[number].stated_std),
                )
                options: dict[str, Any] = alone.keywords | {"progress": progress}
                options["noise_map"] = options["noise_map"] and across(
                    lambda file: file.maps[number]
                )
                part.fitted[first, number] = _Spooled(Restorer.fit(joined, **options), folder)
            whole = part.fitted[first, number]
        series = replace(series, mosaic=whole.restorer.series.mosaic)
        fitted = replace(whole.restorer.fitted, seen=as_cells(series))
        frames = range(before * count, (before + 1) * count)
        return _Share(series, fitted, whole.restorer.stripes, whole=whole, frames=frames)

    return [partial(fit, number) for number in range(len(fits))]
