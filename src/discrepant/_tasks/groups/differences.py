"""Which two groups differ.

A permutation of all groups says nothing of two that are alike while others are not, and those of two groups
alone are too few to allow for thousands of pairs. So each pair gets a t test of every feature's means by
unit, within the strata that hold both groups.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._inference.student import upper_tail
from ..._inference.units import Units
from ..._pipeline.sums import Sums

_FEATURES_AT_ONCE = 64
_ROUND_OFF = 1e-5  # of float32 sums, relative to a feature's size
_TINY = 1e-20


class Differences(NamedTuple):
    """Every pair of groups, strongest evidence first."""

    groups: np.ndarray  # [pair, 2]
    pvalues: np.ndarray  # family-wise
    columns: np.ndarray  # the column that shows the difference best, or -1 if only several together do


class _Cells:
    """The units of each group in each stratum, and the links between two cells of one stratum."""

    def __init__(self, group: np.ndarray, strata: np.ndarray, weights: np.ndarray) -> None:
        count = int(group.max()) + 1
        codes, cell = np.unique(strata * count + group, return_inverse=True)
        self.order = np.argsort(cell, kind="stable")
        self.cell, self.unit_weights = cell[self.order], weights[self.order, None]
        self.starts = np.flatnonzero(np.diff(self.cell, prepend=-1))
        self.weights, sizes = np.bincount(cell, weights), np.bincount(cell)
        # Kish's number, since a few heavy units show little of their variance.
        effective = self.weights**2 / np.bincount(cell, weights**2)
        self.unbiasing = np.divide(effective, effective - 1, out=np.zeros(len(codes)), where=sizes > 1)

        stratum, group = np.divmod(codes, count)
        first, second = np.nonzero(np.triu(stratum[:, None] == stratum, 1))
        pair = group[first] * count + group[second]
        order = np.argsort(pair, kind="stable")
        self.sides = first, second = first[order], second[order]
        pairs, self.first_links, self.pair = np.unique(pair[order], return_index=True, return_inverse=True)
        self.groups = np.column_stack(np.divmod(pairs, count))
        self.precision = 1 / (1 / self.weights[first] + 1 / self.weights[second])  # of a link's difference
        self.total = self.by_pair(self.precision)
        self.residuals = self.by_pair(sizes[first] + sizes[second] - 1) - 1

        # Welch's degrees of freedom, if both groups varied alike.
        parts = np.array([self.by_pair(self.precision**2 / self.weights[side]) for side in self.sides])
        own = np.array([np.maximum(self.by_pair(effective[side]) - 1, 1e-9) for side in self.sides])
        self.freedom = np.minimum(parts.sum(axis=0) ** 2 / (parts**2 / own).sum(axis=0), self.residuals)

    def by_pair(self, by_link: np.ndarray) -> np.ndarray:
        return by_link if len(by_link) == len(self.groups) else np.add.reduceat(by_link, self.first_links)

    def moments(self, values: np.ndarray) -> np.ndarray:
        """Return [3, cell, feature]: the mean of units' `values`, their scatter, and the mean's variance."""
        values, weights = values[self.order], self.unit_weights
        means = np.add.reduceat(weights * values, self.starts) / self.weights[:, None]
        squares = weights * np.square(values - means[self.cell])
        squares += weights * np.square(_ROUND_OFF * np.abs(values).max(axis=0))
        errors = np.add.reduceat(weights * squares, self.starts) * (self.unbiasing / self.weights**2)[:, None]
        return np.array([means - means.mean(axis=0), np.add.reduceat(squares, self.starts), errors])

    def ceiling(self, moments: np.ndarray) -> np.ndarray:
        """Return a bound on each feature's `squared_t`, without a pass over the pairs."""
        means, within, _ = moments
        links = np.bincount(np.concatenate(self.sides), minlength=len(means))
        return np.ptp(means, axis=0) ** 2 * self.total.max() * self.residuals.sum() / (links @ within + _TINY)

    def squared_t(self, moments: np.ndarray) -> np.ndarray:
        """Return [pair, feature]."""
        (means, within, errors), (first, second) = moments.astype(np.float32), self.sides
        precision, total, residuals = (
            part[:, None].astype(np.float32) for part in (self.precision, self.total, self.residuals)
        )
        gaps = means[first] - means[second]
        gap = self.by_pair(precision * gaps) / total
        scatter = self.by_pair(within[first] + within[second] + precision * (gaps - gap[self.pair]) ** 2)
        # Each variance fails somewhere: the pair's if a small group holds a rare value, the groups' own if
        # one lacks it, and both if two groups of few units happen not to vary. So the largest counts.
        pooled = np.maximum(scatter / np.maximum(residuals, 1), scatter.sum(axis=0) / max(residuals.sum(), 1))
        separate = self.by_pair(precision**2 * (errors[first] + errors[second])) / total**2
        return gap**2 / (np.maximum(pooled / total, separate) + _TINY)


