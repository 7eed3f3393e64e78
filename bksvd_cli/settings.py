"""What the user chose, checked once for the command and for Python alike."""

import math
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Any, Literal, Self, get_args

from bksvd_cli.errors import UsageError

MAX_PIXELS = 10**9  # In all planes of a file: above any camera or scanner, below a hostile header.
MAX_PATCH_SIZE = 16  # A patch's row must fit one vector register.
MAX_DICTIONARY_ATOMS = 4096  # The coder packs an atom's index into 12 bits of its score.
NEIGHBOURS = 4  # On each side. Twice as many gain a little on still scenes, and lose on the others.
MAX_NEIGHBOURS = 16  # A window of twice as many planes is held in memory.
MAX_JOBS = 4096  # Above the CPUs of any one machine.
SIGMAS = (1e-30, 1e30)  # The work is in float32, which needs room on both sides.

Fill = Literal["white", "black"]  # The colour that marks the damage in a mask.


class Quality(StrEnum):
    FAST = "fast"
    BALANCED = "balanced"
    BEST = "best"


class Method(StrEnum):
    TUNED = "tuned"
    GREEDY = "greedy"
    SEQUENTIAL = "sequential"
    VARIATIONAL = "variational"
    KSVD = "ksvd"


class NoiseKind(StrEnum):
    AUTO = "auto"
    WHITE = "white"
    POISSON = "poisson"
    CORRELATED = "correlated"


class Bayer(StrEnum):
    RGGB = "RGGB"
    BGGR = "BGGR"
    GRBG = "GRBG"
    GBRG = "GBRG"
    NONE = "none"


class Stripes(StrEnum):
    ROWS = "rows"
    COLUMNS = "columns"
    BOTH = "both"

    @property
    def transposed(self) -> "Stripes":
        return {Stripes.ROWS: Stripes.COLUMNS, Stripes.COLUMNS: Stripes.ROWS}.get(self, self)


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise UsageError(message)


def _check_range(option: str, value: float | None, low: float, high: float = math.inf) -> None:
    if value is not None and not low <= value <= high:
        limits = f"{low} or more" if math.isinf(high) else f"from {low} to {high}"
        raise UsageError(f"{option} must be a number, {limits}, not {value}.")


def _number(name: str, value: Any, kind: type[int] | type[float]) -> float:
    """As Python's own type, since a NumPy integer would wrap when squared."""
    try:
        number = kind(value)
    except (TypeError, ValueError, OverflowError):
        number = None
    wanted = "a whole number" if kind is int else "a number"
    if number is None or (kind is int and number != value):
        raise UsageError(f"{name} must be {wanted}, not {reprlib.repr(value)}.")
    return number


def check_jobs(jobs: int | None) -> None:
    if jobs is not None:
        _check_range("--jobs", _number("jobs", jobs, int), 1, MAX_JOBS)


@dataclass(frozen=True, kw_only=True)
class CodingSettings:
    """How patches are coded and the dictionary learned. None means "not given"."""

    method: Method = Method.TUNED
    sigma: float | None = None
    iterations: int | None = None
    max_atoms: int | None = None
    update_coefficients: bool = False
    seed: int = 0

    @classmethod
    def chosen_in(cls, options: Mapping[str, Any]) -> Self:
        """From the arguments of a command or a function, which are named like the fields."""
        return cls(**{f.name: options[f.name] for f in fields(cls) if f.name in options})

    @property
    def follows_paper(self) -> bool:
        """Whether the method is one of the paper's, which run as published."""
        return self.method is not Method.TUNED

    def __post_init__(self) -> None:
        for field in fields(self):
            if (value := getattr(self, field.name)) is None:
                continue
            kind = (*get_args(field.type), field.type)[0]
            if isinstance(kind, type) and issubclass(kind, StrEnum):
                _require(value in list(kind), f"{value!r} is not one of {', '.join(kind)}.")
                object.__setattr__(self, field.name, kind(value))
            elif kind in (int, float):
                object.__setattr__(self, field.name, _number(field.name, value, kind))
        _check_range("--sigma", self.sigma or None, *SIGMAS)  # 0 says that there is no noise.
        _check_range("--iterations", self.iterations, 0)
        _check_range("--max-atoms", self.max_atoms, 1)
        _check_range("--seed", self.seed, 0)
        _require(
            not self.update_coefficients or self.method not in (Method.TUNED, Method.KSVD),
            "--update-coefficients needs --method greedy, sequential or variational.",
        )


