"""`compare_groups`: the views of `compare`, over any number of groups in one table."""

from typing import Any

import numpy as np

from ..._arguments import Resampling, Seed
from ..._engine.hardware import hardware
from ..._engine.workers import Threads
from ..._errors import InputError
from ..._inference.between import Labellings
from ..._inference.designs.tiered import tiered
from ..._inference.pvalues import log_mean_exp
from ..._inference.units import Units
from ..._notes import Note, warn_of_doubts
from ..._pipeline import cautions
from ..._pipeline.design import choose_design
from ..._pipeline.given.covariates import Covariates
from ..._pipeline.verdict import Summed, Verdict, conclude, summarise
from ..._report.text import listed, quoted
from ..._sources.names import names_of
from ..._table.dataset import from_table
from ..._table.groups import is_column_name
from ..._table.items.contents import Contents
from ..._table.load import build_table
from ..._table.split import Split
from ..._table.table import Table
from ..._views.evidence import Evidence, evidence, require_room
from .apart import Round, stand_apart, weigh_groups
from .contrast import Contrasts
from .explain import explain_groups
from .results import GroupsResult

MOST_GROUPS = 100
# A smaller group shows only a gross difference.
_FEW_ROWS = 20
# For the evidence that any one group is odd, beside about 23 for all groups together.
_ONE_GROUP_WEIGHT = 15.0


def _read(
    split: Split, ignore: Any, include: list[str], groups: Any, contents: Contents
) -> tuple[Table, list[str], list[Note]]:
    """The table with one sample for each group that has a pair of rows, and their names."""
    if len(split.levels) > MOST_GROUPS:
        raise InputError(
            f"Column {quoted(split.name)} has {len(split.levels):,} values, and the limit is {MOST_GROUPS} "
            "groups. Merge the small ones, cut numbers into bands, or choose another column."
        )
    counts = split.counts()
    kept = np.flatnonzero(counts >= 2).tolist()
    if len(kept) < 2:
        raise InputError(
            f"Column {quoted(split.name)} needs two values with at least two rows each, and has "
            f"{len(kept)}. Choose another column."
        )
    if groups is not None and not is_column_name(groups):
        groups = split.labels(groups, kept)
    frames = split.frames(kept, "missing, or has a value that no other row has")
    table = build_table(frames, [*names_of(ignore), split.name], include, groups, contents)[0]
    notes = list(table.notes)
    few = [split.levels[level] for level in kept if counts[level] < _FEW_ROWS]
    if few:
        notes.append(
            Note(f"With fewer than {_FEW_ROWS} rows, {listed(few)} can show only a gross difference.")
        )
    return table, [split.levels[level] for level in kept], notes


def _require_overlap(units: Units, names: list[str], covariates: Covariates) -> None:
    absent = np.flatnonzero(np.bincount(units.labels[:, 0], minlength=len(names)) == 0)
    if len(absent):
        raise InputError(
            f"No other group has rows like those of {listed([names[g] for g in absent])} in "
            f"{listed(covariates.names)}. Remove those rows, or give fewer or coarser columns."
        )


def _verdict(summed: Summed, units: Units, first: Round, threads: Threads) -> Verdict:
    weighed = evidence(summed.features, units, Labellings(units.labels, units.sizes).between, threads)
    return conclude(summed, weighed, [Evidence(_ONE_GROUP_WEIGHT, log_mean_exp(first.groups))], {})


def compare_groups(
    table: Any,
    by: Any,
    *,
    given: Any = (),
    ignore: Any = (),
    include: Any = (),
    groups: Any = None,
    ordered: bool = False,
    text: Any = (),
    embed: Any = None,
    n_resamples: int = 999,
    alpha: float = 0.05,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> GroupsResult:
    """Test whether the groups of one table come from one distribution, and say which stand apart.

    Args:
        table: A data frame, an array or the path of a file, as for `compare`. It is held in memory.
        by: The name of the column that says which group each row is in. It may have up to 100 values.
        groups: For clustered rows, the name of the column that identifies each row's subject, or an array of
            such labels. Each subject must lie within one of the groups that are compared.
        ordered: Each group's rows are a time series.
        given, ignore, include, text, embed, n_resamples, alpha, rng, n_jobs: As for `compare`.

    Returns:
        One verdict, the columns that differ, and the groups that stand apart, with family-wise p-values.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> site = np.repeat(["north", "south", "east", "west"], 60)
        >>> dose = np.random.default_rng(0).normal(size=240) + 2 * (site == "east")
        >>> result = dt.compare_groups({"site": site, "dose": dose}, "site", n_resamples=199, rng=0)
        >>> [group.name for group in result.groups if group.reject]
        ['east']

    References:
        Westfall and Young (1993), Resampling-based multiple testing.
    """
    resampling = Resampling.checked(alpha, n_resamples, rng)
    if not is_column_name(by):
        raise InputError("by must be the name of a column. Add the labels to the table as a column.")
    choosing, permuting, fitting, stepping, explaining, adjusting = resampling.streams(6)
    with hardware(n_jobs) as machine:
        contents = Contents.checked(text, embed, machine.threads.count)
        split, wanted = Split.of(table, by), names_of(given)
        pooled, names, notes = _read(split, ignore, [*names_of(include), *wanted], groups, contents)
        samples = from_table(pooled, choosing, contents.embedder)
        require_room(len(samples.columns), n_resamples)
        independent = groups is None and not ordered
        covariates = Covariates(samples, wanted, adjusting, independent) if wanted else None
        if independent:
            design = tiered(samples.sizes, n_resamples, permuting)
        else:
            design = choose_design(samples, resampling, permuting, paired=False, ordered=ordered)
        if covariates:
            design = covariates.design(design, n_resamples, permuting)
            _require_overlap(design.units, names, covariates)
        design.require_reach(alpha)

        units, threads = design.units, machine.threads
        summed = summarise(samples, units, True, machine, fitting)
        if covariates:
            summed = covariates.adjusted(summed, design)
        first = weigh_groups(summed, summed.features, units, threads)
        verdict = _verdict(summed, units, first, threads)
        standing = stand_apart(first, summed, units, verdict.pvalue, alpha, stepping, threads)
        contrasts = Contrasts(samples, design, covariates, standing.groups <= alpha)
        found, columns = explain_groups(names, contrasts, verdict, standing, alpha, explaining, threads)

    notes += design.notes
    if covariates:
        notes += covariates.notes(design)
    unknown = [group.name for group in found if group.auc is None]
    if unknown:
        notes.append(
            Note(f"No AUC could be estimated for {listed(unknown)}: too few independent rows to compare.")
        )
    if design.clusters is None:
        notes += cautions.autocorrelation(samples, verdict.encoding, covariates.names if covariates else ())
    warn_of_doubts(notes)
    return GroupsResult(
        method="compare-groups",
        statistic=float(verdict.statistics[0]),
        pvalue=verdict.pvalue,
        reject=bool(verdict.pvalue <= alpha),
        alpha=resampling.alpha,
        exact=design.exact,
        n_resamples=resampling.n_resamples,
        seed=resampling.seed,
        notes=tuple(notes),
        null_distribution=verdict.statistics[1:],
        by=split.name,
        given=covariates.names if covariates else (),
        groups=found,
        columns=columns,
        types=pooled.types,
        unit=design.unit,
    )