def _features(sums: Sums) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield a few features at a time: sums [unit, feature], weights in the test, and columns or else -1."""
    views = sums.views
    for view, by_unit in sums.features.items():
        n_units, n_blocks, size = by_unit.shape
        mixing, flat = np.abs(view.mixing), by_unit.reshape(n_units, -1)
        of_families = np.array([family.weight + family.spread_weight for family in view.families])
        weights = np.tile(of_families / (mixing.sum(axis=1) + _TINY) @ mixing / n_blocks, n_blocks)
        own = next((level.column for level in views.levels if level is view), -1)
        columns = np.repeat(np.arange(n_blocks) if view is views.columns else np.full(n_blocks, own), size)
        used = np.flatnonzero((weights > 0) & flat.any(axis=0))
        for start in range(0, len(used), _FEATURES_AT_ONCE):
            run = used[start : start + _FEATURES_AT_ONCE]
            yield flat[:, run], weights[run], columns[run]


def _tests(cells: _Cells, sums: Sums, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return p-values [2, pair], by single columns and by other features, and each pair's best column."""
    freedom, pairs, total = np.maximum(cells.freedom, 1), np.arange(len(cells.groups)), 0.0
    best = np.tile([[-np.inf], [0], [1], [-1]], (2, 1, len(pairs)))  # the score, t^2, weight and column
    for by_unit, weights, columns in _features(sums):
        moments, total = cells.moments(by_unit / sizes[:, None]), total + weights.sum()
        useful = cells.ceiling(moments) > -2 * np.log(weights)  # Others could give no small p-value.
        if not useful.any():
            continue
        squared, weights, columns = cells.squared_t(moments[..., useful]), weights[useful], columns[useful]
        # Bonferroni's bound holds whichever feature is taken, so a rough tail can choose it.
        scores = np.log1p(squared / freedom[:, None]) * freedom[:, None] / 2 + np.log(weights)
        top, so_far = scores.argmax(axis=1), best[int(columns[0] < 0)]
        found = np.array([scores[pairs, top], squared[pairs, top], weights[top], columns[top]])
        np.copyto(so_far, found, where=found[0] > so_far[0])
    tails = 2 * np.vectorize(upper_tail, otypes=[float])(freedom, np.sqrt(best[:, 1]))
    return np.where(cells.freedom > 0.99, np.minimum(tails * max(total, 1) / best[:, 2], 1), 1), best[0, 3]


def _shaffer(pvalues: np.ndarray, n_groups: int) -> np.ndarray:
    """Adjust sorted p-values as Holm does. But if any groups differ, then at most all but one are alike."""
    may_hold = np.minimum(np.arange(len(pvalues), 0, -1), (n_groups - 1) * (n_groups - 2) // 2)
    return np.maximum.accumulate(may_hold * pvalues)


def differences(sums: Sums, units: Units, stratified: bool, least: float, alpha: float) -> Differences:
    """Test every pair of groups. `least` is the p-value that any differ, which no pair's falls below.

    The units' strata count only if they are `stratified` by covariates.
    """
    group, sizes = units.labels[:, 0].astype(np.int64), units.sizes.astype(np.float64)
    weights, n_groups = sizes, int(group.max()) + 1
    if units.flips:
        sizes = units.flips.shares[units.flips.shares > 0]
        weights = sizes * units.flips.effective[group]
    cells = _Cells(group, units.strata * stratified, weights)
    pvalues, column = _tests(cells, sums, sizes)

    # Two groups that share no stratum cannot be told apart.
    raw, named = np.ones((n_groups, n_groups)), np.full((n_groups, n_groups), -1)
    raw[*cells.groups.T] = pvalues.min(axis=0)
    named[*cells.groups.T] = np.where(pvalues[0] <= alpha, column, -1)
    groups = np.column_stack(np.triu_indices(n_groups, 1))
    groups = groups[np.argsort(raw[*groups.T], kind="stable")]
    return Differences(groups, np.clip(_shaffer(raw[*groups.T], n_groups), least, 1), named[*groups.T])
