"""How each command names its outputs, and which format each gets."""

from collections.abc import Callable
from pathlib import Path

from bksvd_cli.errors import UsageError
from bksvd_cli.files.default_format import other_format_for
from bksvd_cli.files.formats import (
    FITS,
    PNG,
    TIFF,
    ZARR,
    Format,
    format_named,
    format_of,
    is_store,
    split_name,
)
from bksvd_cli.run.plan.inputs import SUFFIXES, is_folder
from bksvd_cli.run.plan.planner import Destination, is_standard_output
from bksvd_cli.run.tasks import Role, Source, Target


def of_restoring(
    output: str | None,
    format: str | None,
    *,
    inpainting: bool,
    uncertainty: str | None,
    residual: str | None,
    compare: str | None,
) -> dict[Role, Destination]:
    asked = None if format is None else "." + format.lower().removeprefix(".")
    chosen = None if asked is None else format_named(asked)

    def naming(source: Source) -> tuple[str, Format | None]:
        if asked:
            return asked, chosen
        if source.path and (other := other_format_for(source.path, lossless=inpainting)):
            return other.suffixes[0], other
        if source.path and is_store(source.path) and not format_of(source.name.name):
            return ZARR.suffixes[0], None
        return split_name(source.name.name)[1], None

    def format_for(name: str, source: Source) -> Format | None:
        named, suffix = format_of(Path(name).name), Path(name).suffix
        if named and named.written_as:
            format_named(suffix)  # It raises, and names the nearest format.
        refines = named and chosen and named.is_like(chosen) and named.dialect == "ome"
        if named and chosen and named is not chosen and not refines:
            raise UsageError(f"--format {format} contradicts the extension of {name}.")
        if not (named or chosen) and suffix not in ("", source.name.suffix):
            raise UsageError(
                f"The extension of {name} names no format that bksvd writes. "
                "Use one such as .png, .tif or .jpg, or add --format."
            )
        return named or chosen

    tag = "inpainted" if inpainting else "denoised"
    return {
        Role.OUTPUT: Destination(output, naming, format_for, tag),
        **_optional(Role.UNCERTAINTY, uncertainty, _as_floats),
        **_optional(Role.RESIDUAL, residual, _as_floats),
        **_optional(Role.COMPARE, compare, _as_figure),
    }


def of_measuring(output: str | None, plot: str | None, map: str | None) -> dict[Role, Destination]:
    destinations = _optional(Role.PLOT, plot, _as_figure) | _optional(Role.MAP, map, _as_floats)
    if output is None:
        return destinations
    model = Destination(
        output,
        lambda _: (SUFFIXES[Role.NOISE_MODEL], None),
        lambda name, _: _refuse_picture(name, "a noise model, such as camera.json", "--plot"),
        "noise",
    )
    return {Role.OUTPUT: model, **destinations}


def of_training(output: str, atlas: str | None) -> dict[Role, Target]:
    targets = {Role.OUTPUT: Target(_one_file("-o", output))}
    _refuse_picture(output, "a dictionary, such as atoms.npz", "--atlas")
    if atlas is not None:
        targets[Role.ATLAS] = Target.of(
            _one_file("--atlas", atlas), _format_by_extension(atlas, PNG)
        )
    return targets


def _refuse_picture(name: str, content: str, drawing_option: str) -> None:
    if format_of(Path(name).name):
        raise UsageError(f"-o names {content}. To draw {name}, use {drawing_option}.")


def _one_file(option: str, value: str) -> Path | None:
    if is_standard_output(value):
        return None
    if value.endswith("/") or is_folder(Path(value)):
        raise UsageError(f"{option} needs the name of a file, but '{value}' is a folder.")
    return Path(value)


def _optional(
    role: Role, value: str | None, naming: Callable[[Source], tuple[str, Format]]
) -> dict[Role, Destination]:
    def format_for(name: str, source: Source) -> Format:
        return _format_by_extension(name, naming(source)[1])

    return {} if value is None else {role: Destination(value, naming, format_for, role)}


def _format_by_extension(name: str, default: Format) -> Format:
    suffix = split_name(Path(name).name)[1]
    format = format_named(suffix) if suffix else default
    if format.store or format.sensor_data:
        raise UsageError(f"Only the restored picture can be {format.name}, so rename {name}.")
    return format


def _as_floats(source: Source) -> tuple[str, Format]:
    own = format_of(source.name.name)
    format = FITS if own and own.is_like(FITS) else TIFF
    return format.suffixes[0], format


def _as_figure(source: Source) -> tuple[str, Format]:
    return PNG.suffixes[0], PNG
