"""A page's samples: decoded by tifffile, and encoded strip by strip or tile by tile."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import imagecodecs
import numpy as np
from tifffile import TIFF, TiffPage

from bksvd_cli.errors import ImageError
from bksvd_cli.files.blocks import cells_of
from bksvd_cli.files.formats.tiff.pages import (
    DEFLATE,
    PREMULTIPLIED_ALPHA,
    STRAIGHT_ALPHA,
    UNCOMPRESSED,
    UNSPECIFIED,
    Photometric,
    Storage,
)
from bksvd_cli.files.planes import BYTE, WORD, Colours, Layout, Raster
from bksvd_cli.frames import Box, Samples

STRIP_BYTES, BAND_BYTES = 2**18, 2**23
JPEG_COMPRESSIONS = (6, 7, 33003, 33007, 34892)  # Their decoders turn YCbCr into RGB.
# Any other compression is lossy or has no encoder, and becomes deflate. The levels favour speed.
ENCODERS: dict[int, Callable[[Any], Any]] = {
    UNCOMPRESSED: bytes,
    5: lambda rows: imagecodecs.lzw_encode(rows.tobytes()),
    DEFLATE: lambda rows: imagecodecs.deflate_encode(rows.tobytes(), 2),
    32773: lambda rows: imagecodecs.packbits_encode(rows, axis=-1),
    32946: lambda rows: imagecodecs.deflate_encode(rows.tobytes(), 2),
    50000: lambda rows: imagecodecs.zstd_encode(rows.tobytes(), 3),
}
COLOURS: dict[tuple[int, int], Colours] = {
    (Photometric.RGB, 3): Colours.RGB,
    (Photometric.CMYK, 4): Colours.CMYK,
    (Photometric.WHITE_IS_ZERO, 1): Colours.GREY,
    (Photometric.GREY, 1): Colours.GREY,
    (Photometric.PALETTE, 1): Colours.GREY,
}
# By photometric interpretation; otherwise 3.
OWN_SAMPLES = {0: 1, 1: 1, 2: 3, 3: 1, 4: 1, 5: 4, Photometric.MOSAIC: 1}


def inspect(
    page: TiffPage, nodata: float | None, *, intensities: bool, separate: bool
) -> tuple[Layout, Storage, Samples | None]:
    """A page's layout, its storage in an output, and the palette that it is seen through.

    Args:
        intensities: a palette only tints the values for display, as in ImageJ.
        separate: the file's axes say that the samples are no colours.
    """
    _check_decodable(page)
    dtype = BYTE if page.dtype == np.bool_ else np.dtype(page.dtype).newbyteorder("=")
    photometric, samples = int(page.photometric), page.samplesperpixel
    if photometric == Photometric.YCBCR and page.compression in JPEG_COMPRESSIONS:
        photometric = Photometric.RGB
    if samples < OWN_SAMPLES.get(photometric, 3) and photometric <= Photometric.YCBCR:
        photometric = Photometric.GREY
    spare = max(samples - OWN_SAMPLES.get(photometric, 3), 0)
    extras = (*map(int, page.extrasamples), *[UNSPECIFIED] * spare)[:spare]
    alphas = sum(extra != UNSPECIFIED for extra in extras)
    bits, channels = page.bitspersample, samples - alphas
    packed = dtype.kind == "u" and isinstance(bits, int) and bits < 8 * dtype.itemsize
    top = 2**bits - 1 if packed else None

    palette = None
    if photometric == Photometric.PALETTE and not intensities and page.colormap is not None:
        palette = _palette(page.colormap, nodata if not alphas else None)
        photometric, dtype, top, channels, nodata = Photometric.RGB, palette.dtype, None, 3, None
        if palette.shape[1] > channels:
            alphas, extras = 1, (STRAIGHT_ALPHA,)
    fallback = Colours.OTHER if photometric > Photometric.CMYK else Colours.BANDS
    colours = COLOURS.get((photometric, channels), fallback)
    if channels == 1 or separate:
        colours = Colours.GREY if channels == 1 else Colours.BANDS
    nodata = _representable(nodata, dtype)
    # Other white-is-zero samples are flipped as they are read.
    inverted = photometric == Photometric.WHITE_IS_ZERO and (
        dtype.kind != "u" or nodata is not None
    )
    layout = Layout(
        *(page.imagelength, page.imagewidth, channels, dtype, colours, alphas, top),
        nodata=nodata,
        inverted=inverted,
        premultiplied=PREMULTIPLIED_ALPHA in extras,
    )
    kept = page.compression in ENCODERS
    storage = Storage(
        photometric,
        extras,
        planar=page.planarconfig == 2,
        compression=int(page.compression) if kept else DEFLATE,
        predicted=page.predictor != 1 or not kept,
        tile=(page.tilelength, page.tilewidth) if page.is_tiled else None,
    )
    return layout, storage, palette


def _check_decodable(page: TiffPage) -> None:
    if page.dtype is None or page.dtype.kind not in "buif":
        what = f"samples of {page.bitspersample} bits in format {page.sampleformat}"
    elif page.bitspersample == 24 and page.dtype.kind == "f" and page.predictor != 1:
        what = "24-bit floats and a predictor"
    elif page.imagedepth > 1:
        what = "tiles with depth"
    elif page.compression not in TIFF.DECOMPRESSORS:
        what = f"compression {getattr(page.compression, 'name', page.compression)}"
    else:
        return
    raise ImageError(f"a TIFF with {what} cannot be decoded", "Export it as a plain TIFF")


def _representable(nodata: float | None, dtype: np.dtype[Any]) -> float | None:
    with suppress(OverflowError, ValueError), np.errstate(over="ignore"):
        if nodata is not None and np.isfinite(stored := dtype.type(nodata)):
            return stored.item() if dtype.kind == "f" or stored == nodata else None
    return None


def _palette(colour_map: Samples, transparent: float | None) -> Samples:
    """The colours as (entries, 3 or 4), in 8 bits where that loses nothing."""
    colours = np.asarray(colour_map, WORD).reshape(3, -1).T
    if colours.max() < 256:
        colours = colours.astype(BYTE)
    elif not (colours % 257).any() or not (colours % 256).any():
        colours = (colours >> 8).astype(BYTE)
    if transparent is None:
        return colours
    alpha = np.iinfo(colours.dtype).max * (np.arange(len(colours)) != transparent)
    return np.column_stack([colours, alpha.astype(colours.dtype)])


def to_raster(shaped: Samples, layout: Layout, storage: Storage, palette: Samples | None) -> Raster:
    """From tifffile's (separate samples, 1, height, width, interleaved samples)."""
    layout = replace(layout, height=shaped.shape[2], width=shaped.shape[3])
    samples = np.moveaxis(shaped[:, 0], 0, -1).reshape(*layout.shape, -1)
    samples = samples.astype(BYTE if samples.dtype == np.bool_ else samples.dtype.name, copy=False)
    if palette is not None:
        gain = np.iinfo(palette.dtype).max // np.iinfo(samples.dtype).max or 1
        extras = samples[..., 1:].astype(palette.dtype) * gain
        samples = np.dstack([palette[samples[..., 0]], extras])
    alphas = storage.alpha_samples(samples.shape[2])
    if alphas == list(range(layout.channels, samples.shape[2])):
        raster = Raster.split(samples, layout)
    else:
        raster = Raster(np.delete(samples, alphas, axis=2), samples[..., alphas])
    return Raster(_flipped(raster.pixels, layout, storage), raster.alpha)


