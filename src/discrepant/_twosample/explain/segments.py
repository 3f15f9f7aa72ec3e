"""Where rows appeared or vanished: the neighbourhoods that stand out, in words where words fit them."""

import numpy as np

from ..._arguments import ceil_div
from ..._engine.workers import Threads
from ..._inference.pvalues import EVIDENCE_TOLERANCE
from ..._inference.scan import log_ratio
from ..formats import change, percent
from ..passes import batch_rows
from ..results import Segment
from ..samples import Samples
from ..verdict import Verdict
from .rules import describe, find_rule

_MOST_SEGMENTS = 4
_MOST_ROWS = 10_000  # listed for each sample
_SEARCHED_ROWS = 10_000  # of each sample, for a rule
# Words are preferred while they keep this share of a neighbourhood's evidence, less what the choice among
# all neighbourhoods adds to that by chance.
_WORDS_KEEP, _CHOICE_PENALTY = 0.8, 5.0


def _nodes(values: np.ndarray, verdict: Verdict, threads: Threads) -> np.ndarray:
    def find(_: None, rows: np.ndarray) -> np.ndarray:
        return verdict.views.neighbourhoods.node_of(verdict.encoding(rows))

    batches = np.array_split(values, ceil_div(len(values), batch_rows(values.shape[1])))
    return np.concatenate(list(threads.map(find, None, batches)))


def _explain(samples: Samples, rank: np.ndarray, inside: np.ndarray) -> tuple[str, np.ndarray]:
    """Words for the neighbourhood `inside`, and the rows that they stand for, the most typical first."""
    table = samples.subsample
    searched = []
    for rows in table.split(np.arange(len(inside))):
        searched.append(rows[:: ceil_div(len(rows), _SEARCHED_ROWS)])
    richer = int(inside[searched[1]].mean() > inside[searched[0]].mean())
    more, fewer = searched[richer], searched[1 - richer]
    if inside[more].any():
        rule = find_rule(table.columns, *(table.values[rows] for rows in (more[inside[more]], more, fewer)))
        own = log_ratio(inside[more].sum(), inside[fewer].sum(), len(more), len(fewer))
        if rule.evidence >= _WORDS_KEEP * own - _CHOICE_PENALTY:
            return describe(rule, table.columns, table.values), np.flatnonzero(rule.holds(table.values))
    rows = np.flatnonzero(inside)
    rows = rows[np.argsort(rank[rows], kind="stable")]
    typical = rows[np.argmax(table.sample[rows] == richer)]
    sample = int(table.sample[typical])
    number = samples.rows[typical] - sum(samples.sizes[:sample])
    return f"rows like row {number} of the {('first', 'second')[sample]} sample", rows


def _segment(samples: Samples, words: str, rows: np.ndarray, pvalue: float) -> Segment:
    table = samples.subsample
    second = rows >= table.sizes[0]
    x, y = samples.rows[rows[~second]], samples.rows[rows[second]] - samples.sizes[0]
    share_x, share_y = len(x) / table.sizes[0], len(y) / table.sizes[1]
    summary = f"{words}: {change(share_x, share_y, percent, 1, 4)}"
    return Segment(
        summary, share_x, share_y, pvalue, tuple(x[:_MOST_ROWS].tolist()), tuple(y[:_MOST_ROWS].tolist())
    )


def find_segments(
    samples: Samples, verdict: Verdict, least: float, alpha: float, threads: Threads
) -> tuple[Segment, ...]:
    """The segments with a family-wise p-value of at most alpha, strongest first. None is below `least`."""
    view, scan, table = verdict.views.neighbourhoods, verdict.scan, samples.subsample
    if scan is None:
        return ()

    def pvalue(evidence: float) -> float:
        beaten = np.count_nonzero(scan.largest[1:] >= evidence - EVIDENCE_TOLERANCE)
        return max((1 + beaten) / len(scan.largest), least)

    if pvalue(scan.observed.max()) > alpha:
        return ()
    node, n_nodes = _nodes(table.values, verdict, threads), len(view.nodes.points)

    def contrast(rows: np.ndarray) -> np.ndarray:
        by_node = np.bincount((2 * node + table.sample)[rows], minlength=2 * n_nodes).reshape(-1, 2)
        counts = view.counts(by_node)
        return log_ratio(counts[..., 0], counts[..., 1], *by_node.sum(axis=0))

    segments: list[Segment] = []
    open_rows = np.ones(len(node), bool)
    at_first = contrast(open_rows)
    for _ in range(_MOST_SEGMENTS):
        # A further segment must stand out among the rows that are left. That drops those which overlap an
        # earlier one, or only make up for it.
        evidence = scan.observed * np.minimum(contrast(open_rows) / np.maximum(at_first, 1e-9), 1)
        centre, size = np.unravel_index(evidence.argmax(), evidence.shape)
        if pvalue(evidence.max()) > alpha:
            break
        rank_of_node = np.full(n_nodes, n_nodes)
        rank_of_node[view.members[centre]] = np.arange(view.members.shape[1])
        rank = rank_of_node[node]
        inside = open_rows & (rank < view.sizes[size])
        words, rows = _explain(samples, rank, inside)
        segments.append(_segment(samples, words, rows, pvalue(evidence.max())))
        open_rows[rows] = open_rows[inside] = False
    return tuple(segments)
