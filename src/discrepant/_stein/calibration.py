"""Ways to find what a model's Stein statistics would be if the model were right."""

from typing import NamedTuple

import numpy as np

from .._engine.forms import quadratic_forms
from .._engine.median import median_distance
from .._engine.workers import Threads
from .._errors import InputError
from .._progress import listening, track
from ..models._density import Density, Regular
from ..models._sampling import Sampler
from .columns import ColumnStatistics, column_statistics
from .estimation import FitError, complete_fit, corrections, fit_error
from .kernel import SteinTiles, embed
from .points import Points, points_of, whitened
from .signs import Signs

# In standard deviations. Once the fit is taken out, much wider kernels leave only high moments, whose
# heavy tails the random signs imitate poorly.
_WIDEST = 3.0
_MEDIAN_ROWS = 256  # The median only sets a scale, so a few of the shuffled rows will do.
# Rows of a simulated training set, as a multiple of the tested rows, beyond which its error hardly counts.
_MOST_TRAINING_RATIO = 10
_MOST_FAILURES = 0.25  # Failed refits are drawn again. Beyond this share, the rest would be a biased few.


class Statistics(NamedTuple):
    """Indexed [..., 1 + resample], with the observed values first."""

    kernels: np.ndarray
    columns: ColumnStatistics


def _bandwidths(points: Points, threads: Threads) -> np.ndarray:
    median = median_distance(embed(points.rows[:_MEDIAN_ROWS], points.circular), threads)
    return np.geomspace(median / 9, max(median, _WIDEST), 4)


def _signed_sums(points: Points, bandwidths: np.ndarray, signs: Signs, threads: Threads) -> np.ndarray:
    tiles = SteinTiles(points.rows, points.gradients, bandwidths, points.circular)
    return quadratic_forms(tiles, signs.offsets, signs.values, threads).quadratic / tiles.length**2


def sign_bootstrap(points: Points, signs: Signs, fit: FitError | None, threads: Threads) -> Statistics:
    """Random signs on rows that the density was not fitted to. Without `fit`, it is taken as it is."""
    bandwidths = _bandwidths(points, threads)
    kernels = _signed_sums(points, bandwidths, signs, threads)
    if fit:
        kernels += corrections(points, bandwidths, fit, signs, threads)
    return Statistics(kernels, column_statistics(points, points, signs, fit))


def corrected_bootstrap(density: Regular, z: np.ndarray, signs: Signs, threads: Threads) -> Statistics:
    """Random signs on the rows of the fit, each set with the error of fitting that it would have caused."""
    points = points_of(density, z)
    bandwidths = _bandwidths(points, threads)
    observed, points, fit = complete_fit(density, z, points, fit_error(density, z, points, signs, z))
    kernels = _signed_sums(points, bandwidths, signs, threads)
    kernels += corrections(points, bandwidths, fit, signs, threads)
    # The sums leave out each row's pair with itself, |s|^2 + d / l^2, and here the two sets differ in it.
    kernels += np.sum(points.gradients**2 - observed.gradients**2)
    kernels[:, :1] = _signed_sums(observed, bandwidths, Signs.positive(len(z), 1), threads)
    return Statistics(kernels, column_statistics(observed, points, signs, fit))


def parametric_bootstrap(
    density: Density, z: np.ndarray, same_rows: bool, source: Sampler, count: int, threads: Threads
) -> Statistics:
    """Draw from the model, refit and test again, `count` times."""
    (n, d), observed = z.shape, points_of(density, z)
    # An unpenalised fit to few rows exaggerates correlations, so its draws are not shaped like the truth.
    whiten = density.estimator == "regular" and not observed.circular and n > d + 1
    bandwidths = _bandwidths(whitened(observed) if whiten else observed, threads)
    n_training = n if same_rows else min(density.n_rows, _MOST_TRAINING_RATIO * n)

    def measure(points: Points) -> Statistics:
        kernels = _signed_sums(
            whitened(points) if whiten else points, bandwidths, Signs.positive(n, 1), threads
        )
        return Statistics(kernels, column_statistics(points, points, Signs.positive(n, n)))

    found, failures = [measure(observed)], 0
    for _ in track(range(count), "Refitting", count):
        with listening(None):
            while True:
                training = source.rows(n_training)
                try:
                    refitted = density.refit(density.in_user_units(training))
                    break
                except InputError as error:
                    failures += 1
                    if failures > _MOST_FAILURES * count:
                        raise InputError(f"The model cannot be refitted to its own draws. {error}") from None
            found.append(measure(points_of(refitted, training if same_rows else source.rows(n))))
    shape = np.hstack([one.columns.shape for one in found])
    dependence = np.hstack([one.columns.dependence for one in found])
    columns = ColumnStatistics(shape, dependence, found[0].columns.partners)
    return Statistics(np.hstack([one.kernels for one in found]), columns)
