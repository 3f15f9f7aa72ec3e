"""`compare`: several views of two tables under one set of permutations."""

from typing import Any

import numpy as np

from .._arguments import Resampling, Seed, require_two_rows
from .._engine.hardware import check_method, hardware
from .._inference.designs.independent import independent
from .._io.table import Table
from .._notes import Note, warn_of_doubts
from . import cautions
from .breaks.level import charged
from .clusters import Clusters
from .design import choose_design
from .explain.columns import (
    changed_columns,
    describe_columns,
    examine_columns,
    typical_rows,
    unknown_distances,
)
from .explain.effect import measure_effect
from .explain.pairs import changed_pairs
from .explain.segments import find_segments
from .results import ColumnResult, CompareResult
from .samples import from_table, open_samples
from .verdict import LINEAR_ABOVE, reach_verdict

# Columns and pairs share alpha, so that all that is named is right in 1 - alpha of runs.
_PAIRS_SHARE = 0.2


def compare_columns(
    table: Table, n_resamples: int, alpha: float, rng: np.random.Generator, n_jobs: int | None = None
) -> tuple[float, tuple[ColumnResult, ...]]:
    """The p-value and the columns alone, for independent rows."""
    samples = from_table(table, rng)
    design = independent(table.sizes, n_resamples, rng)
    design.require_reach(alpha)
    with hardware(n_jobs) as machine:
        verdict = reach_verdict(samples, design.units, len(table.values) > LINEAR_ABOVE, machine, rng)
        examined = describe_columns(table, verdict.columns, machine.threads)
    return verdict.pvalue, changed_columns(examined, 1.0, verdict.pvalue, alpha)


def compare(
    x: Any,
    y: Any,
    *,
    ignore: Any = (),
    include: Any = (),
    groups: Any = None,
    paired: bool = False,
    ordered: bool = False,
    n_resamples: int = 999,
    alpha: float = 0.05,
    rng: Seed = None,
    method: str = "auto",
    device: str = "cpu",
    client: Any = None,
    n_jobs: int | None = None,
) -> CompareResult:
    """Test whether two tables come from one distribution, and say where and by how much they differ.

    Args:
        x, y: Data frames (pandas, Polars, Arrow), arrays or paths of files. Columns are matched by name, and
            may hold numbers in any units, categories, booleans, dates and missing values.
        ignore: Names of columns to leave out.
        include: Names of columns to keep although they look like row numbers, IDs or export dates.
        groups: For clustered rows, the name of the column that identifies each row's subject, site or batch,
            or a pair of arrays of such labels. Whole groups are permuted.
        paired: The same groups appear in both samples. Without `groups`, rows are paired by position.
        ordered: The rows are time series. Blocks of rows are permuted, and the level is approximate.
        n_resamples: The number of permutations. The least p-value is 1 / (1 + n_resamples).
        alpha: The false-alarm rate to allow.
        rng: A seed or a NumPy generator. The result's `seed` replays the run.
        method: "quadratic" sums kernels over all pairs of rows, and "linear" uses feature maps. Both use
            every row and are exact. "auto" changes to "linear" above 30,000 pooled rows.
        device: "gpu" sums the pairs on a GPU, through PyTorch or else JAX.
        client: A Dask client or a scheduler's address, to run the passes over the rows on a cluster.
        n_jobs: The most threads to use. The default is every core.

    Returns:
        The verdict, any breaks, the columns and pairs that differ, and the size of the difference.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> x, y = np.random.default_rng(0).normal(size=(2, 200, 3))
        >>> y[:, 1] += 1
        >>> result = dt.compare(x, y, n_resamples=199, rng=0)
        >>> result.reject, result.columns[0].name
        (True, '1')

    References:
        Gretton, Borgwardt, Rasch, Schölkopf and Smola (2012), A kernel two-sample test, JMLR 13.
    """
    resampling = Resampling.checked(alpha, n_resamples, rng)
    check_method(method, ("auto", "quadratic", "linear"), device)
    # Separate streams, so that a step that only some runs take leaves the others' draws alone.
    choosing, permuting, fitting, folding, rounding = resampling.streams(5)
    with hardware(n_jobs, device, client) as machine:
        samples = open_samples(
            x, y, ignore=ignore, include=include, groups=groups, machine=machine, rng=choosing
        )
        n_x, n_y = samples.sizes
        require_two_rows("x", n_x)
        require_two_rows("y", n_y)
        linear = method == "linear" or (method == "auto" and device == "cpu" and n_x + n_y > LINEAR_ABOVE)
        if not linear:
            samples = samples.held()
        design = choose_design(samples, resampling, permuting, paired=paired, ordered=ordered)
        verdict = reach_verdict(samples, design.units, linear, machine, fitting)
        encoding, views = verdict.encoding, verdict.views
        clusters = Clusters.of(design, samples.sizes, samples.groups)
        examined = examine_columns(samples, clusters, verdict.columns, alpha, machine)
        breaks = examined.breaks
        pvalue = charged(verdict.pvalue, breaks.chance, bool(breaks.tested), resampling, rounding)

        # Nothing is named more firmly than the verdict itself.
        candidates = views.pairs.candidates
        share = 1 - _PAIRS_SHARE if len(candidates) else 1.0
        columns = changed_columns(examined, share, pvalue, alpha)
        pairs = changed_pairs(samples, design, encoding, candidates, _PAIRS_SHARE, pvalue, alpha)
        segments = find_segments(samples, verdict, pvalue, alpha, machine.threads)
        measured = measure_effect(samples, design, verdict, folding, machine.threads)

    notes = [*samples.subsample.notes, *design.notes, *cautions.shared_rows(samples), *measured.notes]
    notes += [*breaks.notes, *unknown_distances(columns)]
    if samples.whole is None and samples.is_thinned:
        described = f"The figures that describe columns come from {len(samples.rows):,}."
        notes.append(Note(f"The test used every row, as did the search for breaks. {described}"))
    doubts = cautions.autocorrelation(samples, encoding) if design.clusters is None else []
    warn_of_doubts(doubts)
    reject = bool(pvalue <= alpha)
    return CompareResult(
        method="compare-linear" if linear else "compare-quadratic",
        statistic=float(verdict.statistics[0]),
        pvalue=pvalue,
        reject=reject,
        alpha=resampling.alpha,
        exact=design.exact,
        n_resamples=resampling.n_resamples,
        seed=resampling.seed,
        notes=(*notes, *doubts),
        null_distribution=verdict.statistics[1:],
        breaks=breaks.found,
        effect=measured.effect,
        columns=columns,
        pairs=pairs,
        segments=segments,
        rows=typical_rows(samples, measured.rows, measured.witness, columns, pairs) if reject else (),
        n_x=n_x,
        n_y=n_y,
        types=samples.subsample.types,
        unit=design.unit,
        unit_size=design.size,
    )
