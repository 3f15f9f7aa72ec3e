"""Matplotlib figures. Each function returns its `Figure`, and draws on `ax` if one is given."""

from ._changes import changes
from ._impact import impact
from ._kernels import kernel_heatmap, null_and_alternative
from ._models import density, path, selection
from ._networks import intervals, network

__all__ = [
    "changes",
    "density",
    "impact",
    "intervals",
    "kernel_heatmap",
    "network",
    "null_and_alternative",
    "path",
    "selection",
]
