"""A Bayer pattern is found wherever a file states it, and stays true in every output."""

import numpy as np
import pytest
from astropy.io import fits
from PIL import PngImagePlugin

from bksvd_cli.files.formats import BMP, FITS, PNG, PNM, TIFF
from bksvd_cli.files.metadata.directories import EXIF_DIRECTORY, Kind, Tag
from bksvd_cli.files.metadata.exif import from_tags
from bksvd_cli.frames import Box
from tests.files.making import facts, fits_bytes, notes, pillow, rewrite, series_of, tiff

LEVELS = {"R": 10, "G": 20, "B": 30}
GRBG = np.tile(np.array([[20, 10], [30, 20]], "u1"), (3, 4))[:, :7]
CFA = [(33421, "H", 2, (2, 2), True), (33422, "B", 4, (1, 0, 2, 1), True)]


def with_exif(*more, orientation=1):
    camera = (Tag(41730, Kind.UNDEFINED, bytes([2, 0, 2, 0, 1, 0, 2, 1])), *more)
    tags = [Tag.of(274, Kind.SHORT, orientation), Tag(EXIF_DIRECTORY, 4, b"", directory=camera)]
    return pillow(GRBG, "PNG", exif=from_tags(tags))


def with_text():
    text = PngImagePlugin.PngInfo()
    text.add_text("BayerPattern", "GRBG")
    return pillow(GRBG, "PNG", pnginfo=text)


TAGGED = {
    "cfa tiff": tiff(GRBG, photometric="cfa", extratags=CFA),
    "turned tiff": tiff(GRBG, extratags=[*CFA, (274, "H", 1, 6, True)]),
    "exif": with_exif(orientation=3),
    "text": with_text(),
    "comment": b"P5\n# bayer=grbg\n7 6\n255\n" + GRBG.tobytes(),
    "fits": fits_bytes(fits.PrimaryHDU(GRBG, fits.Header({"BAYERPAT": "GRBG"}))),
}


@pytest.mark.parametrize("kind", TAGGED)
@pytest.mark.parametrize("format", [None, PNG, TIFF, FITS, PNM], ids=lambda f: f and f.name)
def test_the_stated_pattern_matches_the_pixels(kind, format):
    assert facts(TAGGED[kind], "mosaic") == [("GRBG",)]
    for crop in (None, Box(1, 3, 5, 6)):
        written = rewrite(TAGGED[kind], format=format, crop=crop)
        ((pattern,),), cell = facts(written, "mosaic"), series_of(written)[0][1][0, :2, :2]
        assert cell.ravel().tolist() == [LEVELS[colour] for colour in pattern]


def test_a_developed_photograph_is_no_mosaic_though_it_names_its_sensors():
    assert facts(with_exif(Tag.of(40961, Kind.SHORT, 1)), "mosaic") == [(None,)]


def test_a_format_without_room_for_the_pattern_says_so():
    assert "Bayer pattern" in notes(TAGGED["fits"], BMP)
