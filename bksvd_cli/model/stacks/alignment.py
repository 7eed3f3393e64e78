"""Finding how a scene moves from frame to frame, as a whole and block by block."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bksvd_cli.frames import Doubles, Floats, Indices, Samples
from bksvd_cli.kernels import motion
from bksvd_cli.kernels.lanes import aligned_copy, padded
from bksvd_cli.kernels.motion import BLOCK, SUPPORT
from bksvd_cli.model.blurs import blur, wide_blur
from bksvd_cli.model.pyramid import block_sums

SHADING = 8.0  # A blur whose result says nothing of motion, and may change with the lighting.
LOUDEST = 8.0  # Times the noise. Stronger detail counts no more, so one bright thing leads nothing.
FAINT = 0.5  # Times the noise: an estimate with less detail may be mostly its own errors.
ALIKE, SURE = 0.2, 0.4  # Correlations: of frames that are related, and of a shift that is believed.
REACH = 3  # Pixels around a predicted offset that are tried.
# A move must lower the distance by this share and this margin, or it follows the estimates' errors.
FRAME_DEMAND, BLOCK_DEMAND = (0.12, 0.01), (0.45, 0.06)
QUICK = 32  # An FFT is quick on multiples of this.
MOST_SQUARES = 128  # Enough for the shift of a whole frame.


class Guide:
    """A frame's estimate, as it is compared with others. Its noise had variance 1."""

    def __init__(self, estimate: Floats) -> None:
        detail = blur(estimate, 0.7) - wide_blur(estimate, SHADING)
        self.detail = aligned_copy(LOUDEST * np.tanh(detail / LOUDEST))
        self.strength = float(np.sqrt(np.mean(np.square(self.detail))))

    @cached_property
    def _spectrum(self) -> Samples:
        """At half size, and with zeros around, so that nothing wraps."""
        half = block_sums(self.detail)
        half /= np.linalg.norm(half) or 1
        return np.fft.rfft2(half, [padded(side + side // 3, QUICK) for side in half.shape])

    def shift_to(self, other: "Guide") -> tuple[int, int] | None:
        """About how far the scene has moved, down and across; None if it is another scene."""
        scores = np.fft.irfft2(other._spectrum * self._spectrum.conj())
        peak = np.unravel_index(scores.argmax(), scores.shape)
        weaker, stronger = sorted((self.strength, other.strength))
        if scores[peak] < ALIKE and weaker > FAINT:
            return None
        if scores[peak] < SURE and weaker < FAINT / 2 and stronger > 2 * FAINT:
            return None  # An empty frame beside a full one.
        if scores[peak] < SURE:
            return 0, 0
        pairs = zip(peak, scores.shape, strict=True)
        down, across = (2 * ((int(at) + side // 2) % side - side // 2) for at, side in pairs)
        return down, across


def _tables(
    reference: Guide, other: Guide, corners: Indices, offsets: Samples, reach: int
) -> Floats:
    out = np.empty((len(corners), 2 * reach + 1, 2 * reach + 1), np.float32)
    whole = np.rint(np.broadcast_to(offsets, corners.shape)).astype(np.int32, order="C")
    motion.distances(reference.detail, other.detail, np.ascontiguousarray(corners), whole, out)
    return out


def _least(tables: Floats) -> tuple[Doubles, Floats]:
    """Where each table is lowest, from its centre and between its entries; and its value there."""
    count, side, _ = tables.shape
    tables = np.pad(tables, ((0, 0), (1, 1), (1, 1)), constant_values=np.inf)
    rows, columns = np.divmod(tables.reshape(count, -1).argmin(axis=1).clip(side + 3), side + 2)
    values = lowest = tables[np.arange(count), rows, columns]
    places = np.column_stack([rows, columns]) - (side // 2 + 1.0)
    for axis, (down, across) in enumerate(np.eye(2, dtype=int)):
        before, after = (
            tables[np.arange(count), rows + s * down, columns + s * across] for s in (-1, 1)
        )
        with np.errstate(invalid="ignore", divide="ignore"):  # The vertex of a parabola.
            vertex = (before - after) / (2 * (before + after - 2 * lowest))
            vertex = np.nan_to_num(vertex).clip(-0.5, 0.5)
            values = values - np.nan_to_num(vertex * (before - after) / 4)
        places[:, axis] += vertex
    return places, values


def _beats(distance: Samples, other: Samples, demand: tuple[float, float]) -> Samples:
    return distance < other * (1 - demand[0]) - demand[1]


def _frame_shift(reference: Guide, other: Guide, corners: Indices, predicted: Doubles) -> Doubles:
    corners = corners[:: len(corners) // MOST_SQUARES + 1]
    tables = _tables(reference, other, corners, predicted, REACH)
    inside = np.isfinite(tables).all(axis=(1, 2))
    if not inside.any():
        return predicted
    (place,), (distance,) = _least(tables[inside].mean(axis=0, keepdims=True))
    still = _tables(reference, other, corners[inside], np.zeros(2), 0).mean()
    return np.rint(predicted) + place if _beats(distance, still, FRAME_DEMAND) else np.zeros(2)


def _block_offsets(
    reference: Guide, other: Guide, corners: Indices, predicted: Doubles, shift: Doubles
) -> Doubles:
    """Each block keeps to the frame's `shift`, unless it clearly has a motion of its own."""
    places, distances = _least(_tables(reference, other, corners, predicted, REACH))
    around, part = _tables(reference, other, corners, shift, 1), shift - np.rint(shift)
    weights = [np.array([p * (p - 1) / 2, 1 - p * p, p * (p + 1) / 2]) for p in part]  # Lagrange's.
    along = np.einsum("bij,i,j->b", np.where(np.isfinite(around), around, np.nan), *weights)
    along = np.where(np.isnan(along), around[:, 1, 1], along)
    own = _beats(distances, along, BLOCK_DEMAND) & np.isfinite(along)
    return np.where(own[:, None], np.rint(predicted) + places, shift)


def offsets_in(guides: Sequence[Guide], steps: Sequence[tuple[int, int]]) -> Doubles:
    """(frames, rows, columns, 2): where each block of the middle frame lies in each frame.

    `steps` has each frame's rough shift from the one before.
    """
    middle, shape = len(guides) // 2, np.array(guides[0].detail.shape)
    centres = np.moveaxis(np.indices(-(-shape // BLOCK)), 0, -1) * BLOCK + BLOCK // 2
    corners = np.clip(centres.reshape(-1, 2) - SUPPORT // 2, 0, shape - SUPPORT).astype(np.int32)
    rough, shifts = np.cumsum(steps, axis=0), np.zeros((len(guides), 2))
    offsets = np.zeros((len(guides), len(corners), 2))
    outward = (*range(middle + 1, len(guides)), *range(middle - 1, -1, -1))
    for frame in outward if shape.min() >= SUPPORT else ():
        nearer, pair = frame - 1 if frame > middle else frame + 1, (guides[middle], guides[frame])
        shifts[frame] = _frame_shift(*pair, corners, shifts[nearer] + rough[frame] - rough[nearer])
        predicted = offsets[nearer] + shifts[frame] - shifts[nearer]
        offsets[frame] = _block_offsets(*pair, corners, predicted, shifts[frame])
    return offsets.reshape(len(guides), *centres.shape)
