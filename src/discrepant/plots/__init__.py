"""Matplotlib figures. Each function returns its `Figure`, and draws on `ax` if one is given."""

from ._models import density, network, path, selection
from ._twosample import kernel_heatmap, null_and_alternative

__all__ = ["density", "kernel_heatmap", "network", "null_and_alternative", "path", "selection"]
