"""Between an array as it is stored and the picture as it is shown, for EXIF's orientations."""

from typing import NamedTuple

from bksvd_cli.frames import Box, Samples

BOTTOM_UP = 4


class Turn(NamedTuple):
    """To show a stored array, reverse its rows and its columns as marked, then swap the two."""

    reverse_rows: bool = False
    reverse_columns: bool = False
    swap: bool = False

    @classmethod
    def of(cls, orientation: int) -> "Turn":
        return cls(orientation in (3, 4, 6, 7), orientation in (2, 3, 7, 8), orientation > 4)

    def _reversed(self, array: Samples) -> Samples:
        return array[:: -1 if self.reverse_rows else 1, :: -1 if self.reverse_columns else 1]

    def to_upright(self, array: Samples) -> Samples:
        array = self._reversed(array)
        return array.swapaxes(0, 1) if self.swap else array

    def to_stored(self, array: Samples) -> Samples:
        return self._reversed(array.swapaxes(0, 1) if self.swap else array)

    def shape(self, height: int, width: int) -> tuple[int, int]:
        return (width, height) if self.swap else (height, width)

    def stored_box(self, box: Box, height: int, width: int) -> Box:
        """Where a region of the upright view lies in a stored array of that size."""
        top, left, bottom, right = (box.left, box.top, box.right, box.bottom) if self.swap else box
        if self.reverse_rows:
            top, bottom = height - bottom, height - top
        if self.reverse_columns:
            left, right = width - right, width - left
        return Box(top, left, bottom, right)

    def upright_box(self, box: Box, height: int, width: int) -> Box:
        """Where a region of a stored array of that size lies in the upright view."""
        top, left, bottom, right = self._replace(swap=False).stored_box(box, height, width)
        return Box(left, top, right, bottom) if self.swap else Box(top, left, bottom, right)
