"""`compare_groups`: the views of `compare`, over any number of groups in one table."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._arguments import Resampling, Seed
from ..._engine.hardware import hardware
from ..._errors import InputError
from ..._notes import Note, warn_of_doubts
from ..._pipeline import cautions
from ..._pipeline.judge import judge
from ..._pipeline.run import Run
from ..._report.text import listed, quoted
from ..._table.counts import read_counts
from ..._table.dataset import Dataset
from ..._table.roles import Roles, is_column_name
from ..._table.split import Split
from ..gates.comparisons import judge_groups
from ..gates.reading import read_rules
from ..gates.rules import Rules
from .contrast import ManyGroups
from .explain import explain_groups
from .results import GroupsResult

MOST_GROUPS = 100
# A smaller group shows only a gross difference.
_FEW_ROWS = 20


def compare_groups(
    table: Any,
    by: Any,
    *,
    given: Any = (),
    ignore: Any = (),
    include: Any = (),
    groups: Any = None,
    ordered: bool = False,
    independent: bool = False,
    weights: Any = None,
    counts: Any = None,
    text: Any = (),
    embed: Any = None,
    rules: Any = None,
    n_resamples: int = 999,
    alpha: float = 0.05,
    rng: Seed = None,
    client: Any = None,
    n_jobs: int | None = None,
) -> GroupsResult:
    """Test whether the groups of one table come from one distribution, and say which differ.

    Args:
        table: A data frame, an array or the path of a file, as for `compare`.
        by: The name of the column that says which group each row is in. It may have up to 100 values.
        groups: For clustered rows, the name of the column that identifies each row's subject, or an array of
            such labels. Each subject must lie within one of the groups that are compared.
        ordered: Each group's rows are a time series.
        weights: The name of a column of survey weights, or an array of them. A cluster of `groups` may then
            have rows in several of the groups that are compared.
        counts: The same for whole numbers that say how many equal rows each row stands for.
        independent, given, ignore, include, text, embed: As for `compare`.
        rules: As for `compare`. Each column is judged by the group that differs most in it.
        n_resamples, alpha, rng, client, n_jobs: As for `compare`.

    Returns:
        One verdict, any breaks, which groups differ from which, and the groups, columns, pairs of columns and
        segments that stand out.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> site = np.repeat(["north", "south", "east", "west"], 60)
        >>> dose = np.random.default_rng(0).normal(size=240) + 2 * (site == "east")
        >>> result = dt.compare_groups({"site": site, "dose": dose}, "site", n_resamples=199, rng=0)
        >>> [group.name for group in result.groups if group.reject]
        ['east']
        >>> sorted(pair.names for pair in result.differences if pair.reject)
        [('east', 'north'), ('east', 'south'), ('east', 'west')]

    References:
        Westfall and Young (1993), Resampling-based multiple testing.
    """
    resampling = Resampling.checked(alpha, n_resamples, rng)
    if not is_column_name(by):
        raise InputError("by must be the name of a column. Add the labels to the table as a column.")
    limits = read_rules(rules)
    columns = {"ignore": ignore, "include": include, "given": given, "text": text}
    roles = Roles.checked(
        **limits.with_roles(columns | {"groups": groups, "weights": weights, "counts": counts}),
        ordered=ordered,
        independent=independent,
        items=True,
        embed=embed,
        n_jobs=n_jobs,
    )
    with hardware(n_jobs, client=client) as machine:
        result = compare_split(
            Split.of(table, by, machine.workers), roles, limits, Run.of(resampling, machine)
        )
    warn_of_doubts(note for note in result.notes if isinstance(note, Note))
    return result


def compare_split(split: Split, roles: Roles, rules: Rules, run: Run) -> GroupsResult:
    """Judge the groups into which a table has been split, explain the verdict, and apply the rules."""
    kept = _comparable_levels(split, roles.counts)
    names = [split.levels[level] for level in kept]
    sources = split.sources(kept, "missing, or has a value that no other row has")
    labels = roles.groups if roles.groups is None or roles.grouping else split.labels(roles.groups, kept)
    roles = replace(roles, ignore=(*roles.ignore, split.name), groups=labels)
    roles = replace(
        roles,
        weights=split.by_source(roles.weights, sources, "weights"),
        counts=split.by_source(roles.counts, sources, "counts"),
    )
    dataset = Dataset.open(sources, roles, run.machine.workers, run.choosing)
    judgement = judge(dataset, ManyGroups(names), run)
    explained = explain_groups(names, judgement, run)

    (_, design, _, covariates, _, verdict), notes = judgement.tested, judgement.notes
    notes += cautions.weighting(dataset)
    if few := [name for name, size in zip(names, dataset.sizes, strict=True) if size < _FEW_ROWS]:
        notes.append(
            Note(f"With fewer than {_FEW_ROWS} rows, {listed(few)} can show only a gross difference.")
        )
    unknown = [group.name for group in explained.groups if group.auc is None]
    if unknown and not dataset.weights:
        notes.append(
            Note(f"No AUC could be estimated for {listed(unknown)}: too few independent rows to compare.")
        )
    result = GroupsResult(
        method="compare-groups",
        **run.resampling.outcome(verdict.statistics, judgement.pvalue),
        exact=design.exact,
        pvalue_if_independent=judgement.pvalue_if_independent,
        notes=tuple(notes),
        by=split.name,
        given=covariates.names if covariates else (),
        **explained._asdict(),
        types=dataset.subsample.types,
        unit=design.unit,
    )
    return judge_groups(result, rules, split.levels)


def _comparable_levels(split: Split, counts: Any) -> list[int]:
    """Return the levels that have at least two rows."""
    if len(split.levels) > MOST_GROUPS:
        raise InputError(
            f"Column {quoted(split.name)} has {len(split.levels):,} values, and the limit is {MOST_GROUPS} "
            "groups. Merge the small ones, cut numbers into bands, or choose another column."
        )
    copies = None
    if counts is not None:
        (copies,) = read_counts(split.by_source(counts, [split.source], "counts"), [split.source])
    kept = np.flatnonzero(split.counts(copies) >= 2).tolist()
    if len(kept) < 2:
        raise InputError(
            f"Column {quoted(split.name)} needs two values with at least two rows each, and has "
            f"{len(kept)}. Choose another column."
        )
    return kept
