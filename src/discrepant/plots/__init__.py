"""Matplotlib figures. Each function returns its `Figure`, and draws on `ax` if one is given."""

from ._changes import changes
from ._impact import impact
from ._kernels import kernel_heatmap, null_and_alternative
from ._models import density, network, path, selection

__all__ = [
    "changes",
    "density",
    "impact",
    "kernel_heatmap",
    "network",
    "null_and_alternative",
    "path",
    "selection",
]
