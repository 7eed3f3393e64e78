"""Other denoisers, as functions of (noisy, sigma) on floats from 0 to 255."""

from functools import partial
from importlib.util import find_spec

import bm3d
import cv2
import numpy as np
from skimage import restoration

from tests.benchmarks.ffdnet import ffdnet

BM3DCPU_BOOST = 1.4  # It denoises best when told of this much more noise than there is.
BM3DCPU_SETTINGS = ((8, 9), (4, 9), (3, 16), (1, 16))  # Block step and search range.


def pypi_bm3d(noisy, sigma):
    return (bm3d.bm3d if noisy.ndim == 2 else bm3d.bm3d_rgb)(noisy, sigma)


def opencv_means(noisy, sigma):
    pixels = np.clip(np.rint(noisy), 0, 255).astype(np.uint8)
    return cv2.fastNlMeansDenoising(pixels, None, sigma if noisy.ndim == 2 else 0.7 * sigma)


def skimage_means(noisy, sigma):
    axis = None if noisy.ndim == 2 else -1
    return restoration.denoise_nl_means(noisy, 5, 6, 0.6 * sigma, sigma=sigma, channel_axis=axis)


def skimage_variation(noisy, sigma):
    axis = None if noisy.ndim == 2 else -1
    return restoration.denoise_tv_chambolle(noisy, 0.8 * sigma, channel_axis=axis)


def bm3dcpu(noisy, sigma, step, reach):
    """VapourSynth's two stages, on opponent planes. It gives a frame one thread."""
    import vapoursynth

    core, colour = vapoursynth.core, noisy.ndim == 3
    basis = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]] if colour else [[1]], np.float32)
    basis /= np.linalg.norm(basis, axis=1, keepdims=True)
    planes = np.einsum("pc,ijc->pij", basis / 255, np.atleast_3d(noisy))

    def fill(n, f):
        frame = f.copy()
        for index, plane in enumerate(planes):
            np.asarray(frame[index])[:] = plane
        return frame

    layout = vapoursynth.YUV444PS if colour else vapoursynth.GRAYS
    blank = core.std.BlankClip(format=layout, width=noisy.shape[1], height=len(noisy), length=1)
    clip = core.std.ModifyFrame(blank, blank, fill)
    options = {
        "sigma": BM3DCPU_BOOST * sigma,
        "block_step": step,
        "bm_range": reach,
        "chroma": colour,
    }
    frame = core.bm3dcpu.BM3D(clip, ref=core.bm3dcpu.BM3D(clip, **options), **options).get_frame(0)
    result = np.stack([frame[index] for index in range(len(planes))])
    return np.einsum("pc,pij->ijc", basis * 255, result).reshape(noisy.shape)


def installed_peers():
    peers = {
        "bm3d": pypi_bm3d,
        "FFDNet": ffdnet,
        "OpenCV non-local means": opencv_means,
        "scikit-image non-local means": skimage_means,
        "scikit-image total variation": skimage_variation,
    }
    for step, reach in BM3DCPU_SETTINGS if find_spec("vapoursynth") else ():
        peers[f"BM3DCPU step {step}"] = partial(bm3dcpu, step=step, reach=reach)
    return peers
