"""Where the noise of a series comes from: the user's word, the file's, or the pixels."""

from dataclasses import dataclass, field, replace

import numpy as np

from bksvd_cli.errors import ImageError
from bksvd_cli.frames import Box, Floats, NoiseMap, Series
from bksvd_cli.model.noise.counts import is_sparse
from bksvd_cli.model.noise.hot import hot_pixels, impulses
from bksvd_cli.model.noise.model import NoiseModel
from bksvd_cli.parallel import ordered_map
from bksvd_cli.restore.denoise.noise import Sample, white_at
from bksvd_cli.restore.denoise.preparing import Prepared, Preparer, contrast_of
from bksvd_cli.restore.denoise.stated import borne_out, following
from bksvd_cli.settings import DenoiseSettings, NoiseKind

WITHOUT_TEXTURE = 0.99  # A measured white level includes about 1% of the picture's finest detail.


@dataclass(frozen=True)
class SeriesNoise:
    """The noise of a series, and the means to make each of its tiles white.

    Attributes:
        model: as measured or given, whatever the strength.
        preparers: for each of the model's groups.
        stated: a map that the tiles follow.
        blind: the model was found from the pixels alone.
        follows_file: the map is the file's own.
    """

    sample: Sample
    settings: DenoiseSettings
    model: NoiseModel
    preparers: tuple[Preparer, ...]
    stated: NoiseMap | None = None
    blind: bool = False
    follows_file: bool = False
    _kept: dict[tuple[int, int], Prepared] = field(default_factory=dict)

    @classmethod
    def of(
        cls, series: Series, settings: DenoiseSettings, given: NoiseModel | NoiseMap | None = None
    ) -> "SeriesNoise":
        sample = Sample.of(series, settings.seed, hot_pixels=settings.hot_pixels)
        kind, sigma, stated, factor = settings.noise, settings.sigma, None, 1.0
        if kind is NoiseKind.AUTO and (sigma is not None or settings.follows_paper):
            kind = NoiseKind.WHITE
        if isinstance(given, NoiseModel):
            model = _checked(given, series)
        elif sigma is not None and kind is NoiseKind.WHITE:
            model = white_at(sigma, sample.measure(kind, glance=True), series.spans)
        else:
            model = sample.measure(kind)
            if given:
                model, stated = following(model, given, sample), given
            elif sigma is not None and model.sigma and sigma:
                factor = sigma / model.sigma
            elif sigma is not None:
                model = white_at(sigma, model, series.spans)

        measured = not isinstance(given, NoiseModel) and kind in (
            NoiseKind.AUTO,
            NoiseKind.CORRELATED,
        )
        blind = given is None and sigma is None and kind is NoiseKind.AUTO
        stack, preparers = series.count > 1, []
        helped = bool(settings.reach and series.related_axes)
        for group, span in model.spans():
            # One reading of a whole still has already shown that its model holds everywhere.
            # And the gauge takes sparse photons for spots.
            read_again = not (
                sample.is_whole or all(is_sparse(c.curve, c.darkest) for c in group.channels)
            )
            gauged = group.uneven or (measured and (group.is_correlated or read_again))
            strength = settings.strength * factor
            if sigma is None and not settings.follows_paper and model.kind is NoiseKind.WHITE:
                strength *= WITHOUT_TEXTURE
            contrast = None
            if gauged and group.is_noisy and not group.is_mosaic:
                contrast = contrast_of([part.channels(span) for part in sample.parts], group)
            chroma = settings.chroma if series.colour else 1.0
            preparers.append(Preparer(group, contrast, stack, strength, chroma, factor, helped))
        model = model.scaled([factor] * len(preparers))
        found = cls(sample, settings, model, tuple(preparers), stated, blind)
        if (
            blind
            and series.stated_std
            and (own := borne_out(series.stated_std, found.stds, sample))
        ):
            return replace(cls.of(series, settings, own), follows_file=True)
        return found

    @property
    def used(self) -> NoiseModel:
        """The model that a `Tally` counts by."""
        return NoiseModel(tuple(preparer.group for preparer in self.preparers))

    def shown(self, *, glance: bool) -> NoiseModel:
        """The noise that the pixels show, whatever was said of it."""
        if self.blind:
            return self.used
        return self.sample.measure(NoiseKind.WHITE if glance else NoiseKind.AUTO, glance=glance)

    @property
    def spans(self) -> list[slice]:
        return [span for _, span in self.model.spans()]

    def at(self, index: int, corner: Box) -> "SeriesNoise":
        """With any map counted from the corner of a region of one frame."""
        if (stated := self.stated) is None:
            return self
        return replace(self, stated=lambda _, box: stated(index, box.placed_in(corner)))

    def stds(self, index: int, box: Box) -> Floats:
        """The noise's standard deviation in a region of a frame, shaped like its pixels."""
        series, planes = self.sample.series, []
        for group, (preparer, span) in enumerate(zip(self.preparers, self.spans, strict=True)):
            if preparer.group.is_noisy:
                planes += list(self.prepare(group, series, index, box).noise_stds())
            else:
                planes += [np.zeros(box.shape, np.float32)] * (span.stop - span.start)
        unseen = series.read(index, box).unseen()
        return np.where(False if unseen is None else unseen, np.float32(np.nan), np.dstack(planes))

    def prepared_sample(self, group: int) -> list[Prepared]:
        """To learn from. Eq. 53 would learn a strength away, so the paper's methods get none."""
        preparer, sample = self.preparers[group], self.sample
        if self.settings.follows_paper:
            preparer = replace(preparer, strength=1.0)

        def prepare(number: int) -> Prepared:
            part = sample.parts[number].channels(self.spans[group])
            return preparer.prepare(part, self._stated(group, *sample.places[number]))

        tiles = list(ordered_map(prepare, range(len(sample.parts))))
        if not (self.settings.follows_paper or self.settings.hot_pixels):
            for (index, box), tile in zip(sample.places, tiles, strict=True):
                if box == sample.series.box:  # A whole frame need not be prepared again.
                    self._kept[group, index] = tile
        return tiles

    def prepare(self, group: int, series: Series, index: int, box: Box) -> Prepared:
        """One group's channels in a region of a frame, less any hot pixels."""
        if series is self.sample.series and box == series.box and (group, index) in self._kept:
            return self._kept.pop((group, index))
        part, preparer = series.read(index, box).channels(self.spans[group]), self.preparers[group]
        if not self.settings.hot_pixels:
            return preparer.prepare(part, self._stated(group, index, box))
        hot = impulses(part, self.sample.impulses)
        hot |= hot_pixels(part.without(hot), self.model.groups[group].channels)
        tile = preparer.prepare(part.without(hot), self._stated(group, index, box))
        # Whitening grain spreads a gap, so there a lone pixel's rough fill stands.
        spread = preparer.group.is_correlated and part.unseen() is None
        return replace(tile, hot=hot, seen=None if spread else tile.seen)

    def _stated(self, group: int, index: int, box: Box) -> Floats | None:
        if self.stated is None:
            return None
        stds = np.broadcast_to(self.stated(index, box), (*box.shape, self.sample.series.shape[2]))
        return np.moveaxis(stds[..., self.spans[group]], -1, 0)


def _checked(model: NoiseModel, series: Series) -> NoiseModel:
    for_mosaic = any(group.is_mosaic for group in model.groups)
    if for_mosaic and not series.cells:
        raise ImageError(
            "the noise model is for a colour mosaic, but the image is not taken for one",
            "Declare it with --bayer, or estimate the model from an image of the same kind",
        )
    if series.cells and len(model.channels) != series.shape[2]:
        raise ImageError(
            "the image is a colour mosaic, but the noise model is not for one",
            "Estimate the model from an image of the same kind, or pass --bayer none",
        )
    if len(model.channels) != series.shape[2]:
        raise ImageError(
            f"the noise model is for {len(model.channels)} channel(s), "
            f"but the image has {series.shape[2]}",
            "Estimate the model from an image of the same kind",
        )
    return model
