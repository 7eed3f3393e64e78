"""What every denoising reports: the kind of noise, and whether too little or too much went."""

import math
from collections.abc import Sequence

from bksvd_cli.frames import Tally
from bksvd_cli.reports import Result
from bksvd_cli.restore.denoise.denoiser import Denoiser
from bksvd_cli.restore.restorer import Restorer

# From here on a tenth of what was removed is picture. Default runs stay below 1, on white noise and
# on that of cameras and microscopes alike; --strength 2 gives 1.08 and more.
STRUCTURE_RATIO = 1.05
# Both levels are estimates. On n independent pixels their ratio scatters by about 1 / sqrt(n).
STANDARD_ERRORS = 3
FEWEST_GRAINS = 64  # In a smaller image no noise is measured, so the ratio says nothing.
SLIGHT = 0.004  # Of the contrast: one step of 8 bits. A smaller change does not show.
STRUCTURE = (
    "Structure was removed with the noise: what went is stronger than the noise in the input. "
    "Lower --strength or --sigma."
)


def report_denoising(
    restorers: Sequence[Restorer], tallies: Sequence[Tally], result: Result, *, residual: bool
) -> None:
    """Add to `result`. With `residual`, its figures get the ratio and the verdict too."""
    denoisers = [restorer.denoiser for restorer in restorers if restorer.denoiser]
    noisy = [denoiser.noise for denoiser in denoisers if denoiser.sigma]
    labels = " and ".join(dict.fromkeys(model.label for model in noisy))
    result.notes.append(f"{labels} {result.sigma:.4g}" if noisy else "no noise found")
    kind = max(denoisers, key=lambda denoiser: denoiser.sigma).noise.kind
    unseen = sum(tally.unseen for tally in tallies)
    result.figures.update(noise_kind=str(kind), unseen_pixels=unseen)
    if any(denoiser.found.follows_file for denoiser in denoisers):
        result.notes.append("as the file's error plane has it")
    if unseen:
        result.notes.append(f"{unseen:,} NaN or no-data pixels left as they were")

    slight = list(map(_is_slight, denoisers, tallies))
    if all(slight):
        result.notes.append("left nearly as it was")
    elif any(slight):
        names = (", ".join(r.series.names) or f"series {n}" for n, r in enumerate(restorers, 1))
        left = " and ".join(name for name, is_left in zip(names, slight, strict=True) if is_left)
        result.notes.append(f"{left} left nearly as it was")

    ratio, structured = _ratio(denoisers, tallies, glance=not residual)
    if structured and not residual:  # A glance may have misread the noise.
        ratio, structured = _ratio(denoisers, tallies, glance=False)
    if structured:
        result.warnings.append(STRUCTURE)
    if residual:
        result.figures["residual"] = {"ratio": ratio, "structure": structured}


def report_stripes(restorers: Sequence[Restorer], result: Result, *, transposed: bool) -> None:
    """Add the strongest banding along each direction, as a viewer shows the picture."""
    stripes = sorted((s for restorer in restorers for s in restorer.stripes), key=lambda s: s.std)
    strongest = {s.direction.transposed if transposed else s.direction: s for s in stripes}
    for direction, stripe in strongest.items():
        remedy = "removed" if stripe.asked else f"(--stripes {direction} removes it)"
        size = float(f"{stripe.std:.2g}")  # So that 410 is not written as 4.1e+02.
        found = f"banding of {size:g} along {direction} {remedy}"
        result.notes.append(found if size else f"no banding along {direction}")
        result.figures.setdefault("banding", {})[str(direction)] = stripe.std


def _is_slight(denoiser: Denoiser, tally: Tally) -> bool:
    return tally.removed <= tally.samples * (SLIGHT * denoiser.found.sample.contrast()) ** 2


def _ratio(
    denoisers: Sequence[Denoiser], tallies: Sequence[Tally], *, glance: bool
) -> tuple[float, bool]:
    """What was removed over the noise that the input shows, and whether that is clearly above 1."""
    removed = noise = grains = 0.0
    for denoiser, tally in zip(denoisers, tallies, strict=True):
        shown, used = denoiser.found.shown(glance=glance), denoiser.found.used
        removed += tally.removed
        noise += tally.noise * (shown.sigma / used.sigma) ** 2 if used.sigma else 0
        grains += tally.samples / len(shown.channels) / shown.summary()["grain_size"] ** 2
    ratio = math.sqrt(removed / noise) if noise else math.inf if removed else 0.0
    clearly = grains >= FEWEST_GRAINS and ratio > STRUCTURE_RATIO + STANDARD_ERRORS / math.sqrt(
        grains
    )
    return ratio, bool(clearly)
