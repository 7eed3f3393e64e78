"""--stack: the inputs are the frames of one series, and each task reads those around its own.

The series is restored in parts of a fixed length, which overlap by the neighbours' reach. An output
depends on the files of its part alone, so its record can tell when it must be made again.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bksvd_cli.errors import UsageError
from bksvd_cli.files.formats import format_of
from bksvd_cli.run.output.atomic import is_device
from bksvd_cli.run.output.in_place import file_in_place
from bksvd_cli.run.plan.inputs import is_folder
from bksvd_cli.run.plan.planner import Shard
from bksvd_cli.run.tasks import Role, Source, Task
from bksvd_cli.settings import NEIGHBOURS

PART = 8  # Frames in a part, for each neighbour on a side. The overlap then adds a quarter.
OWN = (Role.INPUT, Role.NOISE_MAP)  # What each frame has for itself.
SHARED = (Role.DICTIONARY, Role.NOISE_MODEL)
# As ImageJ, Leica, Micro-Manager and MetaMorph number the channels of exported planes.
CHANNEL = re.compile(r"(?<![a-z])(?:c|ch|channel|w)[0-9]+", re.IGNORECASE)


def natural_key(name: str) -> tuple[list[str | int], str]:
    """So that t2 comes before t10."""
    pieces = re.split(r"([0-9]+)", name.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name


def as_stack(tasks: Sequence[Task], neighbours: int, shard: Shard | None) -> list[Task]:
    """In natural order, each reading the others of its part as well. A shard takes whole parts."""
    _refuse_unstackable(tasks)
    ordered = sorted(tasks, key=lambda task: natural_key(task.source.label))
    reach = max(neighbours, NEIGHBOURS)
    length, stacked = PART * reach, []
    starts = range(0, len(ordered), length)
    for start in starts[shard.number :: shard.total] if shard else starts:
        part = range(len(ordered))[max(start - reach, 0) : start + length + reach]
        files = {other: _readable_files(ordered[other]) for other in part}
        for own in range(len(ordered))[start : start + length]:
            reads = dict(ordered[own].reads)
            for other, theirs in files.items():
                # One that is missing, or has no noise map, fails alone.
                if other != own and all(role in theirs for role in OWN if role in reads):
                    reads |= {f"{role}{other - own:+d}": path for role, path in theirs.items()}
            stacked.append(replace(ordered[own], reads=reads))
    return stacked


def refuse_one_file(output: str | None) -> None:
    """With several inputs any -o is a folder, but here stack.tif is surely meant as a file."""
    if output and not output.endswith(("/", os.sep)):
        path = Path(output)
        if format_of(path.name) and not is_folder(path):
            raise UsageError(
                f"--stack writes a file for each input. Give -o a folder, not {output}."
            )


def mixed_channels(tasks: Sequence[Task]) -> str | None:
    """A warning, if the inputs are named like the planes of several channels."""
    labels = {tuple(CHANNEL.findall(task.source.name.name)) for task in tasks}
    if len(labels) in (1, len(tasks)):  # The same in all, or the number of the frame.
        return None
    first, second = ("_".join(label) or "none" for label in sorted(labels)[:2])
    return (
        f"The names suggest several channels ({first}, {second}), but --stack makes one series of "
        "all inputs. Run it once for each channel."
    )


def _refuse_unstackable(tasks: Sequence[Task]) -> None:
    for task in tasks:
        if task.source.path is None or is_device(task.source.path):
            raise UsageError("--stack reads each input more than once. Name files, not pipes.")
        if not task.refusal and file_in_place(task):
            raise UsageError(
                f"--stack cannot replace {task.source.label}, which its neighbours still need. "
                "Name another folder with -o."
            )
    for role in SHARED:
        if len({task.reads[role] for task in tasks if role in task.reads}) > 1:
            raise UsageError(
                f"The frames of --stack share one --{role}. Name a file, not a folder."
            )


def _readable_files(task: Task) -> dict[str, Path]:
    return {r: path for r, path in task.reads.items() if r in OWN and os.access(path, os.R_OK)}


def part_around(task: Task) -> tuple[list[Task], int]:
    """The inverse of `as_stack`: a task to read each frame of the part, and which is this one's."""
    frames: dict[int, dict[str, Path]] = {0: {r: task.reads[r] for r in OWN if r in task.reads}}
    for key, path in task.reads.items():
        if match := re.fullmatch(r"(.+)([+-]\d+)", key):
            frames.setdefault(int(match[2]), {})[match[1]] = path
    order = sorted(frames)
    tasks = [Task(Source(frames[at][Role.INPUT], Path()), frames[at]) for at in order]
    return tasks, order.index(0)