def _flipped(pixels: Samples, layout: Layout, storage: Storage) -> Samples:
    """Between the stored values and ones that rise steadily; its own inverse."""
    if layout.dtype.kind != "u":
        return pixels
    if storage.photometric == Photometric.WHITE_IS_ZERO and not layout.inverted:
        return layout.white - pixels
    if storage.photometric == Photometric.LAB:  # a and b are signed.
        signs = np.zeros(layout.channels, layout.dtype)
        signs[1:3] = layout.white // 2 + 1
        return pixels ^ signs
    return pixels


def predictor(layout: Layout, storage: Storage) -> int:
    """TIFF's code: 1 for none, 2 for differences of integers, 3 for those of floats' bytes."""
    if not storage.predicted or storage.compression in (UNCOMPRESSED, 32773) or layout.top:
        return 1
    return 3 if layout.limits is None else 2 if layout.dtype.itemsize < 8 else 1


def rows_per_strip(layout: Layout) -> int:
    row_bytes = layout.width * (layout.channels + layout.alphas) * layout.dtype.itemsize
    return min(max(STRIP_BYTES // row_bytes, 1), layout.height)


def encoders(
    read: Callable[[Box], Raster], layout: Layout, storage: Storage, order: str
) -> Iterator[Callable[[], bytes]]:
    """What gives each strip or tile, in the order of the file. They are read a few at a time."""
    count = layout.channels + layout.alphas
    alphas = storage.alpha_samples(count)
    places = [index for index in range(count) if index not in alphas] + alphas
    rows, columns = storage.tile or (rows_per_strip(layout), layout.width)
    pixels = BAND_BYTES // (count * layout.dtype.itemsize)
    band_columns = max(pixels // (rows * columns), 1) * columns
    band = rows * max(band_columns // layout.width, 1), band_columns

    def blocks() -> Iterator[Samples]:
        for layer in [slice(i, i + 1) for i in range(count)] if storage.planar else [slice(None)]:
            for box in cells_of(layout.box, band):
                raster = read(box)
                samples = Raster(_flipped(raster.pixels, layout, storage), raster.alpha).joined()
                if places != sorted(places):
                    samples = samples[..., np.argsort(places)]
                for block in cells_of(box, (rows, columns)):
                    yield samples[(*block.within(box).slices, layer)]

    return (partial(_encode_block, layout, storage, order, block) for block in blocks())


def _encode_block(layout: Layout, storage: Storage, order: str, block: Samples) -> bytes:
    if storage.tile and block.shape[:2] != storage.tile:
        missing = np.subtract(storage.tile, block.shape[:2])
        block = np.pad(block, [(0, missing[0]), (0, missing[1]), (0, 0)])
    block, method = np.ascontiguousarray(block), predictor(layout, storage)
    if layout.top:
        packed = imagecodecs.packints_encode(block.ravel(), layout.bits, runlen=block[0].size)
        block = np.frombuffer(packed, BYTE).reshape(len(block), -1)
    elif method == 3:
        block = imagecodecs.floatpred_encode(block, axis=1)
    else:
        if method == 2:
            block = np.diff(block, axis=1, prepend=np.zeros_like(block[:, :1]))
        block = block.astype(order + block.dtype.str[1:], copy=False)
    return ENCODERS[storage.compression](block.reshape(len(block), -1).view(BYTE))
