"""`compare`: several views of two tables under one set of permutations."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from .._arguments import Seed, check_level, require_two_rows, resolve_seed
from .._engine.hardware import Hardware, check_method, hardware
from .._errors import DiscrepantWarning
from .._inference.pvalues import combine, log_mean_exp, surprise
from .._inference.statistic import resampled_mmd
from .._io.table import Table
from . import cautions
from .design import Design, choose_design
from .encoding import Encoding
from .evidence import Evidence, weigh_views
from .explain.columns import changed_columns, typical_rows
from .explain.effect import measure_effect
from .explain.pairs import changed_pairs
from .passes import sum_features
from .results import ColumnResult, CompareResult
from .samples import Samples, from_table, open_samples
from .views import Views, fit_views
from .views.base import Pool

# Pooled rows above which all pairs cost several times as much as everything else (docs/scale.md).
LINEAR_ABOVE = 30_000
# Columns and pairs share alpha, so that all that is named is right in 1 - alpha of runs.
_PAIRS_SHARE = 0.2


class _Test(NamedTuple):
    encoding: Encoding
    views: Views
    column_surprises: np.ndarray
    combined: np.ndarray
    pvalue: float


def _test(
    samples: Samples, design: Design, linear: bool, machine: Hardware, rng: np.random.Generator
) -> _Test:
    units = design.units
    encoding = Encoding(samples.sample.columns, samples.pool, rng)
    views = fit_views(Pool(encoding, encoding(samples.pool[: Pool.ROWS]), rng), linear)
    order = None if samples.whole is None else units.order(samples.n_x, samples.n_y, rng)
    mapped = views.mapped(linear)
    sums = sum_features(
        encoding, mapped, samples.jobs(units, order, machine.most_jobs), units, machine.workers
    )
    evidence, column_surprises = weigh_views(mapped, sums, units, machine.threads)
    if not linear and samples.whole is not None:
        batch = encoding(samples.whole.values[order])
        for ladder in views.ladders:
            tiles = machine.place(ladder.tiles(getattr(batch, ladder.space)))
            surprises = surprise(*resampled_mmd(tiles, units, machine.workers))
            evidence.append(Evidence(ladder.families[0].weight, log_mean_exp(surprises)))
    weights, values = map(np.array, zip(*evidence, strict=True))
    return _Test(encoding, views, column_surprises, *combine(values, weights=weights))


def compare_columns(
    table: Table, n_resamples: int, alpha: float, rng: np.random.Generator, n_jobs: int | None = None
) -> tuple[float, tuple[ColumnResult, ...]]:
    """The p-value and the columns alone, for independent rows."""
    samples = from_table(table, rng)
    design = choose_design(samples, False, False, alpha, n_resamples, rng)
    with hardware(n_jobs) as machine:
        test = _test(samples, design, len(table.values) > LINEAR_ABOVE, machine, rng)
    return test.pvalue, changed_columns(table, test.column_surprises, 1.0, test.pvalue, alpha)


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
        device: "gpu" sums the pairs with JAX on a GPU.
        client: A Dask client or a scheduler's address, to run the passes over the rows on a cluster.
        n_jobs: The most threads to use. The default is every core.
    """
    check_level(alpha, n_resamples)
    check_method(method, ("auto", "quadratic", "linear"), device)
    seed = resolve_seed(rng)
    # Separate streams, so that a step that only some runs take leaves the others' draws alone.
    choosing, permuting, fitting, folding = np.random.default_rng(seed).spawn(4)
    with hardware(n_jobs, device, client) as machine:
        samples = open_samples(
            x, y, ignore=ignore, include=include, groups=groups, machine=machine, rng=choosing
        )
        require_two_rows("x", samples.n_x)
        require_two_rows("y", samples.n_y)
        linear = method == "linear" or (
            method == "auto" and device == "cpu" and samples.n_x + samples.n_y > LINEAR_ABOVE
        )
        if not linear:
            samples = samples.held()
        design = choose_design(samples, paired, ordered, alpha, n_resamples, permuting)
        test = _test(samples, design, linear, machine, fitting)

        candidates = test.views.pairs.candidates
        share = 1 - _PAIRS_SHARE * bool(len(candidates))
        # Nothing is named more firmly than the verdict itself.
        columns = changed_columns(
            samples.whole or samples.sample, test.column_surprises, share, test.pvalue, alpha
        )
        pairs = changed_pairs(samples, design, test.encoding, candidates, _PAIRS_SHARE, test.pvalue, alpha)
        hashes = cautions.distinct_hashes(samples)
        views = test.views.mapped(linear=False)
        effect, scored, witness = measure_effect(
            samples, design, test.encoding, views, hashes, folding, machine.threads
        )

    notes = [*samples.sample.notes, *design.notes, cautions.shared_rows(samples, hashes)]
    if samples.whole is None and len(samples.rows) < samples.n_x + samples.n_y:
        notes.append(
            f"The test used every row. The figures that describe columns come from {len(samples.rows):,}."
        )
    if design.clusters is None and (doubt := cautions.autocorrelation(samples, test.encoding)):
        notes.append(doubt)
        warnings.warn(doubt, DiscrepantWarning, stacklevel=2)
    reject = bool(test.pvalue <= alpha)
    return CompareResult(
        method="compare-linear" if linear else "compare-quadratic",
        statistic=float(test.combined[0]),
        pvalue=test.pvalue,
        reject=reject,
        alpha=float(alpha),
        exact=design.exact,
        n_resamples=int(n_resamples),
        seed=seed,
        notes=tuple(note for note in notes if note),
        null_distribution=test.combined[1:],
        effect=effect,
        columns=columns,
        pairs=pairs,
        rows=typical_rows(samples, scored, witness, columns, pairs) if reject else (),
        n_x=samples.n_x,
        n_y=samples.n_y,
        types=samples.sample.types,
        unit=design.unit,
        unit_size=design.size,
    )
