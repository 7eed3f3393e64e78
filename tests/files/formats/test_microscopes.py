"""CZI, LIF and MRC. No library writes the first two, so small ones are put together here."""

import io
import struct

import imagecodecs
import mrcfile
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bksvd_cli.errors import FileError
from bksvd_cli.files.formats import MRC, OME_TIFF
from bksvd_cli.frames import Box
from tests.files.making import (
    facts,
    mrc_bytes,
    noise,
    notes,
    ome_images,
    rewrite,
    series_of,
    tiff,
    tiff_file,
)

ZEISS = b"""<ImageDocument><Metadata><Information><Image><Dimensions><Channels>
<Channel Name="DAPI"/><Channel Name="GFP"/></Channels><S><Scenes><Scene Index="1" Name="B2"/>
</Scenes></S></Dimensions></Image></Information><Scaling><Items><Distance Id="X">
<Value>2e-7</Value></Distance></Items></Scaling></Metadata></ImageDocument>"""
pytestmark = pytest.mark.filterwarnings("ignore:AttachmentDirectory")
STACKS = noise(2, 2, 3, 6, 8, dtype="u2")


def blue_first(pixels):
    return (pixels if pixels.ndim == 2 else pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]).tobytes()


def bytes_apart(pixels):
    return b"\3\1\1" + imagecodecs.zstd_encode(pixels.tobytes()[::2] + pixels.tobytes()[1::2])


CODINGS = {
    "plain": (0, blue_first),
    "JPEG": (1, lambda pixels: imagecodecs.jpeg_encode(pixels, 100, subsampling="444")),
    "LZW": (2, lambda pixels: imagecodecs.lzw_encode(blue_first(pixels))),
    "JPEG XR": (4, imagecodecs.jpegxr_encode),
    "zstd": (5, lambda pixels: imagecodecs.zstd_encode(blue_first(pixels))),
    "zstd of bytes": (6, bytes_apart),
}
PIXEL_TYPES = {(): 1, (3,): 3, (4,): 9}


def czi(*blocks, coding="plain"):
    """Each block is its pixels, 16-bit grey or 8-bit colour, and where they start, by axis."""

    def segment(name, content):
        return struct.pack("<16sqq", name, len(content), len(content)) + content

    body, entries, start, (code, encode) = b"", [], 544, CODINGS[coding]
    for pixels, place in blocks:
        data, sizes = encode(pixels), dict(zip("YX", pixels.shape, strict=False))
        place, kind = {"X": 0, "Y": 0, **place}, PIXEL_TYPES[pixels.shape[2:]]
        entry = struct.pack("<2siqiiB5xi", b"DV", kind, start + len(body), 0, code, 0, len(place))
        for axis, at in place.items():
            entry += struct.pack(
                "<4siifi", axis.encode(), at, sizes.get(axis, 1), 0, sizes.get(axis, 1)
            )
        entries.append(entry)
        head = (struct.pack("<iiq", 0, 0, len(data)) + entry).ljust(256, b"\0")
        body += segment(b"ZISRAWSUBBLOCK", head + data)
    directory = segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries))
    places = start + len(body), start + len(body) + len(directory)
    header = struct.pack("<4i32xiqqiq", 1, 0, 0, 0, 0, *places, 0, 0).ljust(512, b"\0")
    metadata = segment(b"ZISRAWMETADATA", struct.pack("<ii248x", len(ZEISS), 0) + ZEISS)
    return segment(b"ZISRAWFILE", header) + body + directory + metadata


def czi_of_stacks(**options):
    places = np.ndindex(STACKS.shape[:3])
    return czi(*((STACKS[s, c, z], {"C": c, "Z": z, "S": s}) for s, c, z in places), **options)


def lif(pixels, axes="ZCYX", names="AB", channels=("Green", "Red"), order=1):
    """Two images of bytes that lie as in `pixels`. The second has their complement."""
    steps, sizes = (dict(zip(axes, v, strict=True)) for v in (pixels.strides, pixels.shape))
    step, block = (
        steps.get("C") or steps.get("S", 0),
        pixels if pixels.base is None else pixels.base,
    )
    tags = {"Red": 1, "Green": 2, "Blue": 3} if "S" in axes else {}
    listed = [
        f'<ChannelDescription DataType="0" ChannelTag="{tags.get(name, 0)}" Resolution="8" '
        f'LUTName="{name}" NameOfMeasuredQuantity="" Min="0" Max="255" Unit="" IsLUTInverted="0" '
        f'BytesInc="{n * step}" BitInc="0"/>'
        for n, name in enumerate(channels)
    ]
    dimensions = "".join(
        f'<DimensionDescription DimID="{n}" NumberOfElements="{sizes[axis]}" Origin="0" Unit="m" '
        f'Length="{(sizes[axis] - 1) * n * 1e-7}" BytesInc="{steps[axis]}" BitInc="0"/>'
        for n, axis in enumerate("XYZ", 1)
        if axis in axes
    )
    images = "".join(
        f'<Element Name="{name}" UniqueID="{n}"><Data><Image><ImageDescription><Channels>'
        f"{''.join(listed[::order])}</Channels><Dimensions>{dimensions}</Dimensions>"
        f'</ImageDescription></Image></Data><Memory Size="{block.size}" MemoryBlockID="{n}"/>'
        "</Element>"
        for n, name in enumerate(names)
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="all"><Children>'
        f"{images}</Children></Element></LMSDataContainerHeader>"
    )
    data = struct.pack("<IIBI", 0x70, 5 + 2 * len(xml), 0x2A, len(xml)) + xml.encode("utf-16-le")
    for name, its in zip("01", (block, ~block), strict=True):
        data += struct.pack("<IIBQBI", 0x70, 16, 0x2A, its.size, 0x2A, 1)
        data += name.encode("utf-16-le") + its.tobytes()
    return data


