"""Masks as people save them: any depth, colours, soft edges, JPEG ringing, a transparent layer."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from bksvd_cli.errors import FileError, ImageError
from bksvd_cli.files.planes import Layout, Raster
from bksvd_cli.files.reader import ImageFile, open_image
from bksvd_cli.frames import Flags, Samples
from bksvd_cli.settings import Fill

LUMA = np.array([77, 150, 29], np.float32) / 256  # JPEG keeps brightness sharper than colour.
MID_TONES = (0.25, 0.75)  # Of the range. A soft edge passes through them, and ringing does not.
MOST_MID_TONES = 0.4  # A larger share of the picture is no mask, however soft its brush,
LEAST_PLAIN = 0.25  # and nor is one with less of it bare or fully painted.
TRACE = 0.01  # Faint tones are ringing if this share are specks, or if mid-tones are that rare
ABRUPT = 0.2  # and this share of the edges drop straight to nothing.
SOFT = 0.1  # Edges are soft with this many mid-tones for each step across one.
RINGING = 0.08  # Of the range: how high JPEG rings beside a soft edge.
FEW_TONES = 16  # So few are separate brushes or labels.
MOST_SCATTERED = 0.92  # A loss of nine in ten, and its chance excess.
SCATTER_CELL = 8  # Scattered loss leaves a pixel in a cell of this side,
SCATTER_COVER = 0.75  # and does so in this share of the cells.
MOST_CLUSTERING = 0.15  # Its neighbours are less correlated than this, unlike those of small print.


def read_mask(path: Path, picture: ImageFile, *, fill: Fill | None = None) -> Flags:
    """The pixels to fill, in the stored orientation of `picture`. It was drawn on the upright view.

    They are (height, width), or (planes, height, width) if the mask's pages differ.

    Args:
        fill: the mask's colour to fill. If None it is white, unless the mask looks inverted.
    """
    with open_image(path, max_pixels=picture.max_pixels) as mask:
        if mask.upright_shape != picture.upright_shape:
            ours, theirs = ("{1}x{0}".format(*file.upright_shape) for file in (mask, picture))
            raise FileError(
                path,
                f"the mask is {ours} but {picture.name} is {theirs}",
                "Save the mask at the image's size, or pass another with --mask",
            )
        try:
            marked = _marked(_pages(mask, picture), mask.planes[0].layout, fill, lossy=mask.lossy)
        except ImageError as error:
            raise FileError(path, error.cause, error.remedy) from error
        pages = [picture.to_stored(mask.to_upright(p)) for p in marked.reshape(-1, *mask.shape)]
        if len(pages) not in (1, len(picture.planes)):  # One for each frame, in every channel.
            frames = {plane: n for planes in picture.planes_of for n, plane in enumerate(planes)}
            pages = [pages[frames[plane]] for plane in range(len(picture.planes))]
        return np.array(pages if len(pages) > 1 else pages[0], order="C")


def _page_counts(mask: ImageFile, picture: ImageFile) -> list[int]:
    """A page for each plane; or for each frame, unless it could as well be one for each channel."""
    frames, *others = {series.count for series in picture.series}
    plain = not others and len(mask.series) == 1 and frames not in (1, len(picture.series))
    return sorted({frames, len(picture.planes)}) if plain else [len(picture.planes)]


def _pages(mask: ImageFile, picture: ImageFile) -> Raster:
    """The one page, or if they differ all of them, one below another: they share their tones."""
    first, count = mask.read(0), len(mask.planes)
    if not all(np.array_equal(mask.read(i).joined(), first.joined()) for i in range(1, count)):
        layout, counts = mask.planes[0].layout, _page_counts(mask, picture)
        if count not in counts or any(plane.layout != layout for plane in mask.planes):
            raise ImageError(
                f"the mask has {count} pages that differ, and the image {len(picture.planes)}",
                f"Save one page to serve for all, or {' or '.join(map(str, counts))} of one size",
            )
        joined = np.concatenate([mask.read(index).joined() for index in range(count)])
        first = Raster.split(joined, replace(layout, height=len(joined)))
    if not np.isfinite(first.pixels).all():
        raise ImageError("the mask holds NaN or infinity", "Save it with 1 to fill and 0 to keep")
    return first


def _marked(raster: Raster, layout: Layout, fill: Fill | None, *, lossy: bool) -> Flags:
    pixels = raster.pixels
    tones = pixels[..., 0] if pixels.shape[2] < len(LUMA) else pixels[..., : len(LUMA)] @ LUMA
    alpha = None if raster.alpha is None else raster.alpha[..., 0]
    if alpha is not None and not alpha.any():
        return np.zeros(alpha.shape, bool)
    if alpha is not None and not alpha.all():
        marked = _marked_on_layer(tones, alpha, layout.white, fill, lossy=lossy)
    else:
        marked = _marked_by_tone(tones, fill, lossy=lossy)
    if marked.all():
        raise ImageError(
            "the mask covers every pixel, so there is nothing to fill from",
            "Mark only the damage, in white on black, or in black on white with --fill black",
        )
    return marked


def _marked_on_layer(
    tones: Samples, alpha: Samples, white: int, fill: Fill | None, *, lossy: bool
) -> Flags:
    """Strokes on a transparent layer are the mask, whatever their colour."""
    opaque = alpha > alpha.max() / 2
    if not _looks_inverted(opaque):
        return _strokes(alpha, lossy=False)
    paint = tones[opaque]
    low, high = paint.min(), paint.max()
    if low < high and np.mean((paint == low) | (paint == high)) > 1 - MOST_MID_TONES:
        # A mask in two tones, with a part left transparent.
        kept = high if fill == "black" else low
        return _marked_by_tone(np.where(alpha > 0, tones, kept), fill, lossy=lossy)
    colour, other = ("black", "white") if high < white / 2 else ("white", "black")
    if fill is None:
        raise ImageError(
            f"the mask is {opaque.mean():.0%} opaque, so it may be inverted",
            f"Pass --fill {other} to fill its transparent part, or --fill {colour} for the rest",
        )
    return _strokes(alpha if fill == colour else alpha.max() - alpha, lossy=False)


def _marked_by_tone(tones: Samples, fill: Fill | None, *, lossy: bool) -> Flags:
    low, high = tones.min(), tones.max()
    if low == high:
        return np.full(tones.shape, (high > 0) != (fill == "black"))
    if tones.dtype.kind == "i":  # The difference may not fit the type.
        tones, low, high = tones.astype(np.float64), float(low), float(high)
    strength = high - tones if fill == "black" else tones - low
    marked = _strokes(strength, lossy=lossy)
    if fill is None and _looks_inverted(light := strength > (high - low) / 2):
        raise ImageError(
            f"the mask is {light.mean():.0%} white, so it looks inverted",
            "Pass --fill black to fill its black part, or --fill white if it is meant as it is",
        )
    return marked


def _strokes(strength: Samples, *, lossy: bool) -> Flags:
    """Where paint lies, from a `strength` that is 0 without any. A soft edge is taken whole."""
    top = strength.max()
    touched = strength > 0
    partial = touched & (strength < top)
    if not partial.any() or (not lossy and len(np.unique(strength[partial])) <= FEW_TONES):
        return touched
    faint, solid = strength < MID_TONES[0] * top, strength > top / 2
    paper, ink = np.median(strength[faint]), np.median(strength[solid])
    if lossy:  # Ringing swings both ways about a colour that is not at the end of the range.
        solid = strength > (float(paper) + float(ink)) / 2
    low, high = (paper + share * (ink - paper) if lossy else share * top for share in MID_TONES)
    middle = np.count_nonzero((strength > low) & (strength < high))
    steps = _steps(solid, ~solid)
    soft = middle > SOFT * steps
    plain = np.mean(~partial | (strength == paper))
    if soft and (middle > MOST_MID_TONES * strength.size or plain < LEAST_PLAIN):
        raise ImageError(
            f"{1 - plain:.0%} of the mask is neither black nor white, as in a photograph",
            "Paint the damage in white on black, or on a transparent layer of its own",
        )
    faint &= touched
    least = TRACE * np.count_nonzero(faint)
    abrupt = middle < least and _steps(solid, ~touched) > ABRUPT * steps
    if lossy or abrupt or np.count_nonzero(faint & _peaks(strength)) > least:
        return strength > paper + RINGING * top if soft else solid
    return touched


def _steps(inside: Flags, outside: Flags) -> int:
    """How many pairs of neighbours have a pixel of each kind."""
    views = ((inside, outside), (inside.T, outside.T), (outside, inside), (outside.T, inside.T))
    return sum(int(np.count_nonzero(first[1:] & second[:-1])) for first, second in views)


def _peaks(strength: Samples) -> Flags:
    """The pixels that are higher than each of their eight neighbours."""
    height, width = strength.shape
    edged, peaks = np.pad(strength, 1), np.ones(strength.shape, bool)
    for row, column in product(range(3), repeat=2):
        if (row, column) != (1, 1):
            peaks &= strength > edged[row : row + height, column : column + width]
    return peaks


def _looks_inverted(marked: Flags) -> bool:
    """Most is marked, and what is left is not strewn evenly, as scattered loss leaves it."""
    share = int(np.count_nonzero(marked)) / marked.size
    if not 0.5 < share <= MOST_SCATTERED:
        return share > 0.5
    kept = ~marked
    pairs = [view[1:] & view[:-1] for view in (kept, kept.T) if len(view) > 1]
    clustering = (min(pair.mean() for pair in pairs) / (1 - share) - (1 - share)) / share
    for axis, length in enumerate(marked.shape):
        starts = np.arange(0, max(length - SCATTER_CELL + 1, 1), SCATTER_CELL)
        kept = np.logical_or.reduceat(kept, starts, axis=axis)
    return bool(kept.mean() < SCATTER_COVER or clustering > MOST_CLUSTERING)
