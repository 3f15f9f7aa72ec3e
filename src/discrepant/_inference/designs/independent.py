"""Rows are independent of each other."""

from collections.abc import Sequence

import numpy as np

from ..bins import Bins
from .base import MOST_UNITS, Design

_FINE_UNITS = 1024


def draw_bins(sizes: Sequence[int], rng: np.random.Generator) -> Bins:
    return Bins.draw(sizes, MOST_UNITS if sum(sizes) <= 2 * MOST_UNITS else MOST_UNITS // 2, rng)


def independent(
    sizes: Sequence[int], n_resamples: int, rng: np.random.Generator, fine: bool = False
) -> Design:
    """`fine` takes smaller bins, at some cost, where the power rests on sets of a few rows."""
    bins = (
        Bins.draw(sizes, _FINE_UNITS, rng)
        if fine and sum(sizes) <= 4 * _FINE_UNITS
        else draw_bins(sizes, rng)
    )
    return Design(bins.units(n_resamples, rng), "row" if bins.size == 1 else "bin", bins.size)
