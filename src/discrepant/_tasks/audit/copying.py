"""Decides whether one generator copies, with alpha shared among the kinds of match, or gives no verdict."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._engine.workers import Threads
from ..._inference.scan import binomial_log_ratio
from ..._report.text import count, quoted
from ..._table.dataset import Dataset
from ..._table.show import percent, show
from ..._table.table import Column
from .disguises import Undisguised, by_rank, undisguised
from .holdout import Split
from .inputs import Candidate, RealRows
from .matches import Match, Real, RowMatches, match_items, match_rows, never_coincide
from .membership import NONE, Membership
from .results import CloseRow, Copying
from .surplus import repeat_alike, surplus_pvalue
from .values import match_values

_CLOSEST_ROWS, _LISTED_ROWS, _SHOWN_COLUMNS = 10, 100, 30
# A holdout is too small if it would let this many verbatim copies pass, and this share of the rows.
_MOST_MISSED, _MOST_MISSED_SHARE = 100, 0.02
# Matches are suspicious if they come at this many times the rate among real rows, with a log likelihood ratio
# that chance reaches about once in 10,000.
_UNNATURAL, _SURE = 2.0, 7.0
# Dependence makes chance matches come in clumps, but no more often than real rows match each other. Matches
# that do, with this log likelihood ratio, are tested by row, or else copies of a few subjects would pass.
_BEYOND_CLUMPS = 3.0
# Among fewer real rows, it may be luck that no two of them agree.
_FEWEST_REAL = 100
# The search by rank is tested only if it matches this many times as many real rows as the other searches.
# That count ignores the split, so the choice does not affect the level.
_MORE_BY_RANK = 1.25
# Where the surplus of equal rows can be tested, it gets this share of alpha, since chance hides exact copies
# there far better than it hides any other kind.
_SURPLUS_SHARE = 0.5


class Judged(NamedTuple):
    leaks: bool | None
    pvalue: float | None
    pvalue_if_independent: float | None
    copied: float | None
    limit: int | None
    reason: str | None
    copying: tuple[Copying, ...]
    closest: tuple[CloseRow, ...]
    n_equal_train: int
    n_equal_holdout: int


def judge_copying(
    reference: RealRows,
    candidate: Candidate,
    alpha: float,
    split: Split,
    rng: np.random.Generator,
    threads: Threads,
) -> Judged:
    """`alpha` is this generator's part of the level."""
    real, table, n_real = reference.real, candidate.table, len(reference.real.training)
    typed = Dataset.of(table, candidate.roles, rng).columns
    columns, values = [typed[c] for c in candidate.searched], table.values[:, candidate.searched]
    searches = _searches(columns, values, real, rng, threads)
    plain = searches[0]
    by_value = match_values(candidate.personal, real, plain.matches[0].hits != NONE)
    by_value += match_items(columns, values, real, rng, threads)
    matches = [*(match for search in searches for match in search.matches), *by_value]

    tester = _Tester(plain, len(matches), alpha, rng)
    pvalues = by_row = [tester.pvalue(match, match.membership) for match in matches]
    if split.units is not None:
        pvalues = [
            pvalue
            if _excess(match) > _BEYOND_CLUMPS
            else tester.pvalue(match, match.membership.grouped(split.units))
            for match, pvalue in zip(matches, by_row, strict=True)
        ]
    flagged = [match for match, pvalue in zip(matches, pvalues, strict=True) if pvalue <= alpha]
    tests = [
        _copying(match, pvalue, alpha, reference) for match, pvalue in zip(matches, pvalues, strict=True)
    ]
    tests.sort(key=lambda test: (test.pvalue, -test.n_rows))
    shares = [_share(search.matches) for search in searches] + [_share([match]) for match in by_value]
    best = searches[int(np.argmax(shares[: len(searches)]))]
    closest = _closest(best, columns, values[:n_real], values[n_real:])

    exact, limit, reason = plain.matches[0], None, None
    if not flagged:
        reason = _suspicion([*plain.matches, *by_value], values[:n_real]) or _weakness(tester)
        limit = tester.limit(split.units)
    elif not split.alike and not any(map(_unnatural, flagged)):
        reason = (
            "Its rows match training rows more often than holdout rows, but so would fresh rows, since the "
            "holdout differs from the training rows. Split the real rows at random."
        )
    equal = (int(side[exact.hits].sum()) for side in (exact.membership.in_train, exact.membership.in_holdout))
    if reason:
        return Judged(None, None, None, None, None, reason, tuple(tests), closest, *equal)
    if_independent = None if split.units is None else min(min(by_row) * reference.n_generators, 1.0)
    verdict = bool(flagged), tests[0].pvalue, if_independent
    return Judged(*verdict, max(shares), limit, None, tuple(tests), closest, *equal)


