"""`bksvd inpaint`: masks by name, lossless output, and what is reported."""

import os
from itertools import chain

import numpy as np
import pytest
import tifffile

from tests.commands import bksvd, load, noisy, rms, save, scene, tree


def scratch(column):
    mask = np.zeros(scene().shape, bool)
    mask[:, column : column + 2] = True
    return mask


def by_name(outcome):
    return {report["input"].removeprefix("in/"): report for report in outcome.reports}


def test_a_folder_of_masks_is_matched_by_name(tmp_path):
    columns = {"a.png": 4, "sub/a.png": 45, "b.jpg": 50}
    for name, column in columns.items():
        save(tmp_path / "in" / name, np.where(scratch(column), 255, scene()), quality=98)
        save((tmp_path / "in" / "masks" / name).with_suffix(".tif"), scratch(column) * 255)
    for name in ("empty", "inverted", "none", "small", "twice"):
        save(tmp_path / "in" / f"{name}.png", scene())
    save(tmp_path / "in/masks/empty.png", scratch(0) * 0)
    save(tmp_path / "in/masks/inverted.png", ~scratch(9) * 255)
    save(tmp_path / "in/masks/small.png", scratch(9)[:20] * 255)
    save(tmp_path / "in/masks/twice.bmp", scratch(9) * 255)
    save(tmp_path / "in/masks/twice.tif", scratch(19) * 255)
    arguments = "inpaint", "in", "-r", "--mask", "in/masks", "-o", "out", "--json"

    outcome = bksvd(*arguments, cwd=tmp_path, status=1)
    reports = by_name(outcome)
    assert sorted(tree(tmp_path / "out")) == ["a.png", "b.png", "empty.png", "sub/a.png"]
    for name, column in columns.items():
        before, after = load(tmp_path / "in" / name), load(tmp_path / reports[name]["output"])
        np.testing.assert_array_equal(after[~scratch(column)], before[~scratch(column)])
        assert rms(after, scene()) < 2
        assert reports[name]["filled_share"] == pytest.approx(2 / 56)
    assert "filled 3.57%" in outcome.stderr
    [notice] = reports["empty.png"]["warnings"]
    assert "empty" in notice
    assert "--fill" in reports["inverted.png"]["error"]
    assert "has no mask named none" in reports["none.png"]["error"]
    assert "56x20" in reports["small.png"]["error"] and "56x48" in reports["small.png"]["error"]
    assert "twice.bmp and twice.tif" in reports["twice.png"]["error"]

    save(tmp_path / "in/masks/a.tif", (scratch(4) | scratch(30)) * 255)
    again = by_name(bksvd(*arguments, cwd=tmp_path))
    assert [again[name]["status"] for name in columns] == ["done", "skipped", "skipped"]


def test_either_way_round_gives_the_same_bytes_and_a_piped_jpeg_becomes_png(tmp_path):
    source = save(tmp_path / "a.jpg", noisy()).read_bytes()
    save(tmp_path / "white.png", scratch(20) * 255)
    save(tmp_path / "black.png", ~scratch(20) * 255)
    bksvd("inpaint", "a.jpg", "--mask", "white.png", cwd=tmp_path, status=0)
    piped = bksvd("inpaint", "--mask", "black.png", "--fill", "black", stdin=source, cwd=tmp_path)
    assert piped.data == (tmp_path / "a.inpainted.png").read_bytes()


def test_pages_of_another_size_are_copied_with_a_warning(tmp_path):
    pages = [np.where(scratch(45), 255, scene()).astype(np.uint8), scene(20, 30).astype(np.uint8)]
    for page in pages:
        tifffile.imwrite(tmp_path / "a.tif", page, append=True, metadata=None)
    save(tmp_path / "mask.png", scratch(45) * 255)
    outcome = bksvd("inpaint", "a.tif", "--mask", "mask.png", "-q", cwd=tmp_path, status=0)
    assert "1 page(s) of another size" in outcome.stderr
    first, second = (tifffile.imread(tmp_path / "a.inpainted.tif", key=key) for key in (0, 1))
    assert rms(first, scene()) < 2 and np.array_equal(second, pages[1])


