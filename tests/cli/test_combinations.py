"""Options that meet."""

import numpy as np
import pytest
import tifffile

from tests.commands import bksvd, noisy


def test_banding_is_reported_in_plain_numbers_and_only_where_there_is_some(tmp_path):
    offsets = np.random.default_rng(0).normal(0, 400, (96, 1))
    tifffile.imwrite(tmp_path / "in.tif", np.tile(offsets, 96).astype(np.float32))
    said = bksvd("denoise", "in.tif", "--stripes", "both", cwd=tmp_path, status=0).stderr
    assert "0 along rows removed" in said and "no banding along columns" in said


@pytest.mark.parametrize(("axes", "lost"), [("TYX", False), ("EYX", True)])
def test_only_axes_that_a_store_lacks_are_said_to_be_lost(axes, lost, tmp_path):
    pytest.importorskip("zarr")
    frames = np.array([noisy(0), noisy(1)], np.float32)
    tifffile.imwrite(tmp_path / "in.tif", frames, metadata={"axes": axes})
    outcome = bksvd("denoise", "in.tif", "-o", "out.zarr", "--sigma", 0, cwd=tmp_path, status=0)
    assert ("axes" in outcome.stderr) == lost
