"""What a header may declare, checked before any pixel is decoded."""

import math

from bksvd_cli.errors import ImageError
from bksvd_cli.files.planes import Layout, damaged
from bksvd_cli.settings import MAX_PIXELS

MAX_PLANES = 10**6  # Each costs a record; long time series have some ten thousand.
BANDS_PER_PIXEL = 4  # More bands than colour and alpha count as further planes.
# Some decoders pad missing data without complaint. Deflate and LZW, at their best, pack fewer
# one-bit pixels into a byte, so a large picture that claims more is not there.
MOST_PIXELS_PER_BYTE = 12_000
ALWAYS_PLAUSIBLE_PIXELS = 2**24
# What is read by region takes no memory, so it may pass the default limit if its bytes are there.
REGION_PIXELS_PER_BYTE = 100
# And a nearly empty file gets less: it could keep a run busy for hours.
SPARSE_PIXELS, SPARSE_PIXELS_PER_BYTE = 2**27, 1000


class PixelBudget:
    """Counts the planes of one file against `--max-pixels`."""

    def __init__(self, max_pixels: int) -> None:
        self.max_pixels, self._pixels, self._planes = max_pixels, 0, 0
        self._limit = max_pixels

    def alone(self) -> "PixelBudget":
        """A budget of the same size, for a page that is decoded but not restored."""
        return PixelBudget(self.max_pixels)

    def admit_regions(self, stored_bytes: int) -> None:
        """Suit the default limit to a file that is read by region, and may leave out empty ones."""
        if self.max_pixels >= MAX_PIXELS:
            self._limit = max(self.max_pixels, stored_bytes * REGION_PIXELS_PER_BYTE)
        if self.max_pixels == MAX_PIXELS:
            plausible = max(SPARSE_PIXELS, stored_bytes * SPARSE_PIXELS_PER_BYTE)
            self._limit = min(self._limit, plausible)

    def spend(self, layout: Layout, planes: int = 1, *, stored_bytes: int | None = None) -> None:
        """Count planes; with `stored_bytes`, also check that so many bytes can hold one."""
        size, area = f"{layout.width}x{layout.height}", layout.width * layout.height
        if min(layout.height, layout.width, layout.channels, planes) < 1:
            raise damaged(f"it declares an empty picture ({size})")
        self._pixels += area * planes * math.ceil(layout.channels / BANDS_PER_PIXEL)
        self._planes += planes
        if self._pixels > self._limit:
            raise ImageError(
                f"it declares {self._pixels:,} pixels in planes of {size}, "
                f"more than the limit of {self._limit:,}"
                + (" for a file of its size" if self._limit != self.max_pixels else ""),
                "Raise --max-pixels if that is right",
            )
        if self._planes > MAX_PLANES:
            raise ImageError(f"it declares more than {MAX_PLANES:,} planes", "Split the stack")
        if stored_bytes is not None and area > max(
            ALWAYS_PLAUSIBLE_PIXELS, stored_bytes * MOST_PIXELS_PER_BYTE
        ):
            raise damaged(f"it declares {size} pixels but has only {stored_bytes:,} bytes")
