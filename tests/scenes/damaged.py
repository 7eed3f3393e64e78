"""Small pictures and masks with known properties."""

import numpy as np
from PIL import Image, ImageDraw
from skimage import data


def photograph(side=96):
    return data.camera()[120 : 120 + side, 200 : 200 + side]


def colour_photograph(side=96):
    return data.astronaut()[80 : 80 + side, 170 : 170 + side]


def scattered(shape, share, seed=0):
    return np.random.default_rng(seed).random(shape[:2]) < share


def scratches(shape, width=3):
    height, length = shape[:2]
    sheet = Image.new("L", (length, height))
    for ends in ((0, 5, length, height // 2), (length // 3, height, length - 9, 0)):
        ImageDraw.Draw(sheet).line(ends, 1, width)
    return np.array(sheet) > 0


def hole(shape, top, left, side):
    mask = np.zeros(shape[:2], bool)
    mask[top : top + side, left : left + side] = True
    return mask


def noise(shape, sigma, seed=1):
    return np.random.default_rng(seed).normal(0, sigma, shape)


def rms(values):
    return float(np.sqrt(np.mean(np.square(values, dtype=float))))
