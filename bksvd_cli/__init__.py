"""Restore images with Bayesian K-SVD: `denoise`, `inpaint`, `train` and `estimate_noise`."""

from importlib import import_module

TYPE_CHECKING = False  # Importing typing would delay the command's handler for Ctrl-C.
if TYPE_CHECKING:
    from bksvd_cli.restore.denoise import denoise
    from bksvd_cli.restore.estimate_noise import estimate_noise
    from bksvd_cli.restore.inpaint import inpaint
    from bksvd_cli.restore.train import train

__all__ = ["denoise", "estimate_noise", "inpaint", "train"]
__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    """Import each function on first use, so that `bksvd --help` loads neither numpy nor numba."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"bksvd_cli.restore.{name}"), name)
