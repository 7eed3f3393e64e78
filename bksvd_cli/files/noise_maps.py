"""A file of standard deviations that goes with an image, as `estimate-noise --map` writes it."""

import numpy as np

from bksvd_cli.errors import FileError
from bksvd_cli.files.reader import ImageFile
from bksvd_cli.frames import Box, Floats, NoiseMap

REMAKE = (
    "Give standard deviations in the image's units, as bksvd estimate-noise --map saves in a TIFF"
)


def noise_maps_in(maps: ImageFile, picture: ImageFile) -> list[NoiseMap]:
    """One for each of the picture's series. A map of one plane or one channel serves for all."""
    layouts = [plane.layout for plane in maps.planes]
    if len(layouts) not in (1, len(picture.planes)):
        cause = (
            f"the noise map has {len(layouts)} planes, but {picture.name} has {len(picture.planes)}"
        )
        raise FileError(maps.name, cause, REMAKE)
    for index, plane in enumerate(picture.planes):
        ours, theirs = layouts[index % len(layouts)], plane.layout
        size, wanted = maps.turn.shape(*ours.shape), picture.turn.shape(*theirs.shape)
        if size != wanted or ours.channels not in (1, theirs.channels):
            cause = (
                f"the noise map is {size[1]}x{size[0]} with {ours.channels} channel(s), "
                f"but {picture.name} is {wanted[1]}x{wanted[0]} with {theirs.channels}"
            )
            raise FileError(maps.name, cause, REMAKE)

    def of_series(planes: list[int]) -> NoiseMap:
        def read(index: int, box: Box) -> Floats:
            plane = planes[index] % len(layouts)
            upright = picture.turn.upright_box(box, *picture.planes[planes[index]].layout.shape)
            stored = maps.read_region(plane, maps.turn.stored_box(upright, *layouts[plane].shape))
            stds = picture.to_stored(maps.to_upright(stored.pixels))
            unknown = stds == layouts[plane].nodata
            if ((stds < 0) & ~unknown).any():
                raise FileError(maps.name, "the noise map has negative values", REMAKE)
            with np.errstate(over="ignore"):
                return np.where(unknown, np.nan, stds).astype(np.float32)

        return read

    return list(map(of_series, picture.planes_of))
