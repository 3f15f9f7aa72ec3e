"""Whether a finding is a break, or only follows from a new mix of the covariates."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from .._inference.clusters import Clusters
from .base import Finding
from .exact import chernoff_tail
from .locate import CellCounts, Suspect

# A finding is more than the mix if, among like rows, its odds are so many times those in the other sample,
# and chance is ruled out at this level.
_BEYOND_MIX_ODDS, _BEYOND_MIX_LEVEL = 2, 0.01
_ALL_STUCK = 0.95  # No new mix puts so nearly all the rows on one value of a covariate.


class Mix(NamedTuple):
    """The covariates whose mix may change. Their strata are worked out only if a finding needs them.

    Stratum 0 holds the rows of a kind that no other sample has, such as those of a new category.
    """

    names: Collection[str]
    strata: Callable[[], Clusters]

    def accounts_for(
        self, suspect: Suspect, by_stratum: CellCounts, by_cluster: CellCounts | None, sizes: Sequence[int]
    ) -> bool:
        """Say whether a finding is no break. `sizes` are those of the dataset's samples."""
        finding = suspect.finding
        if suspect.column.name in self.names:
            # A rise in a value that both samples have is a new mix.
            return bool(finding.kind == "stuck" and finding.counts.all() and finding.share < _ALL_STUCK)
        # Nothing can speak for rows of a new kind, so their break stands.
        marked = by_stratum.marked[finding.sample]
        if finding.untested or 2 * marked[0] > marked.sum():
            return False
        n_y = sizes[suspect.y]
        marked, blind, rows = _like_rows(finding, by_stratum, sum(sizes) - n_y if finding.sample else n_y)
        level = _BEYOND_MIX_LEVEL ** (_design_effect(by_cluster) if by_cluster else 1)
        return not (_is_gross(marked, rows) and _pvalue(blind, rows) <= level)


def _like_rows(finding: Finding, counts: CellCounts, n_other: int) -> CellCounts:
    """Return the strata that hold both samples, the finding's first. The other had `n_other` rows read."""
    marked, blind, rows = (np.array(cells, float)[[finding.sample, 1 - finding.sample]] for cells in counts)
    n_counted, n_marked = finding.sizes[1 - finding.sample], finding.counts[1 - finding.sample]
    if n_counted > n_other and not blind[1].any():
        # A monitor holds only some rows of its reference. Those it has merely counted lie in the strata as
        # these do, but any that are marked lie where they best explain the finding.
        rows[1] *= n_counted / n_other
        marked[1] = blind[1] = np.minimum(n_marked * marked[0] / max(marked[0].sum(), 1), rows[1])
    shared = 1 + np.flatnonzero(rows[:, 1:].all(axis=0))
    return CellCounts(marked[:, shared], blind[:, shared], rows[:, shared])


def _is_gross(marked: np.ndarray, rows: np.ndarray) -> bool:
    """Judge Mantel and Haenszel's odds ratio, in which a stratum of marked rows alone has no weight."""
    here, there = (marked * (rows - marked)[::-1] / rows.sum(axis=0)).sum(axis=1)
    return bool(here > _BEYOND_MIX_ODDS * there)


def _pvalue(marked: np.ndarray, rows: np.ndarray) -> float:
    """Bound the chance of so many marked rows in the first sample, if they fall at random in each stratum."""
    # Where most rows are marked, the bound is tighter for the unmarked ones that fall in the second sample.
    mostly = 2 * marked.sum(axis=0) > rows.sum(axis=0)
    events, shares = np.where(mostly, (rows - marked)[::-1], marked), np.where(mostly, rows[1], rows[0])
    return chernoff_tail(int(events[0].sum()), shares / rows.sum(axis=0), events.sum(axis=0))


def _design_effect(counts: CellCounts) -> float:
    """Return how many marked rows are worth one independent row, from their spread over the clusters."""
    marked, rows = counts.blind, counts.eligible
    rates = marked.sum(axis=1, keepdims=True) / np.maximum(rows.sum(axis=1, keepdims=True), 1)
    return max(float(np.square(marked - rates * rows).sum() / max((rates * (1 - rates) * rows).sum(), 1)), 1)
