"""Finding the inputs, and the mask or reference that goes with each."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from bksvd_cli.errors import FileError, UsageError, blaming
from bksvd_cli.files.formats import is_store, looks_like_image, split_name
from bksvd_cli.run.output import atomic, records
from bksvd_cli.run.output.fingerprints import Identity, identity, real_path
from bksvd_cli.run.plan.passed_over import PassedOver
from bksvd_cli.run.tasks import STANDARD_INPUT, STREAM, Role, Source

# Neither is the user's. macOS keeps the attributes of a.png in ._a.png.
BOOKKEEPING = (atomic.PREFIX, "._")
SUFFIXES = {Role.NOISE_MODEL: ".json", Role.DICTIONARY: ".npz"}  # Other companions are images.


def is_folder(path: Path) -> bool:
    """A store is none. `Path.is_dir` raises for too long a name, or a parent that is closed."""
    return os.path.isdir(path) and not is_store(path)  # noqa: PTH112


def is_batch(names: Sequence[str]) -> bool:
    """Whether the inputs are several, or a folder."""
    return len(names) > 1 or any(name != STREAM and is_folder(Path(name)) for name in names)


def find_sources(
    names: Sequence[str], *, recursive: bool, aside: Iterable[Path] = ()
) -> tuple[list[Source], PassedOver]:
    """The named files and the images in the named folders, each once, and what else is there.

    A search of a folder leaves out hidden entries and the files and folders of `aside`.
    """
    if not names and os.isatty(STANDARD_INPUT):
        raise UsageError("No input. Name an image or a folder, or pipe an image in.")
    if "" in names:
        raise UsageError("An input has an empty name. Is a shell variable unset?")
    left_out = set(map(identity, aside)) - {None}
    sources: dict[Path | None, Source] = {}
    passed_over = PassedOver()
    for name in names or [STREAM]:
        path = None if name == STREAM else Path(name)
        if path and path.name in ("", "..") and is_store(path):
            name = str(path := path.resolve())  # Its output is named after it.
        if path and is_folder(path):
            for source in _search(path, Path(), recursive, left_out, passed_over):
                sources.setdefault(source.path, source)
        else:
            sources[path] = Source(path, Path(Path(name).name))
    if not sources:
        remedy = "Check the name" + ("" if recursive else ", or add --recursive for its subfolders")
        raise FileError(", ".join(names), "no images were found in the folder", remedy)
    return list(sources.values()), passed_over


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with blaming(folder, "read"), os.scandir(folder) as entries:
        return sorted(entries, key=lambda entry: entry.name)


def _search(
    folder: Path, place: Path, recursive: bool, left_out: set[Identity | None], passed: PassedOver
) -> Iterator[Source]:
    try:
        entries = _entries(folder)
    except FileError:
        yield Source(folder, place / ".unreadable", found=True)  # It fails alone when it is read.
        return
    for entry in entries:
        path, hidden = folder / entry.name, entry.name.startswith(".")
        if entry.name == records.FOLDER or entry.name.startswith(BOOKKEEPING):
            continue
        if left_out and identity(path) in left_out:
            continue
        if is_folder(path):
            if hidden or entry.is_symlink():
                passed.closed_folders.append(path)
            elif recursive:
                yield from _search(path, place / entry.name, recursive, left_out, passed)
            else:
                passed.subfolders.append(path)
        elif not (is_store(path) or (_may_be_file(entry) and looks_like_image(path))):
            passed.other_files.append(path)
        elif hidden:
            passed.hidden_images.append(path)
        else:
            yield Source(path, place / entry.name, found=True)


def _may_be_file(entry: os.DirEntry[str]) -> bool:
    """A broken link counts, so that it is reported. A pipe does not."""
    if entry.is_symlink() and identity(Path(entry)) is None:
        return True
    return entry.is_file()


class Companions:
    """The value of an option such as --mask: one file for all inputs, or a folder of them."""

    def __init__(self, option: Role, path: Path) -> None:
        self._option, self._path, self._is_folder = option, path, is_folder(path)
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def file_for(self, source: Source) -> Path:
        """In a folder, the file in the same place with the same name, whatever its extension."""
        if not self._is_folder:
            return self._path
        if source.path is None:
            raise UsageError(f"Standard input has no name to match. Give --{self._option} a file.")
        folder, stem = self._path / source.name.parent, split_name(source.name.name)[0]
        matches = self._listing(folder).get(stem, [])
        if self._option is not Role.REFERENCE:  # The folder may be that of the inputs.
            matches = [m for m in matches if real_path(folder / m) != real_path(source.path)]
        if len(matches) > 1:
            matches = self._likeliest(folder, matches, source.name.name) or matches
        if len(matches) == 1:
            return folder / matches[0]
        if matches:
            cause = f"{' and '.join(matches)} in {folder} could each be its {self._option}"
            raise FileError(source.label, cause, "Keep only one of them there")
        cause = f"{folder} has no {self._option} named {stem}"
        raise FileError(source.label, cause, "Add one, with any extension")

    def _likeliest(self, folder: Path, names: list[str], own_name: str) -> list[str]:
        """Without files of another kind, such as a.xcf beside a.png."""
        if suffix := SUFFIXES.get(self._option):
            return [name for name in names if name.lower().endswith(suffix)]
        if own_name in names:
            return [own_name]
        return [name for name in names if looks_like_image(folder / name)]

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            names = defaultdict(list)
            for entry in _entries(folder) if is_folder(folder) else []:
                names[split_name(entry.name)[0]].append(entry.name)
            self._listings[folder] = names
        return self._listings[folder]
