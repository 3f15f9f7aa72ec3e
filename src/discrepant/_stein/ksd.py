"""The kernel Stein test of a fixed density on the real line."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arguments import Resampling, Seed
from .._engine.forms import quadratic_forms
from .._engine.median import median_distance
from .._engine.spread import centre_and_scale
from .._engine.tiles import Tiles
from .._engine.workers import Threads, one_blas_thread
from .._errors import InputError
from .._inference.autocorrelation import looks_autocorrelated
from .._inference.pvalues import combine
from .._io.numeric import numeric_samples
from .._notes import Note, warn_of_doubts
from .kernel import SteinTiles
from .results import KSDResult
from .signs import MOST_UNITS, ROUND_OFF, DistantTiles, even_offsets, plan_blocks, random_signs

# Multiples of the median distance. IMQ kernels fall off slowly, so a few rungs cover a wide range.
_LADDER = np.array([1 / 9, 1 / 3, 1, 3])
# With fewer, random signs on rows, or on blocks of two, have too few patterns to reach a verdict.
_FEWEST_ROWS, _FEWEST_ORDERED_ROWS = 8, 24
# An edge is hard if the density there is above this, in standard deviations (a normal's peak is 0.4), ...
_EDGE_DENSITY = 0.2
# ... and if the log density rises by less than this across the outermost rows.
_EDGE_RISE = 0.3


def _gradients(grad_log_density: Any, x: np.ndarray, original: Any) -> np.ndarray:
    if callable(grad_log_density):
        # A copy in the caller's own shape, so that a function which writes to it harms nothing.
        shape = original.shape if isinstance(original, np.ndarray) and original.size == x.size else x.shape
        grad_log_density = grad_log_density(x.reshape(shape).copy())
    if grad_log_density is None or np.isscalar(grad_log_density):
        raise InputError(
            f"grad_log_density must be, or return, the gradient at every row: an array of shape {x.shape}."
        )
    (gradients,) = numeric_samples(grad_log_density=grad_log_density)
    if gradients.shape != x.shape:
        raise InputError(
            f"x has shape {x.shape} and grad_log_density {gradients.shape}. Give the gradient of the log "
            f"density, not its value, at every row and for every column."
        )
    return gradients.astype(np.float64, copy=False)


def _given_bandwidths(bandwidth: Any) -> np.ndarray:
    values = np.atleast_1d(np.asarray(bandwidth))
    numbers = values.ndim == 1 and values.size and values.dtype.kind in "iuf"
    if not (numbers and np.isfinite(values).all() and (values > 0).all()):
        raise InputError(f'bandwidth must be None, "median" or positive numbers, not {bandwidth!r}.')
    return values.astype(np.float64)


def _hard_edge(rows: np.ndarray, gradients: np.ndarray) -> list[Note]:
    """A note if a column's values stop abruptly where the gradient does not turn them back."""
    count = max(len(rows) // 50, 10)
    if len(rows) < 5 * count:
        return []
    for j, (column, gradient) in enumerate(zip(rows.T, gradients.T, strict=True)):
        for sign in (1, -1):
            last = np.argpartition(sign * column, count)[:count]
            width = np.ptp(column[last])
            crowded = count / len(rows) * column.std() > _EDGE_DENSITY * width
            if crowded and sign * np.median(gradient[last]) * width < _EDGE_RISE:
                text = (
                    f"Column {j} stops abruptly near {sign * (sign * column).min():.3g}. If the density "
                    "itself ends there without falling to zero, this test rejects even correct draws: "
                    "test their logarithms or logits, with the Jacobian term in the gradient."
                )
                return [Note(text)]
    return []


def ksd_test(
    x: Any,
    grad_log_density: Any,
    *,
    ordered: bool = False,
    bandwidth: float | str | Sequence[float] | None = None,
    n_resamples: int = 999,
    alpha: float = 0.05,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> KSDResult:
    """Test whether rows come from a density that is known up to its normalising constant.

    The density must have been fixed without these rows: for a fitted model, use `check`. It must be smooth
    on the whole real line, or fall to zero at the edge of its support. The p-value comes from random signs,
    so the level is approximate. Gradients cannot reveal wrong weights on well-separated modes.

    Args:
        x: Rows of finite numbers.
        grad_log_density: The gradient of the log density at each row, as an array shaped like x, or a
            function that takes all rows as one NumPy array and returns that.
        ordered: The rows are consecutive draws of a Markov chain. Whole blocks then share a sign.
        bandwidth: By default each column is divided by its spread, and IMQ kernels at 1/9, 1/3, 1 and 3
            times the median distance are combined. "median", a number or several numbers set the
            bandwidths of k = (1 + r^2 / bandwidth^2)^(-1/2) on the columns as given.
        n_resamples: The number of sets of signs. The least p-value is 1 / (1 + n_resamples).
        alpha: The false-alarm rate to allow.
        rng: A seed or a NumPy generator. The result's `seed` replays the run.
        n_jobs: The most threads to use. The default is every core.

    Returns:
        The verdict, with the squared discrepancy at each bandwidth.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> draws = np.random.default_rng(0).normal(size=(300, 2))
        >>> dt.ksd_test(draws, lambda rows: -rows, rng=0).reject  # the standard normal
        False
        >>> dt.ksd_test(draws, lambda rows: 1 - rows, rng=0).reject  # a normal with mean 1
        True

    References:
        Chwialkowski, Strathmann and Gretton (2016), A kernel test of goodness of fit.
        Liu, Lee and Jordan (2016), A kernelized Stein discrepancy for goodness-of-fit tests.
        Gorham and Mackey (2017), Measuring sample quality with kernels.
    """
    resampling, threads = Resampling.checked(alpha, n_resamples, rng), Threads(n_jobs)
    generator = np.random.default_rng(resampling.seed)
    rows = numeric_samples(x=x)[0].astype(np.float64, copy=False)
    n, fewest = len(rows), _FEWEST_ORDERED_ROWS if ordered else _FEWEST_ROWS
    if n < fewest:
        raise InputError(f"This test needs at least {fewest} rows, and x has {n}. Add rows.")
    gradients = _gradients(grad_log_density, rows, x)

    doubts, given = [], (rows, gradients)
    if ordered:
        blocks = plan_blocks(rows, gradients)
        offsets = even_offsets(n, blocks.n_blocks)
        if not blocks.long_enough:
            doubts.append(
                f"The chain is worth only about {n / blocks.correlation_time:.0f} independent draws, too few "
                f"for a reliable p-value. Discard any warm-up, and run it for longer."
            )
    else:
        if looks_autocorrelated(rows):
            doubts.append(
                "Neighbouring rows resemble each other. If they come from a Markov chain or a time series, "
                "this p-value is too small: use ordered=True. If they were only sorted, it stands."
            )
        offsets, order = even_offsets(n, MOST_UNITS), generator.permutation(n)
        rows, gradients = rows[order], gradients[order]
    sizes = np.diff(offsets).astype(np.float64)

    scales = np.ones(rows.shape[1])
    with one_blas_thread():
        if bandwidth is None:
            centre, scales = centre_and_scale(rows)
            rows, gradients = (rows - centre) / scales, gradients * scales
            bandwidths = _LADDER * median_distance(rows, threads)
        elif isinstance(bandwidth, str) and bandwidth == "median":
            bandwidths = np.array([median_distance(rows, threads)])
        else:
            bandwidths = _given_bandwidths(bandwidth)
        stein = SteinTiles(rows, gradients, bandwidths)
        tiles: Tiles = DistantTiles(stein) if ordered else stein
        sums = quadratic_forms(tiles, offsets, random_signs(len(sizes), n_resamples, generator), threads)[0]
    evidence, pvalue = combine(sums, ROUND_OFF * np.abs(sums).max(axis=1))

    pairs = n * n - (sizes @ sizes + 2 * sizes[1:] @ sizes[:-1] if ordered else n)
    notes = [Note(doubt, "doubt") for doubt in doubts]
    if pvalue <= alpha:
        notes += _hard_edge(*given)
    warn_of_doubts(notes)
    return KSDResult(
        method="ksd",
        statistic=float(evidence[0]),
        pvalue=pvalue,
        reject=bool(pvalue <= alpha),
        alpha=resampling.alpha,
        exact=False,
        n_resamples=resampling.n_resamples,
        seed=resampling.seed,
        notes=tuple(notes),
        null_distribution=evidence[1:],
        bandwidths=tuple(bandwidths.tolist()),
        ksd2=tuple((sums[:, 0] / pairs / stein.length / stein.length).tolist()),
        scales=tuple(scales.tolist()),
        n=n,
        unit="block" if ordered else "row" if len(sizes) == n else "bin",
        unit_size=int(sizes.max()),
    )
