"""Small files of every kind, made by other writers than ours, and one way to pass them through."""

import gzip
import io
import struct
import tempfile
from itertools import product
from pathlib import Path

import imagecodecs
import mrcfile
import numpy as np
import tifffile
import zarr
from astropy.io import fits
from PIL import Image

from bksvd_cli.files.formats import ZARR
from bksvd_cli.files.metadata.directories import DirectoryWriter, Kind, Tag
from bksvd_cli.files.output_spec import map_spec, output_spec
from bksvd_cli.files.reader import open_image
from bksvd_cli.files.writer import ImageWriter, StoreWriter

STAMP = "bksvd 0.1.0 denoise " + "with a setting's long text " * 12 + "end"
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><dc:title>Harbour</dc:title></x:xmpmeta>'
ICC = bytes(range(256)) * 300  # More than one JPEG segment.


def noise(*shape, dtype="u1", high=None):
    rng = np.random.default_rng(shape)
    if np.dtype(dtype).kind == "f":
        return rng.normal(size=shape).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, high or limits.max, shape, dtype, endpoint=True)


def unchanged(pixels):
    return pixels.astype(np.float32)


def rewrite(data, change=unchanged, format=None, *, as_map=None, **options):
    """The file with `change` applied to the pixels of every frame."""
    stream = io.BytesIO()
    with open_image(data, name="in") as picture:
        spec = output_spec(picture, format, **options)
        spec = map_spec(spec, as_map) if as_map else spec
        with ImageWriter(spec) as writer:
            for number, series in enumerate(picture.series):
                box = spec.region(number)
                for frame in range(series.count):
                    writer.put(number, frame, box, change(series.read(frame, box).pixels))
            writer.write(stream, STAMP)
    return stream.getvalue()


def notes(data, format=None, **options):
    with open_image(data) as picture:
        return " ".join(output_spec(picture, format, **options).notes)


def series_of(data):
    """For each series: whether it is colour, and its frames' pixels."""
    with open_image(data) as picture:
        return [(s.colour, np.stack([f.pixels for f in s.frames()])) for s in picture.series]


def pillow(pixels, format, *, mode=None, **options):
    """A list of arrays makes an animation."""
    first, *rest = map(Image.fromarray, pixels if isinstance(pixels, list) else [pixels])
    if rest:
        options |= {"save_all": True, "append_images": rest}
    stream = io.BytesIO()
    (first.convert(mode) if mode else first).save(stream, format, **options)
    return stream.getvalue()


def opened(data):
    return Image.open(io.BytesIO(data))


def tiff(pixels, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, pixels, **options)
    return stream.getvalue()


def tiff_file(data):
    return tifffile.TiffFile(io.BytesIO(data))


def fits_bytes(*units, **options):
    stream = io.BytesIO()
    fits.HDUList(list(units)).writeto(stream, **options)
    return stream.getvalue()


def fits_units(data, **options):
    return fits.open(io.BytesIO(data), **options)


THUMBNAIL = pillow(noise(8, 8, 3), "JPEG")


def camera_exif(orientation=1):
    """With a thumbnail, and another in the maker's note."""
    stream = io.BytesIO()
    writer = DirectoryWriter(stream, ">")
    camera = (Tag(37500, Kind.UNDEFINED, b"Maker" + THUMBNAIL), Tag.of(34855, Kind.SHORT, 6400))
    main = writer.write(
        [
            Tag.ascii(271, b"Nikon"),
            Tag.of(274, Kind.SHORT, orientation),
            Tag(34665, Kind.LONG, b"", directory=camera),
        ]
    )
    at, length = writer.append(THUMBNAIL), len(THUMBNAIL)
    writer.chain([main, writer.write([Tag.of(513, Kind.LONG, at), Tag.of(514, Kind.LONG, length)])])
    return b"Exif\0\0" + stream.getvalue()


def with_segment(jpeg, marker, content):
    return jpeg[:2] + struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content + jpeg[2:]


