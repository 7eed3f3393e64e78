import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage import data

from bksvd_cli import inpaint
from bksvd_cli.frames import Box, Frame, Series
from bksvd_cli.reports import no_progress
from bksvd_cli.restore.inpaint import coverage
from bksvd_cli.restore.inpaint.damage import Damage
from bksvd_cli.restore.inpaint.inpainter import Inpainter
from bksvd_cli.settings import InpaintSettings, Quality
from tests.scenes.damaged import hole, noise, rms, scattered, scratches


def tiles_for(mask):
    return Damage.of(Frame(np.zeros((*mask.shape, 1), np.uint8)), mask, 0).tiles


def area(box):
    return (box.bottom - box.top) * (box.right - box.left)


@pytest.mark.parametrize("seed", range(12))
def test_tiles_hold_each_wanted_pixel_once_and_something_to_fill_from(seed):
    random = np.random.default_rng(seed)
    shape = tuple(random.integers(300, 1500, 2))
    mask = scattered(shape, random.choice([0, 1e-4, 0.9]), seed)
    for _ in range(4):
        mask |= hole(shape, *random.integers(shape), random.integers(min(shape) - 50))
    counts = np.zeros(shape, int)
    for inner, outer in tiles_for(mask):
        counts[inner.slices] += 1
        assert not mask[outer.slices].all()
    assert counts.max() == 1
    assert counts[mask].all()


def test_work_follows_a_scratch():
    mask = scratches((4000, 6000), 8)
    assert sum(area(outer) for _, outer in tiles_for(mask)) < 0.12 * mask.size


def test_a_hole_is_not_cut():
    assert len(tiles_for(hole((2000, 2000), 600, 700, 500))) == 1


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(coverage, "TILE_CELLS", 12)
    monkeypatch.setattr(coverage, "UNSPLIT_CELLS", 6)


def test_tiles_cost_no_quality(request):
    image, mask = data.camera()[100:292, 150:342], scattered((192, 192), 0.5)
    whole = inpaint(image, mask, quality="fast")
    request.getfixturevalue("small_tiles")
    assert len(tiles_for(mask)) == 4
    assert rms(inpaint(image, mask, quality="fast") - image) < 1.02 * rms(whole - image)


@pytest.mark.usefixtures("small_tiles")
def test_a_region_and_any_number_of_jobs_give_the_same_values():
    image = data.camera()[:250, 100:400] + noise((250, 300), 10)
    mask = scratches(image.shape, 12)
    frame, region = Frame(image[..., None]), Box(50, 90, 130, 200)
    inpainter = Inpainter.fit(Series.of([frame]), [mask], InpaintSettings(quality=Quality.FAST))
    whole = next(inpainter.regions(inpainter.seen.box, True, no_progress)).restored
    part = next(inpainter.regions(region, True, no_progress)).restored
    assert (whole.filled, part.filled) == (mask.sum(), mask[region.slices].sum())
    assert_array_equal(part.pixels, whole.pixels[region.slices])
    assert_array_equal(part.std, whole.std[region.slices])
    assert_array_equal(*(inpaint(image, mask, quality="fast", jobs=jobs) for jobs in (1, 3)))


@pytest.mark.parametrize("denoising", [False, True])
def test_progress_rises_to_one(denoising):
    image, shares = data.camera()[:150, :150] + noise((150, 150), 10), []
    mask = scattered(image.shape, 0.5) | hole(image.shape, 40, 40, 30)
    inpaint(image, mask, denoise=denoising, progress=lambda _, done: shares.append(done))
    assert np.diff(shares).min() > -1e-9
    assert shares[-1] == pytest.approx(1)


def test_guesses_are_counted_in_the_region_alone():
    mask = hole((200, 200), 60, 60, 40)
    damage = Damage.of(Frame(np.zeros((200, 200, 1))), mask, 0)
    boxes = Box(0, 0, 80, 200), Box(80, 0, 200, 200), Box(0, 0, 200, 50)
    assert [damage.guessed(damage.tiles, box) for box in boxes] == [128, 128, 0]
