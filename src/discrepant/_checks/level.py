"""The level that all the checks of all columns share, and what it costs the verdict.

Most candidates could never fire by chance: they have too few rows, or too many to be gross by accident. So
in place of Bonferroni's count, the chances of firing are added up (Tarone 1990, for discrete tests).
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .._arguments import Resampling
from .exact import LARGEST_PVALUE
from .findings import Checked, Family

LEVEL = 0.01
# Few columns can have duplicates or spellings, so those need less of it.
_PARTS: dict[Family, float] = {
    **dict.fromkeys(("missing", "range", "sentinel", "stuck", "category"), 1 / 6),
    **dict.fromkeys(("duplicates", "spelling"), 1 / 12),
}
_MOST_OF_ALPHA = 0.2  # a break is a verdict too, so a strict alpha makes the checks stricter


class Thresholds(NamedTuple):
    by_family: dict[Family, float]  # the largest p-value that is a break
    chance: float  # a bound on the chance of a break in the values of like samples, given the pooled rows


def changes_values(family: Family) -> bool:
    """Whether a break bears on the verdict, which compares values however they are spelled."""
    return family != "spelling"


def thresholds(columns: Iterable[Checked], alpha: float, by_unit: bool) -> Thresholds:
    """Each family gets its part of the level. Tests `by_unit` have unknown chances, so count in full."""
    level = min(LEVEL, _MOST_OF_ALPHA * alpha)
    made = defaultdict(list)
    for checked in columns:
        for family, tests in checked.chances:
            made[family].append(tests)
    by_family, total = {}, 0.0
    for family, parts in made.items():
        chances, numbers = np.concatenate(parts, axis=1)
        if by_unit:
            chances = np.full_like(chances, LARGEST_PVALUE)
        by_family[family] = _threshold(chances, numbers, level * _PARTS[family])
        if changes_values(family):
            total += float(numbers @ np.minimum(chances, by_family[family]))
    return Thresholds(by_family, total)


def _threshold(chances: np.ndarray, numbers: np.ndarray, budget: float) -> float:
    """The largest t at which the sum of min(chance, t) over all tests is within the budget."""
    if numbers @ chances <= budget:
        return LARGEST_PVALUE
    order = np.argsort(chances)
    chances, numbers = chances[order], numbers[order]
    spent = np.cumsum(chances * numbers) - chances * numbers
    left = np.cumsum(numbers[::-1])[::-1]
    # The sum is concave in t: the least of these lines, one for each number of tests that are not capped.
    return float(((budget - spent) / left).max())


def charged(
    pvalue: float, chance: float, broken: bool, resampling: Resampling, rng: np.random.Generator
) -> float:
    """The verdict's p-value, counting a break as more extreme than any statistic.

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
