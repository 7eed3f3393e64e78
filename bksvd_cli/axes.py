"""The order of an image's axes, as --axes states it."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bksvd_cli.errors import ImageError, UsageError

LETTERS = "TZCPQSYX"
MEANINGS = "T (time), Z (depth), C (channel), P (position), Q (other), S (colour), Y and X"

Lengths = tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class Axes:
    """Each axis, slowest first, with its length if that was stated."""

    stated: tuple[tuple[str, int | None], ...]

    @classmethod
    def parse(cls, text: str) -> "Axes":
        """From "TZCYX" or "T,C=2,Y,X"."""
        plain, axis = str(text).upper().replace(" ", ""), rf"([{LETTERS}])(?:=([1-9]\d{{0,8}}))?"
        if not re.fullmatch(rf"(?:{axis},?)+", plain):
            raise UsageError(f"--axes must be like TZCYX or T,C=2,Y,X, not {text}. Use {MEANINGS}.")
        axes = cls(
            tuple((name, int(size) if size else None) for name, size in re.findall(axis, plain))
        )
        if len(set(axes.names)) < len(axes.names) or not {"Y", "X"} <= set(axes.names):
            raise UsageError(f"--axes must have Y and X, and no axis twice, unlike {text}.")
        return axes

    def __str__(self) -> str:
        return ",".join(name if size is None else f"{name}={size}" for name, size in self.stated)

    @property
    def names(self) -> str:
        return "".join(name for name, _ in self.stated)

    def only(self, names: str) -> "Axes":
        return Axes(tuple(axis for axis in self.stated if axis[0] in names))

    def lengths(
        self, shape: Sequence[int], known: Mapping[str, int] | None = None
    ) -> Lengths | None:
        """For planes that are stored in this shape; None if the axes cannot hold them.

        A length that is not stated is the shape's, if that has as many axes, or else that of the
        axis `known` by the same name. One more follows from the number of planes.
        """
        count, sizes = math.prod(shape), [size for _, size in self.stated]
        if len(shape) == len(sizes) and all(
            s in (None, n) for s, n in zip(sizes, shape, strict=True)
        ):
            return tuple(zip(self.names, shape, strict=True))
        if sizes.count(None) > 1:
            sizes = [size or (known or {}).get(name) for name, size in self.stated]
        rest, left = divmod(count, math.prod(filter(None, sizes)))
        if left or (rest > 1 and sizes.count(None) != 1):
            return None
        return tuple((name, size or rest) for name, size in zip(self.names, sizes, strict=True))

    def misfit(self, what: str) -> ImageError:
        return ImageError(
            f"--axes {self} does not fit {what}",
            "Name every axis, with the lengths of all but one, as in T,C=2,Y,X",
        )
