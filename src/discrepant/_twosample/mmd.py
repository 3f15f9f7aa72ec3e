"""One kernel on the numbers as given: `mmd2`, `witness` and `mmd_test`."""

from dataclasses import replace
from typing import Any

import numpy as np

from .. import kernels
from .._arguments import Resampling, Seed, ceil_div, require_two_rows, whole_number
from .._engine.backends.numba import tiles_for
from .._engine.forms import quadratic_forms
from .._engine.hardware import check_method, hardware
from .._engine.median import median_distance
from .._engine.tiles import Kernel, evaluate
from .._engine.workers import Threads, one_blas_thread
from .._errors import InputError
from .._inference.autocorrelation import looks_autocorrelated
from .._inference.bins import Bins
from .._inference.pvalues import critical_value, rank_pvalue
from .._inference.statistic import mmd_from_sums, resampled_mmd, smaller_side
from .._io.numeric import numeric_samples
from .._notes import Note, warn_of_doubts
from .fourier import fourier_mmd
from .results import MMDResult

# Below this, too few pairs are averaged to cancel float32's errors, and float64 is quick anyway.
_FLOAT32_ROWS = 256
# A tile of the witness, which stays in the cache.
_WITNESS_POINTS, _WITNESS_ROWS = 128, 1024
# A kernel's diagonal costs a whole tile, so those tiles are small.
_TRACE_ROWS = 64
# Few rows and columns are probed for autocorrelation, to keep a quick test quick.
_PROBED = np.s_[:512, :16]


def resolve_kernel(kernel: Kernel | None, pooled: np.ndarray, threads: Threads) -> Kernel:
    """Apply the default, and turn a "median" bandwidth into a number."""
    if kernel is None:
        kernel = kernels.Gaussian()
    if isinstance(kernel, type) or not callable(kernel):
        raise InputError(
            f"kernel must be an instance such as discrepant.kernels.Gaussian(), or a function of two "
            f"arrays of rows, not {kernel!r}."
        )
    if isinstance(kernel, kernels._Scaled) and kernel.bandwidth == "median":
        return replace(kernel, bandwidth=median_distance(pooled, threads))
    return kernel


def require_pairs(x: np.ndarray, y: np.ndarray) -> None:
    """The unbiased estimate needs a pair of rows in each sample."""
    require_two_rows("x", len(x))
    require_two_rows("y", len(y))


