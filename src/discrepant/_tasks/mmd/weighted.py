"""`mmd_test` for rows with survey weights or counts. Its cost follows the rows as they were given."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..._engine.tiles import Kernel, evaluate
from ..._engine.workers import Threads
from ..._errors import InputError
from ..._inference.designs.base import Design
from ..._inference.designs.weighted import weighted
from ..._inference.statistic import mmd_from_sums, smaller_side
from ..._inference.units import Units
from ..._sources.frame import Frame
from ..._sources.source import Source
from ..._table.counts import read_counts
from ..._table.roles import Roles
from ..._table.weights import survey_weights

_TILE_ROWS = 512
_MEDIAN_ROWS = 2**16  # of the repeated rows
_MOST_UNITS = 2**13
_ROUND_OFF = 1e-12


class Weighted(NamedTuple):
    """Two samples without the column that weighs them. Either list is empty if it does not apply."""

    samples: Sequence[Frame]
    weights: list[np.ndarray]
    counts: list[np.ndarray]

    @classmethod
    def read(cls, x: Any, y: Any, weights: Any, counts: Any) -> "Weighted":
        roles = Roles.checked(weights=weights, counts=counts)
        sources = [Source.of(data, label, stream=False) for data, label in ((x, "x"), (y, "y"))]
        return cls(
            [reduce(Source.without, roles.weighting, source).frame() for source in sources],
            survey_weights(weights, sources),
            [] if counts is None else read_counts(counts, sources),
        )

    def typical(self, rows: np.ndarray) -> np.ndarray:
        """Return the pooled rows from which a median bandwidth is taken."""
        if self.weights:
            return rows[np.concatenate(self.weights) > 0]
        stops = np.concatenate(self.counts).cumsum()
        count = min(stops[-1], _MEDIAN_ROWS)
        return rows[stops.searchsorted(np.arange(count) * stops[-1] // count, "right")]


class Resampled(NamedTuple):
    units: Units
    values: np.ndarray  # [1 + resample]
    tolerance: float


def _unit_sums(
    kernel: Kernel, rows: np.ndarray, amounts: Any, threads: Threads
) -> tuple[np.ndarray, np.ndarray]:
    """Return A'KA for the sparse `amounts` A [row, unit], and each row's kernel with itself."""

    def strip(_: None, start: int) -> tuple[np.ndarray, np.ndarray]:
        here = slice(start, start + _TILE_ROWS)
        square = evaluate(kernel, rows[here], rows[here])
        by_unit = amounts[here].T @ square / 2
        for later in range(here.stop, len(rows), _TILE_ROWS):
            there = slice(later, later + _TILE_ROWS)
            by_unit += amounts[there].T @ evaluate(kernel, rows[there], rows[here])
        return amounts[here].T @ by_unit.T, square.diagonal().copy()

    half, diagonals = np.zeros((amounts.shape[1],) * 2), []
    for part, diagonal in threads.map(strip, None, range(0, len(rows), _TILE_ROWS)):
        half += part
        diagonals.append(diagonal)
    return half + half.T, np.concatenate(diagonals)


def counted_mmd(
    kernel: Kernel,
    rows: np.ndarray,
    counts: Sequence[np.ndarray],
    units: Units,
    rng: np.random.Generator,
    threads: Threads,
) -> Resampled:
    """Deal each row's copies into the bins, and permute those as for the repeated rows."""
    from scipy.sparse import csr_array

    if len(units.sizes) > _MOST_UNITS:
        raise InputError(f"With counts there may be {_MOST_UNITS:,} bins in all. Lower max_bins.")
    left, starts = [count.copy() for count in counts], (0, len(counts[0]))
    entries = []
    for unit, (sample, size) in enumerate(zip(units.labels[:, 0], units.sizes, strict=True)):
        dealt = rng.multivariate_hypergeometric(left[sample], size)
        left[sample] -= dealt
        places = np.flatnonzero(dealt)
        entries.append([dealt[places], starts[sample] + places, np.full(len(places), unit)])
    copies, row, unit_of = map(np.concatenate, zip(*entries, strict=True))
    amounts = csr_array((copies.astype(np.float64), (row, unit_of)), (len(rows), len(units.sizes)))
    sums, diagonal = _unit_sums(kernel, rows, amounts, threads)
    sums -= np.diag(amounts.T @ diagonal)
    labels, m, n = smaller_side((units.labels == 0).astype(np.float64), units.sizes)
    products = sums @ labels
    values, tolerance = mmd_from_sums((labels * products).sum(axis=0), products.sum(axis=0), sums.sum(), m, n)
    return Resampled(units, values, float(tolerance))


def flipped_mmd(
    kernel: Kernel,
    rows: np.ndarray,
    weights: Sequence[np.ndarray],
    blocks: Design | None,
    n_resamples: int,
    rng: np.random.Generator,
    threads: Threads,
) -> Resampled:
    """Flip the signs of the rows, or of the `blocks` of a series."""
    from scipy.sparse import csr_array

    sizes, clusters = list(map(len, weights)), []
    if blocks:
        clusters = [blocks.units.locate(sample, np.arange(size)) for sample, size in enumerate(sizes)]
    units = weighted(weights, clusters, "block" if clusters else "row", n_resamples, rng).units
    assert units.flips and units.locate.weights
    shares = np.concatenate(units.locate.weights.by_sample)
    unit = np.concatenate([units.locate(sample, np.arange(size)) for sample, size in enumerate(sizes)])
    kept = np.flatnonzero(unit >= 0)
    amounts = csr_array((shares[kept], (kept, unit[kept])), (len(rows), len(units.sizes)))
    sums, diagonal = _unit_sums(kernel, rows, amounts, threads)

    # The flips leave out the pairs within a bundle, so they are moved to meet the statistic of all pairs.
    sides, sample = np.eye(2)[units.labels[:, 0]], np.repeat([0, 1], sizes)
    between = sides.T @ sums @ sides
    within = (np.diag(between) - np.bincount(sample, shares**2 * diagonal)) / (
        1 - np.bincount(sample, shares**2)
    )
    values = units.flips.mmd(sums)
    return Resampled(
        units, values - values[0] + within.sum() - 2 * between[0, 1], _ROUND_OFF * np.abs(between).max()
    )
