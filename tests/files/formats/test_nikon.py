"""ND2. No library writes it, so small files are put together here."""

import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bksvd_cli.errors import FileError
from tests.files.making import noise, notes, ome_images, rewrite, series_of, tiff_file

LAST_NAME = b"ND2 CHUNK MAP SIGNATURE 0000001!"
TIME, POSITIONS, DEPTH, PHASES = 1, 2, 4, 8


def record(name, value):
    """The items of a list have no names."""
    name = f"{name}\0".encode("utf-16-le")
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else [("", item) for item in value]
        inner = b"".join(record(*item) for item in items)
        sizes = struct.pack("<IQ", len(value), len(name) + 14 + len(inner))
        kind, content = 11, sizes + inner + bytes(8 * len(value))
    elif isinstance(value, str):
        kind, content = 8, f"{value}\0".encode("utf-16-le")
    elif isinstance(value, float):
        kind, content = 6, struct.pack("<d", value)
    else:
        kind, content = 2, struct.pack("<i", value)
    return bytes([kind, len(name) // 2]) + name + content


def chunk(name, content, room=0):
    name = name.ljust(room, b"\0")
    return struct.pack("<IIQ", 0x0ABECEDA, len(name), len(content)) + name + content


def nd2(frames, loops=(), names=("DAPI",), packed=False, picture=None, more=None):
    """`frames` is (frame, y, x, sample). Each loop is its type and its fields, outermost first."""
    count, height, width, samples = frames.shape
    rows = frames.reshape(count, height, -1).view("u1")
    rows = np.pad(rows, [(0, 0), (0, 0), (0, -rows.shape[2] % 4)])
    sizes = {"uiWidth": width, "uiWidthBytes": rows.shape[2], "uiHeight": height, "uiComp": samples}
    sizes |= dict.fromkeys(("uiBpcInMemory", "uiBpcSignificant"), 8 * frames.itemsize)
    sizes |= {"uiSequenceCount": count, "eCompression": 0 if packed else 2}
    channel = {"uiCompCount": samples // len(names), "pFluorescentProbe": {"m_uiColor": 0}}
    planes = {f"a{n}": {"sDescription": name, **channel} for n, name in enumerate(names)}
    picture = {"bCalibrated": 1, "dCalibration": 0.25, **(picture or {})}
    picture["sPicturePlanes"] = {"uiCount": len(names), "sPlaneNew": planes}
    inner = []
    for kind, fields in reversed(loops):
        inner = [{"eType": kind, "uLoopPars": fields, "ppNextLevelEx": inner}]
    chunks = {
        "ImageAttributesLV": record("SLxImageAttributes", sizes),
        "ImageMetadataSeqLV|0": record("SLxPictureMetadata", picture),
        "ImageTextInfoLV": record("SLxImageTextInfo", {"TextInfoItem_4": "Zoë"}),
        **({"ImageMetadataLV": record("SLxExperiment", inner[0])} if inner else {}),
        **(more or {}),
    }
    for index, frame in enumerate(map(np.ndarray.tobytes, rows)):
        chunks[f"ImageDataSeq|{index}"] = bytes(8) + (zlib.compress(frame) if packed else frame)
    data, listed = chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0")), b""
    for name, content in chunks.items():
        listed += f"{name}!".encode() + struct.pack("<QQ", len(data), len(content))
        data += chunk(f"{name}!".encode(), content, room=4072)
    listed += LAST_NAME + struct.pack("<Q", len(data))
    return data + chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", listed)


def times(count, asked=500.0, measured=0.0):
    fields = {"uiCount": count, "dStart": 0.0, "dDuration": 0.0}
    return fields | {"dPeriod": asked, "dAvgPeriodDiff": measured}


@pytest.mark.parametrize("packed", [False, True], ids=["plain", "lossless"])
@pytest.mark.parametrize("piped", [False, True], ids=["file", "pipe"])
def test_each_stage_position_becomes_a_scene(packed, piped, tmp_path):
    pixels = noise(4, 2, 3, 6, 7, 2, dtype="u2")  # Time, position, depth, y, x, channel.
    wells = {"Points": [{"dPosName": "A1"}, {"dPosName": "Süd"}]}
    loops = [(TIME, times(4)), (POSITIONS, wells), (DEPTH, {"uiCount": 3, "dZStep": 2.0})]
    data = nd2(pixels.reshape(-1, 6, 7, 2), loops, ("DAPI", "GFP"), packed)
    (tmp_path / "a.nd2").write_bytes(data)
    written = rewrite(data if piped else tmp_path / "a.nd2")
    stacks = [series.asarray() for series in tiff_file(written).series]
    assert_array_equal(stacks, pixels.transpose(1, 0, 2, 5, 3, 4))
    image = ome_images(written)[1]
    steps = [image["Pixels"][key] for key in ("PhysicalSizeX", "PhysicalSizeZ", "TimeIncrement")]
    assert (image["Name"], steps) == ("Süd", [0.25, 2, 0.5])
    assert [channel["Name"] for channel in image["Pixels"]["Channel"]] == ["DAPI", "GFP"]
    assert "author: Zo&#235;" in tiff_file(written).ome_metadata


def test_a_colour_camera_stores_blue_first_in_padded_rows():
    pixels = noise(1, 6, 7, 3)
    assert_array_equal(tiff_file(rewrite(nd2(pixels))).asarray(), pixels[0, ..., ::-1])


@pytest.mark.parametrize(
    ("loop", "step"),
    [
        ((TIME, times(4, 1.0, 3500.0)), 3.5),
        ((PHASES, {"pPeriod": [times(2), times(2)], "pPeriodValid": [1, 1]}), 0.5),
        ((PHASES, {"pPeriod": [times(2), times(2, 9000.0)], "pPeriodValid": [1, 1]}), None),
    ],
    ids=["slower than asked", "like phases", "unlike phases"],
)
def test_the_time_step_is_the_one_that_was_kept(loop, step):
    (image,) = ome_images(rewrite(nd2(noise(4, 6, 8, 1), [loop])))
    assert image["Pixels"].get("TimeIncrement") == step


def test_the_rows_of_a_line_scan_get_no_size():
    (image,) = ome_images(rewrite(nd2(noise(1, 6, 8, 1), picture={"ePictureYAxis": 2})))
    assert "PhysicalSizeX" in image["Pixels"] and "PhysicalSizeY" not in image["Pixels"]


def test_a_time_lapse_that_was_stopped_early_ends_at_its_last_frame():
    pixels = noise(3, 6, 7, 1, dtype="u2")
    data = nd2(pixels, [(TIME, times(50))])
    assert_array_equal(tiff_file(rewrite(data)).asarray(), pixels[..., 0])
    assert "3 of 50" in notes(data)


def test_a_stack_that_was_stopped_early_is_filled_with_zeros():
    pixels = noise(4, 6, 7, 1, dtype="u2")
    data = nd2(pixels, [(TIME, times(50)), (DEPTH, {"uiCount": 3})])
    expected = np.pad(pixels[..., 0], [(0, 2), (0, 0), (0, 0)]).reshape(2, 3, 6, 7)
    assert_array_equal(tiff_file(rewrite(data)).asarray(), expected)


@pytest.mark.parametrize(
    "more",
    [
        {"CustomData|RoiMetadata_v1": record("RoiMetadata_v1", {"Global_Size": 1})},
        {
            "CustomDataVar|BinaryMetadata_v1": record("BinaryMetadata_v1", [{"FileTag": "a"}]),
            "CustomDataSeq|a|0": b"not a mask",
        },
    ],
    ids=["regions", "binary layers"],
)
def test_what_was_drawn_on_it_is_named_without_being_understood(more):
    assert "regions and binary layers" in notes(nd2(noise(1, 6, 8, 1), more=more))
    assert "regions" not in notes(nd2(noise(1, 6, 8, 1)))


def test_a_cut_file_is_refused():
    with pytest.raises(FileError, match=r"truncated|damaged"):
        series_of(nd2(noise(1, 6, 8, 1))[:-50])
