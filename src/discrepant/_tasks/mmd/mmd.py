"""One kernel on the numbers as given: `mmd2`, `witness` and `mmd_test`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ... import kernels
from ..._arguments import Resampling, Seed, whole_number
from ..._engine.distances import FLAT
from ..._engine.forms import quadratic_forms
from ..._engine.hardware import Hardware, check_method, device_for, hardware
from ..._engine.tiles import Kernel
from ..._errors import InputError
from ..._inference.bins import Bins
from ..._inference.designs.base import Design
from ..._inference.designs.blocks import inferred_blocks
from ..._inference.flips import effective_rows
from ..._inference.pvalues import critical_value, rank_pvalue
from ..._inference.serial import dependence_in_arrays
from ..._inference.statistic import mmd_from_sums, resampled_mmd, smaller_side
from ..._inference.units import Units
from ..._notes import Note, design_note, series_reason, warn_of_doubts
from .fourier import fourier_mmd
from .host import HostSamples, checked_kernel, require_pairs, resolve_kernel
from .results import MMDResult
from .weighted import Resampled, Weighted, counted_mmd, flipped_mmd

if TYPE_CHECKING:
    from .gpu import DeviceSamples

# With fewer rows, too few pairs are averaged to cancel float32's errors, and float64 is quick anyway.
_FLOAT32_ROWS = 256
# A tolerance for round-off that is below this shows that every kernel value has underflowed.
_VANISHED = 1e-40


def _samples(machine: Hardware, **samples: Any) -> "HostSamples | DeviceSamples":
    if machine.torch_device is None:
        return HostSamples(machine, **samples)
    from .gpu import DeviceSamples

    return DeviceSamples(machine.torch_device, **samples)


def mmd2(
    x: Any,
    y: Any,
    *,
    kernel: Kernel | None = None,
    biased: bool = False,
    device: str = "cpu",
    n_jobs: int | None = None,
) -> float:
    """Estimate the squared maximum mean discrepancy between two samples.

    The unbiased estimate leaves out each row's pair with itself, so it can fall slightly below zero when
    the distributions are alike. The biased one keeps those pairs, and is never negative.

    Args:
        x, y: Rows of finite numbers: arrays, lists, data frames or tensors. Further axes are flattened.
        kernel: One of `discrepant.kernels`, or a function of two arrays of rows that returns the matrix of
            their pairs. The default is `Gaussian("median")`.
        biased: Return the biased estimate.
        device: "gpu" sums the pairs on a GPU. CUDA tensors choose their own, and stay on it. The CPU sums
            in float64, and a GPU in float32 unless the rows are float64 and PyTorch is installed.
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
    kernel = checked_kernel(kernel)
    with hardware(n_jobs, device, x=x, y=y) as machine:
        samples = _samples(machine, x=x, y=y)
        if not biased:
            require_pairs(samples.x, samples.y)
        tiles, sizes, in_x, traces = samples.parts(kernel, biased)
        labels, m, n = smaller_side(in_x[:, None], sizes)
        within, row_sums = quadratic_forms(tiles, np.r_[0, sizes.cumsum()], labels, machine.workers)
    if biased:
        within, row_sums = within + traces @ labels, row_sums + traces
    value = mmd_from_sums(within, row_sums @ labels, row_sums.sum(), m, n, biased).values.item()
    return max(value, 0.0) if biased and kernels._is_radial(kernel) else value


def witness(
    x: Any,
    y: Any,
    points: Any,
    *,
    kernel: Kernel | None = None,
    device: str = "cpu",
    n_jobs: int | None = None,
) -> np.ndarray:
    """Evaluate f(t) = mean k(t, x) - mean k(t, y) at each row t of `points`.

    It is positive where x has more mass than y. It is not normalised: its mean over x less its mean over y
    is the biased MMD^2.

    Args:
        x, y, kernel, device, n_jobs: As for `mmd2`. A GPU needs PyTorch.
        points: Rows as wide as those of x.

    Returns:
        A NumPy array with one value for each row of `points`.

    Examples:
        >>> import discrepant as dt
        >>> dt.witness([0, 0], [4, 4], [0, 2, 4], kernel=dt.kernels.Gaussian(1.0)).round(3)
        array([ 1.,  0., -1.])

    References:
        Gretton, Borgwardt, Rasch, Schölkopf and Smola (2012), A kernel two-sample test, JMLR 13, section 2.3.
    """
    with hardware(n_jobs, device, x=x, y=y, points=points) as machine:
        machine.require_triton("witness")
        return _samples(machine, x=x, y=y, points=points).witness(checked_kernel(kernel))


def _refuse_blind(bandwidth: float, rows: Any, tolerance: float) -> None:
    """Refuse a result in which all permutations tied only because the kernel was 0, or 1, for all pairs."""
    reach = float(abs(rows - rows[0]).max())
    if tolerance < _VANISHED or 0 < reach < FLAT * bandwidth:
        raise InputError(
            f"At bandwidth {bandwidth:.3g} the kernel is the same for all pairs of these rows, so it "
            'could see no difference. Choose a bandwidth near their distances, or "median".'
        )


