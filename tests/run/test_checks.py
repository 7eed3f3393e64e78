"""Checks take regions as they come: how a frame is cut changes nothing, and none is held whole."""

import tracemalloc
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest

from bksvd_cli.files import conversion, spool
from bksvd_cli.files.blocks import cells_of
from bksvd_cli.files.formats import PNG, TIFF
from bksvd_cli.files.output_spec import output_spec
from bksvd_cli.files.reader import open_image
from bksvd_cli.frames import Box, Restored
from bksvd_cli.model import fidelity
from bksvd_cli.model.residual import ResidualMoments
from bksvd_cli.parallel import threads
from bksvd_cli.reports import Result
from bksvd_cli.run.diagnostics.selection import checks_for
from bksvd_cli.run.diagnostics.steps import Step
from bksvd_cli.run.tasks import Role
from bksvd_cli.settings import InpaintSettings
from tests.files.making import STAMP, noise, tiff

FORMATS = {Role.UNCERTAINTY: TIFF, Role.RESIDUAL: PNG, Role.COMPARE: PNG}


def checked(folder, source, truth, cell, crop=None, ready=lambda: None):
    """The side files and the figures, with the frames' regions interleaved and in reverse."""
    (folder / "truth.tif").write_bytes(truth)
    writes = {role: SimpleNamespace(format=format) for role, format in FORMATS.items()}
    task = SimpleNamespace(reads={Role.REFERENCE: folder / "truth.tif"}, writes=writes)
    delivery, files, result = SimpleNamespace(folder=lambda role: folder), {}, Result()
    with open_image(source) as picture, ExitStack() as resources:
        spec = output_spec(picture, crop=crop)
        picture.begin_reading()
        (measure,), sides = checks_for(InpaintSettings(), task, spec, delivery, 2**30, resources)
        ready()
        for box in reversed(list(cells_of(spec.region(0), cell))):
            for frame in range(picture.series[0].count):
                before = picture.series[0].read(frame, box)
                after = np.sqrt(before.pixels, dtype=np.float32) * 16
                for check in (measure, *sides.values()):
                    check.add(Step(spec, 0, frame, box, before, Restored(after, after / 9)))
        measure.report(result)
        for role, side in sides.items():
            with (folder / role).open("wb") as stream:
                side.writer(STAMP)(stream)
            files[role] = (folder / role).read_bytes
        return files, result.figures


def read_all(files, figures):
    return {role: read() for role, read in files.items()}, figures


@pytest.mark.parametrize(("frames", "orientation"), [(1, 6), (1, 3), (3, 7)])
def test_regions_give_what_whole_frames_do(frames, orientation, tmp_path, monkeypatch):
    pixels, tags = noise(frames, 130, 420, 3), [(274, "H", 1, orientation, False)]
    source = tiff(pixels, photometric="rgb", extratags=tags)
    upright = {3: pixels[:, ::-1, ::-1], 6: np.rot90(pixels, -1, (1, 2))}
    upright[7] = upright[3].swapaxes(1, 2)
    truth, crop = tiff(upright[orientation], photometric="rgb"), Box(5, 9, 120, 410)
    whole = read_all(*checked(tmp_path, source, truth, (500, 500), crop))
    kept = pixels[:, *crop.slices]
    error = np.rint(np.sqrt(kept, dtype=np.float32) * 16).clip(0, 255) - kept
    assert whole[1]["psnr"] == pytest.approx(10 * np.log10(255**2 / np.mean(error**2)))
    monkeypatch.setattr(spool, "HELD_BYTES", 50_000)
    monkeypatch.setattr(conversion, "STRIP_SAMPLES", 5000)
    with threads(3):
        assert read_all(*checked(tmp_path, source, truth, (50, 170), crop)) == whole


def test_no_frame_is_held_as_floats(tmp_path, monkeypatch):
    small = tiff(noise(40, 40, 3))
    checked(tmp_path, small, small, (40, 40))  # Imports do not count.
    monkeypatch.setattr(spool, "HELD_BYTES", 0)
    monkeypatch.setattr(fidelity, "BLOCK_SIDE", 128)
    pixels = noise(600, 6000, 3)
    source = tiff(pixels)
    try:
        checked(tmp_path, source, source, (300, 300), ready=tracemalloc.start)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 0.7 * pixels.astype(np.float32).nbytes


def test_residual_moments_pass_over_what_was_not_seen():
    residual = noise(700, 300, 2, dtype="f4").cumsum(axis=0)
    residual[::7, ::5] = np.nan
    moments = ResidualMoments()
    moments.add(residual)
    exact = residual.astype(np.float64)
    pairs = (exact[1:], exact[:-1]), (exact[:, 1:], exact[:, :-1])
    products = sum(np.nansum(one * other) for one, other in pairs)
    energy = sum(np.nansum(one**2 + other**2) / 2 for one, other in pairs)
    assert moments.rms == pytest.approx(np.sqrt(np.nanmean(exact**2)))
    assert moments.correlation == pytest.approx(products / energy)