def one_of_each():
    rgb, rgba, frames = noise(12, 17, 3), noise(12, 17, 4), list(noise(3, 12, 17, 3))
    described = {"exif": camera_exif(6), "icc_profile": ICC[:200], "xmp": XMP}
    cube = fits_bytes(fits.PrimaryHDU(noise(2, 6, 7, dtype="u2")), fits.ImageHDU(rgb, name="DQ"))
    return {
        "png": pillow(rgba, "PNG", dpi=(300, 300), **described),
        "png16": imagecodecs.png_encode(noise(12, 17, 3, dtype="u2")),
        "png1": pillow(rgb, "PNG", mode="1"),
        "palette": pillow(rgb, "PNG", mode="P", transparency=0),
        "apng": pillow(frames, "PNG", duration=40),
        "jpeg": pillow(rgb, "JPEG", **described),
        "jpeg12": imagecodecs.jpeg_encode(noise(12, 17, dtype="u2", high=4095), bitspersample=12),
        "mpo": pillow(frames, "MPO"),
        "webp": pillow(rgba, "WEBP", lossless=True, **described),
        "animated webp": pillow(frames, "WEBP", duration=40),
        "gif": pillow(frames, "GIF", duration=40, loop=0),
        "bmp": pillow(rgb, "BMP"),
        "ppm": pillow(rgb, "PPM"),
        "plain pgm": b"P2\n# note\n3 2\n1000\n1 2 3\n4 5 1000\n",
        "pfm": pillow(noise(12, 17, dtype="f4"), "PPM"),
        "tiff": pillow(rgb, "TIFF", dpi=(300, 300), **described),
        "tiled": tiff(noise(20, 35, dtype="f4"), tile=(16, 16), compression="zlib", predictor=True),
        "imagej": tiff(noise(2, 2, 6, 7, dtype="u2"), imagej=True, metadata={"axes": "TCYX"}),
        "ome": tiff(noise(2, 2, 6, 7), ome=True, metadata={"axes": "ZCYX"}),
        "avif": pillow(rgba, "AVIF", **described),
        "jxl": bytes(imagecodecs.jpegxl_encode(noise(12, 17, 3, dtype="u2"), lossless=True)),
        "jp2": pillow(rgba, "JPEG2000"),
        "mrc": mrc_bytes(noise(2, 6, 7, dtype="f4")),
        "fits": cube,
        "fits.gz": gzip.compress(cube, mtime=0),
        "fits.fz": fits_bytes(fits.PrimaryHDU(), fits.CompImageHDU(noise(6, 7, dtype="i2"))),
    }


def facts(data, *names):
    """Of each series, the attributes with these names."""
    with open_image(data) as picture:
        return [tuple(getattr(series, name) for name in names) for series in picture.series]


def ome_images(data):
    images = tifffile.xml2dict(tiff_file(data).ome_metadata)["OME"]["Image"]
    return images if isinstance(images, list) else [images]


def restored_store(source, target, change=unchanged, **options):
    """Like `rewrite`, into a store."""
    with open_image(source) as picture:
        writer = StoreWriter(output_spec(picture, ZARR, **options), target, STAMP)
        writer.create()
        for number, series in enumerate(picture.series):
            for frame, box in product(range(series.count), writer.blocks(number)):
                writer.put(number, frame, box, change(series.read(frame, box).pixels))
        writer.finish()
    return zarr.open(target, mode="r")


def ome_zarr(path, pixels, version="0.5", group="", **options):
    """(c, z, y, x) with a second level that is halved along z too, as zarr itself writes it."""
    root = zarr.open_group(path, path=group, mode="a", zarr_format=3 if version == "0.5" else 2)
    for level, step in enumerate((1, 2)):
        root.create_array(str(level), data=pixels[:, ::step, ::step, ::step], **options)
    axes = [{"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
    datasets = [
        {"path": str(n), "coordinateTransformations": [{"type": "scale", "scale": scale}]}
        for n, scale in enumerate(([1, 500, 100, 100], [1, 1000, 200, 200]))
    ]
    scales = {"name": "cells", "axes": axes, "datasets": datasets}
    ome = {"omero": {"channels": [{"label": name} for name in ("DAPI", "GFP")[: len(pixels)]]}}
    if version == "0.5":
        root.attrs["ome"] = {"version": version, "multiscales": [scales], **ome}
    else:
        root.attrs.update({"multiscales": [{"version": version, **scales}], **ome})
    return path


def mrc_bytes(pixels, voxel=1.5):
    with tempfile.TemporaryDirectory() as folder:
        with mrcfile.new(path := Path(folder, "a.mrc"), pixels) as file:
            file.voxel_size, file.header.label[0] = voxel, b"Tilt series 7"
        return path.read_bytes()
