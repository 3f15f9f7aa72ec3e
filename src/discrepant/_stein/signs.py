"""The sign bootstrap: rows are gathered into units, and each unit gets one random sign."""

import math
from typing import NamedTuple

import numpy as np

from .._engine.tensors import on_host
from .._engine.tiles import Span, Tiles
from .._inference.autocorrelation import autocovariance, correlation_times
from .._inference.ranks import centred_ranks

# More units add no power, and each costs a product with every resample.
MOST_UNITS = 256
ROUND_OFF = 1e-12  # Signed sums that differ by less than this share of the largest are ties.
_PROBED_COLUMNS = 64  # The slowest of this many columns stands for the rest.
# Interleaving is sought in the leading rows, among chains that have each had this many turns there.
_PROBED_ROWS, _FEWEST_TURNS = 16_384, 8
_PEAK_ERRORS = 5.5  # Of all lags and columns, one stands so far out by chance about 1 time in 1,000.


def even_offsets(n_rows: int, n_units: int) -> np.ndarray:
    """Where each of at most `n_units` runs of rows starts, and where the last one ends."""
    n_units = min(n_rows, n_units)
    return np.arange(n_units + 1) * n_rows // n_units


def after_gaps(offsets: np.ndarray, gap: int) -> np.ndarray:
    """Mark the rows that remain once each unit has lost its first `gap`, or at most half of them."""
    sizes = np.diff(offsets)
    return np.arange(offsets[-1]) >= np.repeat(offsets[:-1] + np.minimum(gap, sizes // 2), sizes)


class Signs(NamedTuple):
    offsets: np.ndarray  # where each unit's rows start, and where the last end
    values: np.ndarray  # [unit, 1 + resample]

    @classmethod
    def draw(
        cls, n_rows: int, n_resamples: int, rng: np.random.Generator, n_units: int = MOST_UNITS
    ) -> "Signs":
        """Draw signs for at most `n_units` runs of rows. The observed signs, all positive, come first."""
        return cls.at(even_offsets(n_rows, n_units), n_resamples, rng)

    @classmethod
    def at(cls, offsets: np.ndarray, n_resamples: int, rng: np.random.Generator) -> "Signs":
        """Draw signs for the units that start at these offsets."""
        signs = 2 * rng.integers(2, size=(len(offsets) - 1, 1 + n_resamples), dtype=np.int8) - 1
        signs[:, 0] = 1
        return cls(offsets, signs)

    @classmethod
    def positive(cls, n_rows: int, n_units: int) -> "Signs":
        """The observed signs alone."""
        return cls(even_offsets(n_rows, n_units), np.ones((n_units, 1)))


def _probed(rows: np.ndarray) -> np.ndarray:
    return on_host(rows[:, :: math.ceil(rows.shape[1] / _PROBED_COLUMNS)])


def interleaved_chains(rows: np.ndarray) -> int:
    """How many chains seem to take turns, row by row; 1 if none do.

    One chain's correlation is strongest, up to its sign, between neighbours. With k chains it peaks at lag k.
    """
    ranks = centred_ranks(_probed(rows[:_PROBED_ROWS]))
    n, lags = len(ranks), len(ranks) // _FEWEST_TURNS
    if lags < 2:
        return 1
    covariance = autocovariance(ranks)[: lags + 1]
    correlation = covariance[1:] / np.maximum(covariance[0], 1e-9)  # [lag - 1, column]
    # Bartlett's standard error of each correlation, if those at shorter lags were the only ones.
    shorter = np.cumsum(correlation**2, axis=0) - correlation**2
    stands_out = np.abs(correlation) - np.abs(correlation[0]) > _PEAK_ERRORS * np.sqrt((1 + 2 * shorter) / n)
    peaks = np.where(stands_out, np.abs(correlation), 0.0).sum(axis=1)
    return int(peaks.argmax()) + 1


def correlation_time(rows: np.ndarray, gradients: np.ndarray) -> float:
    """Return how many consecutive draws of a chain are worth one independent draw."""
    return float(correlation_times(np.hstack([_probed(rows), _probed(gradients)])).max())


class DistantTiles:
    """Sums between blocks that are not neighbours. Nearer rows are dependent, and bias the statistic."""

    def __init__(self, tiles: Tiles) -> None:
        self.tiles, self.count, self.width, self.side = tiles, tiles.count, tiles.width, tiles.side

    def sums(self, a: Span, b: Span) -> np.ndarray:
        gaps = np.arange(b.units.start, b.units.stop) - np.arange(a.units.start, a.units.stop)[:, None]
        return self.tiles.sums(a, b) * (gaps > 1)
