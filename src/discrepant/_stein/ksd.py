"""The kernel Stein test of a fixed density on the real line."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._arguments import Resampling, Seed
from .._engine.forms import quadratic_forms
from .._engine.hardware import device_for, hardware
from .._engine.median import median_distance
from .._engine.spread import centre_and_scale
from .._engine.tensors import beside, is_tensor, namespace, on_host
from .._engine.tiles import Tiles
from .._engine.workers import Threads, one_blas_thread
from .._errors import InputError
from .._inference.designs.blocks import count_blocks
from .._inference.pvalues import combine
from .._notes import Note, design_note, warn_of_doubts
from .._table.roles import Roles
from ..models._dependence import Dependence, along_series, number_columns
from ..models._units import merged
from .agreement import find_disagreement
from .draws import SHORTEST_CHAIN, Draws, draws_on_device, read_draws
from .kernel import SteinTiles
from .parameters import parameter_checks, parameter_tests
from .plan import FEWEST_ROWS
from .results import KSDResult
from .signs import (
    MOST_UNITS,
    ROUND_OFF,
    DistantTiles,
    Signs,
    after_gaps,
    correlation_time,
    even_offsets,
    interleaved_chains,
)

# Multiples of the median distance. IMQ kernels fall off slowly, so a few rungs cover a wide range.
_LADDER = np.array([1 / 9, 1 / 3, 1, 3])
# The weight of the single parameters, which find one fault among many columns. The kernels have the rest.
_MARGINS_SHARE = 0.3
# With fewer independent draws their skew makes those tests too eager, so only a gross fault may count.
_FEW_DRAWS, _MARGINS_SHARE_IF_FEW = 200, 0.03
_FEWEST_SIGNS = 8  # With fewer rows, random signs have too few patterns to reach a verdict.
_FEWEST_BLOCKS = 12  # A short chain is cut into this many all the same, and gets a doubt.
# An edge is hard if the density there is above this, in standard deviations (a normal's peak is 0.4), ...
_EDGE_DENSITY = 0.2
# ... and if the log density rises by less than this across the outermost rows.
_EDGE_RISE = 0.3


def _given_bandwidths(bandwidth: Any) -> np.ndarray:
    values = np.atleast_1d(np.asarray(bandwidth))
    numbers = values.ndim == 1 and values.size and values.dtype.kind in "iuf"
    if not (numbers and np.isfinite(values).all() and (values > 0).all()):
        raise InputError(f'bandwidth must be None, "median" or positive numbers, not {bandwidth!r}.')
    return values.astype(np.float64)


def hard_edge(draws: Draws) -> list[Note]:
    """A note if a column's values stop abruptly where the gradient does not turn them back."""
    rows = draws.rows
    count = max(len(rows) // 50, 10)
    if len(rows) < 5 * count:
        return []
    xp, spreads = namespace(rows), on_host(rows.std(axis=0))
    order, index = xp.argsort(rows, axis=0), xp.arange(rows.shape[1], device=rows.device)
    for sign, outermost in ((1, order[:count]), (-1, order[-count:])):
        values, gradients = on_host(rows[outermost, index]), on_host(draws.gradients[outermost, index])
        widths = np.ptp(values, axis=0)
        crowded = count / len(rows) * spreads > _EDGE_DENSITY * widths
        for j in np.flatnonzero(crowded & (sign * np.median(gradients, axis=0) * widths < _EDGE_RISE)):
            text = (
                f"Column {draws.names[j]!r} stops abruptly near {sign * (sign * values[:, j]).min():.3g}. If "
                "the density itself ends there without falling to zero, this test rejects even correct "
                "draws: test their logarithms or logits, with the Jacobian term in the gradient."
            )
            return [Note(text)]
    return []


def _doubts_of_chains(time: float, draws: Draws, stride: int) -> list[Note]:
    doubts = []
    if stride > 1:
        doubts.append(
            f"Rows resemble those {stride} places away, so they were taken to be {stride} interleaved "
            "chains. If they are not, this p-value is unreliable. Give chains separately: as an array "
            "indexed (chain, draw, column), or one file each."
        )
    if count_blocks(len(draws.rows), time) < _FEWEST_BLOCKS:
        several = draws.n_chains > 1 or stride > 1
        subject = "The chains disagree or move slowly. They are" if several else "The chain is"
        doubts.append(
            f"{subject} worth only about {len(draws.rows) / time:.0f} independent draws, "
            "too few for a reliable p-value. Discard any warm-up, and sample for longer."
        )
    return [Note(doubt, "doubt") for doubt in doubts]


def _dependence(draws: Draws) -> Dependence | None:
    """Return how rows that were not called a chain depend on each other, if they do."""
    if draws.subjects or len(draws.rows) < SHORTEST_CHAIN:
        return draws.subjects
    if interleaved_chains(draws.rows) > 1:
        return Dependence("Rows are alike at a fixed distance, as in chains that take turns")
    return along_series(draws.rows, number_columns(draws.names), against_model=True)


def _backend(rows: Any, threads: Threads) -> tuple[Any, Callable[[Any], float]]:
    """Return the class of tiles for such rows, and the function that takes their median distance."""
    if not is_tensor(rows):
        return SteinTiles, lambda scaled: median_distance(scaled, threads)
    from .._engine.backends.triton import median, points, stein

    return stein.TritonSteinTiles, lambda scaled: median.median_distance(points.DevicePoints(scaled))


def stein_test(
    draws: Draws,
    ordered: bool,
    bandwidth: Any,
    resampling: Resampling,
    threads: Threads,
    inferred: Dependence | None = None,
) -> KSDResult:
    """`ksd_test` under one design. Draws that are tensors are summed on their device."""
    rows, gradients, generator = draws.rows, draws.gradients, np.random.default_rng(resampling.seed)
    (n, d), fewest = rows.shape, SHORTEST_CHAIN if ordered else _FEWEST_SIGNS
    if n < fewest:
        raise InputError(f"This test needs at least {fewest} rows, and x has {n}. Add rows.")
    stride = interleaved_chains(rows) if ordered and draws.n_chains == 1 else 1
    order = np.argsort(np.arange(n) % stride, kind="stable") if ordered else generator.permutation(n)
    units = None
    if inferred and inferred.groups is not None:
        units = merged(inferred.groups, MOST_UNITS)
        order = np.argsort(units, kind="stable")
    rows, gradients = rows[beside(rows, order)], gradients[beside(rows, order)]
    lengths = np.bincount(np.arange(n) % stride).tolist() if stride > 1 else draws.lengths
    disagreement = find_disagreement(rows if ordered else draws.rows, lengths)
    if ordered:
        time = disagreement.correlation_time if disagreement else correlation_time(rows, gradients)
        time = max(time, inferred.time or 1) if inferred else time
        n_units, gap = min(max(count_blocks(n, time), _FEWEST_BLOCKS), MOST_UNITS), round(time)
        notes = _doubts_of_chains(time, draws, stride)
    else:
        n_units, gap, notes = MOST_UNITS, 0, []
    offsets = even_offsets(n, n_units) if units is None else np.r_[0, np.cumsum(np.bincount(units))]
    worth = n / max(gap, 1) if units is None else len(offsets) - 1
    if inferred and inferred.time:
        # Such a series is often slow, and then adjoining blocks are too alike to get signs of their own.
        kept = after_gaps(offsets, gap)
        rows, gradients = rows[beside(rows, kept)], gradients[beside(rows, kept)]
        offsets, gap = np.r_[0, np.cumsum(kept)][offsets], 0
    signs = Signs.at(offsets, resampling.n_resamples, generator)
    sizes = np.diff(signs.offsets).astype(np.float64)

    with one_blas_thread():
        centre, scales = centre_and_scale(rows) if bandwidth is None else (0.0, beside(rows, np.ones(d)))
        scaled, (stein_tiles, median) = (rows - centre) / scales, _backend(rows, threads)
        if bandwidth is None:
            bandwidths = _LADDER * median(scaled)
        elif isinstance(bandwidth, str) and bandwidth == "median":
            bandwidths = np.array([median(scaled)])
        else:
            bandwidths = _given_bandwidths(bandwidth)
        stein = stein_tiles(scaled, gradients * scales, bandwidths)
        tiles: Tiles = DistantTiles(stein) if ordered else stein
        sums = quadratic_forms(tiles, signs.offsets, signs.values, threads).quadratic
        by_column = parameter_tests(rows, gradients, signs, gap)
    values, weights = sums, None
    if bandwidth is None and d > 1:
        values = np.vstack([sums, by_column.statistics])
        share = _MARGINS_SHARE if worth >= _FEW_DRAWS else _MARGINS_SHARE_IF_FEW
        weights = np.repeat([(1 - share) / len(sums), share / d], [len(sums), d])
    evidence, pvalue = combine(values, ROUND_OFF * np.abs(values).max(axis=1), weights)
    if disagreement:
        pvalue = 1 / (1 + resampling.n_resamples)
        text = (
            f"The chains disagree: chain {disagreement.chain + 1} of {len(lengths)} differs from the rest in "
            f"{draws.names[disagreement.column]!r}, far beyond chance, and that alone decides the verdict. "
            "Look for warm-up, a stuck chain or separate modes."
        )
        notes.insert(0, Note(text, "doubt"))

    # Pairs within a block, or from neighbouring blocks, are left out of a chain's sums.
    pairs = len(rows) ** 2 - (sizes @ sizes + 2 * sizes[1:] @ sizes[:-1] if ordered else n)
    if pvalue <= resampling.alpha:
        notes += hard_edge(draws)
    row_unit = "group" if units is not None else "row" if len(sizes) == n else "bin"
    return KSDResult(
        method="ksd",
        **resampling.outcome(evidence, pvalue),
        exact=False,
        notes=(*notes, *draws.notes),
        bandwidths=tuple(bandwidths.tolist()),
        ksd2=tuple((sums[:, 0] / pairs / stein.length / stein.length).tolist()),
        scales=tuple(scales.tolist()),
        n=n,
        unit="block" if ordered else row_unit,
        unit_size=int(sizes.max()),
        n_chains=max(draws.n_chains, stride) if ordered else 1,
        columns=parameter_checks(draws.names, by_column, pvalue, resampling.alpha),
        conclusive=pvalue <= resampling.alpha or worth >= min(n, FEWEST_ROWS),
    )


def ksd_test(
    x: Any,
    grad_log_density: Any,
    *,
    ordered: bool = False,
    independent: bool = False,
    chains: bool | None = None,
    bandwidth: float | str | Sequence[float] | None = None,
    n_resamples: int = 999,
    alpha: float = 0.05,
    rng: Seed = None,
    device: str = "cpu",
    n_jobs: int | None = None,
) -> KSDResult:
    """Test whether rows come from a density that is known up to a constant, and name the wrong columns.

    The density must have been fixed without these rows: for a fitted model, use `check`. It must be smooth
    on the whole real line, or fall to zero at the edge of its support. The p-value comes from random signs,
    so the level is approximate. Gradients cannot reveal wrong weights on well-separated modes.

    Args:
        x: Rows of finite numbers, or several Markov chains: an array indexed (chain, draw, column), or a
            list of tables or files. Stan's own columns, such as lp__, are left out.
        grad_log_density: The gradient of the log density at each row, as an array shaped like x, or a
            function that takes all rows as one NumPy array and returns that. It gets chains end to end.
            Pass None for CmdStan's diagnostic files, which hold the gradients.
        ordered: The rows are consecutive draws of a Markov chain. Whole blocks then share a sign.
        independent: Take the rows as independent, whatever they look like. Without this or `ordered`, the
            rows themselves show whether blocks, or the rows of one subject, must share a sign.
        chains: Whether the first axis of x counts chains, which implies `ordered` unless you give
            `independent`. By default it does if x has three axes, of which the second is longer than the
            first and at least 24.
        bandwidth: By default each column is divided by its spread, and IMQ kernels at 1/9, 1/3, 1 and 3
            times the median distance are combined with a test of each column. "median", a number or several
            numbers give the kernels alone, k = (1 + r^2 / bandwidth^2)^(-1/2), on the columns as given.
        n_resamples: The number of sets of signs. The least p-value is 1 / (1 + n_resamples).
        alpha: The false-alarm rate to allow.
        rng: A seed or a NumPy generator. The result's `seed` replays the run.
        device: "gpu" sums the pairs on a GPU, which needs PyTorch. CUDA tensors choose their own.
        n_jobs: The most threads to use. The default is every core.

    Returns:
        The verdict, every column with the strongest evidence first, and each kernel's discrepancy.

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
    resampling = Resampling.checked(alpha, n_resamples, rng)
    device = device_for(device, x=x, grad_log_density=grad_log_density)
    infer = Roles.checked(ordered=bool(ordered), independent=independent).infers_design
    on_device = draws_on_device(x, grad_log_density) if device == "gpu" and chains is None else None
    draws = on_device or read_draws(x, grad_log_density, chains, infer=infer)
    with hardware(n_jobs, device, x=x, grad_log_density=grad_log_density) as machine:
        machine.require_triton("ksd_test")
        ordered, threads = bool(ordered) or (infer and draws.n_chains > 1), machine.threads
        if machine.torch_device is not None:
            # Only the calling thread has this GPU as its current device.
            draws, threads = draws.to(machine.torch_device), Threads(1)
        how = bandwidth, resampling, threads
        result = stein_test(draws, ordered, *how)
        if dependence := _dependence(draws) if infer and not ordered else None:
            allowed = stein_test(draws, dependence.groups is None, *how, dependence)
            note = design_note(dependence.reason, allowed.pvalue, result.pvalue, resampling.alpha)
            result = replace(allowed, pvalue_if_independent=result.pvalue, notes=(note, *allowed.notes))
    warn_of_doubts(note for note in result.notes if isinstance(note, Note))
    return result
