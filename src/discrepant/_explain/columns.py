"""Where the samples differ: the columns, their breaks, and the most typical rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._checks.checks import check_fields
from .._checks.decide import Breaks, decide
from .._checks.gaps import WithGaps, gap_fields, tied_dates
from .._checks.locate import HeldSample
from .._checks.results import Break
from .._engine.hardware import Hardware
from .._engine.workers import Threads
from .._inference.clusters import Clusters
from .._inference.pvalues import step_down
from .._notes import Note
from .._report.text import listed
from .._table.dataset import Dataset
from .._table.items.known import item_columns
from .._table.show import show
from .._table.table import Table
from .._views.columns import Marginals
from .._views.evidence import ByBlock
from .distance import Dependence
from .folds import Scored
from .items import examples
from .results import ColumnResult, PairResult, TypicalRow
from .survey import Description, Questions, survey

_HISTOGRAMS = 60  # more than a page shows
_TYPICAL_ROWS = 5
_SHOWN_COLUMNS = 8
_NO_BREAKS = Breaks((), frozenset(), 0.0)


class Examined(NamedTuple):
    """What is known of the columns before the verdict is final."""

    names: list[str]
    evidence: np.ndarray  # [column, 1 + resample]
    descriptions: list[Description]
    breaks: Breaks = _NO_BREAKS


def _questions(table: Table, by_column: ByBlock) -> tuple[np.ndarray, Questions]:
    evidence, aspects = by_column.evidence, Marginals.aspects(by_column.observed)
    drawn = frozenset(table.columns[c].name for c in np.argsort(-evidence[:, 0], kind="stable")[:_HISTOGRAMS])
    return evidence, Questions(table, aspects, drawn, dependence=None, check=False)


def describe_columns(table: Table, by_column: ByBlock, threads: Threads) -> Examined:
    """For independent rows, and without looking for breaks."""
    evidence, questions = _questions(table, by_column)
    return Examined([c.name for c in table.columns], evidence, survey(questions, threads).descriptions)


def _dependence(samples: Dataset, clusters: Clusters | None) -> Dependence | None:
    if clusters is None:
        return None
    rows = [np.arange(samples.sizes[s]) if samples.whole else samples.part(s).rows for s in (0, 1)]
    return Dependence(clusters, [clusters(s, own) for s, own in enumerate(rows)])


def examine_matched(
    matched: Dataset, clusters: Clusters | None, by_column: ByBlock, threads: Threads
) -> Examined:
    """Describe the `matched` rows alone."""
    evidence, questions = _questions(matched.subsample, by_column)
    descriptions = survey(questions._replace(dependence=_dependence(matched, clusters)), threads).descriptions
    return Examined([c.name for c in matched.columns], evidence, descriptions)


def examine_columns(
    samples: Dataset,
    clusters: Clusters | None,
    by_column: ByBlock,
    alpha: float,
    machine: Hardware,
) -> Examined:
    """Describe the compared columns, and check all of them for breaks."""
    table, profiles = samples.whole or samples.subsample, samples.profiles
    evidence, questions = _questions(table, by_column)
    questions = questions._replace(dependence=_dependence(samples, clusters))
    gaps = tied_dates(table.fields) if profiles is None else profiles.gaps
    derived = gap_fields(table.fields, gaps)
    fields = table.fields + derived
    if profiles is None:
        descriptions, checks = survey(questions._replace(check=True), machine.threads)
        checks |= check_fields(derived, machine.threads)
        held = [HeldSample(replace(table, fields=fields), sample) for sample in (0, 1)]
        breaks = decide(fields, checks, held, samples.sizes, clusters, alpha, machine.threads)
    else:
        checks = {field.column.name: profiles.check(field) for field in fields if all(field.parts)}
        pieces = [WithGaps(partition, gaps) for partition in samples.partitions]
        breaks = decide(fields, checks, pieces, samples.sizes, clusters, alpha, machine.workers)
        descriptions = survey(questions._replace(drawn=questions.drawn | breaks.tested), machine.threads)[0]
    return Examined([c.name for c in table.columns], evidence, descriptions, breaks)


def changed_columns(examined: Examined, share: float, least: float, alpha: float) -> tuple[ColumnResult, ...]:
    """Every column, strongest first, with step-down p-values that use `share` of alpha and are >= `least`."""
    evidence, tested = examined.evidence, examined.breaks.tested
    beaten = step_down(evidence)
    largest = {found.column: found for found in reversed(examined.breaks.found)}
    results = []
    for c in np.argsort(-evidence[:, 0], kind="stable"):
        name, (words, distance, histogram) = examined.names[c], examined.descriptions[c]
        pvalue = min(max(float(1 + beaten[c] / share) / evidence.shape[1], least), 1.0)
        if name in largest:
            words = _with_break(examined.descriptions[c], largest[name], pvalue <= alpha)
        if name in tested:
            pvalue = least
        size = distance or (None, None, None)
        results.append(ColumnResult(name, pvalue, bool(pvalue <= alpha), words, histogram, *size))
    return tuple(sorted(results, key=lambda column: column.pvalue))


def _with_break(description: Description, found: Break, significant: bool) -> str:
    """Ranks do not see how far out a value lies, or how it is spelled, and they can miss a few rows."""
    unseen = found.kind in ("spelling", "type") or (found.kind == "range" and found.share < 0.5)
    if significant and not unseen:
        return description.summary
    if significant and description.distance and description.distance.low > found.share:
        return f"{description.summary}; {found.summary}"
    return found.summary


def unknown_distances(columns: tuple[ColumnResult, ...]) -> list[Note]:
    names = [column.name for column in columns if column.distance is None]
    reason = "too few independent rows share a value"
    return [Note(f"No distance could be estimated for {listed(names)}: {reason}.")] if names else []


def typical_rows(
    samples: Dataset,
    rows: Scored,
    witness: np.ndarray,
    columns: tuple[ColumnResult, ...],
    pairs: tuple[PairResult, ...],
) -> tuple[TypicalRow, ...]:
    """The rows with the most extreme witness on their own side."""
    names = [column.name for column in columns if column.reject]
    names += [name for pair in pairs if pair.reject for name in pair.names]
    names = list(dict.fromkeys(names + [column.name for column in columns]))[:_SHOWN_COLUMNS]
    table = samples.subsample
    place = {column.name: c for c, column in enumerate(table.columns)}
    images = {c: column for c, column in item_columns(table.columns).items() if column.kind == "image"}
    names = [name for name in names if table.columns[place[name]].kind != "vector"]
    found = []
    for side, sign in ((0, 1), (1, -1)):
        own = np.flatnonzero((rows.sample == side) & (sign * witness > 0))
        for i in own[np.argsort(-sign * witness[own], kind="stable")[:_TYPICAL_ROWS]]:
            values = {
                name: show(table.columns[place[name]], table.values[rows.row[i], place[name]])
                for name in names
            }
            index = int(samples.rows[rows.row[i]]) - side * samples.sizes[0]
            pictures = tuple(
                p for c, own in images.items() for p in examples(own, table.values[[rows.row[i]], c]).pictures
            )
            found.append(TypicalRow("xy"[side], index, float(witness[i]), values, pictures))
    return tuple(found)
