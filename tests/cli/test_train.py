"""`bksvd train`, and the reuse of its dictionary."""

import numpy as np

from tests.commands import bksvd, load, noisy, rms, save, scene

SMALL = ("--atoms", 24, "--patch-size", 6, "--iterations", 3, "--json")


def test_a_dictionary_is_learned_past_a_bad_file_and_reused(tmp_path):
    for seed in range(2):
        save(tmp_path / "in" / f"{seed}.png", noisy(seed))
    (tmp_path / "in" / "bad.png").write_text("not a picture")
    outcome = bksvd("train", "in", "-o", "d.npz", "--atlas", "in/atlas.png", *SMALL, cwd=tmp_path)
    [report], [error] = outcome.reports, outcome.errors
    assert outcome.status == 1 and error.startswith("error: in/bad.png: ")
    assert (report["input"], report["output"], report["status"]) == ("in", "d.npz", "done")
    assert report["files"] == 2 and "mutual coherence" in outcome.stderr
    first = np.load(tmp_path / "d.npz")["atoms"]
    assert first.shape == (24, 36) and load(tmp_path / "in" / "atlas.png").std() > 0

    reuse = "denoise", "in/0.png", "-o", "out/", "--dictionary", "d.npz", "--json"
    bksvd(*reuse, cwd=tmp_path, status=0)
    assert rms(load(tmp_path / "out" / "0.png"), scene()) < 6

    # Our own dictionary and atlas are replaced, and what was made from the old one is redone.
    (tmp_path / "in" / "bad.png").unlink()
    save(tmp_path / "mask.png", (scene() == 50) * 255)
    again = "in", "-o", "d.npz", "--atlas", "in/atlas.png", "--mask", "mask.png"
    assert bksvd("train", *again, *SMALL, cwd=tmp_path, status=0).reports[0]["files"] == 2
    assert not np.array_equal(np.load(tmp_path / "d.npz")["atoms"], first)
    assert bksvd(*reuse, cwd=tmp_path).reports[0]["status"] == "done"


def test_an_image_is_not_replaced_by_a_dictionary_nor_used_as_one(tmp_path):
    original = save(tmp_path / "a.png", noisy()).read_bytes()
    save(tmp_path / "b.png", noisy(1))
    (tmp_path / "a.npz").write_bytes(original)
    outcome = bksvd("train", "-o", "a.npz", "b.png", "--method", "variational", cwd=tmp_path)
    assert outcome.status == 1 and (tmp_path / "a.npz").read_bytes() == original
    assert "slow" in outcome.stderr.splitlines()[0]

    arguments = "a.png", "b.png", "-o", "out", "--dictionary", "a.png", "--json"
    outcome = bksvd("denoise", *arguments, cwd=tmp_path, status=1)
    assert len(outcome.errors) == 1 and len(outcome.reports) == 2
    assert not (tmp_path / "out").exists()
