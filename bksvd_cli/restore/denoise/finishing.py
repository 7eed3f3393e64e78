"""The last step of denoising: keep what must be kept, and count it in the error."""

import math

import numpy as np

from bksvd_cli.frames import Floats, Samples
from bksvd_cli.model.noise.plain import plain_areas
from bksvd_cli.model.noise.stabilising import spread
from bksvd_cli.model.photometry.stars import keep_flux, keep_transients
from bksvd_cli.parallel import ordered_map
from bksvd_cli.restore.denoise.drafts import Draft
from bksvd_cli.settings import DenoiseSettings

BALANCE_WIDTH = 18.0  # A blur so wide that little of it falls within a star's aperture.


def finished(
    draft: Draft, settings: DenoiseSettings, *, colour: bool
) -> tuple[Samples, Floats | None]:
    """The draft's values, changed in place, and any standard deviations."""
    tile, values, errors = draft.tile, draft.values, draft.errors
    noisy, group = tile.stabiliser.values, tile.stabiliser.group
    if tile.seen is not None:
        noisy = np.where(tile.seen, noisy, values)
    shrunk, suspected = (values.copy(), np.zeros_like(values)) if errors else (values, None)
    if not settings.follows_paper:
        _keep_sources(draft, noisy, suspected)
        _keep_means(draft, noisy)
        if not group.is_correlated and (plain := plain_areas(noisy, group)) is not None:
            np.copyto(values, noisy, where=plain)
            np.copyto(shrunk, noisy, where=plain)
    std = None
    if errors and suspected is not None:  # What a source gets back has its noise in it.
        std = np.minimum(np.hypot(errors.std, values - shrunk, dtype=np.float32), errors.most)
        kept = settings.keep_grain / math.sqrt(len(values) if colour else 1)
        grain = kept * np.sqrt(errors.most - std) * np.sqrt(errors.most + std)
        std = np.hypot(std, np.hypot(grain, suspected, dtype=np.float32))
    if settings.keep_grain:
        removed = noisy - values
        values += settings.keep_grain * (removed.mean(axis=0) if colour else removed)
    return values, std


def _keep_sources(draft: Draft, noisy: Samples, suspected: Samples | None) -> None:
    group = draft.tile.stabiliser.group

    def keep(span: slice) -> None:
        planes = draft.values[span], noisy[span]
        if draft.extremes:
            ground, top = draft.extremes
            keep_transients(*planes, ground[span], top[span], group.channels[span])
        keep_flux(*planes, group.channels[span], None if suspected is None else suspected[span])

    # The places of a mosaic see a star at different points.
    spans = (
        [slice(at, at + 1) for at in range(len(group.channels))] if group.is_mosaic else [np.s_[:]]
    )
    list(ordered_map(keep, spans))


def _keep_means(draft: Draft, noisy: Samples) -> None:
    """Skewed noise shifts a mean. So do neighbours, and the light that sources get back."""
    tile, group = draft.tile, draft.tile.stabiliser.group
    for plane, given, channel in zip(draft.values, noisy, group.channels, strict=True):
        shifted = draft.extremes or group.uneven or channel.tails or not channel.curve.is_even
        unclipped = (channel.black, channel.white) != (None, None)  # That shift is meant.
        if shifted and not (unclipped or group.is_correlated):
            plane += spread(
                given - plane, channel.curve.deviation(plane) * tile.depth, BALANCE_WIDTH
            )
