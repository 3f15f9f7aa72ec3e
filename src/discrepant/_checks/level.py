"""The level that all the checks of all columns share, and what it costs the verdict.

Most candidates could never fire by chance: they have too few rows, or too many to be gross by accident. So
in place of Bonferroni's count, the chances of firing are added up (Tarone 1990, for discrete tests).
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .._arguments import Resampling
from .base import Check, Record
from .exact import LARGEST_PVALUE
from .kinds import CHECKS

LEVEL = 0.01
_MOST_OF_ALPHA = 0.2  # a break is a verdict too, so a strict alpha makes the checks stricter


class Thresholds(NamedTuple):
    by_check: dict[Check, float]  # the largest p-value that is a break
    chance: float  # a bound on the chance of a break that moves the verdict, if the samples are alike


def thresholds(records: Iterable[Record], alpha: float, retested: bool) -> Thresholds:
    """Give each check its part of the level. If findings are `retested`, every test counts in full."""
    level, weights = min(LEVEL, _MOST_OF_ALPHA * alpha), [check.weight for check in CHECKS]
    made = defaultdict(list)
    for record in records:
        for chances in record.chances:
            made[record.check].append(chances)
    by_check, total, unspent = {}, 0.0, level
    # Checks of weight 0 come last, since they share what the others leave unspent.
    for check in sorted(made, key=lambda check: not check.weight):
        chances, numbers = np.concatenate(made[check], axis=1)
        if retested:
            chances = np.full_like(chances, LARGEST_PVALUE)
        budget = level / sum(weights) * check.weight if check.weight else unspent / weights.count(0)
        by_check[check] = _threshold(chances, numbers, budget)
        spent = float(numbers @ np.minimum(chances, by_check[check]))
        unspent -= spent if check.weight else 0.0
        total += spent if check.moves_verdict else 0.0
    return Thresholds(by_check, total)


def _threshold(chances: np.ndarray, numbers: np.ndarray, budget: float) -> float:
    """Return the largest t at which the sum of min(chance, t) over all tests is within the budget."""
    if numbers @ chances <= budget:
        return LARGEST_PVALUE
    order = np.argsort(chances)
    chances, numbers = chances[order], numbers[order]
    spent = np.cumsum(chances * numbers) - chances * numbers
    left = np.cumsum(numbers[::-1])[::-1]
    # The sum is concave in t: the least of these lines, one for each number of tests that are not capped.
    return float(((budget - spent) / left).max())


def pvalue_with_breaks(
    pvalue: float, chance: float, broken: bool, resampling: Resampling, rng: np.random.Generator
) -> float:
    """Return the verdict's p-value, counting a break as more extreme than any statistic.

    A share `chance` of the resamples would have shown a break too, and so they count against a sample that
    has none. Rounding that number at random keeps both the level and the grid of p-values.
    """
    count = resampling.n_resamples + 1
    if broken:
        return 1 / count
    rank = round(pvalue * count)
    extra = int(chance * count + rng.random())
    if rank == 1 and (1 + extra) / count <= resampling.alpha:
        return pvalue  # The floor stays the sign of overwhelming evidence.
    return min(rank + extra, count) / count
