"""Refusing an output that its format cannot hold."""

from collections.abc import Sequence

import numpy as np

from bksvd_cli.errors import ImageError
from bksvd_cli.files import depths
from bksvd_cli.files.capabilities import Format
from bksvd_cli.files.conversion import Conversion
from bksvd_cli.files.planes import Colours
from bksvd_cli.files.reader import ImageFile


def check_holds(format: Format, picture: ImageFile, conversions: Sequence[Conversion]) -> None:
    """Raise unless the format can hold the planned pixels."""
    own = format.is_like(picture.format)
    layouts = list(dict.fromkeys(conversion.target for conversion in conversions))

    def refuse(what: str, remedy: str = "Write a TIFF instead") -> ImageError:
        return ImageError(f"{format.name} cannot hold {what}", remedy)

    for conversion in dict.fromkeys(conversions):
        layout, source = conversion.target, conversion.source
        usual = own and format in (picture.format, picture.format.written_as)
        as_found = usual and not conversion.retypes
        if not (format.holds(layout.dtype.name) or layout.top in format.tops or as_found):
            choices = [name for name, dtype in depths.DEPTHS.items() if format.holds(dtype.name)]
            remedy = f"Write a TIFF instead, or convert with --depth {' or '.join(choices)}"
            raise refuse(f"samples of type {layout.dtype.name}", remedy)
        if layout.colours is Colours.OTHER and layout.dtype != source.dtype:
            raise ImageError(f"{layout.colours} cannot change its depth", "Leave out --depth")
        if not format.regions and layout.box.area > picture.max_pixels:
            raise refuse(f"{layout.width}x{layout.height} pixels within --max-pixels")
    if own:
        return
    if len(picture.planes) > 1 and not format.pages:
        raise refuse(f"{len(picture.planes)} pages")
    if len(layouts) > 1 and not format.mixed_pages:
        raise refuse("pages of different sizes or types")
    for layout in layouts:
        if layout.alphas > format.alphas:
            raise refuse("its transparency", "Write a PNG or a TIFF instead")
        if layout.colours is Colours.OTHER or (layout.colours is Colours.CMYK and not format.cmyk):
            raise refuse(layout.colours)
        if layout.colours is Colours.BANDS and format.channels is not None:
            raise refuse(f"{layout.channels} {layout.colours}")
        if layout.channels > 1 and not format.holds_channels(layout.channels) and not format.cmyk:
            raise refuse("colour")
        if max(layout.shape) > format.longest_side:
            raise refuse(f"more than {format.longest_side} pixels a side")
    if layouts[0].alphas and not format.soft_alpha:
        for index, plane in enumerate(picture.planes):
            alpha = picture.read(index).alpha
            if alpha is not None and np.any((alpha != 0) & (alpha != plane.layout.white)):
                raise refuse("partial transparency", "Write a PNG or a WebP instead")
