"""Ways to find what a model's Stein statistics would be if the model were right."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from .._engine.forms import quadratic_forms
from .._engine.median import median_distance
from .._engine.workers import Threads
from .._errors import InputError
from .._progress import listening, track
from ..models._density import Density, RegularDensity
from ..models._sampling import Sampler
from .columns import SteinStatistics, column_statistics
from .estimation import FitInfluence, complete_fit, corrections, fit_error
from .kernel import SteinTiles, embed
from .latent import normal_scores
from .moments import Waves, operator_of
from .points import SteinPoints, points_of, whitened
from .signs import Signs

# In standard deviations. Once the fit is taken out, much wider kernels leave only high moments, whose
# heavy tails the random signs imitate poorly.
_WIDEST = 3.0
_MEDIAN_ROWS = 256  # The median only sets a scale, so a few of the shuffled rows will do.
# Rows of a simulated training set, as a multiple of the tested rows, beyond which its error hardly counts.
_MOST_TRAINING_RATIO = 10
# Draws that cannot be fitted are drawn again, which is fair since the real rows could be fitted too. That
# stops once the failures are this many times the successes, of which a few are granted at the start.
_MOST_FAILURES, _GRANTED = 20, 5


def _bandwidths(points: SteinPoints, threads: Threads) -> np.ndarray:
    median = median_distance(embed(points.rows[:_MEDIAN_ROWS], points.circular), threads)
    return np.geomspace(median / 9, max(median, _WIDEST), 4)


def _signed_sums(points: SteinPoints, bandwidths: np.ndarray, signs: Signs, threads: Threads) -> np.ndarray:
    tiles = SteinTiles(points.rows, points.gradients, bandwidths, points.circular)
    return quadratic_forms(tiles, signs.offsets, signs.values, threads).quadratic / tiles.length**2


def sign_bootstrap(
    points: SteinPoints, signs: Signs, fit: FitInfluence | None, threads: Threads
) -> SteinStatistics:
    """Random signs on rows that the density was not fitted to. Without `fit`, it is taken as it is."""
    bandwidths = _bandwidths(points, threads)
    kernels = _signed_sums(points, bandwidths, signs, threads)
    if fit:
        kernels += corrections(points, bandwidths, fit, signs, threads)
    return SteinStatistics(kernels, *column_statistics(points, points, signs, fit))


def corrected_bootstrap(
    density: RegularDensity, z: np.ndarray, signs: Signs, threads: Threads
) -> SteinStatistics:
    """Random signs on the rows of the fit, each set with the error of fitting that it would have caused."""
    points = points_of(density, z)
    bandwidths = _bandwidths(points, threads)
    observed, points, fit = complete_fit(density, z, points, fit_error(density, z, points, signs, z))
    kernels = _signed_sums(points, bandwidths, signs, threads)
    kernels += corrections(points, bandwidths, fit, signs, threads)
    # The sums leave out each row's pair with itself, |s|^2 + d / l^2, and here the two sets differ in it.
    kernels += np.sum(points.gradients**2 - observed.gradients**2)
    kernels[:, :1] = _signed_sums(observed, bandwidths, Signs.positive(len(z), 1), threads)
    return SteinStatistics(kernels, *column_statistics(observed, points, signs, fit))


def _refits(
    density: Density, n: int, same_rows: bool, source: Sampler, count: int
) -> Iterator[tuple[Density, np.ndarray]]:
    """`count` fits to draws from `source`, each with the n rows to test it on."""
    n_training, failures = n if same_rows else min(density.n_rows, _MOST_TRAINING_RATIO * n), 0

    def draw(size: int) -> np.ndarray:
        return normal_scores(source.rows(size)) if density.preparation.margins else source.rows(size)

    for done in track(range(count), "Refitting", count):
        with listening(None):
            while True:
                training = draw(n_training)
                try:
                    refitted = density.refit(density.in_user_units(training))
                    break
                except InputError as error:
                    failures += 1
                    if failures > _MOST_FAILURES * (done + _GRANTED):
                        raise InputError(
                            "This fit cannot be checked, because the model can seldom be fitted to its own "
                            f"draws. Merge rare categories or parts, or fit more rows. One draw gave: {error}"
                        ) from None
            tested = training if same_rows else draw(n)
        yield refitted, tested


def parametric_bootstrap(
    density: Density, z: np.ndarray, same_rows: bool, source: Sampler, count: int, threads: Threads
) -> SteinStatistics:
    """Draw from the model, refit and test again, `count` times."""
    (n, d), observed = z.shape, points_of(density, z)
    # An unpenalised fit to few rows exaggerates correlations, so its draws are not shaped like the truth.
    whiten = density.estimator == "regular" and not observed.circular and n > d + 1
    bandwidths = _bandwidths(whitened(observed) if whiten else observed, threads)

    def measure(points: SteinPoints) -> SteinStatistics:
        kernels = _signed_sums(
            whitened(points) if whiten else points, bandwidths, Signs.positive(n, 1), threads
        )
        return SteinStatistics(kernels, *column_statistics(points, points, Signs.positive(n, n)))

    runs = [measure(observed)]
    runs += [measure(points_of(*refit)) for refit in _refits(density, n, same_rows, source, count)]
    joint, shape, dependence, partners = zip(*runs, strict=True)
    return SteinStatistics(np.hstack(joint), np.hstack(shape), np.hstack(dependence), partners[0])


def parametric_moments(
    density: Density, z: np.ndarray, same_rows: bool, source: Sampler, count: int, rng: np.random.Generator
) -> SteinStatistics:
    """Run the parametric bootstrap on Stein moments, for a sphere, a simplex or mixed columns."""
    observed = operator_of(density, z)
    waves = Waves.draw(density, observed, rng)
    refits = _refits(density, len(z), same_rows, source, count)
    sums = [waves.sums(observed), *(waves.sums(operator_of(*refit)) for refit in refits)]
    return waves.statistics(np.array(sums), observed)


def signed_moments(
    density: Density, z: np.ndarray, signs: Signs, rng: np.random.Generator
) -> SteinStatistics:
    """Put random signs on Stein moments, with no allowance for the fitting."""
    observed = operator_of(density, z)
    waves = Waves.draw(density, observed, rng)
    by_unit = np.array([waves.sums(observed, slice(*ends)) for ends in pairwise(signs.offsets)])
    return waves.statistics(np.tensordot(signs.values.T, by_unit, 1), observed)
