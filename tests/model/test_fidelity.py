"""PSNR and SSIM, against scikit-image's."""

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from bksvd_cli.model import fidelity


@pytest.mark.parametrize("side", [1, 5, 100])
def test_fidelity_in_blocks_is_scikit_images(side, monkeypatch):
    monkeypatch.setattr(fidelity, "BLOCK_SIDE", side)
    truth, noise = np.random.default_rng(0).random((2, 23, 19, 3))
    result = truth + noise / 4
    measured = fidelity.Fidelity(peak=1)
    measured.add(result, truth)
    assert measured.psnr == pytest.approx(peak_signal_noise_ratio(truth, result, data_range=1))
    assert measured.ssim == pytest.approx(
        structural_similarity(truth, result, data_range=1, channel_axis=2)
    )
