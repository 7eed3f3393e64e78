"""Noise models as JSON: one for each series of planes in the file that was measured."""

import json
import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from bksvd_cli.errors import FileError, blaming
from bksvd_cli.model.noise.bands import WIDTHS, levels_of
from bksvd_cli.model.noise.curve import Curve
from bksvd_cli.model.noise.model import Channel, ChannelGroup, NoiseModel, NoiseSpectrum

FORMAT = "bksvd noise model"
VERSION = 2
MOST_BYTES = 16 << 20  # A model takes under 30 kB for three channels.
LARGEST = 1e72  # Of any number, and of a variance's inverse: their roots must fit float32.
WIDEST_RATIO = 1e6  # A spectrum is a factor near 1.
REMAKE = "Make one with bksvd estimate-noise -o"


def write_noise_models(stream: BinaryIO, models: Sequence[NoiseModel]) -> None:
    """Each model is preceded by its findings, which are there to be read and are not read back."""
    series = [
        {"found": model.summary(), "groups": list(map(_stored_group, model.groups))}
        for model in models
    ]
    record = {"format": FORMAT, "version": VERSION, "series": series}
    stream.write(json.dumps(record, allow_nan=False).encode() + b"\n")


def _stored_curve(curve: Curve) -> dict[str, Any]:
    return {"levels": curve.levels, "variances": curve.variances, "gain": curve.gain}


def _stored_group(group: ChannelGroup) -> dict[str, Any]:
    channels = [
        {
            "curve": _stored_curve(channel.curve),
            "sigma": channel.sigma,
            "darkest": channel.darkest,
            "mean": channel.mean,
            "brightest": channel.brightest,
            "black": channel.black,
            "white": channel.white,
            "clipped": channel.clipped,
            "tails": channel.tails,
        }
        for channel in group.channels
    ]
    spectra = [{"levels": each.levels, "tone": _stored_curve(each.tone)} for each in group.spectra]
    return {"channels": channels, "spectra": spectra, "uneven": group.uneven}


def is_noise_model(path: Path) -> bool:
    """Whether the file is one of ours, of any version."""
    try:
        _read_record(path)
    except FileError:
        return False
    return True


def read_noise_models(path: Path) -> list[NoiseModel]:
    record = _read_record(path)
    version = record.get("version")
    if isinstance(version, int) and version > VERSION:
        cause = f"this noise model has version {version}, and this bksvd reads up to {VERSION}"
        raise FileError(path, cause, "Upgrade bksvd, or estimate the model again")
    try:
        _require(version in (1, VERSION), "it has no valid version")
        stored = [
            map(_migrated, series["bundles"]) if version == 1 else series["groups"]
            for series in record["series"]
        ]
        models = [NoiseModel(tuple(map(_group, groups))) for groups in stored]
        _require(bool(models) and all(model.groups for model in models), "it has no channels")
    except KeyError as error:
        raise FileError(path, f"the noise model is damaged: {error} is missing", REMAKE) from None
    except (TypeError, ValueError, OverflowError) as error:
        raise FileError(path, f"the noise model is damaged: {error}", REMAKE) from None
    return models


def _read_record(path: Path) -> dict[str, Any]:
    try:
        with blaming(path, "read"), path.open("rb") as stream:
            record = json.loads(stream.read(MOST_BYTES))
    except json.JSONDecodeError as error:
        cause = f"it is not a noise model, or is cut short (bad JSON on line {error.lineno})"
        raise FileError(path, cause, REMAKE) from None
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise FileError(path, "it is not a noise model", REMAKE)
    return record


def _require(holds: bool, cause: str) -> None:
    if not holds:
        raise ValueError(cause)


def _number(value: Any) -> float:
    _require(type(value) in (int, float) and math.isfinite(value), f"{value!r:.20} is not a number")
    _require(abs(value) <= LARGEST, f"{value:.3g} is beyond any image's range")
    return float(value)


def _curve(fields: dict[str, Any], *, may_vanish: bool) -> Curve:
    levels, variances = (tuple(map(_number, fields[name])) for name in ("levels", "variances"))
    gain = _number(fields["gain"])
    _require(len(levels) == len(variances) > 0, "a curve needs one variance for each level")
    _require(all(low < high for low, high in pairwise(levels)), "a curve's levels must rise")
    _require(min(gain, *variances) >= 0, "a variance or gain is negative")
    _require(may_vanish or max(gain**2, min(variances)) * LARGEST > 1, "a variance is 0")
    return Curve(levels, variances, gain)


def _channel(fields: dict[str, Any]) -> Channel:
    numbers = {n: _number(fields[n]) for n in ("sigma", "darkest", "mean", "brightest", "clipped")}
    black, white = (None if fields[n] is None else _number(fields[n]) for n in ("black", "white"))
    _require(numbers["sigma"] >= 0, "a sigma is negative")
    curve = _curve(fields["curve"], may_vanish=not numbers["sigma"])
    tails = tuple(fields["tails"])
    _require(set(tails) <= {-1, 1}, "a tail must be -1 or 1")
    return Channel(curve, black=black, white=white, tails=tails, **numbers)


def _spectrum(fields: dict[str, Any]) -> NoiseSpectrum:
    levels, tone = tuple(map(_number, fields["levels"])), _curve(fields["tone"], may_vanish=False)
    _require(len(levels) == len(WIDTHS), f"a spectrum needs {len(WIDTHS)} levels")
    factors = [*(levels if any(levels) else ()), *tone.variances]
    _require(
        all(1 / WIDEST_RATIO < x < WIDEST_RATIO for x in factors), "a spectrum is out of range"
    )
    return NoiseSpectrum(levels, tone)


def _group(fields: dict[str, Any]) -> ChannelGroup:
    channels = tuple(map(_channel, fields["channels"]))
    spectra = tuple(map(_spectrum, fields["spectra"]))
    _require(len(channels) == len(spectra) > 0, "each channel needs one spectrum")
    _require(isinstance(fields["uneven"], bool), "'uneven' must be true or false")
    group = ChannelGroup(channels, spectra, fields["uneven"])
    _require(all(each.variance for each in spectra[: group.noisy_planes]), "a spectrum is 0")
    return group


def _migrated(bundle: dict[str, Any]) -> dict[str, Any]:
    """A group of version 1, whose spectra are square tables over the frequencies of a DCT."""
    spectra = []
    for grain in bundle["grains"]:
        table = [list(map(_number, row)) for row in grain["spectrum"]]
        square = bool(table) and all(len(row) == len(table) for row in table)
        _require(square and min(map(min, table)) > 0, "a spectrum must be square and above 0")
        spectra.append({"levels": levels_of(np.array(table)), "tone": grain["tone"]})
    return {
        "channels": [{**channel, "tails": []} for channel in bundle["channels"]],
        "spectra": spectra,
        "uneven": False,
    }
