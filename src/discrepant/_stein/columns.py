"""Which columns a model gets wrong.

A column's gradient s is that of its density given the other columns, so under the model f s + df/dx has
mean zero for every smooth f. Waves in the column itself probe its shape. Waves in another column, alone
and times the sine of this one, probe how its centre and its spread depend on that column.
"""

from typing import NamedTuple

import numpy as np

from .._engine.features import unit_sums
from .estimation import FitInfluence
from .points import SteinPoints
from .signs import Signs

# On the line, in radians per standard deviation: the first sees skew and spread, the second tails and modes.
FREQUENCIES = np.array([0.75, 1.5])
_CIRCULAR_FREQUENCIES = np.array([1.0, 2.0])


class SteinStatistics(NamedTuple):
    """Along the last axis of each statistic, the observed value comes first and then the resampled ones."""

    joint: np.ndarray  # [kernel, resample]: of all columns together
    shape: np.ndarray  # [column, resample]
    dependence: np.ndarray  # [column, resample]: the largest over the other columns
    partners: np.ndarray  # [column]: which other column that was in the observed rows


def column_statistics(
    observed: SteinPoints, points: SteinPoints, signs: Signs, fit: FitInfluence | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `shape`, `dependence` and `partners`, first of `observed` and then of `points` under `signs`."""
    n, d = points.rows.shape
    frequencies = _CIRCULAR_FREQUENCIES if points.circular else FREQUENCIES
    phases = points.rows[:, :, None] * frequencies
    waves = np.concatenate([np.cos(phases), np.sin(phases)], axis=2)
    slopes = np.concatenate([-np.sin(phases) * frequencies, np.cos(phases) * frequencies], axis=2)
    shape, dependence = np.zeros((2, d, signs.values.shape[1]))
    partners, count = np.zeros(d, int), waves.shape[2]
    errors = fit.errors if fit else np.empty(0)
    for j in range(d):
        sine, slope = waves[:, j, None, -2:-1], slopes[:, j, None, -2:-1]
        tests = np.concatenate([waves, waves * sine], axis=2)
        terms = tests * points.gradients[:, j, None, None]
        terms[:, :, count:] += waves * slope
        terms[:, j, :count] += slopes[:, j]
        terms[:, j, count:] += slopes[:, j] * sine[:, 0]
        tests, terms = tests.reshape(n, -1), unit_sums(terms.reshape(n, -1), signs.offsets)

        sums, variances = terms.T @ signs.values, (terms**2).sum(axis=0)
        first = sums[:, 0] + (observed.gradients[:, j] - points.gradients[:, j]) @ tests
        if fit:
            response = tests.T @ fit.jacobians[j]
            sums += response @ errors[fit.indices[j]]
            shares = fit.influence[:, fit.indices[j]] @ response.T
            if fit.signs is signs:
                # The small first term outweighs round-off where the fit cancels a sum entirely.
                variances = 1e-9 * variances + ((terms + shares) ** 2).sum(axis=0)
            else:
                variances += fit.signs.values[:, -1] ** 2 @ shares**2
        sums[:, 0] = first
        by_column = (sums**2 / (variances[:, None] + 1e-300)).reshape(d, 2 * count, -1).sum(axis=1)
        shape[j], by_column[j] = by_column[j], 0
        dependence[j], partners[j] = by_column.max(axis=0), by_column[:, 0].argmax()
    return shape, dependence, partners
