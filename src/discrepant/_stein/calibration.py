"""Three ways to find what a model's Stein statistics would be if the model were right."""

from typing import Any, NamedTuple

import numpy as np

from .._engine.forms import quadratic_forms
from .._engine.median import median_distance
from .._engine.workers import Threads
from .._errors import InputError
from .._progress import listening, track
from ..models._sampling import Sampler
from .columns import ColumnStatistics, column_statistics
from .estimation import corrections, fit_error, settle
from .kernel import SteinTiles, embed
from .points import Points, points_of, whitened
from .signs import MOST_UNITS, even_offsets, random_signs

# In standard deviations. Once the fit is taken out, much wider kernels leave only high moments, whose
# heavy tails the random signs imitate poorly.
_WIDEST = 3.0
# Rows of a simulated training set, as a multiple of the tested rows, beyond which its error hardly counts.
_MOST_TRAINING_RATIO = 10


class Statistics(NamedTuple):
    """Indexed [..., 1 + resample], with the observed values first."""

    ladder: np.ndarray
    columns: ColumnStatistics


def _bandwidths(points: Points, threads: Threads) -> np.ndarray:
    # The median only sets a scale, so a few of the shuffled rows will do.
    median = median_distance(embed(points.rows[:256], points.circular), threads)
    return np.geomspace(median / 9, max(median, _WIDEST), 4)


def _signed_sums(
    points: Points, bandwidths: np.ndarray, offsets: np.ndarray, signs: np.ndarray, threads: Threads
) -> np.ndarray:
    tiles = SteinTiles(points.rows, points.gradients, bandwidths, points.circular)
    return quadratic_forms(tiles, offsets, signs, threads).quadratic / tiles.length**2


def _total(points: Points, bandwidths: np.ndarray, threads: Threads) -> np.ndarray:
    return _signed_sums(points, bandwidths, np.array([0, len(points.rows)]), np.ones((1, 1)), threads)


def sign_bootstrap(
    model: Any,
    z: np.ndarray,
    fitted_to: str | None,
    count: int,
    rng: np.random.Generator,
    threads: Threads,
    source: Sampler | None = None,
) -> Statistics:
    """Random signs on shuffled rows. `fitted_to` is "these" or "other" rows, or None for a fixed density.

    Other training rows are not at hand. Draws from `source` stand in for them or, failing that, z does.
    """
    observed = points = points_of(model, z)
    offsets, fit = even_offsets(len(z), MOST_UNITS), None
    bandwidths, signs = _bandwidths(points, threads), random_signs(len(offsets) - 1, count, rng)
    if fitted_to == "these":
        observed, points, fit = settle(model, z, points, offsets, fit_error(model, z, points, offsets, signs))
    elif fitted_to == "other":
        weights = random_signs(len(signs), count, rng) * np.sqrt(len(z) / model.n_rows)
        weights[:, 0] = 0
        fit = fit_error(model, z, points, offsets, weights, source.rows(len(z)) if source else None)

    ladder = _signed_sums(points, bandwidths, offsets, signs, threads)
    if fit is not None:
        ladder += corrections(points, bandwidths, fit, offsets, signs, threads)
    if observed is not points:
        # The sums leave out each row's pair with itself, |s|^2 + d / l^2, and here the two sets differ in it.
        ladder += np.sum(points.gradients**2 - observed.gradients**2)
        ladder[:, :1] = _total(observed, bandwidths, threads)
    return Statistics(ladder, column_statistics(observed, points, offsets, signs, fit))


def parametric_bootstrap(
    model: Any, z: np.ndarray, same_rows: bool, source: Sampler, count: int, threads: Threads
) -> Statistics:
    """Draw from the model, refit and test again, `count` times."""
    n, observed = len(z), points_of(model, z)
    # An unpenalised fit to few rows exaggerates correlations, so its draws are not shaped like the truth.
    whiten = model.estimator == "regular" and not observed.circular and n > z.shape[1] + 1
    shaped = whitened if whiten else lambda points: points
    bandwidths, each, ones = _bandwidths(shaped(observed), threads), np.arange(n + 1), np.ones((n, 1))
    n_training = n if same_rows else min(model.n_rows, _MOST_TRAINING_RATIO * n)

    def measure(points: Points) -> Statistics:
        return Statistics(
            _total(shaped(points), bandwidths, threads), column_statistics(points, points, each, ones)
        )

    found, failures = [measure(observed)], 0
    for _ in track(range(count), "Refitting", count):
        with listening(None):
            while True:
                training = source.rows(n_training)
                try:
                    refitted = model.refit(model.in_user_units(training))
                    break
                except InputError as error:
                    failures += 1
                    if failures > count // 4:
                        raise InputError(f"The model cannot be refitted to its own draws. {error}") from None
            found.append(measure(points_of(refitted, training if same_rows else source.rows(n))))
    shape, dependence = (np.hstack([one.columns[part] for one in found]) for part in (0, 1))
    columns = ColumnStatistics(shape, dependence, found[0].columns.partners)
    return Statistics(np.hstack([one.ladder for one in found]), columns)
