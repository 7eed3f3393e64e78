"""Which unit of a FITS file states a picture's errors, and in what form."""

import re
from collections.abc import Sequence

import numpy as np
from astropy.io.fits import Header

from bksvd_cli.frames import Floats, Samples

# The power that makes a standard deviation of each form, the most direct first. A name must end
# in the word: VAR_POISSON is only a part of the variance.
POWERS = {
    r"ERR(?:ORS?|S)?|UNC(?:ERT\w*)?|SIG(?:MA)?|STD(?:DEV)?|RMS|NOISE": 1.0,
    r"VAR(?:IANCE)?|STAT": 0.5,
    r"I(?:NV)?VAR(?:IANCE)?": -0.5,
    r"WHT|WEIGHTS?|WGT": -0.5,
}
# What astropy's UTYPE and ESO's HDUCLAS3 declare, whatever the name.
DECLARED = {
    **dict.fromkeys(("STDDEVUNCERTAINTY", "RMSE"), 1.0),
    **dict.fromkeys(("VARIANCEUNCERTAINTY", "MSE"), 0.5),
    **dict.fromkeys(("INVERSEVARIANCE", "INVMSE"), -0.5),
    "INVRMSE": -1.0,
}


def _word(header: Header, key: str) -> str:
    return str(header.get(key, "")).strip().upper()


def form_of(header: Header) -> tuple[int, float] | None:
    """The rank of the errors that a unit holds, and their power; None if it holds none."""
    for key in ("UTYPE", "HDUCLAS3"):
        if power := DECLARED.get(_word(header, key)):
            return 0, power
    for rank, (words, power) in enumerate(POWERS.items()):
        if re.fullmatch(rf"(?:.*[^A-Z])?(?:{words})[^A-Z]*", _word(header, "EXTNAME")):
            return rank, power
    return None


def owner_of(errors: int, pictures: Sequence[int], headers: Sequence[Header]) -> int:
    """The picture with the same version and the most similar name, or else the one before."""

    def likeness(picture: int) -> tuple[object, ...]:
        pair = headers[picture], headers[errors]
        versions = {header.get("EXTVER", 1) for header in pair}
        # As in CHIP1.SCI and CHIP1.ERR.
        words = [set(re.findall(r"[A-Z]+|\d+", _word(header, "EXTNAME"))) for header in pair]
        shared = len(words[0] & words[1])
        return len(versions) == 1, shared, picture < errors, -abs(picture - errors)

    return max(pictures, key=likeness)


def as_std(values: Samples, power: float) -> Floats:
    """NaN where nothing is stated: a weight or an error of 0 marks a bad pixel."""
    with np.errstate(all="ignore"):
        std = (values.astype(np.float64) ** power).astype(np.float32)
        return np.where((values > 0) & np.isfinite(std), std, np.float32(np.nan))
