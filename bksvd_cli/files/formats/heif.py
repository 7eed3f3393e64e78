"""HEIC and other HEIF stills, which libheif decodes upright. No free encoder comes with it."""

from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pi_heif

from bksvd_cli.errors import ImageError
from bksvd_cli.files.formats.boxes import boxes_in
from bksvd_cli.files.limits import PixelBudget
from bksvd_cli.files.metadata.photographs import auxiliary_name, described
from bksvd_cli.files.planes import Contents, Layout, Plane, Raster

AS_RGB = 0  # The only matrix that can be undone exactly.


def read(stream: BinaryIO, budget: PixelBudget) -> Contents:
    data = stream.read()
    kinds = [kind for kind, _ in boxes_in(data)]
    if b"moov" in kinds:
        raise ImageError("a HEIF sequence cannot be restored", "Convert it to APNG first")
    file = pi_heif.open_heif(data, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    planes = []
    for number, image in enumerate(file):
        colours = image.mode.partition(";")[0]
        (width, height), bits = image.size, image.info["bit_depth"]
        layout = Layout.of_bits(height, width, len(colours), bits, premultiplied="a" in colours)
        budget.spend(layout)
        planes.append(Plane(layout, partial(_decode, image, layout), channel=number))
    info = file.info
    others = [*map(auxiliary_name, info.get("aux", ())), *["depth map"] * len(info["depth_images"])]
    others += ["motion photo's video"] * (b"mpvd" in kinds)
    code = info.get("nclx_profile", {})
    metadata = described(
        info.get("icc_profile"),
        info.get("exif"),
        info.get("xmp"),
        (code.get("color_primaries", 2), code.get("transfer_characteristics", 2)),
        others,
    )
    return Contents(planes, metadata, lossy=code.get("matrix_coefficients") != AS_RGB)


def _decode(image: Any, layout: Layout) -> Raster:
    return Raster.split(np.asarray(image)[:, : layout.width], layout)
