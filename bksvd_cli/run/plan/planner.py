"""Which file becomes which. Everything that can be refused from names alone is refused here."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from bksvd_cli.errors import FileError, UsageError
from bksvd_cli.files.formats import Format, format_of, is_store, split_name
from bksvd_cli.run.output.atomic import is_device
from bksvd_cli.run.output.fingerprints import identity, real_path
from bksvd_cli.run.plan.conflicts import (
    protecting_inputs,
    refuse_collisions,
    refuse_nesting,
    without_own_outputs,
)
from bksvd_cli.run.plan.inputs import Companions, find_sources, is_batch, is_folder
from bksvd_cli.run.plan.passed_over import PassedOver
from bksvd_cli.run.tasks import STREAM, Role, Source, Target, Task


class Shard(NamedTuple):
    """Part `number` of `total`, counted from 0."""

    number: int
    total: int

    def of(self, tasks: Sequence[Task]) -> list[Task]:
        """Sorted, since the order of a shell's wildcards depends on the machine's locale."""
        return sorted(tasks, key=lambda task: task.source.label)[self.number :: self.total]


@dataclass(frozen=True)
class Destination:
    """The value of an option such as -o, and how its files are named.

    Attributes:
        value: a file, a folder or "-"; None puts each output beside its input.
        naming: the extension and the format of an input's output, where its name is derived.
        format_for: the format of an output that the user named, from its name and its input.
        tag: goes before the extension where the plain name would be taken.
    """

    value: str | None
    naming: Callable[[Source], tuple[str, Format | None]]
    format_for: Callable[[str, Source], Format | None]
    tag: str

    def folder(self, *, batch: bool) -> Path | None:
        """The folder that `value` names, if it names one."""
        if self.value is None or is_standard_output(self.value):
            return None
        path = Path(self.value)
        # A shell completes the name of a store with a slash.
        if not batch and (is_store(path) or getattr(format_of(path.name), "store", False)):
            return None
        if batch or is_folder(path) or self.value.endswith(("/", os.sep)):
            return path
        return None if path.suffix or is_device(path) else path


def is_standard_output(value: str | None) -> bool:
    return value in (STREAM, "/dev/stdout")


def plan(
    names: Sequence[str],
    reads: Mapping[Role, Path | None],
    writes: Mapping[Role, Destination],
    *,
    recursive: bool,
    overwrite: bool,
) -> tuple[list[Task], PassedOver]:
    """One task for each input. `reads` and `writes` hold the options' values."""
    batch = is_batch(names)
    if batch and Role.OUTPUT in writes and writes[Role.OUTPUT].value is None:
        _refuse_forgotten_option(names, reads)
    folders = {role: _checked_folder(role, to, batch=batch) for role, to in writes.items()}
    given = {role: path for role, path in reads.items() if path}
    aside = [*given.values(), *filter(None, folders.values())]
    sources, passed_over = find_sources(names, recursive=recursive, aside=aside)
    companions = {role: Companions(role, path) for role, path in given.items()}
    tagged = _roles_sharing_a_folder(folders)
    stems = Counter(map(_stem, sources))
    tasks = []
    for source in sources:
        # Beside a.jpg and a.png, which keep their names, the maps are a.jpg.tif and a.png.tif.
        stem = _stem(source)
        side = stem if stems[stem] == 1 else source.name
        targets = {}
        for role, to in writes.items():
            place = stem if role is Role.OUTPUT else side
            targets[role] = _target(role, to, folders[role], source, place, tagged=role in tagged)
        tasks.append(_with_reads(Task(source, writes=targets), companions))
    tasks = without_own_outputs(tasks)
    refuse_collisions(tasks)
    refuse_nesting(tasks)
    if not overwrite:
        tasks = protecting_inputs(tasks, tasks)
    return tasks, passed_over


def plan_training(
    names: Sequence[str],
    writes: dict[Role, Target],
    *,
    mask: Path | None,
    dictionary: Path | None,
    recursive: bool,
    overwrite: bool,
) -> tuple[list[Task], Task, PassedOver]:
    """A task for each image to learn from, and the one that writes the dictionary."""
    aside = filter(None, [mask, *(target.path for target in writes.values())])
    sources, passed_over = find_sources(names, recursive=recursive, aside=aside)
    companions = {Role.MASK: Companions(Role.MASK, mask)} if mask else {}
    inputs = [_with_reads(Task(source), companions) for source in sources]
    others = f" and {len(names) - 1} more" if len(names) > 1 else ""
    whole = Source(Path(names[0] + others), Path()) if is_batch(names) else sources[0]
    outcome = Task(whole, {Role.DICTIONARY: dictionary} if dictionary else {}, writes)
    refuse_collisions([outcome])
    if not overwrite:
        [outcome] = protecting_inputs([outcome], [outcome, *inputs])
    return inputs, outcome, passed_over


def _refuse_forgotten_option(names: Sequence[str], reads: Mapping[Role, Path | None]) -> None:
    """Many tools take their output or their mask as a second name. Here that is a second input."""
    if len(names) != 2 or STREAM in names:
        return
    second = names[1]
    if not identity(Path(second)):
        raise UsageError(f"There is no input {second}. If it is the output, put -o before it.")
    if Role.MASK in reads and reads[Role.MASK] is None:
        raise UsageError(
            f"If {second} is the mask, put --mask before it. Several inputs need -o with a folder."
        )


def _checked_folder(role: Role, destination: Destination, *, batch: bool) -> Path | None:
    option = "-o" if role is Role.OUTPUT else f"--{role}"
    folder = destination.folder(batch=batch)
    if batch and folder is None:
        raise UsageError(f"A folder or several inputs need {option} with a folder.")
    if folder and identity(folder) and not is_folder(folder):
        reason = "there are several inputs" if batch else "of how it is written"
        kind = "an image's store" if is_store(folder) else "a file"
        raise UsageError(f"{option} must be a folder because {reason}, but {folder} is {kind}.")
    return folder


def _roles_sharing_a_folder(folders: Mapping[Role, Path | None]) -> set[Role]:
    places = {role: real_path(folder) for role, folder in folders.items() if folder}
    shared = {role for role, place in places.items() if list(places.values()).count(place) > 1}
    return shared - {Role.OUTPUT}


def _stem(source: Source) -> Path:
    return source.name.parent / split_name(source.name.name)[0]


def _target(
    role: Role, to: Destination, folder: Path | None, source: Source, stem: Path, *, tagged: bool
) -> Target:
    value = to.value
    if is_standard_output(value) or (value is None and (not source.path or is_device(source.path))):
        return Target.of(None, to.naming(source)[1])
    if value is not None and folder is None:
        return Target.of(Path(value), to.format_for(value, source))
    if source.path is None:
        raise UsageError(
            f"Standard input has no name for the folder {folder}. "
            f"Give --{role} a file name with an extension."
        )
    suffix, format = to.naming(source)
    tag = f".{to.tag}" if tagged or folder is None else ""
    name = stem.name + tag + suffix
    if folder is None:
        return Target.of(source.path.with_name(name), format, derived=True)
    return Target.of(folder / source.name.with_name(name), format, mirrored=True, derived=True)


def _with_reads(task: Task, companions: Mapping[Role, Companions]) -> Task:
    """`task` with its input and that input's companions, or refused for the lack of one."""
    reads: dict[str, Path] = {Role.INPUT: task.source.path} if task.source.path else {}
    try:
        reads |= {role: option.file_for(task.source) for role, option in companions.items()}
    except FileError as refusal:
        return replace(task, reads=reads, refusal=refusal)
    return replace(task, reads=reads)
