"""Every row stands alone."""

from collections.abc import Sequence

import numpy as np

from ..bins import Bins
from .base import MOST_UNITS, Design


def draw_bins(sizes: Sequence[int], rng: np.random.Generator) -> Bins:
    return Bins.draw(sizes, MOST_UNITS if sum(sizes) <= 2 * MOST_UNITS else MOST_UNITS // 2, rng)


def independent(sizes: Sequence[int], n_resamples: int, rng: np.random.Generator) -> Design:
    bins = draw_bins(sizes, rng)
    return Design(bins.units(n_resamples, rng), "row" if bins.size == 1 else "bin", bins.size)
