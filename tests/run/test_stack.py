"""--stack: files that are the frames of one series."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal

from bksvd_cli import denoise
from bksvd_cli.run.plan.planner import Shard
from bksvd_cli.run.plan.stacks import as_stack, mixed_channels, part_around
from bksvd_cli.run.tasks import Role, Source, Task
from tests.commands import bksvd, hooked, noisy, save
from tests.files.making import ome_zarr
from tests.scenes.noisy import GREY, rms, white

SCENE = GREY[60:108, 60:108]
MOVIE = np.float32(white(np.array([SCENE] * 3), 20))


@pytest.fixture
def frames(tmp_path):
    return [save(tmp_path / f"in/t{number}.png", noisy(number)) for number in range(3)]


def stores_of(movie, folder):
    for number, frame in enumerate(movie):
        ome_zarr(folder / f"t{number}.zarr", frame[None, None], chunks=(1, 1, 24, 24))


def movie_in(folder):
    return np.array([zarr.open(store)["0"][0, 0] for store in sorted(folder.glob("t*.zarr"))])


def test_parts_overlap_and_shards_share_them_out(tmp_path):
    paths = [tmp_path / f"t{number}.tif" for number in range(70)]
    for path in paths:
        path.touch()
    tasks = [Task(Source(path, Path()), {Role.INPUT: path}) for path in sorted(paths)]
    whole = as_stack(tasks, 4, None)
    part, own = part_around(whole[33])
    assert ([task.source.path for task in part], own) == (paths[28:68], 5)
    assert as_stack(tasks, 4, Shard(1, 2)) == whole[32:64]


def test_files_are_restored_as_the_stack_that_they_make(tmp_path):
    def run(*more, status):
        words = "denoise", "in", "-o", "out", "--stack", "--json", *more
        return [report["status"] for report in bksvd(*words, cwd=tmp_path, status=status).reports]

    (tmp_path / "in").mkdir()
    movie, names = np.float32(white(np.array([SCENE] * 5), 20)), [f"t{t}.tif" for t in range(8, 13)]
    for name, frame in zip(names, movie, strict=True):
        tifffile.imwrite(tmp_path / "in" / name, frame)
    (tmp_path / "in/t20.tif").write_bytes(b"II*\0broken")
    assert run("--residual", "removed", status=1) == ["done"] * 5 + ["failed"]
    results = np.array([tifffile.imread(tmp_path / "out" / name) for name in names])
    assert_array_equal(results, denoise(movie, axes="TYX"))
    assert rms(results[0] - SCENE) < 0.85 * rms(denoise(movie[0]) - SCENE)

    (tmp_path / "out/t10.tif").unlink()
    assert run("-j", 1, status=1)[:5] == ["skipped"] * 4 + ["done"]
    assert_array_equal(tifffile.imread(tmp_path / "out/t10.tif"), results[2])
    tifffile.imwrite(tmp_path / "in/t20.tif", movie[0, :40])
    assert run(status=0) == ["done"] * 6  # A file that they might have used has changed.

    refused = bksvd("denoise", "in", "-o", "in", "--overwrite", "--stack", cwd=tmp_path, status=2)
    assert "neighbours still need" in refused.stderr


def test_a_frame_without_its_noise_map_fails_alone(tmp_path):
    (tmp_path / "maps").mkdir()
    for number in range(3):
        save(tmp_path / f"in/t{number}.png", noisy(number))
        if number != 1:
            tifffile.imwrite(tmp_path / f"maps/t{number}.tif", np.full((48, 56), 12, np.float32))
    words = "denoise", "in", "-o", "out", "--stack", "--noise-map", "maps", "--json"
    reports = bksvd(*words, cwd=tmp_path, status=1).reports
    assert {report["input"][-6:]: report["status"] for report in reports} == {
        "t0.png": "done",
        "t1.png": "failed",
        "t2.png": "done",
    }


def test_a_frame_whose_name_cannot_be_looked_up_fails_alone(tmp_path, frames):
    words = "denoise", *frames, "z" * 300, "-o", "out", "--stack", "--json"
    reports = bksvd(*words, cwd=tmp_path, status=1).reports
    assert [report["status"] for report in reports] == ["done"] * 3 + ["failed"]


def test_stores_are_frames_too(tmp_path):
    stores_of(MOVIE, tmp_path / "in")
    bksvd("denoise", "in", "-o", "out", "--stack", cwd=tmp_path, status=0)
    assert_array_equal(movie_in(tmp_path / "out"), denoise(MOVIE, axes="TYX"))


def test_a_part_is_restored_once_though_each_frame_has_its_own_reference(tmp_path, frames):
    for number in range(3):
        save(tmp_path / f"clean/t{number}.png", noisy(sigma=0))
    counting = (
        "from bksvd_cli.restore.restorer import Restorer\n"
        "fit, Restorer.fit = Restorer.fit, lambda *a, **k: print('fit') or fit(*a, **k)\n"
        "def hook(*_): pass"
    )
    words = "denoise", "in", "-o", "out", "--stack", "--reference", "clean"
    assert bksvd(*words, cwd=tmp_path, env=hooked(tmp_path, counting), status=0).stdout == "fit\n"


def test_a_noise_model_for_each_frame_is_refused(tmp_path, frames):
    bksvd("estimate-noise", "in", "-o", "models", cwd=tmp_path, status=0)
    words = "denoise", "in", "-o", "out", "--stack", "--noise-model", "models"
    assert "share one --noise-model" in bksvd(*words, cwd=tmp_path, status=2).stderr


def test_planes_of_several_channels_get_a_warning(tmp_path):
    for seed, name in enumerate(("t1_ch0", "t1_ch1", "t2_ch0", "t2_ch1")):
        save(tmp_path / f"in/{name}.png", noisy(seed))
    outcome = bksvd("denoise", "in", "-o", "out", "--stack", cwd=tmp_path, status=0)
    assert outcome.stderr.count("several channels (ch0, ch1)") == 1


@pytest.mark.parametrize("names", ["t1_ch0 t2_ch0", "c1 c2 c3", "disc1_t1 disc1_t2 disc2_t1"])
def test_planes_of_one_channel_get_none(names):
    assert not mixed_channels([Task(Source(Path(name), Path(name))) for name in names.split()])
