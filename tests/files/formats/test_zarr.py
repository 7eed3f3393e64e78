"""OME-Zarr, read back with zarr itself."""

import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from bksvd_cli.errors import FileError
from bksvd_cli.files import reader
from bksvd_cli.files.formats import OME_TIFF
from bksvd_cli.files.reader import open_image, read_stamp
from bksvd_cli.frames import Box
from tests.files.making import (
    STAMP,
    camera_exif,
    facts,
    noise,
    notes,
    ome_images,
    ome_zarr,
    pillow,
    restored_store,
    rewrite,
    series_of,
    tiff,
    tiff_file,
)

PIXELS = noise(2, 4, 10, 14, dtype="u2", high=999)


def scales_of(store):
    return store.attrs.get("ome", store.attrs)["multiscales"][0]


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_a_store_keeps_its_version_and_labels_and_gets_a_new_pyramid(version, tmp_path):
    source = ome_zarr(tmp_path / "in", PIXELS, version, chunks=(2, 3, 4, 4))
    zarr.open_group(source).create_array("labels/cells/0", data=PIXELS[0] % 3)
    assert facts(source, "names", "axes") == [((name,), (("Z", 4),)) for name in ("DAPI", "GFP")]
    store = restored_store(source, tmp_path / "out", lambda pixels: pixels * 8.0)
    assert store.metadata.zarr_format == zarr.open(source).metadata.zarr_format
    assert_array_equal(store["0"][:], PIXELS * 8)
    assert_array_equal(store["1"][:], PIXELS.reshape(2, 2, 2, 5, 2, 7, 2).sum(axis=(2, 4, 6)))
    assert_array_equal(store["labels/cells/0"][:], PIXELS[0] % 3)
    assert scales_of(store)["datasets"] == scales_of(zarr.open(source))["datasets"]
    assert (read_stamp(source), read_stamp(tmp_path / "out")) == (None, STAMP)


def test_a_crop_stays_in_its_place_and_names_the_labels_that_go(tmp_path):
    source, crop = ome_zarr(tmp_path / "in", PIXELS), Box(2, 4, 8, 12)
    zarr.open_group(source).create_array("labels/cells/0", data=PIXELS[0])
    store = restored_store(source, tmp_path / "out", crop=crop)
    assert_array_equal(store["0"][:], PIXELS[..., 2:8, 4:12])
    moved = scales_of(store)["datasets"][1]["coordinateTransformations"][1]
    assert moved["translation"] == [0, 0, 200, 400] and store["1"].shape == (2, 2, 3, 4)
    assert "labels" not in store and "labels" in notes(source, crop=crop)


def test_every_image_of_a_plate_is_restored(tmp_path):
    for well in ("A/1/0", "B/2/0"):
        ome_zarr(tmp_path / "in", PIXELS, group=well, chunks=(1, 1, 5, 7), shards=(1, 2, 10, 14))
    zarr.open_group(tmp_path / "in").attrs["ome"] = plate = {
        "version": "0.5",
        "plate": {"name": "P"},
    }
    store = restored_store(tmp_path / "in", tmp_path / "out", lambda pixels: pixels + 1.0)
    assert store.attrs["ome"] == plate and store["B/2/0/1"].shards == (1, 1, 5, 7)
    assert_array_equal([store["A/1/0/0"][:], store["B/2/0/0"][:]], [PIXELS + 1] * 2)


def test_sizes_and_names_go_to_ome_tiff_and_back(tmp_path):
    written = rewrite(ome_zarr(tmp_path / "in", PIXELS), format=OME_TIFF)
    assert ome_images(written)[0]["Pixels"]["PhysicalSizeZ"] == 0.5
    assert_array_equal(tiff_file(written).asarray(), PIXELS.swapaxes(0, 1))
    store = restored_store(written, tmp_path / "out")
    assert_array_equal(store["0"][:], PIXELS)
    assert store["0"].metadata.dimension_names == ("c", "z", "y", "x")
    scale = scales_of(store)["datasets"][0]["coordinateTransformations"][0]["scale"]
    assert_allclose(scale, [1, 0.5, 0.1, 0.1])
    assert facts(tmp_path / "out", "names") == [(("DAPI",),), (("GFP",),)]


