"""Pixel sizes and channel names, as tifffile reads them from ImageJ, Zeiss LSM and MetaMorph."""

from contextlib import suppress
from typing import Any

from tifffile import TiffFile

from bksvd_cli.files.metadata import MICROMETRES, SECONDS, FieldOfView


def scenes_in(file: TiffFile) -> tuple[FieldOfView, ...]:
    with suppress(Exception):  # A record that cannot be understood does not spoil the pixels.
        if file.is_lsm:
            return (_of_lsm(file.lsm_metadata),)
        if file.is_stk:
            return (_of_stk(file.stk_metadata),)
        if file.is_imagej:
            return (_of_imagej(file.imagej_metadata, file.pages.first.resolution),)
    return ()


def _of_lsm(record: Any) -> FieldOfView:
    sizes = {axis: record[f"VoxelSize{axis}"] * MICROMETRES["m"] for axis in "XYZ"}
    return FieldOfView.of(**sizes, T=record.get("TimeIntervall"))


def _of_stk(record: Any) -> FieldOfView:
    unit = MICROMETRES.get(record.get("CalibrationUnits") or "um", 0)
    unit *= bool(record.get("SpatialCalibration", True))
    sizes = {axis: unit * record.get(f"{axis}Calibration", 0) for axis in "XY"}
    return FieldOfView.of(**sizes, Z=record["ZDistance"][0])


def _of_imagej(record: Any, resolution: tuple[float, float]) -> FieldOfView:
    unit = record.get("unit")
    x, y, z = (MICROMETRES.get(record.get(f"{axis}unit", unit), 0) for axis in "xyz")
    return FieldOfView.of(
        X=x / resolution[0],
        Y=y / resolution[1],
        Z=z * record.get("spacing", 0),
        T=SECONDS.get(record.get("tunit", "s"), 0) * record.get("finterval", 0),
    )


def channel_names(file: TiffFile) -> list[str]:
    with suppress(Exception):
        if lsm := file.lsm_metadata:
            return list(lsm["ChannelColors"]["ColorNames"])
        if record := file.imagej_metadata:
            # A slice's label is its channel's name if all slices of the channel have it.
            count, labels = record["channels"], record["Labels"]
            alike = [set(labels[channel::count]) for channel in range(count)]
            return [names.pop() if len(names) == 1 else "" for names in alike]
    return []
