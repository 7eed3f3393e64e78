"""Dictionaries as `.npz` without pickles: `atoms`, `version`, and `learned`, a line of JSON."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZipFile

import numpy as np

from bksvd_cli.atoms import as_atoms
from bksvd_cli.errors import FileError, blaming
from bksvd_cli.frames import Floats, Samples

VERSION = 1
MOST_BYTES = 16 << 20  # Of one array, unpacked: twice the largest dictionary in float64.
ZIP_MAGIC = b"PK"
REMAKE = "Make one with bksvd train"


def write_dictionary(stream: BinaryIO, atoms: Floats, learned: Mapping[str, Any]) -> None:
    """`learned` says how; it is there to be read by people, and is not read back."""
    atoms = np.asarray(atoms, np.float32)
    np.savez(stream, atoms=atoms, version=VERSION, learned=json.dumps(learned), allow_pickle=False)


def is_dictionary(path: Path) -> bool:
    """Whether `bksvd train`, of any version, wrote the file."""
    try:
        _read_arrays(path, "version", "learned", "atoms")
    except FileError:
        return False
    return True


def read_dictionary(path: Path) -> Floats:
    """The atoms (K, P * P), of unit length."""
    (version,) = _read_arrays(path, "version")
    if version.dtype.kind not in "iu" or version.size != 1 or version.item() < 1:
        raise FileError(path, "the dictionary is damaged: it has no valid version", REMAKE)
    if version.item() > VERSION:
        cause = (
            f"this dictionary has version {version.item()}, and this bksvd reads up to {VERSION}"
        )
        raise FileError(path, cause, "Upgrade bksvd, or train the dictionary again")
    try:
        return as_atoms(*_read_arrays(path, "atoms"))
    except ValueError as error:
        raise FileError(path, f"the dictionary cannot be used: {error}", REMAKE) from None


def _read_arrays(path: Path, *names: str) -> list[Samples]:
    with blaming(path, "read"), path.open("rb") as stream:
        if stream.read(len(ZIP_MAGIC)) != ZIP_MAGIC:
            raise FileError(path, "it is not a dictionary, which is an .npz file", REMAKE)
        return _unpack(path, stream, names)


def _unpack(path: Path, stream: BinaryIO, names: tuple[str, ...]) -> list[Samples]:
    try:
        with ZipFile(stream) as archive:
            sizes = {member.filename: member.file_size for member in archive.infolist()}
            for name in names:
                if f"{name}.npy" not in sizes:
                    raise FileError(
                        path, f"it is not a bksvd dictionary: it has no '{name}'", REMAKE
                    )
                if sizes[f"{name}.npy"] > MOST_BYTES:
                    cause = (
                        f"its '{name}' takes over {MOST_BYTES >> 20} MB, more than any dictionary"
                    )
                    raise FileError(path, cause, REMAKE)
            members = (archive.open(f"{name}.npy") for name in names)
            return [np.lib.format.read_array(member, allow_pickle=False) for member in members]
    except FileError:
        raise
    except Exception as error:  # zipfile, zlib and numpy's header parser each raise their own.
        cause = "holds pickled objects" if "pickle" in str(error) else "is damaged or cut short"
        raise FileError(path, f"the dictionary {cause}", REMAKE) from None
