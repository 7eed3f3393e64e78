"""matplotlib, without a display and whatever the user's own settings for it say."""

import logging
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from bksvd_cli.frames import Samples

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DPI = 72  # So that a point is a pixel.
_settings_lock = threading.Lock()  # Its settings are shared by all threads.

logging.getLogger("matplotlib").setLevel(logging.ERROR)  # It remarks on building its font cache.


def plotted(
    width: int, height: int, draw: Callable[["Figure"], object], style: dict[str, Any] | None = None
) -> Samples:
    """(height, width, 3) bytes of what `draw` puts on a figure. Text is never read as TeX."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure
    from matplotlib.style import context

    with _settings_lock, context(["default", {"text.parse_math": False, **(style or {})}]):
        # The half pixel keeps rounding from taking a whole one.
        figure = Figure(((width + 0.5) / DPI, (height + 0.5) / DPI), DPI, layout="constrained")
        canvas = FigureCanvasAgg(figure)
        draw(figure)
        canvas.draw()
        return np.array(canvas.buffer_rgba())[..., :3]
