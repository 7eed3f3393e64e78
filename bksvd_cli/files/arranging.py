"""Which axes the planes of a file lie along, where it does not say: as stated, or as they look."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from bksvd_cli.axes import Axes
from bksvd_cli.errors import ImageError
from bksvd_cli.files.planes import Contents, Plane
from bksvd_cli.frames import Doubles

UNNAMED = "QI"
PERIODS = (2, 3, 4)  # Numbers of interleaved channels that are looked for.
PLANES_JUDGED = 12
LARGEST_JUDGED = 1 << 24  # Pixels of a plane. Larger ones take too long to decode twice.
CELLS = 16  # Planes are compared by the means of so many cells a side, which have little noise.
APART = 6.0  # Channels differ this many times more than the planes of one, in the mean square.


def arranged(contents: Contents, axes: Axes | None) -> Contents:
    """With the planes placed along `axes`; without those, with any interleaved channels parted."""
    planes, scenes = list(contents.planes), defaultdict(list)
    for index, plane in enumerate(planes):
        # Pages of another kind, such as a label or an overview, are no part of the stack.
        if plane.layout == planes[0].layout:
            scenes[plane.scene].append(index)
    for indices in scenes.values() if axes or len(scenes) == 1 else ():
        stack = [planes[index] for index in indices]
        if (lengths := _stated(stack, axes) if axes else _interleaved(stack)) is None:
            return contents
        grid = product(*([(name, at) for at in range(length)] for name, length in lengths))
        for index, place in zip(indices, grid, strict=True):
            own = tuple(axis for axis in place if axis[0] != "C")
            channel = "C", dict(place).get("C", 0)
            planes[index] = replace(planes[index], channel=channel, place=own)
    return replace(contents, planes=planes)


def is_arranged(contents: Contents) -> bool:
    return contents.planes[0].channel == ("C", 0)


def _stated(planes: Sequence[Plane], axes: Axes) -> tuple[tuple[str, int], ...]:
    layout, (outer, _, inner) = planes[0].layout, axes.names.partition("YX")
    if "Y" in outer or inner not in ("", "C", "S"):
        raise ImageError(
            f"its planes are stored as YX, which --axes {axes} parts or does not end with",
            "Put YX last, or before a last S for colour",
        )
    last_place = max(plane.place for plane in planes)
    known = {name: last + 1 for name, last in last_place}
    shape = [last + 1 for _, last in last_place]
    channels = len({plane.channel for plane in planes})
    if np.prod(shape) != len(planes):
        shape = [len(planes)]
    if channels > 1:
        known["C"] = channels
    samples = layout.channels + layout.alphas
    outer = outer.replace("S", "")
    if (
        samples > 1
        and not inner
        and len(outer) > len(last_place)
        and dict(axes.stated).get("C") in (None, samples)
    ):
        outer, inner = outer.replace("C", ""), "C"  # The samples of each pixel are its channels.
    sizes = {"Y": layout.height, "X": layout.width, inner or "S": samples}
    lengths = axes.only(outer).lengths(shape, known)
    if lengths is None or any(
        size not in (None, sizes.get(name, size)) for name, size in axes.stated
    ):
        raise axes.misfit(f"its {len(planes)} plane(s) of {layout.width}x{layout.height}")
    return lengths


def _interleaved(planes: Sequence[Plane]) -> tuple[tuple[str, int], ...] | None:
    """If each plane is far more like the one a few further on than like any between."""
    first = planes[0]
    if len(planes) < 2 * PERIODS[0] or (np.prod(first.layout.shape) > LARGEST_JUDGED):
        return None
    named = any(name not in UNNAMED for name, _ in first.place) or len(first.place) > 1
    if named or first.duration is not None or len({plane.channel for plane in planes}) > 1:
        return None
    cells = np.array([_cell_means(plane) for plane in planes[:PLANES_JUDGED]])
    for period in PERIODS:
        if len(planes) % period or len(planes) < 2 * period:
            continue
        *between, own = (
            np.square(cells[lag:] - cells[:-lag]).mean(axis=1) for lag in range(1, period + 1)
        )
        if min(map(np.min, between)) > APART * np.median(own):
            return ("Q", len(planes) // period), ("C", period)
    return None


def _cell_means(plane: Plane) -> Doubles:
    pixels = plane.decode().pixels
    down, across = (max(side // CELLS, 1) for side in pixels.shape[:2])
    rows, columns = len(pixels) // down, pixels.shape[1] // across
    cells = pixels[: rows * down, : columns * across].reshape(rows, down, columns, across, -1)
    finite = np.isfinite(cells)
    sums = cells.sum(axis=(1, 3), where=finite, dtype=np.float64)
    return (sums / np.maximum(finite.sum(axis=(1, 3)), 1)).ravel()
