"""Where rows appeared or vanished: the neighbourhoods that stand out, in words where words fit them."""

import numpy as np

from .._arguments import ceil_div
from .._engine.workers import Threads
from .._inference.pvalues import EVIDENCE_TOLERANCE
from .._inference.scan import log_ratio
from .._pipeline.contrast import Verdict
from .._pipeline.passes import batch_rows
from .._table.dataset import Dataset
from .._table.items.known import ItemColumn, item_columns
from .._table.show import change, percent
from .._views.neighbourhoods import Neighbourhoods
from .items import Shown, by_typicality, examples, kind_of_items
from .results import Segment
from .rules import describe, find_rule

_MOST_SEGMENTS = 4
_MOST_ROWS = 10_000  # listed for each sample
_SEARCHED_ROWS = 10_000  # of each sample, for a rule
# Words are preferred while they keep this share of a neighbourhood's evidence, less what the choice among
# all neighbourhoods adds to that by chance.
_WORDS_KEEP, _CHOICE_PENALTY = 0.8, 5.0
# A segment's words and shares come from the rows at hand, so these must show it. The evidence of all the rows
# counts for at most this many times theirs.
_MOST_GAIN = 1.5


def _nodes(values: np.ndarray, verdict: Verdict, view: Neighbourhoods, threads: Threads) -> np.ndarray:
    def find(_: None, rows: np.ndarray) -> np.ndarray:
        return view.node_of(verdict.encoding(rows))

    batches = np.array_split(values, ceil_div(len(values), batch_rows(values.shape[1])))
    return np.concatenate(list(threads.map(find, None, batches)))


def _explain(
    dataset: Dataset, rank: np.ndarray, inside: np.ndarray, column: ItemColumn | None
) -> tuple[str, np.ndarray]:
    """Return words for the neighbourhood `inside`, and the rows that they fit, the most typical first.

    `column` is the one among whose items it lies, if any.
    """
    table = dataset.subsample
    searched = []
    for rows in table.split(np.arange(len(inside))):
        searched.append(rows[:: ceil_div(len(rows), _SEARCHED_ROWS)])
    richer = int(inside[searched[1]].mean() > inside[searched[0]].mean())
    more, fewer = searched[richer], searched[1 - richer]
    if inside[more].any() and column is None:
        rule = find_rule(table.columns, *(table.values[rows] for rows in (more[inside[more]], more, fewer)))
        evidence = log_ratio(inside[more].sum(), inside[fewer].sum(), len(more), len(fewer))
        if rule.evidence > max(_WORDS_KEEP * evidence - _CHOICE_PENALTY, 0):
            return describe(rule, table.columns, table.values), np.flatnonzero(rule.holds(table.values))
    rows = np.flatnonzero(inside)
    rows = rows[np.argsort(rank[rows], kind="stable")]
    if column:
        values = table.values[:, table.columns.index(column)]
        rows = rows[
            by_typicality(
                column,
                values[rows],
                table.sample[rows] == richer,
                table.sizes[richer] / table.sizes[1 - richer],
            )
        ]
    typical = rows[np.argmax(table.sample[rows] == richer)]
    sample = int(table.sample[typical])
    (number,) = dataset.numbers(sample, [dataset.rows[typical] - sum(dataset.sizes[:sample])])
    like = f"like row {number} of {dataset.place(sample)}"
    if column is None:
        return f"rows {like}", rows
    return kind_of_items(column, values[rows], np.delete(values, rows)) or f"{column.name} {like}", rows


def _segment(
    dataset: Dataset, words: str, rows: np.ndarray, pvalue: float, column: ItemColumn | None
) -> Segment:
    table = dataset.subsample
    second = rows >= table.sizes[0]
    x, y = dataset.rows[rows[~second]], dataset.rows[rows[second]] - dataset.sizes[0]
    share_x, share_y = len(x) / table.sizes[0], len(y) / table.sizes[1]
    summary = f"{words}: {change(share_x, share_y, percent, 1, 4)}"
    column = column or next(
        (items for items in item_columns(table.columns).values() if items.kind == "image"), None
    )
    shown = Shown()
    if column:
        shown = examples(
            column, table.values[rows[second == (share_y > share_x)], table.columns.index(column)]
        )
    listed = tuple(x[:_MOST_ROWS].tolist()), tuple(y[:_MOST_ROWS].tolist())
    return Segment(summary, share_x, share_y, pvalue, *listed, *shown)


class _SegmentSearch:
    """One view's neighbourhoods, on the rows of the subsample."""

    def __init__(self, dataset: Dataset, verdict: Verdict, view: Neighbourhoods, threads: Threads) -> None:
        self.view, self.observed, self.sample = view, verdict.scans[view].observed, dataset.subsample.sample
        self.column = None if view.column is None else item_columns(dataset.columns)[view.column]
        self.node = _nodes(dataset.subsample.values, verdict, view, threads)
        self.at_first = self._contrast(np.ones(len(self.node), bool))

    def _contrast(self, rows: np.ndarray) -> np.ndarray:
        n_nodes = len(self.view.nodes.points)
        by_node = np.bincount((2 * self.node + self.sample)[rows], minlength=2 * n_nodes).reshape(-1, 2)
        counts = self.view.counts(by_node.astype(np.float64))
        return log_ratio(counts[..., 0], counts[..., 1], *by_node.sum(axis=0))

    def evidence(self, open_rows: np.ndarray) -> np.ndarray:
        """Return the evidence [centre, size] that is left among the rows which no earlier segment took.

        That drops those which overlap an earlier one, or only make up for it.
        """
        left = self._contrast(open_rows)
        return np.minimum(
            self.observed * np.minimum(left / np.maximum(self.at_first, 1e-9), 1), _MOST_GAIN * left
        )

    def ranks(self, centre: int) -> np.ndarray:
        """Return each row's place in the order in which that centre's neighbourhood grows."""
        members, n_nodes = self.view.members[centre], len(self.view.nodes.points)
        rank_of_node = np.full(n_nodes, n_nodes)
        rank_of_node[members] = np.arange(len(members))
        return rank_of_node[self.node]


def find_segments(
    dataset: Dataset, verdict: Verdict, least: float, alpha: float, threads: Threads
) -> tuple[Segment, ...]:
    """Return the segments whose family-wise p-value is at most alpha. No p-value is below `least`."""
    if not verdict.scans:
        return ()
    largest = np.max([scan.largest for scan in verdict.scans.values()], axis=0)

    def pvalue(evidence: float) -> float:
        beaten = np.count_nonzero(largest[1:] >= evidence - EVIDENCE_TOLERANCE)
        return max((1 + beaten) / len(largest), least)

    views = [view for view, scan in verdict.scans.items() if pvalue(scan.observed.max()) <= alpha]
    searches = [_SegmentSearch(dataset, verdict, view, threads) for view in views]
    segments: list[Segment] = []
    open_rows = np.ones(len(dataset.rows), bool)
    for _ in range(_MOST_SEGMENTS if searches else 0):
        search, evidence = max(((s, s.evidence(open_rows)) for s in searches), key=lambda pair: pair[1].max())
        centre, size = np.unravel_index(evidence.argmax(), evidence.shape)
        if pvalue(evidence.max()) > alpha:
            break
        rank = search.ranks(int(centre))
        inside = open_rows & (rank < search.view.sizes[size])
        words, rows = _explain(dataset, rank, inside, search.column)
        segments.append(_segment(dataset, words, rows, pvalue(evidence.max()), search.column))
        open_rows[rows] = open_rows[inside] = False
    return tuple(segments)
