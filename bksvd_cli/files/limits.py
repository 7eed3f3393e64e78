"""What a header may declare, checked before any pixel is decoded."""

import math

from bksvd_cli.errors import ImageError
from bksvd_cli.files.planes import Layout, damaged

MAX_PLANES = 10**6  # Each costs a record; long time series have some ten thousand.
BANDS_PER_PIXEL = 4  # More bands than colour and alpha count as further planes.
# Some decoders pad missing data without complaint. Deflate and LZW, at their best, pack fewer
# one-bit pixels into a byte, so a large picture that claims more is not there.
MOST_PIXELS_PER_BYTE = 12_000
ALWAYS_PLAUSIBLE_PIXELS = 2**24


class PixelBudget:
    """Counts the planes of one file against `--max-pixels`."""

    def __init__(self, max_pixels: int) -> None:
        self.max_pixels, self._pixels, self._planes = max_pixels, 0, 0

    def alone(self) -> "PixelBudget":
        """A budget of the same size, for a page that is decoded but not restored."""
        return PixelBudget(self.max_pixels)

    def spend(self, layout: Layout, planes: int = 1, *, stored_bytes: int | None = None) -> None:
        """Count planes; with `stored_bytes`, also check that so many bytes can hold one."""
        size, area = f"{layout.width}x{layout.height}", layout.width * layout.height
        if min(layout.height, layout.width, layout.channels, planes) < 1:
            raise damaged(f"it declares an empty picture ({size})")
        self._pixels += area * planes * math.ceil(layout.channels / BANDS_PER_PIXEL)
        self._planes += planes
        if self._pixels > self.max_pixels:
            raise ImageError(
                f"it declares {self._pixels:,} pixels in planes of {size}, "
                f"more than the limit of {self.max_pixels:,}",
                "Raise --max-pixels if that is right",
            )
        if self._planes > MAX_PLANES:
            raise ImageError(f"it declares more than {MAX_PLANES:,} planes", "Split the stack")
        if stored_bytes is not None and area > max(
            ALWAYS_PLAUSIBLE_PIXELS, stored_bytes * MOST_PIXELS_PER_BYTE
        ):
            raise damaged(f"it declares {size} pixels but has only {stored_bytes:,} bytes")
