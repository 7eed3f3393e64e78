"""A store is one input and one output, under the same rules as a file."""

import pytest
import zarr

from bksvd_cli.errors import FileError
from bksvd_cli.files.reader import open_image
from bksvd_cli.run.output.stores import AtomicStore, Ledger
from tests.commands import bksvd, hooked, noisy, rms, scene, tree
from tests.files.making import ome_zarr

QUICKLY = "--sigma", 12, "--quality", "fast"
SHAPE = 24, 4200  # Three blocks.
# Logs each block that is entered as done, and dies before the third if the log is new.
DYING = """
def hook(event, args):
    if event == "open" and called_by("enter") and str(args[0]) != "log":
        with open("log", "a+") as log:
            log.seek(0)
            if len(log.readlines()) == 2 and not os.path.exists("died"):
                os.mkdir("died")
                os._exit(9)
            log.write(os.path.basename(args[0]) + "\\n")
"""


def noisy_store(path, shape=SHAPE):
    return ome_zarr(path, noisy(shape=shape)[None, None].astype("f4"), chunks=(1, 1, 24, 512))


def test_a_killed_run_goes_on_and_leaves_nothing_that_looks_finished(tmp_path):
    noisy_store(tmp_path / "in.zarr")
    words, env = ("denoise", "in.zarr/", *QUICKLY), hooked(tmp_path, DYING)
    bksvd(*words, cwd=tmp_path, env=env, status=9)
    (unfinished,) = tmp_path.glob(".bksvd-*.unfinished")
    assert not (tmp_path / "in.denoised.zarr").exists() and not zarr.open(unfinished).attrs
    with pytest.raises(FileError, match="unfinished"), open_image(unfinished):
        pass

    bksvd(*words, cwd=tmp_path, env=env, status=0)
    assert (tmp_path / "log").read_text().split() == ["0-0-0", "0-0-2048", "0-0-4096"]
    assert not list(tmp_path.glob(".bksvd-*"))
    assert rms(zarr.open(tmp_path / "in.denoised.zarr")["0"][0, 0], scene(*SHAPE)) < 5


def test_a_store_is_skipped_when_done_and_protected_when_edited(tmp_path):
    noisy_store(tmp_path / "in" / "a.ome.zarr", (24, 40))
    words = "denoise", "in", "-r", "-o", "out", *QUICKLY, "--json"
    for expected in ("done", "skipped"):
        (report,) = bksvd(*words, cwd=tmp_path, status=0).reports
        assert (report["output"], report["status"]) == ("out/a.ome.zarr", expected)
    zarr.open(tmp_path / "out" / "a.ome.zarr")["0"][0, 0, 0, 0] = -1
    edited = tree(tmp_path / "out")
    assert "edited" in bksvd(*words, cwd=tmp_path, status=1).errors[0]
    assert tree(tmp_path / "out") == edited


def test_a_store_is_restored_in_place_once_and_never_into_itself(tmp_path):
    before = tree(noisy_store(tmp_path / "a.zarr", (24, 40)))
    assert "inside" in bksvd("denoise", "a.zarr", "-o", "a.zarr/0", cwd=tmp_path, status=2).stderr
    words = "denoise", "a.zarr", "-o", "a.zarr", "--overwrite", *QUICKLY, "--json"
    statuses = [bksvd(*words, cwd=tmp_path, status=0).reports[0]["status"] for _ in range(2)]
    assert statuses == ["done", "skipped"] and tree(tmp_path / "a.zarr") != before


def test_blocks_of_another_origin_are_never_taken_over(tmp_path):
    for origin, resumed in (("sigma 5", False), ("sigma 5", True), ("sigma 9", False)):
        with AtomicStore(tmp_path / "a.zarr", origin) as store:
            assert store.resumes("uint8") == resumed
            assert bool(Ledger(store.path).counts("0-0-0")) == resumed
            store.begun()
            Ledger(store.path).enter("0-0-0", [1])
            with pytest.raises(FileError, match="another run"):
                AtomicStore(tmp_path / "a.zarr", origin)
    assert len(list(tmp_path.glob("*.unfinished"))) == 1