class _Tester:
    """Shares one generator's `alpha` among its tests, and says how many verbatim copies they would need."""

    def __init__(self, plain: RowMatches, n_matches: int, alpha: float, rng: np.random.Generator) -> None:
        self.exact, self.copies, self.alpha, self.rng = plain.matches[0], plain.copies, alpha, rng
        self.tests_surplus = repeat_alike(self.copies.counts)
        self.share = (1 - _SURPLUS_SHARE * self.tests_surplus) / n_matches

    def _of_split(self, membership: Membership, hits: np.ndarray) -> float:
        return min(membership.pvalue(hits, self.alpha * self.share, self.rng) / self.share, 1.0)

    def _of_surplus(self, counts: np.ndarray) -> float:
        """Test the surplus of equal rows. Dependent rows only lower it, so it needs no design."""
        return surplus_pvalue(counts) / _SURPLUS_SHARE if self.tests_surplus else 1.0

    def pvalue(self, match: Match, membership: Membership) -> float:
        """Return the p-value of a match, adjusted for the others."""
        surplus = self._of_surplus(self.copies.counts) if match is self.exact else 1.0
        return min(self._of_split(membership, match.hits), surplus)

    def _fewest(self, pvalue: Callable[[np.ndarray], float]) -> int | None:
        """Return about how many training rows, drawn at random, bring `pvalue` down to alpha, if any do."""
        rows = self.rng.permutation(len(self.exact.membership.training_points))
        fewest = bisect_left(range(len(rows) + 1), True, key=lambda n: pvalue(rows[:n]) <= self.alpha)
        return fewest if fewest <= len(rows) else None

    def fewest_alone(self) -> int | None:
        """Return how many verbatim copies would be flagged in a table that held nothing else."""
        membership = self.exact.membership
        return self._fewest(lambda rows: self._of_split(membership, membership.point[rows]))

    def limit(self, units: np.ndarray | None) -> int | None:
        """Return how many more verbatim copies would get this generator flagged."""
        exact, (first, counts) = self.exact, self.copies
        grouped = exact.membership if units is None else exact.membership.grouped(units)

        def pvalue(rows: np.ndarray) -> float:
            points, more = grouped.point[rows], counts.copy()
            np.add.at(more[:, 2], first[rows], 1)
            lone = exact.lone + int((grouped.counts[points] == 1).sum())
            match = replace(exact, hits=np.r_[exact.hits, points], lone=lone)
            membership = exact.membership if _excess(match) > _BEYOND_CLUMPS else grouped
            return min(self._of_split(membership, match.hits), self._of_surplus(more))

        return self._fewest(pvalue)


def _searches(
    columns: Sequence[Column], values: np.ndarray, real: Real, rng: np.random.Generator, threads: Threads
) -> list[RowMatches]:
    """Search the rows as they are, and again with rounding or rescaling undone where there is any."""

    def search(rows: Undisguised) -> RowMatches:
        kept = [columns[c] for c in rows.kept]
        return match_rows(kept, np.r_[rows.real, rows.synthetic], real, rng, threads, rows.changed)

    n_real = len(real.training)
    plain = Undisguised(list(range(len(columns))), values[:n_real], values[n_real:], [])
    other = undisguised(columns, plain.real, plain.synthetic)
    searches = [search(plain), search(other)] if other else [search(plain)]
    ranked = by_rank(columns, other or plain)
    if ranked:
        by_ranks = search(ranked)
        if _points_hit(by_ranks) > _MORE_BY_RANK * max(map(_points_hit, searches)):
            searches.append(by_ranks)
    return searches


def _points_hit(search: RowMatches) -> int:
    return len(np.setdiff1d([match.hits for match in search.matches], [NONE]))


