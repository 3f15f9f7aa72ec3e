"""One kernel on the numbers as given: `mmd2`, `witness` and `mmd_test`."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from .. import kernels
from .._arguments import Seed, check_level, require_two_rows, resolve_seed, whole_number
from .._engine.forms import quadratic_forms
from .._engine.hardware import check_method, hardware
from .._engine.median import median_distance
from .._engine.tiles import Kernel, evaluate, tiles_for
from .._engine.workers import Threads, one_blas_thread
from .._errors import DiscrepantWarning, InputError
from .._inference.autocorrelation import looks_autocorrelated
from .._inference.bins import Bins
from .._inference.pvalues import critical_value, rank_pvalue
from .._inference.statistic import mmd_from_sums, resampled_mmd, smaller_side
from .._io.numeric import numeric_samples
from .results import MMDResult

# Below this, too few pairs are averaged to cancel float32's errors, and float64 is quick anyway.
_FLOAT32_ROWS = 256
_WITNESS_ROWS = 1024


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
    return max(value, 0.0) if biased and isinstance(kernel, kernels._Radial) else value


def _trace(kernel: Kernel, rows: np.ndarray) -> float:
    if isinstance(kernel, kernels._Radial):
        return len(rows) * float(kernel._profile(0.0))
    return sum(np.trace(evaluate(kernel, some, some)) for some in np.array_split(rows, -(-len(rows) // 64)))


def witness(
    x: Any, y: Any, points: Any, *, kernel: Kernel | None = None, n_jobs: int | None = None
) -> np.ndarray:
    """Evaluate f(t) = mean k(t, x) - mean k(t, y) at each row t of `points`.

    It is positive where x has more mass than y. It is not normalised: its mean over x less its mean over y
    is the biased MMD^2. The other arguments are those of `mmd2`.
    """
    threads = Threads(n_jobs)
    x, y, points = numeric_samples(x=x, y=y, points=points)
    pooled = pool_rows(x, y)
    weights = np.repeat([1 / len(x), -1 / len(y)], [len(x), len(y)])
    starts = range(0, len(pooled), _WITNESS_ROWS)

    def at(kernel: Kernel, some: np.ndarray) -> np.ndarray:
        parts = (slice(start, start + _WITNESS_ROWS) for start in starts)
        return np.sum([evaluate(kernel, some, pooled[part]) @ weights[part] for part in parts], axis=0)

    batches = np.array_split(points.astype(np.float64), -(-len(points) // 128))
    return np.concatenate(list(threads.map(at, resolve_kernel(kernel, pooled, threads), batches)))


def warn_if_dependent(x: np.ndarray, y: np.ndarray) -> list[str]:
    """Warn, and return the same words as a note. Few rows are probed, to keep a quick test quick."""
    if not any(looks_autocorrelated(rows[:512, :16]) for rows in (x, y)):
        return []
    doubt = (
        "Neighbouring rows resemble each other. If they are a time series or repeated measures, this p-value "
        "is too small: use `compare` with ordered or groups. If they were only sorted, it stands."
    )
    warnings.warn(doubt, DiscrepantWarning, stacklevel=3)
    return [doubt]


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
    """
    check_level(alpha, n_resamples)
    if max_bins is not None:
        max_bins = whole_number(max_bins, "max_bins", 2)
    check_method(method, ("quadratic", "linear"), device)
    seed = resolve_seed(rng)
    # A stream of its own, in case the caller made the data from the same seed.
    (generator,) = np.random.default_rng(seed).spawn(1)
    with hardware(n_jobs, device, client) as machine:
        x, y = numeric_samples(x=x, y=y)
        require_pairs(x, y)
        bins = Bins.draw((len(x), len(y)), max_bins, generator)
        units = bins.units(n_resamples, generator)
        pooled = _pool_in_order(x, y, units.order((len(x), len(y)), generator))
        kernel = resolve_kernel(kernel, pooled, machine.threads)
        if method == "linear":
            from .fourier import fourier_mmd

            (values,), (tolerance,) = fourier_mmd(kernel, pooled, units, machine.workers, generator)
        else:
            tiles = tiles_for(kernel, pooled, slack=float(min(len(x), len(y)) > _FLOAT32_ROWS))
            (values,), (tolerance,) = resampled_mmd(machine.place(tiles), units, machine.workers)

    notes = warn_if_dependent(x, y)
    if units.arrangements * alpha < 1:
        remedy = "Add rows" if bins.size == 1 else "Raise max_bins"
        notes.append(f"There are too few ways to split these samples to reach alpha = {alpha}. {remedy}.")
    if not getattr(kernel, "characteristic", True):
        notes.append("This kernel is not characteristic: some differences give an MMD of zero.")
    pvalue = rank_pvalue(values, tolerance)
    return MMDResult(
        method="mmd-linear" if method == "linear" else "mmd",
        statistic=float(values[0]),
        pvalue=pvalue,
        reject=bool(pvalue <= alpha),
        alpha=float(alpha),
        exact=True,
        n_resamples=int(n_resamples),
        seed=seed,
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
