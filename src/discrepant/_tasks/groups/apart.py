"""Which groups stand apart.

One odd group pulls the pooled mean, so that all the others seem to differ from it too. So the strongest is
set aside, and the rest are tested again among themselves.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._engine.workers import Threads
from ..._inference.between import Labellings
from ..._inference.pvalues import EVIDENCE_TOLERANCE, log_mean_exp, surprise
from ..._inference.statistic import Statistics
from ..._inference.units import Units, shuffled_labels
from ..._pipeline.sums import Sums
from ..._views.base import View
from ..._views.evidence import Weighed, WeighedRun, block_runs, block_terms, join_runs, weigh_run

# One round sets aside the groups with at least this share of the strongest one's evidence, up to this share
# of all. What an odd group lends to the others is far weaker than that.
_AS_STRONG, _MOST_AT_ONCE = 0.5, 1 / 3
# Beside a weak odd group, chance can make up the rest. So evidence below this waits for a round of its own.
_BEYOND_CHANCE = 30.0


class Round(NamedTuple):
    """The evidence that each group differs from the others that are left."""

    groups: np.ndarray  # [group, 1 + resample]
    cells: np.ndarray  # [column, group], under the true labels
    strongest_cell: np.ndarray  # [1 + resample]
    together: dict[View, Weighed]  # that those groups differ at all, which comes from the same terms


class Standing(NamedTuple):
    """Family-wise p-values, and the evidence behind them."""

    groups: np.ndarray  # [group]
    cells: np.ndarray  # [column, group]
    strength: np.ndarray  # [group]: the evidence when it was set aside, or at the end
    cell_strength: np.ndarray  # [column, group]


def weigh_groups(sums: Sums, units: Units, threads: Threads) -> Round:
    """Weigh each group against the others: column by column, and in each other view as a whole."""
    labellings, views = Labellings(units.labels, units.sizes), sums.views
    shape = labellings.rows.shape
    column_of = {view: view.column for view in views.levels}

    def weigh(_: None, job: tuple[View, slice]) -> tuple[WeighedRun, Statistics, np.ndarray]:
        view, blocks = job
        by_unit = sums.features[view][:, blocks]
        if units.flips:
            terms = units.flips.terms(by_unit, view.mixing, view.names_blocks)
        else:
            terms = labellings.terms(*block_terms(view, by_unit, units), view.names_blocks)
        by_block = np.empty((0, *shape))
        if view.names_blocks:
            weights = np.array([family.weight for family in view.families])
            by_block = log_mean_exp(surprise(*terms.each).swapaxes(0, 1), weights)
        return weigh_run(view, terms.between), terms.by_sample, by_block

    totals: dict[View, Statistics] = {}
    cells = np.full((len(sums.encoding.columns), labellings.count), -np.inf)
    any_column, strongest_cell = np.full(shape, -np.inf), np.full(shape[1], -np.inf)
    jobs, runs = block_runs(sums.features, units), []
    for (view, blocks), (run, total, by_block) in zip(jobs, threads.map(weigh, None, jobs), strict=True):
        runs.append(run)
        totals[view] = totals[view].plus(total) if view in totals else total
        if len(by_block):
            columns = [column_of[view]] if view in column_of else blocks
            cells[columns] = np.maximum(cells[columns], by_block[:, :, 0])
            any_column = np.logaddexp(any_column, log_mean_exp(by_block) + np.log(len(by_block)))
            strongest_cell = np.maximum(strongest_cell, by_block.max(axis=(0, 1)))

    evidence, weights = [surprise(any_column)], [sum(family.weight for family in views.columns.families)]
    for view, total in totals.items():
        for family, values in zip(view.families, surprise(*total), strict=True):
            weight = family.spread_weight + (0 if view.names_blocks else family.weight)
            if weight:
                evidence.append(values)
                weights.append(weight)
    return Round(log_mean_exp(np.array(evidence), np.array(weights)), cells, strongest_cell, join_runs(runs))


def _pvalues(observed: np.ndarray, maxima: np.ndarray) -> np.ndarray:
    below = np.searchsorted(np.sort(maxima[1:]), observed - EVIDENCE_TOLERANCE)
    return (len(maxima) - below) / len(maxima)


def among(units: Units, left: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, Units]:
    """Return the units of the groups `left`, and new labellings of them alone."""
    kept = np.flatnonzero(np.isin(units.labels[:, 0], left))
    sample, free, strata = np.searchsorted(left, units.labels[kept, 0]), units.free[kept], units.strata[kept]
    labels = shuffled_labels(sample, free, strata, units.labels.shape[1] - 1, rng)
    flips = units.flips and units.flips.among(left)
    return kept, replace(units, sizes=units.sizes[kept], labels=labels, free=free, strata=strata, flips=flips)


def set_aside(evidence: np.ndarray, significant: np.ndarray) -> np.ndarray:
    """Return the strongest group, and any others that need no round of their own."""
    order = np.argsort(-evidence, kind="stable")[: max(int(_MOST_AT_ONCE * len(evidence)), 1)]
    strong = evidence[order] >= max(_AS_STRONG * evidence.max(), _BEYOND_CHANCE)
    return np.union1d(order[strong & significant[order]], order[:1])


def stand_apart(
    first: Round,
    sums: Sums,
    units: Units,
    least: float,
    alpha: float,
    rng: np.random.Generator,
    threads: Threads,
) -> Standing:
    """Step down from the `first` round. No p-value is below `least`, or below that of an earlier round."""
    found, left = first, np.arange(len(first.groups))
    standing = Standing(
        np.ones(len(left)), np.ones(first.cells.shape), np.zeros(len(left)), first.cells.copy()
    )
    while True:
        observed = found.groups[:, 0]
        pvalues = np.maximum(_pvalues(observed, found.groups.max(axis=0)), least)
        standing.groups[left], standing.strength[left] = pvalues, observed
        standing.cells[:, left] = np.maximum(_pvalues(found.cells, found.strongest_cell), pvalues)
        standing.cell_strength[:, left] = found.cells
        if pvalues.min() > alpha:
            return standing
        if len(left) == 2:  # Nothing says which of the last two is the odd one.
            # No group is left to be the rule, so each is shown beside all the others, as in the first round.
            standing.groups[left] = pvalues.min()
            cells = np.maximum(_pvalues(first.cells, first.strongest_cell), standing.groups)
            standing = standing._replace(cells=cells, cell_strength=first.cells)
            return standing
        aside = set_aside(observed, pvalues <= alpha)
        least, left = float(pvalues[aside].max()), np.delete(left, aside)
        kept, fewer = among(units, left, rng)
        features = {view: by_unit[kept] for view, by_unit in sums.features.items()}
        found = weigh_groups(sums._replace(features=features), fewer, threads)