def _share(matches: Sequence[Match]) -> float:
    """Return the share of rows that are copies in any of these `matches`, which come from one search."""
    return matches[0].membership.count(np.max([match.hits for match in matches], axis=0)).share


def _copying(match: Match, pvalue: float, alpha: float, reference: RealRows) -> Copying:
    membership, hits = match.membership, match.hits
    counted = membership.count(hits)
    rows = np.flatnonzero(membership.telling[hits] & membership.in_train[hits])[:_LISTED_ROWS]
    adjusted = min(pvalue * reference.n_generators, 1.0)
    return Copying(
        kind=match.kind,
        columns=match.columns,
        n_rows=counted.n_rows,
        n_train=counted.train,
        n_holdout=counted.holdout,
        pvalue=adjusted,
        reject=pvalue <= alpha,
        rows=tuple(rows.tolist()),
    )


def _excess(match: Match, times: float = 1.0) -> float:
    """Return the log likelihood ratio that synthetic rows match real ones more often than real rows do.

    It is 0 unless they do at over `times` the rate.
    """
    (natural, tried), n_rows = match.natural, len(match.hits)
    if match.lone * tried <= times * natural * n_rows:
        return 0.0
    return binomial_log_ratio(float(match.lone), float(match.lone + natural), n_rows / (n_rows + tried))


def _unnatural(match: Match) -> bool:
    return _excess(match, _UNNATURAL) > _SURE


def _suspicion(matches: Sequence[Match], real: np.ndarray) -> str | None:
    """Describe any sign of copies that the test cannot prove: of only a few rows, or of the holdout too."""
    for match in filter(_unnatural, matches):
        counted, (natural, tried) = match.membership.count(match.hits), match.natural
        what = f"repeat a real {quoted(match.columns[0])}" if match.columns else "lie on real rows"
        return (
            f"{percent(match.lone / len(match.hits))} of its rows {what}, where {percent(natural / tried)} "
            f"of the real rows do, but the split cannot prove copying: they match {counted.train:,} in the "
            f"training rows and {counted.holdout:,} in the holdout. It may have seen the holdout, or copied "
            "a few rows only, or the holdout is too small."
        )
    exact = matches[0]
    verbatim = int((exact.hits != NONE).sum())
    if verbatim and len(real) >= _FEWEST_REAL and never_coincide(real):
        return (
            f"{count(verbatim, 'row is a real row', 'rows are real rows')} verbatim. That is too few for the "
            "test, but no two real rows agree even in half of the columns. Look at the closest rows."
        )
    return None


def _weakness(tester: _Tester) -> str | None:
    """Say why the test would pass even a generator that copies, or return None if it would not."""
    exact, fewest = tester.exact, tester.fewest_alone()
    n_distinct = int(np.count_nonzero(tester.copies.counts[:, 2]))
    if fewest is None or fewest > max(_MOST_MISSED, _MOST_MISSED_SHARE * len(exact.hits)):
        missed = (
            "a verbatim copy of every training row" if fewest is None else f"{fewest - 1:,} verbatim copies"
        )
        return (
            f"The test would pass {missed}: too few real rows or groups are in the holdout alone. It is too "
            "small, or overlaps the training rows, or the columns allow few distinct rows."
        )
    if fewest > n_distinct:
        return (
            f"It has {count(n_distinct, 'distinct row')}, and the test needs {fewest:,} to flag even "
            "verbatim copies. Generate more."
        )
    return None


def _closest(
    search: RowMatches, columns: Sequence[Column], real: np.ndarray, synthetic: np.ndarray
) -> tuple[CloseRow, ...]:
    """Return the closest pairs, with each training row once. Rows that the holdout also has come last."""
    membership, (point, ratio) = search.matches[0].membership, search.nearest
    order = np.lexsort((ratio, ~membership.telling[point]))
    order = order[membership.in_train[point[order]]]
    firsts = np.sort(np.unique(point[order], return_index=True)[1])

    def cells(row: np.ndarray) -> dict[str, str]:
        return {column.name: show(column, row[c]) for c, column in enumerate(columns[:_SHOWN_COLUMNS])}

    rows = []
    for row in order[firsts[:_CLOSEST_ROWS]].tolist():
        source = int(search.rows[point[row]])
        rows.append(CloseRow(row, source, float(ratio[row]), cells(synthetic[row]), cells(real[source])))
    return tuple(rows)
