"""`compare`: several views of two tables under one set of permutations."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._arguments import Resampling, Seed, require_two_rows
from ..._checks.decide import find_breaks
from ..._checks.level import charged
from ..._engine.hardware import Hardware, check_method, hardware
from ..._errors import InputError
from ..._explain.columns import (
    Examined,
    changed_columns,
    describe_columns,
    examine_columns,
    examine_matched,
    typical_rows,
    unknown_distances,
)
from ..._explain.effect import measure_effect
from ..._explain.mix import account, beyond_the_mix
from ..._explain.pairs import changed_pairs
from ..._explain.results import ColumnResult
from ..._explain.segments import find_segments
from ..._inference.clusters import Clusters
from ..._inference.designs.base import Design
from ..._inference.designs.independent import independent
from ..._notes import Note, warn_of_doubts
from ..._pipeline import cautions
from ..._pipeline.design import choose_design
from ..._pipeline.given.covariates import Covariates
from ..._pipeline.verdict import LINEAR_ABOVE, Verdict, reach_verdict, summarise, weigh
from ..._sources.names import names_of
from ..._table.dataset import Dataset, from_table, open_samples
from ..._table.items.contents import Contents
from ..._table.load import load_table
from ..._table.table import Table
from ..._views.evidence import require_room
from .results import CompareResult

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


class _Tested(NamedTuple):
    design: Design
    verdict: Verdict
    examined: Examined
    described: Dataset  # whose subsample the explanations come from
    candidates: np.ndarray  # the pairs of scores that may be named
    covariates: Covariates | None = None


def _test_given(
    samples: Dataset,
    wanted: list[str],
    plain: Design,
    clusters: Clusters | None,
    resampling: Resampling,
    machine: Hardware,
    rng: np.random.Generator,
) -> _Tested:
    covariates = Covariates(samples, wanted, rng, independent=plain.clusters is None)
    design, matched = covariates.design(plain, resampling.n_resamples, rng), covariates.matched(samples, rng)
    if matched is None:
        raise covariates.no_overlap()
    design.require_reach(resampling.alpha)
    summed = covariates.adjusted(summarise(samples, design.units, True, machine, rng), design)
    verdict = weigh(summed, design.units, machine)
    examined = examine_matched(matched, clusters, verdict.columns, machine.threads)
    candidates = verdict.views.pairs.candidates
    candidates = candidates[~covariates.only_covariates(candidates, verdict.encoding)]
    design = replace(design, notes=(*design.notes, *covariates.notes(design)))
    return _Tested(design, verdict, examined, matched, candidates, covariates)


def compare(
    x: Any,
    y: Any,
    *,
    ignore: Any = (),
    include: Any = (),
    groups: Any = None,
    paired: bool = False,
    ordered: bool = False,
    given: Any = (),
    text: Any = (),
    embed: Any = None,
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
        given: Names of columns to adjust for, such as age or region. The question is then whether the
            samples differ beyond their mix of these. The rows are held in memory.
        text: Names of columns to compare as free text, although they look like identifiers or categories.
        embed: What turns texts into vectors, in place of their letter pieces: the name of an ONNX model on
            Hugging Face, its folder, or a function from a list of texts or of Pillow images to a matrix.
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
    wanted = names_of(given)
    if wanted and (method == "quadratic" or device == "gpu"):
        raise InputError(
            "given adjusts feature maps, so it needs the linear method. Leave out method and device."
        )
    (choosing,) = resampling.streams(1)
    with hardware(n_jobs, device, client) as machine:
        contents = Contents.checked(text, embed, machine.threads.count)
        if wanted:
            table = load_table(
                x, y, ignore=ignore, include=[*names_of(include), *wanted], groups=groups, contents=contents
            )
            samples = from_table(table, choosing, contents.embedder)
        else:
            samples = open_samples(
                x,
                y,
                ignore=ignore,
                include=include,
                groups=groups,
                contents=contents,
                machine=machine,
                rng=choosing,
            )
        n_x, n_y = samples.sizes
        require_two_rows("x", n_x)
        require_two_rows("y", n_y)
        many = method == "auto" and device == "cpu" and n_x + n_y > LINEAR_ABOVE
        linear = method == "linear" or many
        result = compare_samples(
            samples, resampling, machine, linear=linear, given=wanted, paired=paired, ordered=ordered
        )
    warn_of_doubts(note for note in result.notes if isinstance(note, Note))
    return result


def compare_samples(
    samples: Dataset,
    resampling: Resampling,
    machine: Hardware,
    *,
    linear: bool,
    given: list[str],
    paired: bool = False,
    ordered: bool = False,
) -> CompareResult:
    """`compare` once the samples are open, which takes the first of the random streams. It never warns."""
    # Separate streams, so that a step that only some runs take leaves the others' draws alone.
    _, permuting, fitting, folding, rounding, adjusting = resampling.streams(6)
    alpha, (n_x, n_y) = resampling.alpha, samples.sizes
    require_room(len(samples.columns), resampling.n_resamples)
    linear = linear or bool(given)
    if not linear:
        samples = samples.held()
    design = choose_design(samples, resampling, permuting, paired=paired, ordered=ordered)
    clusters = Clusters.of(design, samples.sizes, samples.groups)
    if given:
        tested = _test_given(samples, given, design, clusters, resampling, machine, adjusting)
    else:
        verdict = reach_verdict(samples, design.units, linear, machine, fitting)
        examined = examine_columns(samples, clusters, verdict.columns, alpha, machine)
        tested = _Tested(design, verdict, examined, samples, verdict.views.pairs.candidates)
    design, verdict, examined, described, candidates, covariates = tested
    breaks = examined.breaks
    pvalue = charged(verdict.pvalue, breaks.chance, bool(breaks.tested), resampling, rounding)

    # Nothing is named more firmly than the verdict itself.
    share = 1 - _PAIRS_SHARE if len(candidates) else 1.0
    columns = changed_columns(examined, share, pvalue, alpha)
    if covariates:
        columns = tuple(column for column in columns if column.name not in covariates.names)
        breaks = find_breaks(covariates.table, alpha, machine.threads, clusters)
        changed = {column.name for column in columns if column.reject}
        breaks = beyond_the_mix(breaks, changed, covariates, described, alpha, machine.threads)
    pairs = changed_pairs(
        described, design, verdict.encoding, candidates, _PAIRS_SHARE, pvalue, alpha, machine.threads
    )
    segments = find_segments(described, verdict, pvalue, alpha, machine.threads)
    measured = measure_effect(described, design, verdict, folding, machine.threads)

    notes = [*samples.subsample.notes, *design.notes, *cautions.shared_rows(samples), *measured.notes]
    notes += cautions.wild_vectors(samples)
    notes += [*breaks.notes, *unknown_distances(columns)]
    if samples.whole is None and samples.is_thinned:
        figures = f"The figures that describe columns come from {len(samples.rows):,}."
        notes.append(Note(f"The test used every row, as did the search for breaks. {figures}"))
    if design.clusters is None:
        notes += cautions.repeated_rows(described) + cautions.autocorrelation(
            samples, verdict.encoding, covariates.names if covariates else ()
        )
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
        notes=tuple(notes),
        null_distribution=verdict.statistics[1:],
        breaks=breaks.found,
        effect=measured.effect,
        columns=columns,
        pairs=pairs,
        segments=segments,
        adjustment=account(samples, described, covariates, verdict) if covariates else None,
        rows=typical_rows(described, measured.rows, measured.witness, columns, pairs) if reject else (),
        n_x=n_x,
        n_y=n_y,
        types=samples.subsample.types,
        unit=design.unit,
        unit_size=design.size,
    )
