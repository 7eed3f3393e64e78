"""Restore images with Bayesian K-SVD: `denoise`, `inpaint`, `train` and `estimate_noise`."""

from importlib import import_module

TYPE_CHECKING = False  # Importing typing would delay the command's handler for Ctrl-C.
if TYPE_CHECKING:
    from bksvd_cli.restore.api import denoise, estimate_noise, inpaint, train

__all__ = ["denoise", "estimate_noise", "inpaint", "train"]
__version__ = "0.2.0"


def __getattr__(name: str) -> object:
    """Import each function on first use, so that `bksvd --help` loads neither numpy nor numba."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("bksvd_cli.restore.api"), name)
