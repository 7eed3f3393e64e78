"""The line that says what made an output: version and settings, but no time, path or jobs."""

from dataclasses import asdict

from bksvd_cli import __version__
from bksvd_cli.settings import CodingSettings, RestoreSettings


def stamp(command: str, settings: CodingSettings, **others: object) -> str:
    """For example "bksvd 0.1.0 denoise method=tuned seed=0 quality=balanced ..."."""
    chosen = asdict(settings)
    if isinstance(settings, RestoreSettings) and not settings.follows_paper:
        chosen["quality"] = settings.effort  # Naming the default must change nothing.
    chosen["keep_grain"] = chosen.get("keep_grain") or None
    words = [
        name.replace("_", "-") + ("" if value is True else f"={value}")
        for name, value in (chosen | others).items()
        if value is not None and value is not False
    ]
    return " ".join(["bksvd", __version__, command, *words])
