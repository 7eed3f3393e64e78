"""Dictionaries to start from. Atoms are rows of unit length."""

from functools import cache
from importlib import resources

import numpy as np

from bksvd_cli.frames import Floats


@cache
def start_dictionary() -> Floats:
    """The package's 256 atoms of 8x8, learned from CC0 photographs by `make dictionary`."""
    with (resources.files("bksvd_cli.model") / "start_dictionary.npz").open("rb") as stream:
        return np.load(stream)["atoms"]