def test_a_turned_colour_picture_of_several_blocks_is_stored_upright(tmp_path):
    pixels = noise(6, 2100, 3)
    store = restored_store(pillow(pixels, "PNG", exif=camera_exif(6)), tmp_path / "out")
    ((colour, frames),) = series_of(tmp_path / "out")
    assert colour and store["3"].shape == (3, 263, 1)
    assert_array_equal(frames[0], np.rot90(pixels, -1))


def windows_of(store):
    windows = [channel["window"] for channel in store.attrs["ome"]["omero"]["channels"]]
    return [(window["start"], window["end"]) for window in windows]


def test_each_channel_of_floats_is_shown_over_its_own_values(tmp_path):
    pixels = noise(2, 4, 6, 2100, dtype="f4") * np.float32([1e-3, 500, 0, np.nan])[:, None, None]
    pixels[0, 0, 0, 0], pixels[1, 1, -1, -1] = np.inf, 9000
    source = tiff(pixels, imagej=True, metadata={"axes": "TCYX"})
    first, second = (channel[np.isfinite(channel)] for channel in pixels.swapaxes(0, 1)[:2])
    expected = [(first.min(), first.max()), (second.min(), 9000), (0, 1), (0, 1)]
    assert windows_of(restored_store(source, tmp_path / "out")) == expected


def test_the_colours_of_a_float_picture_share_a_window(tmp_path):
    pixels = noise(6, 8, 3, dtype="f4")
    store = restored_store(tiff(pixels, photometric="rgb"), tmp_path / "out")
    assert windows_of(store) == [(pixels.min(), pixels.max())] * 3


def with_axes(path, axes):
    root = zarr.open_group(ome_zarr(path, PIXELS))
    ome = root.attrs["ome"]
    ome["multiscales"][0]["axes"] = axes
    root.attrs["ome"] = ome
    return path


def test_axes_without_a_type_are_known_by_their_names(tmp_path):
    space = [{"name": name, "unit": "picometer"} for name in "zyx"]
    source = with_axes(tmp_path / "in", [{"name": "c"}, *space])
    assert facts(source, "names", "axes") == [((name,), (("Z", 4),)) for name in ("DAPI", "GFP")]
    assert ome_images(rewrite(source, format=OME_TIFF))[0]["Pixels"]["PhysicalSizeZ"] == 5e-4


def test_channels_are_not_taken_for_columns(tmp_path):
    space = [{"name": name, "type": "space"} for name in "zyx"]
    with pytest.raises(FileError, match="those two axes last"):
        series_of(with_axes(tmp_path / "in", [*space, {"name": "c", "type": "channel"}]))


def test_a_plain_array_is_read_by_region_and_stays_one(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "WHOLE_BYTES", 0)
    zarr.create_array(tmp_path / "in", data=noise(3, 600, 20), chunks=(2, 100, 7))
    assert_array_equal(restored_store(tmp_path / "in", tmp_path / "out")[:], noise(3, 600, 20))


def test_a_small_store_that_declares_a_huge_size_is_refused(tmp_path):
    zarr.create_array(tmp_path / "in", shape=(30_000, 30_000), dtype="u1", chunks=(512, 512))
    with pytest.raises(FileError, match="--max-pixels"), open_image(tmp_path / "in"):
        pass


def test_a_damaged_chunk_gets_one_line(tmp_path):
    source = ome_zarr(tmp_path / "in", PIXELS)
    next(path for path in (source / "0" / "c").rglob("*") if path.is_file()).write_bytes(b"rot")
    with pytest.raises(FileError, match="damaged"):
        series_of(source)