@pytest.mark.parametrize("coding", [name for name in CODINGS if name != "JPEG"])
def test_a_czi_becomes_ome_tiff_with_every_scene(coding):
    written = rewrite(czi_of_stacks(coding=coding))
    for series, stack in zip(tiff_file(written).series, STACKS, strict=True):
        assert series.axes == "ZCYX"
        assert_array_equal(series.asarray(), stack.swapaxes(0, 1))
    image = ome_images(written)[1]
    assert (image["Name"], image["Pixels"]["PhysicalSizeX"]) == ("B2", 0.2)
    assert [channel["Name"] for channel in image["Pixels"]["Channel"]] == ["DAPI", "GFP"]


@pytest.mark.parametrize("coding", ["plain", "JPEG", "LZW", "JPEG XR", "zstd"])
def test_red_stays_red_in_a_czi(coding):
    pixels = np.full((16, 24, 3), (200, 90, 20), "u1")
    assert_allclose(tiff_file(rewrite(czi((pixels, {}), coding=coding))).asarray(), pixels, atol=2)


@pytest.mark.parametrize("coding", ["plain", "zstd"])
def test_the_fourth_byte_of_a_czi_pixel_hides_nothing(coding):
    pixels = noise(6, 8, 4) * np.uint8([1, 1, 1, 0])
    assert_array_equal(
        tiff_file(rewrite(czi((pixels, {}), coding=coding))).asarray(), pixels[..., :3]
    )


def test_the_tiles_of_a_czi_are_joined():
    one, two = STACKS[0, 0, :2]
    data = czi((one, {"X": -5, "M": 0}), (two, {"X": 1, "Y": 2, "M": 1}))
    expected = np.pad(one, [(0, 2), (0, 6)])
    expected[2:, 6:] = two
    assert_array_equal(tiff_file(rewrite(data)).asarray(), expected)
    assert "tiles" in notes(data)


def test_a_lif_becomes_ome_tiff_with_every_image():
    pixels = noise(3, 2, 6, 8)
    assert facts(lif(pixels), "names", "axes")[:2] == [
        ((n,), (("Z", 3),)) for n in ("Green", "Red")
    ]
    written = rewrite(lif(pixels))
    assert_array_equal(
        [series.asarray() for series in tiff_file(written).series], [pixels, ~pixels]
    )
    sizes = ome_images(written)[1]["Pixels"]
    assert_allclose([sizes[f"PhysicalSize{axis}"] for axis in "XYZ"], [0.1, 0.2, 0.3])


def test_channels_of_a_lif_keep_their_names_in_whatever_order_it_lists_them():
    assert facts(lif(noise(3, 2, 6, 8), order=-1), "names")[:2] == [(("Green",),), (("Red",),)]


def test_images_of_a_lif_that_share_a_name_are_all_restored():
    assert len(ome_images(rewrite(lif(noise(3, 2, 6, 8), names="AA")))) == 2


@pytest.mark.parametrize("width", [8, 7], ids=["plain", "padded rows"])
def test_a_colour_camera_of_a_lif_stores_blue_first(width):
    pixels = noise(2, 6, 8, 3)[:, :, :width]
    written = rewrite(lif(pixels, "ZYXS", channels=("Blue", "Green", "Red")))
    assert_array_equal(tiff_file(written).asarray(), pixels[..., ::-1])


@pytest.mark.parametrize("data", [czi_of_stacks(), lif(noise(3, 2, 6, 8))], ids=["CZI", "LIF"])
def test_a_cut_file_is_refused(data):
    for length in (len(data) // 2, len(data) - 9):
        with pytest.raises(FileError, match=r"truncated|damaged"):
            series_of(data[:length])


def as_mrc(data, tmp_path):
    (tmp_path / "a.mrc").write_bytes(data)
    assert mrcfile.validate(tmp_path / "a.mrc", remarks := io.StringIO()), remarks.getvalue()
    return mrcfile.open(tmp_path / "a.mrc")


def test_an_mrc_keeps_its_header_with_true_statistics(tmp_path):
    pixels = noise(3, 6, 8, dtype="f4")
    written = rewrite(mrc_bytes(pixels), lambda values: values / 2, crop=Box(1, 2, 5, 8))
    with as_mrc(written, tmp_path) as file:
        assert_array_equal(file.data, pixels[:, 1:5, 2:] / 2)
        assert (file.voxel_size.item(), file.nstart.item()) == ((1.5, 1.5, 1.5), (2, 1, 0))
        assert file.get_labels()[0] == "Tilt series 7"
    assert ome_images(rewrite(written, format=OME_TIFF))[0]["Pixels"]["PhysicalSizeZ"] == 1.5e-4


def test_a_stack_becomes_a_valid_mrc(tmp_path):
    described = {"axes": "ZYX", "unit": "nm", "spacing": 2}
    source = tiff(noise(5, 6, 8), imagej=True, metadata=described, resolution=(2, 2))
    with as_mrc(rewrite(source, format=MRC), tmp_path) as file:
        assert file.is_volume() and file.voxel_size.item() == (5, 5, 20)
        assert_array_equal(file.data, noise(5, 6, 8))