def mmd_test(
    x: Any,
    y: Any,
    *,
    kernel: Kernel | None = None,
    n_resamples: int = 999,
    alpha: float = 0.05,
    max_bins: int | None = 256,
    independent: bool = False,
    weights: Any = None,
    counts: Any = None,
    rng: Seed = None,
    method: str = "quadratic",
    device: str = "cpu",
    client: Any = None,
    n_jobs: int | None = None,
) -> MMDResult:
    """Test whether two samples come from one distribution, with one kernel.

    The statistic is the unbiased MMD^2 over all rows, and the p-value comes from permutations, so the
    level is exact for independent rows. The numbers are taken as given: for tables with mixed units or
    types, use `compare`.

    Args:
        x, y, kernel, n_jobs: As for `mmd2`.
        n_resamples: The number of permutations. The least p-value is 1 / (1 + n_resamples).
        alpha: The false-alarm rate to allow.
        max_bins: Larger samples are permuted in random bins of rows, about this many a sample. The
            statistic and the level are unchanged. None permutes single rows at any size.
        independent: Take the rows as independent. By default, rows that look like a time series are
            permuted in blocks, and the result says so.
        weights, counts: As for `compare`. They need the quadratic method and the CPU, and no client.
        rng: A seed or a NumPy generator. The result's `seed` replays the run.
        method: "linear" estimates the kernel with 1,024 random frequencies, in time linear in the rows. The
            level stays exact, and the statistic gains a little noise.
        device: "gpu" sums the pairs on a GPU. CUDA tensors choose their own, and stay on it.
        client: As for `compare`.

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
    check_method(method, ("quadratic", "linear"), device_for(device, x=x, y=y))
    (generator,) = resampling.streams(1)
    given = Weighted((), [], [])
    if weights is not None or counts is not None:
        if method == "linear" or device_for(device, x=x, y=y) != "cpu" or client is not None:
            raise InputError(
                "weights and counts need all pairs, on the CPU. Leave out method, device and client."
            )
        given = Weighted.read(x, y, weights, counts)
        x, y = given.samples
    with hardware(n_jobs, device, client, x=x, y=y) as machine:
        kernel, samples = checked_kernel(kernel), _samples(machine, x=x, y=y)
        if not given.counts:
            require_pairs(samples.x, samples.y)
        bins = Bins.draw([count.sum() for count in given.counts] or samples.sizes, max_bins, generator)

        def resampled(kernel: Kernel, rows: Any, units: Units) -> tuple[Kernel, np.ndarray, float]:
            if method == "linear":
                kernel = resolve_kernel(kernel, rows, machine.threads)
                (values,), (tolerance,) = fourier_mmd(kernel, rows, units, machine.workers, generator)
            else:
                tiles, kernel = samples.tiles(kernel, rows, slack=float(min(samples.sizes) > _FLOAT32_ROWS))
                (values,), (tolerance,) = resampled_mmd(tiles, units, machine.workers)
            return kernel, values, tolerance

        def flipped(kernel: Kernel, design: Design | None) -> Resampled:
            return flipped_mmd(kernel, rows, given.weights, design, n_resamples, generator, machine.threads)

        if given.weights or given.counts:
            rows = samples.take(np.arange(sum(samples.sizes)))
            kernel = resolve_kernel(kernel, given.typical(rows), machine.threads)
        if given.weights:
            units, values, tolerance = flipped(kernel, None)
        elif given.counts:
            units = bins.units(n_resamples, generator)
            _, values, tolerance = counted_mmd(kernel, rows, given.counts, units, generator, machine.threads)
        else:
            bins, units, rows = samples.deal(bins, n_resamples, generator)
            kernel, values, tolerance = resampled(kernel, rows, units)
        pvalue, if_independent, notes = rank_pvalue(values, tolerance), None, []
        size = 1 if given.weights else bins.size
        if series := None if independent or given.counts else dependence_in_arrays([samples.x, samples.y]):
            design = inferred_blocks(samples.sizes, series.time, resampling, generator)
            if given.weights:
                _, by_block, tolerance = flipped(kernel, design)
            else:
                order = design.units.order(samples.sizes, generator)
                _, by_block, tolerance = resampled(kernel, samples.take(order), design.units)
            # The gaps between the blocks go untested, so the null is moved to meet the statistic of all rows.
            values = np.r_[values[0], by_block[1:] + (values[0] - by_block[0])]
            if_independent, size = pvalue, design.size or 1
            pvalue = max(rank_pvalue(by_block, tolerance), if_independent)
            reason = series_reason(f"column {series.column}")
            notes += [design_note(reason, pvalue, if_independent, alpha), *design.notes]
    if isinstance(kernel, kernels._Scaled) and np.ptp(values) <= tolerance:
        _refuse_blind(kernel._length(), rows, tolerance)
    if units.arrangements * alpha < 1:
        remedy = "Add rows" if bins.size == 1 else "Raise max_bins"
        notes.append(
            Note(f"There are too few ways to split these samples to reach alpha = {alpha}. {remedy}.")
        )
    if not getattr(kernel, "characteristic", True):
        notes.append(Note("This kernel is not characteristic: some differences give an MMD of zero."))
    warn_of_doubts(notes)
    return MMDResult(
        method="mmd-linear" if method == "linear" else "mmd",
        statistic=float(values[0]),
        pvalue=pvalue,
        reject=bool(pvalue <= alpha),
        alpha=resampling.alpha,
        exact=if_independent is None and not given.weights,
        pvalue_if_independent=if_independent,
        n_resamples=resampling.n_resamples,
        seed=resampling.seed,
        notes=tuple(notes),
        null_distribution=values[1:],
        critical_value=critical_value(values, alpha, tolerance),
        bandwidth=kernel._length() if isinstance(kernel, kernels._Scaled) else None,
        kernel=kernel,
        kernel_name=getattr(kernel, "__name__", type(kernel).__name__),
        n_x=int(bins.rows[0]),
        n_y=int(bins.rows[1]),
        bin_size=size,
        effective_rows=tuple(map(effective_rows, given.weights)) or None,
    )