def test_without_a_mask_nan_is_filled_and_the_rest_can_be_denoised(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.where(scratch(45), np.nan, noisy()).astype(np.float32))
    checks = "--uncertainty", "u.tif", "--residual", "r.tif", "--compare", "c.png"
    outcome = bksvd("inpaint", "a.tif", "--denoise", "--json", *checks, cwd=tmp_path, status=0)
    assert rms(tifffile.imread(tmp_path / "a.inpainted.tif"), scene()) < 5
    assert outcome.reports[0]["sigma"] == pytest.approx(12, rel=0.2)
    assert (tifffile.imread(tmp_path / "u.tif") > 0).all()
    np.testing.assert_array_equal(np.isnan(tifffile.imread(tmp_path / "r.tif")), scratch(45))


def test_a_folder_with_nothing_to_fill_is_wrong_usage(tmp_path):
    save(tmp_path / "in/a.png", scene())
    tifffile.imwrite(tmp_path / "in/b.tif", scene())
    [error] = bksvd("inpaint", "in", "-o", "out", cwd=tmp_path, status=2).errors
    assert "--mask" in error and not (tmp_path / "out").exists()

    tifffile.imwrite(tmp_path / "in/b.tif", np.where(scratch(45), np.nan, scene()))
    bksvd("inpaint", "in", "-o", "out", "--shard", "0/2", cwd=tmp_path, status=0)
    for _ in range(2):  # The second finds no NaN, since its work is finished.
        bksvd("inpaint", "in", "-o", "in", "--overwrite", cwd=tmp_path, status=0)


def test_piped_companions_serve_every_input(tmp_path):
    for name in "ab":
        save(tmp_path / f"in/{name}.png", np.where(scratch(45), 255, scene()))
    save(tmp_path / "in/small.png", scene(20, 20))
    save(tmp_path / "m.png", scratch(45) * 255)
    bksvd("train", "in/a.png", "-o", "d.npz", "--atoms", 8, "--iterations", 1, cwd=tmp_path)
    files = {"--mask": "m.png", "--dictionary": "d.npz"}
    bksvd("inpaint", "in", "-o", "files", *chain(*files.items()), cwd=tmp_path, status=1)

    pipes = {}
    for option, name in files.items():
        pipes[option], end = os.pipe()
        os.write(end, (tmp_path / name).read_bytes())
        os.close(end)
    piped = [f"{option}=/dev/fd/{pipe}" for option, pipe in pipes.items()]
    (temporary := tmp_path / "tmp").mkdir()
    options = {"cwd": tmp_path, "pass_fds": [*pipes.values()], "env": {"TMPDIR": temporary}}
    [error] = bksvd("inpaint", "in", "-o", "pipes", *piped, **options).errors
    assert error.startswith(f"error: /dev/fd/{pipes['--mask']}: the mask is 56x48")
    assert len(tree(tmp_path / "pipes")) == 2 and not list(temporary.iterdir())
    assert tree(tmp_path / "pipes") == tree(tmp_path / "files")
    for pipe in pipes.values():
        os.close(pipe)


def test_a_crop_that_misses_the_damage_is_not_called_an_empty_mask(tmp_path):
    save(tmp_path / "a.png", scene())
    save(tmp_path / "m.png", scratch(40) * 255)
    outcome = bksvd("inpaint", "a.png", "--mask", "m.png", "--crop", "0,0,20,20", cwd=tmp_path)
    assert outcome.status == 0 and "empty inside --crop" in outcome.stderr


def test_denoising_takes_a_noise_model(tmp_path):
    save(tmp_path / "a.png", noisy(sigma=12))
    save(tmp_path / "other.png", noisy(sigma=6))
    save(tmp_path / "m.png", scratch(40) * 255)
    [model] = bksvd("estimate-noise", "other.png", "-o", "n.json", "--json", cwd=tmp_path).reports
    arguments = "a.png", "--mask", "m.png", "--denoise", "--noise-model", "n.json", "--json"
    [report] = bksvd("inpaint", *arguments, cwd=tmp_path, status=0).reports
    assert report["sigma"] == pytest.approx(model["sigma"]) and model["sigma"] < 8
