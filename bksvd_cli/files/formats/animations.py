"""What GIF and WebP share: the timing of frames."""

from bksvd_cli.files.metadata import DEFAULT_DURATION
from bksvd_cli.files.planes import Output


def durations_of(output: Output) -> list[float]:
    """In milliseconds, also for pages that had none."""
    durations = (plane.duration for plane in output.source.planes)
    return [DEFAULT_DURATION if duration is None else duration for duration in durations]