@dataclass(frozen=True, kw_only=True)
class RestoreSettings(CodingSettings):
    """What denoising and inpainting share."""

    quality: Quality | None = None
    no_refine: bool = False
    neighbours: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._only_tuned("--quality", given=self.quality is not None)
        _check_range("--neighbours", self.neighbours, 0, MAX_NEIGHBOURS)
        self._only_tuned("--neighbours", given=bool(self.neighbours))

    def _only_tuned(self, option: str, *, given: bool) -> None:
        _require(
            not (given and self.follows_paper),
            f"{option} does not apply to --method {self.method}. Leave one of them out.",
        )

    @property
    def reach(self) -> int:
        """How many planes on each side may help. The paper's methods take each alone."""
        return NEIGHBOURS * (not self.follows_paper) if self.neighbours is None else self.neighbours

    @property
    def effort(self) -> Quality:
        """The quality to run at. The paper's methods have no group passes, like `fast`."""
        return self.quality or (Quality.FAST if self.follows_paper else Quality.BALANCED)


@dataclass(frozen=True, kw_only=True)
class DenoiseSettings(RestoreSettings):
    noise: NoiseKind = NoiseKind.AUTO
    strength: float = 1.0
    chroma: float = 1.0
    hot_pixels: bool = False
    keep_grain: float = 0.0
    bayer: Bayer | None = None
    stripes: Stripes | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_range("--strength", self.strength, 0, 100)
        _check_range("--chroma", self.chroma, 0, 100)
        _check_range("--keep-grain", self.keep_grain, 0, 1)
        shaped = self.noise in (NoiseKind.POISSON, NoiseKind.CORRELATED)
        self._only_tuned(f"--noise {self.noise}", given=shaped)

    def check_room_for_noise(self, option: str) -> None:
        """A noise model or map says all there is to say about the noise."""
        _require(
            self.sigma is None and self.noise is NoiseKind.AUTO and not self.follows_paper,
            f"{option} cannot go with --sigma, --noise or one of the paper's methods.",
        )


@dataclass(frozen=True, kw_only=True)
class InpaintSettings(RestoreSettings):
    denoise: bool = False
    grow: int = 0
    bayer: Bayer | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_range("--grow", self.grow, 0)
        _require(self.denoise or not self.no_refine, "--no-refine needs --denoise.")

    @property
    def denoising(self) -> DenoiseSettings:
        """The settings of the denoiser that --denoise adds."""
        return DenoiseSettings.chosen_in(vars(self))

    def check_room_for_noise(self, option: str) -> None:
        _require(self.denoise, f"{option} needs --denoise.")
        self.denoising.check_room_for_noise(option)


def check_given_noise(
    settings: DenoiseSettings | InpaintSettings, model: object, map: object
) -> None:
    """Refuse a noise model or a noise map that cannot apply. None is "not given"."""
    _require(model is None or map is None, "Give --noise-model or --noise-map, not both.")
    if model is not None or map is not None:
        settings.check_room_for_noise("--noise-map" if model is None else "--noise-model")


@dataclass(frozen=True, kw_only=True)
class TrainSettings(CodingSettings):
    """With a start dictionary, `atoms` and `patch_size` default to its own; else to 256 and 8."""

    atoms: int | None = None
    patch_size: int | None = None
    patches: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_range("--atoms", self.atoms, 1, MAX_DICTIONARY_ATOMS)
        _check_range("--patch-size", self.patch_size, 2, MAX_PATCH_SIZE)
        _check_range("--patches", self.patches, 1)
