"""Dictionary files and their atlas."""

import io
import json
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bksvd_cli.errors import FileError
from bksvd_cli.files.dictionaries import is_dictionary, read_dictionary, write_dictionary
from bksvd_cli.files.figures.atlas import BACKGROUND, GAP, draw_atlas
from bksvd_cli.model.sparse import dictionary

ATOMS = dictionary.overcomplete_dct(10, 3)


def written():
    stream = io.BytesIO()
    write_dictionary(stream, ATOMS, {"method": "greedy"})
    return stream.getvalue()


def test_a_dictionary_comes_back_and_numpy_reads_it(tmp_path):
    path = tmp_path / "atoms"
    path.write_bytes(written())
    assert is_dictionary(path)
    assert_array_equal(read_dictionary(path), ATOMS)
    with np.load(path) as arrays:
        assert arrays["atoms"].dtype == np.float32
        assert arrays["version"] == 1
        assert json.loads(arrays["learned"].item()) == {"method": "greedy"}


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"atoms": np.eye(3), "version": 2}, "has version 2.*Upgrade"),
        ({"atoms": ATOMS, "version": "one"}, "no valid version"),
        ({"atoms": ATOMS}, "not a bksvd dictionary"),
        ({"version": 1}, "has no 'atoms'"),
        ({"atoms": np.array([{}]), "version": 1}, "pickled"),
        ({"atoms": ATOMS[:, :8], "version": 1}, "square patch"),
        ({"atoms": ATOMS * np.nan, "version": 1}, "NaN"),
        ({"atoms": np.zeros(17 << 20, np.uint8), "version": 1}, "more than any dictionary"),
    ],
)
def test_another_npz_is_refused_and_not_taken_for_ours(tmp_path, arrays, cause):
    path = tmp_path / "other.npz"
    np.savez_compressed(path, **arrays)
    assert not is_dictionary(path)
    with pytest.raises(FileError, match=cause):
        read_dictionary(path)


def test_what_is_no_npz_is_refused(tmp_path):
    (tmp_path / "empty").touch()
    np.save(tmp_path / "plain.npy", ATOMS)
    with zipfile.ZipFile(tmp_path / "text.zip", "w") as archive:
        archive.writestr("version.npy", "1")
    causes = {"empty": "not a dict", "plain.npy": "not a dict", "text.zip": "damaged"}
    for name, cause in (causes | {"missing": "cannot be read", ".": "cannot be read"}).items():
        with pytest.raises(FileError, match=cause):
            read_dictionary(tmp_path / name)


@pytest.mark.parametrize("seed", range(4))
def test_damage_is_refused_or_harmless(tmp_path, seed):
    random, path, whole = np.random.default_rng(seed), tmp_path / "atoms.npz", written()
    for at in random.integers(len(whole), size=30):
        path.write_bytes(whole[:at])
        with pytest.raises(FileError):
            read_dictionary(path)
        path.write_bytes(whole[:at] + random.bytes(1) + whole[at + 1 :])
        try:
            atoms = read_dictionary(path)
        except FileError:
            continue
        assert_array_equal(atoms, ATOMS)


def test_the_start_dictionary_is_a_dictionary_file():
    path = dictionary.resources.files("bksvd_cli.model.sparse") / "start_dictionary.npz"
    assert is_dictionary(path)
    assert_array_equal(read_dictionary(path), dictionary.start_dictionary())


def test_the_atlas_has_the_atoms_in_reading_order():
    atoms = np.array([[1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 1, 0]], np.float32)
    atlas = draw_atlas(atoms)
    assert atlas.shape == (102, 102)
    centres = GAP + np.array([12, 36, 62, 86])
    expected = [[255, 128, 128, 0], [128] * 4, [128, 128], [255, 128]]
    for row, values in zip(atlas[np.ix_(centres, centres)], expected, strict=True):
        assert row.tolist() == values + [BACKGROUND] * (4 - len(values))
