"""`compare`: several views of two tables under one set of permutations."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._arguments import Resampling, Seed
from ..._checks.whole_rows import WHOLE_ROWS
from ..._engine.hardware import check_method, hardware
from ..._errors import InputError
from ..._explain.columns import (
    PAIRS_SHARE,
    Naming,
    changed_columns,
    describer_of,
    typical_rows,
    unknown_distances,
)
from ..._explain.effect import Measured, measure_effect
from ..._explain.mix import account
from ..._explain.pairs import changed_pairs
from ..._explain.results import ColumnResult, Effect, TypicalRow
from ..._explain.segments import find_segments
from ..._inference.flips import effective_rows
from ..._notes import Note, warn_of_doubts
from ..._pipeline import cautions
from ..._pipeline.contrast import LINEAR_ABOVE, TwoSamples
from ..._pipeline.judge import conclude, run_test, sum_rows, weigh_sums
from ..._pipeline.run import Run
from ..._table.dataset import Dataset
from ..._table.roles import Roles
from ..._table.table import Table
from ..gates.comparisons import judge_samples
from ..gates.reading import read_rules
from .report import renumbered
from .results import CompareResult


def compare(
    x: Any,
    y: Any,
    *,
    ignore: Any = (),
    include: Any = (),
    groups: Any = None,
    paired: bool = False,
    ordered: bool = False,
    independent: bool = False,
    weights: Any = None,
    counts: Any = None,
    given: Any = (),
    text: Any = (),
    embed: Any = None,
    rules: Any = None,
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
            may hold numbers in any units, categories, booleans, dates, free text, vectors and missing values.
            A path may also be a folder of images, or a file of one text a line.
        ignore: Names of columns to leave out.
        include: Names of columns to keep although they look like row numbers, IDs or export dates.
        groups: For clustered rows, the name of the column that identifies each row's subject, site or batch,
            or a pair of arrays of such labels. Whole groups are permuted.
        paired: The same groups appear in both samples. Without `groups`, rows are paired by position.
        ordered: The rows are time series. Blocks of rows are permuted, and the level is approximate.
        independent: Take the rows as independent, whatever they look like. By default, rows that look like
            a time series or like repeated measures are tested as such, and the result says so.
        weights: The name of a column of survey weights, which one table may lack. Or a pair of arrays, with
            None for an unweighted sample. `groups` then names the clusters, and the level is approximate.
        counts: The same for whole numbers that say how many equal rows each row stands for. The result is
            that of the repeated rows, and the level stays exact.
        given: Names of columns to adjust for, such as age or region. The question is then whether the
            samples differ beyond their mix of these.
        text: Names of columns to compare as free text, although they look like identifiers or categories.
        embed: What turns texts into vectors, in place of their letter pieces: the name of an ONNX model on
            Hugging Face, its folder, or a function from a list of texts or of Pillow images to a matrix.
        rules: What y must meet: the path of a rules file, its contents as a dict, or what `suggest_rules`
            returns. The result then has `passed` and `gates`. The other arguments override its roles.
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
    limits = read_rules(rules)
    columns = {"ignore": ignore, "include": include, "given": given, "text": text}
    roles = Roles.checked(
        **limits.with_roles(columns | {"groups": groups, "weights": weights, "counts": counts}),
        paired=paired,
        ordered=ordered,
        independent=independent,
        items=True,
        embed=embed,
        n_jobs=n_jobs,
    )
    all_pairs = method == "quadratic" or device == "gpu"
    if all_pairs and (roles.given or roles.weights is not None):
        what = "given adjusts feature maps, so it needs" if roles.given else "weights need"
        raise InputError(f"{what} the linear method. Leave out method and device.")
    contrast = TwoSamples(math.inf if all_pairs else 0 if method == "linear" else LINEAR_ABOVE)
    with hardware(n_jobs, device, client) as machine:
        run = Run.of(resampling, machine)
        dataset = Dataset.open([x, y], roles, machine.workers, run.choosing)
        result = compare_dataset(dataset, contrast, run)
    result = replace(result, notes=(*cautions.weighting(dataset), *result.notes))
    warn_of_doubts(note for note in result.notes if isinstance(note, Note))
    return judge_samples(result, limits)


def compare_dataset(dataset: Dataset, contrast: TwoSamples, run: Run) -> CompareResult:
    """Judge two samples, and explain the verdict. Doubts become notes, and never warnings."""
    summed = sum_rows(dataset, contrast, run)
    dataset, _, clusters, covariates, sums = summed
    alpha, threads, described = run.resampling.alpha, run.machine.threads, dataset
    if covariates:
        if (matched := covariates.matched(dataset, run.adjusting)) is None:
            raise covariates.no_overlap()
        described = matched

    def measure() -> Measured | None:
        if dataset.weights:
            return None
        return measure_effect(described, summed.design, sums.encoding, sums.views, run.explaining)

    as_named, measured = threads.beside(partial(weigh_sums, summed, contrast, run), measure)
    # With covariates it is the matched rows that are described, and the checks count all rows.
    describer = None if covariates else describer_of(dataset, as_named.verdict.columns, clusters)
    onlooker = describer.look_on if describer else None
    tested, _, breaks, pvalue, if_independent, notes = conclude(as_named, contrast, run, onlooker)
    design, verdict = tested.design, tested.verdict
    candidates = verdict.views.pairs.candidates
    if covariates:
        candidates = covariates.free_pairs(candidates, verdict.encoding)
    if dataset.weights:  # No unweighted figure may stand beside the weighted ones.
        candidates = candidates[:0]
    describer = describer or describer_of(described, verdict.columns, clusters)

    naming = Naming(pvalue, alpha, 1 - PAIRS_SHARE if len(candidates) else 1.0)
    columns = changed_columns(describer, verdict.columns, naming, threads, breaks)
    columns = tuple(column for column in columns if not covariates or column.name not in covariates.names)
    pairs = changed_pairs(
        described, design, verdict.encoding, candidates, PAIRS_SHARE, pvalue, alpha, threads
    )
    effect, unmeasured = Effect(None, None, None), tuple[Note, ...]()
    typical: tuple[TypicalRow, ...] = ()
    if measured:
        effect, rows, witness, unmeasured = measured
        typical = typical_rows(described, rows, witness, columns, pairs) if pvalue <= alpha else ()
    notes += [
        *(() if dataset.counted else cautions.shared_rows(dataset)),
        *unmeasured,
        *unknown_distances(columns),
    ]
    if (
        clusters is None
        and not dataset.counted
        and not any(found.column == WHOLE_ROWS for found in breaks.by_sample[1])
    ):
        notes += cautions.repeated_rows(described)
    result = CompareResult(
        method="compare-linear" if tested.sums.rows is None else "compare-quadratic",
        **run.resampling.outcome(verdict.statistics, pvalue),
        exact=design.exact,
        pvalue_if_independent=if_independent,
        notes=tuple(notes),
        breaks=breaks.by_sample[1],
        effect=effect,
        columns=columns,
        pairs=pairs,
        segments=find_segments(described, verdict, pvalue, alpha, threads),
        adjustment=account(dataset, described, covariates, verdict) if covariates else None,
        rows=typical,
        n_x=dataset.sizes[0],
        n_y=dataset.sizes[1],
        types=dataset.subsample.types,
        unit=design.unit,
        unit_size=design.size,
        effective_rows=tuple(map(effective_rows, dataset.weights)) or None,
        _positions=dataset.positions,
    )
    as_given = () if dataset.of_groups else dataset.counted or dataset.kept
    return renumbered(result, as_given) if as_given else result


def compare_columns(
    table: Table, n_resamples: int, alpha: float, rng: np.random.Generator, n_jobs: int | None = None
) -> tuple[float, tuple[ColumnResult, ...]]:
    """Return only the p-value and the columns of two samples of independent rows, with no breaks."""
    with hardware(n_jobs) as machine:
        dataset, run = (
            Dataset.of(table, Roles(), rng),
            Run.of(Resampling(alpha, n_resamples, 0), machine, rng),
        )
        verdict = run_test(dataset, TwoSamples(), run).verdict
        naming = Naming(verdict.pvalue, alpha)
        describer = describer_of(dataset, verdict.columns)
        return verdict.pvalue, changed_columns(describer, verdict.columns, naming, machine.threads)
