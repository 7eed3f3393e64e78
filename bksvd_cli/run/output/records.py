"""What each output was made from, kept in `.bksvd/` beside it.

Every output has a file of its own there, so that shards and workers never write to the same one.
It lies beside the output however that was named, so every later run finds it.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from bksvd_cli.errors import FileError
from bksvd_cli.reports import Result
from bksvd_cli.run.output.atomic import AtomicFile, lock, name_digest
from bksvd_cli.run.output.fingerprints import Fingerprint, real_path
from bksvd_cli.run.tasks import Role, Task

FOLDER = ".bksvd"
VERSION = 2


class Place(NamedTuple):
    """Where an input lay. One path outlasts moving the output alone, the other moving both."""

    absolute: str
    relative: str

    @classmethod
    def of(cls, source: Path, output: Path) -> "Place":
        absolute = str(real_path(source))
        try:
            return cls(absolute, os.path.relpath(absolute, real_path(output).parent))
        except ValueError:  # Another drive of Windows.
            return cls(absolute, absolute)


@dataclass(frozen=True)
class Record:
    """The origin of one output.

    Attributes:
        steps: what has been done to the pixels, by this run and by those before it in place.
        place: the input's; None if there is no one input file, or the record is of version 1.
        in_place: the output replaced its input. Version 1 does not say, which is None.
    """

    recipe: str
    extension: str | None
    reads: dict[str, Fingerprint]
    written: Fingerprint
    result: Result
    steps: list[str]
    place: Place | None
    in_place: bool | None

    def came_from(self, source: Path | None, output: Path) -> bool:
        """An input is the same if it has kept its place, or its content."""
        if source is None:
            return False
        if self.place and set(self.place) & set(Place.of(source, output)):
            return True
        return Role.INPUT in self.reads and self.reads[Role.INPUT].matches(source)


def steps_of(recipe: str, reads: Mapping[str, Fingerprint]) -> list[str]:
    """What a recipe or a stamp does to the pixels. Filling another mask is another step."""
    mask = reads[Role.MASK].digest if Role.MASK in reads else "no-data"
    steps = {"denoise": "denoise", "inpaint": f"inpaint {mask}"}
    return [step for word, step in steps.items() if word in recipe.split()]


def record_path(output: Path) -> Path:
    output = real_path(output)
    return _path_in(output.parent, output)


def _path_in(parent: Path, output: Path) -> Path:
    """Named relative to the folder, so that the folder can be moved."""
    return parent / FOLDER / f"{name_digest(os.path.relpath(output, parent / FOLDER))}.json"


@contextmanager
def exclusively(outputs: Iterable[Path]) -> Iterator[None]:
    """Keep other runs from changing these outputs and their records. Hold it only briefly."""
    with ExitStack() as held:
        for folder in sorted({record_path(output).parent for output in outputs}):  # No deadlock.
            with suppress(OSError):  # It exists, or saving the record will say what is wrong.
                folder.mkdir()
                shutil.copymode(folder.parent, folder)  # Others may write their outputs here too.
            with suppress(OSError):
                lock(held.enter_context((folder / "lock").open("ab")), wait=True)
        yield


def save_record(output: Path, record: Record, replaced: Record | None = None) -> None:
    """Call it inside `exclusively`, before the output takes its name.

    `replaced` is the record of the file that has the name now, and keeps it if the run is killed.
    """
    stored = {"version": VERSION, "records": [asdict(each) for each in (record, replaced) if each]}
    with AtomicFile(record_path(output)) as atomic:
        atomic.stream.write(json.dumps(stored).encode())
        atomic.publish()


def records_of(task: Task, output: Path) -> Iterator[Record]:
    """The records of files that have had this name, the latest first. The file may match none."""
    yield from _load(record_path(output), output)
    # Version 1 kept the records of a whole tree, and of its side outputs, at the top of the tree.
    for name in (lambda path: Path(os.path.normpath(path.absolute())), real_path):
        tops = dict.fromkeys(top for path in (output, *task.files) for top in name(path).parents)
        for top in tops:
            with suppress(ValueError):  # Another drive of Windows.
                yield from _load(_path_in(top, name(output)), output)


def _load(path: Path, output: Path) -> list[Record]:
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] > VERSION:
            cause = f"its record, {path}, was written by a newer bksvd"
            raise FileError(output, cause, "Upgrade bksvd, or use another output folder")
        if stored["version"] == 1:
            return _from_version_1(stored)
        return list(map(_record, stored["records"]))
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return []


def _record(stored: dict[str, Any]) -> Record:
    return Record(
        stored["recipe"],
        stored["extension"],
        {role: Fingerprint(*values) for role, values in stored["reads"].items()},
        Fingerprint(*stored["written"]),
        Result(**stored["result"]),
        list(stored["steps"]),
        stored["place"] and Place(*stored["place"]),
        stored["in_place"],
    )


def _from_version_1(stored: dict[str, Any]) -> list[Record]:
    """Of the file that was replaced, it kept only the digest."""
    added = {"result": stored["findings"], "steps": (), "place": None, "in_place": None}
    record = _record(stored | added)
    record = replace(record, steps=steps_of(record.recipe, record.reads))
    if not stored["replaces"]:
        return [record]
    return [record, replace(record, written=Fingerprint(-1, -1, None, stored["replaces"]))]
