"""Files that a released version wrote, in the folder of its number. They are never made anew."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from astropy.io import fits

from tests.commands import bksvd, hooked, load, rms, scene, tree

CLEAN = scene(96, 96)
TRUTHS = {
    "in/white.png": CLEAN,
    "in/photons.tif": 100 + CLEAN,
    "in/grain.png": CLEAN[..., None],
    "mosaic/cells.fits": CLEAN * np.tile([[0.5, 1], [1, 0.7]], (48, 48)),
}


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("0.1.0"), tmp_path / "stored")


def pixels(path):
    return fits.getdata(path) if path.suffix == ".fits" else load(path)


@pytest.mark.parametrize("name", TRUTHS)
def test_a_noise_model_denoises_its_picture(stored, name):
    source = stored / name
    model = next(stored.glob(f"*/{source.stem}.json"))
    found = [series["found"]["sigma"] for series in json.loads(model.read_text())["series"]]
    words = "denoise", source, "--noise-model", model, "-o", "a.tif", "--json"
    (report,) = bksvd(*words, cwd=stored, status=0).reports
    assert report["sigma"] == pytest.approx(rms(found), rel=1e-3)
    result = tifffile.imread(stored / "a.tif")[:: -1 if source.suffix == ".fits" else 1]
    assert rms(result, TRUTHS[name]) < 0.45 * rms(pixels(source), TRUTHS[name])


def test_a_dictionary_opens_whole_and_denoises(stored):
    words = "in/white.png", "--dictionary", "atoms.npz"
    bksvd("train", *words, "--iterations", 0, "-o", "again.npz", cwd=stored, status=0)
    before, after = (np.load(stored / name)["atoms"] for name in ("atoms.npz", "again.npz"))
    assert np.array_equal(before, after)
    bksvd("denoise", *words, "-o", "a.png", cwd=stored, status=0)
    assert rms(load(stored / "a.png"), CLEAN) < 4


def test_batch_records_tell_an_edited_output_from_the_others(stored):
    with (stored / "out/white.png").open("ab") as edited:
        edited.write(b"edited")
    before = tree(stored / "out")
    outcome = bksvd("denoise", "in", "-o", "out", "--strength", 0.5, cwd=stored, status=1)
    (error,) = outcome.errors
    assert "white.png" in error and "edited" in error
    kept = {name for name, content in tree(stored / "out").items() if content == before[name]}
    assert kept == {"white.png"}


# runs/ holds what these wrote:
#     denoise tree -r -o out --compare compared
#     denoise in_place -r -o in_place --overwrite
#     denoise alone/a.png -o alone/a.png --overwrite
LATER = "import bksvd_cli\nbksvd_cli.__version__ = '9.0'\ndef hook(*_): pass"


@pytest.mark.parametrize(
    "line",
    ["in_place -r -o in_place", "in_place/sub -o in_place/sub", "alone/a.png -o alone/a.png"],
)
def test_a_later_version_leaves_alone_what_was_restored_in_place(stored, tmp_path, line):
    before, arguments = tree(stored), ("denoise", *line.split(), "--overwrite", "--json")
    outcome = bksvd(*arguments, cwd=stored / "runs", env=hooked(tmp_path, LATER), status=0)
    assert outcome.reports[0]["status"] == "skipped" and tree(stored) == before


def test_records_at_the_top_of_a_tree_speak_for_subfolders_and_side_outputs(stored, tmp_path):
    def run(source, status):
        arguments = "denoise", source, "-o", "out/sub", "--compare", "compared/sub"
        return bksvd(*arguments, cwd=stored / "runs", env=hooked(tmp_path, LATER), status=status)

    assert "was made from other content" in run("alone", status=1).stderr
    before = tree(stored)
    run("tree/sub", status=0)
    changed = {name for name, content in tree(stored).items() if content != before[name]}
    assert changed == {"runs/out/sub/a.png", "runs/compared/sub/a.png"}
