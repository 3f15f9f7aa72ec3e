"""From every column's findings to the breaks: the shared level, the tests that the design adds, the rows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._engine.hardware import Hardware
from .._inference.clusters import Clusters
from .._inference.units import Lookup
from .._notes import Note
from .._report.text import listed, quoted
from .._table.dataset import Dataset
from .._table.table import Field
from .base import Check, Finding, is_saved_index
from .column import Onlooker, check_table, without_echoes
from .gaps import Gap, gap_fields, tied_dates
from .level import thresholds
from .locate import Located, Suspect, locate
from .mix import Mix
from .nature import unlike_note
from .results import Break
from .retests import cluster_pvalue
from .tallies import Tallies
from .weighted import weighted_pvalue
from .whole_rows import WHOLE_ROWS, whole_rows

_MANY_SUBJECTS = 0.01  # the p-value below which a finding lies in too many subjects to be their peculiarity
_MOST_NOTES = 5  # on findings that the mix accounts for
# Checking a sample against the others takes time for each distinct value. Beyond this many rows times samples
# the tallies are thinned, as they are for streamed files.
_MOST_EXACT = 2**20


@dataclass(frozen=True)
class Inspection:
    """What to check for breaks, and what is known of the rows.

    Attributes:
        checked: The samples to check, each as y against the others as x. If it is the second alone, the
            first is its reference, and what only that one has is a break too.
        clusters: The sets of rows that are independent of each other, if single rows are not.
        tallies: Those of a streamed dataset, if an earlier pass has counted them.
        reference: For a monitor, coarse profiles of all the rows that the first sample was drawn from.
        onlooker: Is called with each column's tallies if they are exact, so that it need not count again.
    """

    checked: Sequence[int] = (1,)
    clusters: Clusters | None = None
    mix: Mix | None = None
    tallies: Tallies | None = None
    reference: Tallies | None = None
    onlooker: Onlooker | None = None


class Breaks(NamedTuple):
    by_sample: dict[int, tuple[Break, ...]]  # y's before x's, and the largest first
    tested: frozenset[tuple[int, str]]  # the samples and columns whose finding shows that they differ
    chance: float  # a bound on the chance of such a break if they do not
    notes: tuple[Note, ...] = ()


def find_breaks(dataset: Dataset, inspection: Inspection, alpha: float, machine: Hardware) -> Breaks:
    """Count every row of every column that is not ignored, and return what is broken."""
    table, checked, tallies = dataset.rows_in_memory()[0], inspection.checked, inspection.tallies
    workers = machine.workers if dataset.partitions else machine.threads
    too_many = len(checked) > 2 and len(checked) * sum(dataset.sizes) > _MOST_EXACT
    if tallies is None and (dataset.partitions or too_many):
        plan = Tallies.planned(dataset.subsample, sum(dataset.sizes)).refining(inspection.reference)
        tallies = plan.count(dataset.pieces(), workers)
    gaps = tied_dates(table.fields) if tallies is None else tallies.gaps
    kept = dataset.sizes[0] / inspection.reference.n_rows(0) if inspection.reference else 1.0
    derived = gap_fields(table.fields, gaps) + whole_rows(table, hashed=tallies is None, kept=kept)
    table = replace(table, fields=table.fields + derived)
    by_column = check_table(
        table, tallies, checked, inspection.reference, machine.threads, dataset.of_groups, inspection.onlooker
    )
    records = [
        (field.column, y, record)
        for field in table.fields
        for y, some in zip(checked, by_column.get(field.column.name, ()), strict=False)
        for record in some
    ]

    clusters, mix = inspection.clusters, inspection.mix
    by_row, retested = (thresholds((r for *_, r in records), alpha, again) for again in (False, True))
    limits = retested if clusters or mix or dataset.weights else by_row
    suspects = {
        Suspect(column, y, finding): record.check
        for column, y, record in records
        for finding in record.findings
        if finding.sample == 1 or len(checked) == 1
        if finding.untested or clusters or finding.pvalue <= by_row.by_check[record.check]
    }
    subjects = _subject_clusters(dataset) if suspects else None
    divisions = [*filter(None, [clusters or subjects]), *([mix.strata()] if mix and suspects else [])]
    outcome = _Outcome(dataset, inspection, limits.by_check)
    located = locate(list(suspects), dataset.pieces(), gaps, divisions, workers, dataset.weights)
    for (suspect, check), place in zip(suspects.items(), located, strict=True):
        finding = suspect.finding
        if not subjects or finding.plain or cluster_pvalue(finding, place.counts[0], False) <= _MANY_SUBJECTS:
            outcome.decide(suspect, check, place, clusters)
        elif _is_constant_by_subject(dataset, subjects, suspect.column.name):
            outcome.decide(suspect, check, place, subjects)
        else:
            outcome.decide(suspect, check, place, None, moves_verdict=False)

    by_sample = {y: outcome.breaks(y, table.fields) for y in checked}
    return Breaks(by_sample, frozenset(outcome.tested), limits.chance, tuple(outcome.notes()))


def _subject_clusters(dataset: Dataset) -> Clusters | None:
    """Return the subjects that a column names, where the user has given no groups."""
    codes = dataset.subjects
    return Clusters(Lookup(codes), int(codes[-1].max()) + 1, paired=False) if codes else None


def _is_constant_by_subject(dataset: Dataset, subjects: Clusters, name: str) -> bool:
    """Say whether a column is constant within subjects, as an age is, so that its rows are mere copies."""
    table, rows = dataset.rows_in_memory()
    parts = [part for field in table.fields if field.column.name == name for part in field.parts if part]
    if not parts or name == table.subject:
        return False
    values = np.concatenate([part.values for part in parts])
    subject = np.concatenate([subjects(sample, some) for sample, some in enumerate(rows)])
    order = np.argsort(subject, kind="stable")
    with np.errstate(invalid="ignore"):
        return not (np.abs(np.diff(values[order]))[np.diff(subject[order]) == 0] > 0).any()


class _Outcome:
    """Sorts findings into breaks, and those that too few clusters, the mix or unlike groups explain."""

    def __init__(self, dataset: Dataset, inspection: Inspection, limits: Mapping[Check, float]) -> None:
        self.dataset, self.inspection, self.limits = dataset, inspection, limits
        self.rows: dict[tuple[int, str], dict[Finding, list[int]]] = defaultdict(dict)
        self.tested: set[tuple[int, str]] = set()
        self.confined: dict[tuple[int, str], str] = {}
        self.of_mix: dict[tuple[int, str], str] = {}
        self.of_weights: dict[tuple[int, str], str] = {}
        self.of_nature: dict[tuple[int, str], str] = {}

    def decide(
        self,
        suspect: Suspect,
        check: Check,
        located: Located,
        clusters: Clusters | None,
        moves_verdict: bool = True,
    ) -> None:
        mix = self.inspection.mix
        finding, key, limit = suspect.finding, (suspect.y, suspect.column.name), self.limits.get(check, 0.0)
        pvalue = finding.pvalue
        if clusters:
            pvalue = cluster_pvalue(finding, located.counts[0], clusters.paired)
            units = np.count_nonzero(located.counts[0].marked[finding.sample])
            if pvalue > limit and not (finding.untested and units >= finding.fewest_units):
                if finding.sample == 1:
                    self.confined[key] = finding.summary
                return
        # A survey that favours large values can also make a whole column look multiplied.
        if self.dataset.weights and (check.moves_verdict or finding.marks.picks_every_value):
            weighted = weighted_pvalue(finding.sample, located.weighted.blind, located.weighted.eligible)
            pvalue = max(pvalue, weighted)
            if weighted > limit and not finding.untested:
                self.of_weights[key] = finding.summary
                return
        is_given = mix and suspect.column.name in mix.names
        by_cluster = located.counts[0] if clusters else None
        if mix and mix.accounts_for(suspect, located.counts[-1], by_cluster, self.dataset.sizes):
            if not is_given:
                self.of_mix[key] = finding.summary
            return
        # A covariate is free to change.
        if pvalue <= limit and moves_verdict and check.moves_verdict and not is_given:
            self.tested.add(key)
        if finding.natural:
            self.of_nature[key] = finding.summary
        else:
            self.rows[key][finding] = located.rows

    def breaks(self, y: int, fields: Sequence[Field]) -> tuple[Break, ...]:
        breaks = []
        for column, role, parts in ((field.column, field.role, field.parts) for field in fields):
            if not all(parts) and not is_saved_index(column, role):
                kind = "gone" if parts[y] is None else "new"
                breaks.append(
                    Break(kind, column.name, 1.0, f"the column is {kind}", "y", self.dataset.sizes[y], ())
                )
            # A break in either date says more than the one in their gap.
            if isinstance(column, Gap) and ((y, column.start) in self.rows or (y, column.end) in self.rows):
                continue
            rows = self.rows.get((y, column.name), {})
            for found in without_echoes(list(rows)):
                numbers, side = tuple(rows[found]), "xy"[found.sample]
                breaks.append(
                    Break(found.kind, column.name, found.share, found.summary, side, found.n_rows, numbers)
                )
        # A broken column makes rows alike, and a repeated key says more than its repeated rows do.
        in_columns = [b.n_rows for b in breaks if b.sample == "y" and b.rows and b.column != WHOLE_ROWS]
        breaks = [b for b in breaks if b.column != WHOLE_ROWS or b.n_rows > 2 * max(in_columns, default=0)]
        return tuple(sorted(breaks, key=lambda found: (found.sample == "x", -found.share)))

    def notes(self) -> list[Note]:
        notes = []
        if confined := {key[1]: summary for key, summary in self.confined.items() if key not in self.rows}:
            names = list(confined)
            notes.append(
                f"Some rows of {listed(names)} look broken, but lie in too few groups, pairs or blocks to "
                f"rule out chance. In {quoted(names[0])}: {confined[names[0]]}."
            )
        for (_, name), summary in list(self.of_mix.items())[:_MOST_NOTES]:
            notes.append(f"The mix accounts for this in {quoted(name)}, so it is no break: {summary}.")
        for (_, name), summary in list(self.of_weights.items())[:_MOST_NOTES]:
            notes.append(f"The weights may account for this in {quoted(name)}, so it is no break: {summary}.")
        unlike = list(dict.fromkeys(name for _, name in self.of_nature))
        return [*map(Note, notes), *([unlike_note(unlike, len(self.dataset.sizes))] if unlike else [])]