def pool_rows(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Stack the samples in float64."""
    return np.concatenate([x, y], dtype=np.float64)


def _pool_in_order(x: np.ndarray, y: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The stacked rows, permuted by `order`, in one copy."""
    pooled, places = np.empty((len(order), x.shape[1])), np.argsort(order)
    pooled[places[: len(x)]], pooled[places[len(x) :]] = x, y
    return pooled


def mmd2(
    x: Any, y: Any, *, kernel: Kernel | None = None, biased: bool = False, n_jobs: int | None = None
) -> float:
    """Estimate the squared maximum mean discrepancy between two samples, in float64.

    The unbiased estimate leaves out each row's pair with itself, so it can fall slightly below zero when
    the distributions are alike. The biased one keeps those pairs, and is never negative.

    Args:
        x, y: Rows of finite numbers: arrays, lists, data frames or CPU tensors. Further axes are flattened.
        kernel: One of `discrepant.kernels`, or a function of two arrays of rows that returns the matrix of
            their pairs. The default is `Gaussian("median")`.
        biased: Return the biased estimate.
        n_jobs: The most threads to use. The default is every core.

    Returns:
        The estimate of MMD^2.

    Examples:
        >>> import discrepant as dt
        >>> x, y, kernel = [0, 1, 2, 4], [1, 3, 5, 8], dt.kernels.Gaussian(8**0.5)
        >>> round(dt.mmd2(x, y, kernel=kernel), 4), round(dt.mmd2(x, y, kernel=kernel, biased=True), 4)
        (-0.0556, 0.2295)

    References:
        Gretton, Borgwardt, Rasch, Schölkopf and Smola (2012), A kernel two-sample test, JMLR 13.
    """
    threads = Threads(n_jobs)
    x, y = numeric_samples(x=x, y=y)
    if not biased:
        require_pairs(x, y)
    pooled, sizes = pool_rows(x, y), np.array([len(x), len(y)])
    labels, m, n = smaller_side(np.array([[1], [0]]), sizes)
    with one_blas_thread():
        kernel = resolve_kernel(kernel, pooled, threads)
        within, row_sums = quadratic_forms(
            tiles_for(kernel, pooled), np.r_[0, sizes.cumsum()], labels, threads
        )
    if biased:
        diagonal = np.array([[_trace(kernel, rows) for rows in np.split(pooled, [len(x)])]])
        within, row_sums = within + diagonal @ labels, row_sums + diagonal
    value = mmd_from_sums(within, row_sums @ labels, row_sums.sum(), m, n, biased).values.item()
    return max(value, 0.0) if biased and kernels._is_radial(kernel) else value


def _trace(kernel: Kernel, rows: np.ndarray) -> float:
    if kernels._is_radial(kernel):
        return len(rows) * float(kernel.profile(0.0))
    parts = np.array_split(rows, ceil_div(len(rows), _TRACE_ROWS))
    return sum(np.trace(evaluate(kernel, part, part)) for part in parts)


def witness(
    x: Any, y: Any, points: Any, *, kernel: Kernel | None = None, n_jobs: int | None = None
) -> np.ndarray:
    """Evaluate f(t) = mean k(t, x) - mean k(t, y) at each row t of `points`.

    It is positive where x has more mass than y. It is not normalised: its mean over x less its mean over y
    is the biased MMD^2.

    Args:
        x, y, kernel, n_jobs: As for `mmd2`.
        points: Rows as wide as those of x.

    Returns:
        One value for each row of `points`.

    Examples:
        >>> import discrepant as dt
        >>> dt.witness([0, 0], [4, 4], [0, 2, 4], kernel=dt.kernels.Gaussian(1.0)).round(3)
        array([ 1.,  0., -1.])

    References:
        Gretton, Borgwardt, Rasch, Schölkopf and Smola (2012), A kernel two-sample test, JMLR 13, section 2.3.
    """
    threads = Threads(n_jobs)
    x, y, points = numeric_samples(x=x, y=y, points=points)
    pooled = pool_rows(x, y)
    weights = np.repeat([1 / len(x), -1 / len(y)], [len(x), len(y)])
    starts = range(0, len(pooled), _WITNESS_ROWS)

    def at(kernel: Kernel, some: np.ndarray) -> np.ndarray:
        parts = (slice(start, start + _WITNESS_ROWS) for start in starts)
        return np.sum([evaluate(kernel, some, pooled[part]) @ weights[part] for part in parts], axis=0)

    batches = np.array_split(points.astype(np.float64), ceil_div(len(points), _WITNESS_POINTS))
    return np.concatenate(list(threads.map(at, resolve_kernel(kernel, pooled, threads), batches)))


def dependence_doubts(x: np.ndarray, y: np.ndarray) -> list[Note]:
    """A note if either sample's rows do not look independent."""
    if not any(looks_autocorrelated(rows[_PROBED]) for rows in (x, y)):
        return []
    doubt = (
        "Neighbouring rows resemble each other. If they are a time series or repeated measures, this p-value "
        "is too small: use `compare` with ordered or groups. If they were only sorted, it stands."
    )
    return [Note(doubt, "doubt")]


def mmd_test(
    x: Any,
    y: Any,
    *,
    kernel: Kernel | None = None,
    n_resamples: int = 999,
    alpha: float = 0.05,
    max_bins: int | None = 256,
    rng: Seed = None,
    method: str = "quadratic",
    device: str = "cpu",
    client: Any = None,
    n_jobs: int | None = None,
) -> MMDResult:
    """Test whether two samples of independent rows come from one distribution, with one kernel.

    The statistic is the unbiased MMD^2 over all rows, and the p-value comes from permutations, so the
    level is exact. The numbers are taken as given: for tables with mixed units or types, use `compare`.

    Args:
        x, y, kernel, n_jobs: As for `mmd2`.
        n_resamples: The number of permutations. The least p-value is 1 / (1 + n_resamples).
        alpha: The false-alarm rate to allow.
        max_bins: Larger samples are permuted in random bins of rows, about this many a sample. The
            statistic and the level are unchanged. None permutes single rows at any size.
        rng: A seed or a NumPy generator. The result's `seed` replays the run.
        method: "linear" estimates the kernel with 1,024 random frequencies, in time linear in the rows. The
            level stays exact, and the statistic gains a little noise.
        device, client: As for `compare`.

    Returns:
        The verdict, with the statistic, its null distribution and the kernel that was used.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> x, y = np.random.default_rng(0).normal(size=(2, 100, 3))
        >>> result = dt.mmd_test(x, y + 1, rng=0)
        >>> result.reject, result.pvalue
        (True, 0.001)

    References:
        Gretton, Borgwardt, Rasch, Schölkopf and Smola (2012), A kernel two-sample test, JMLR 13.

        Domingo-Enrich, Dwivedi and Mackey (2025), Cheap permutation testing, arXiv:2502.07672.
    """
    resampling = Resampling.checked(alpha, n_resamples, rng)
    if max_bins is not None:
        max_bins = whole_number(max_bins, "max_bins", 2)
    check_method(method, ("quadratic", "linear"), device)
    (generator,) = resampling.streams(1)
    with hardware(n_jobs, device, client) as machine:
        x, y = numeric_samples(x=x, y=y)
        require_pairs(x, y)
        bins = Bins.draw((len(x), len(y)), max_bins, generator)
        units = bins.units(n_resamples, generator)
        pooled = _pool_in_order(x, y, units.order((len(x), len(y)), generator))
        kernel = resolve_kernel(kernel, pooled, machine.threads)
        if method == "linear":
            (values,), (tolerance,) = fourier_mmd(kernel, pooled, units, machine.workers, generator)
        else:
            tiles = machine.tiles(kernel, pooled, slack=float(min(len(x), len(y)) > _FLOAT32_ROWS))
            (values,), (tolerance,) = resampled_mmd(tiles, units, machine.workers)

    notes = dependence_doubts(x, y)
    if units.arrangements * alpha < 1:
        remedy = "Add rows" if bins.size == 1 else "Raise max_bins"
        notes.append(
            Note(f"There are too few ways to split these samples to reach alpha = {alpha}. {remedy}.")
        )
    if not getattr(kernel, "characteristic", True):
        notes.append(Note("This kernel is not characteristic: some differences give an MMD of zero."))
    warn_of_doubts(notes)
    pvalue = rank_pvalue(values, tolerance)
    return MMDResult(
        method="mmd-linear" if method == "linear" else "mmd",
        statistic=float(values[0]),
        pvalue=pvalue,
        reject=bool(pvalue <= alpha),
        alpha=resampling.alpha,
        exact=True,
        n_resamples=resampling.n_resamples,
        seed=resampling.seed,
        notes=tuple(notes),
        null_distribution=values[1:],
        critical_value=critical_value(values, alpha, tolerance),
        bandwidth=kernel._length() if isinstance(kernel, kernels._Scaled) else None,
        kernel=kernel,
        kernel_name=getattr(kernel, "__name__", type(kernel).__name__),
        n_x=len(x),
        n_y=len(y),
        bin_size=bins.size,
    )
