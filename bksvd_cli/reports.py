"""What travels up to the user: progress while work runs, and a record when it ends."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with the stage's name and the share of the whole call that is done, from 0 to 1."""


def no_progress(stage: str, done: float) -> None:
    """The callback of a caller that shows nothing."""


def part_of(progress: Progress, start: float, stop: float) -> Progress:
    """A callback for a step that covers `start` to `stop` of the whole."""
    return lambda stage, done: progress(stage, start + done * (stop - start))
