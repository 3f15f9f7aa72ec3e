"""A few conditions on columns that pick out the rows in which one sample exceeds the other."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import NamedTuple

import numpy as np

from .._arguments import ceil_div
from .._inference.scan import log_ratio
from .._table.show import show
from .._table.table import ITEM_KINDS, Column

_MOST_CONDITIONS = 3  # A longer rule is hard to read.
# A wide table is screened for the columns in which few other rows resemble the segment's.
_COLUMNS_TRIED, _SCREENED_ROWS = 16, 2000
_LEVELS_TRIED = 3
_QUANTILES = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 1])
# What the choice of its two bounds can add to a condition's log likelihood ratio by chance.
_BOUNDS_PENALTY = 3.0


class Condition(NamedTuple):
    """low <= value <= high. Both are NaN for the missing values."""

    column: int
    low: float
    high: float

    def holds(self, values: np.ndarray) -> np.ndarray:
        cells = values[:, self.column]
        return np.isnan(cells) if math.isnan(self.low) else (self.low <= cells) & (cells <= self.high)


class Rule(NamedTuple):
    conditions: tuple[Condition, ...]
    evidence: float  # the log likelihood ratio, less what the search could have found by chance

    def holds(self, values: np.ndarray) -> np.ndarray:
        met = np.ones(len(values), bool)
        for condition in self.conditions:
            met &= condition.holds(values)
        return met


def _quantiles(ordered: np.ndarray) -> np.ndarray:
    present = ordered[: np.searchsorted(ordered, np.nan)]
    return present[(_QUANTILES * (len(present) - 1)).astype(int)] if len(present) else present


def _candidates(column: Column, core: np.ndarray, more: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounds to try on sorted values: missing, common levels, or ranges around the median."""
    if column.kind in ITEM_KINDS:
        return np.array([np.nan]), np.array([np.nan])
    of_core = _quantiles(core)
    if column.kind in ("category", "boolean") or not len(of_core):
        levels, counts = np.unique(core, return_counts=True)
        common = levels[np.argsort(-counts, kind="stable")[:_LEVELS_TRIED]]
        return common, common
    cuts, median = np.unique(np.r_[-np.inf, of_core, _quantiles(more), np.inf]), of_core[len(of_core) // 2]
    lows, highs = np.meshgrid(cuts[cuts <= median], cuts[cuts >= median][::-1])
    return np.append(lows, np.nan), np.append(highs, np.nan)


class _RuleSearch(NamedTuple):
    columns: tuple[Column, ...]
    core: np.ndarray
    more: np.ndarray
    fewer: np.ndarray

    def extend(self, given: tuple[Condition, ...], tried: list[int]) -> Rule:
        """Return the best rule that adds a condition on a column in `tried` and keeps half of the core."""
        kept = [Rule(given, 0).holds(rows) for rows in (self.core, self.more, self.fewer)]
        penalty = (len(given) + 1) * (math.log(len(self.columns)) + _BOUNDS_PENALTY)
        best = Rule(given, -math.inf)
        for c in tried:
            parts = [np.sort(rows[:, c][met]) for rows, met in zip(self[1:], kept, strict=True)]
            lows, highs = _candidates(self.columns[c], parts[0], parts[1])
            core, more, fewer = (p.searchsorted(highs, "right") - p.searchsorted(lows) for p in parts)
            sound = (2 * core >= len(self.core)) & (more * len(self.fewer) > fewer * len(self.more))
            ratios = np.where(sound, log_ratio(more, fewer, len(self.more), len(self.fewer)), -np.inf)
            k = int(ratios.argmax())
            if ratios[k] - penalty > best.evidence:
                condition = Condition(c, float(lows[k]), float(highs[k]))
                best = Rule((*given, condition), float(ratios[k] - penalty))
        return best

    def grow(self, start: tuple[Condition, ...], tried: list[int]) -> Rule:
        """Add conditions to `start`, one at a time, while they add evidence."""
        rule = Rule(start, -math.inf)
        for _ in range(_MOST_CONDITIONS - len(start)):
            used = [condition.column for condition in rule.conditions]
            longer = self.extend(rule.conditions, [c for c in tried if c not in used])
            # Earlier bounds were set before the later conditions narrowed the rows.
            for c in used if len(longer.conditions) > len(used) else ():
                others = tuple(condition for condition in longer.conditions if condition.column != c)
                longer = max(longer, self.extend(others, [c]), key=lambda refitted: refitted.evidence)
            if longer.evidence <= rule.evidence:
                break
            rule = longer
        return rule

    def middles(self) -> list[Condition]:
        """Return the middle half of the core in each column. Those that few other rows meet come first."""
        ordered = np.sort(self.core, axis=0)
        low, high = ordered[len(ordered) // 4], ordered[3 * len(ordered) // 4]
        others = self.fewer[:: ceil_div(len(self.fewer), _SCREENED_ROWS)]
        alike = np.where(np.isnan(low), np.isnan(others), (others >= low) & ~(others > high))
        order = np.argsort(alike.mean(axis=0), kind="stable").tolist()
        return [Condition(c, float(low[c]), float(high[c])) for c in order]


def _can_be_said(condition: Condition, column: Column) -> bool:
    if column.kind in ("category", "boolean"):
        return condition.low == condition.high
    return column.kind not in ITEM_KINDS


def find_rule(columns: tuple[Column, ...], core: np.ndarray, more: np.ndarray, fewer: np.ndarray) -> Rule:
    """Return a rule that the rows `more` meet more often than `fewer`. It covers most of their `core`."""
    search = _RuleSearch(columns, core, more, fewer)
    middles = search.middles()[:_COLUMNS_TRIED]
    tried = [each.column for each in middles] if len(columns) > _COLUMNS_TRIED else list(range(len(columns)))
    rule = search.grow((), tried)
    if rule.evidence > 0:
        return rule
    # Where only a combination of columns differs, no first condition has evidence, so the core gives one.
    start = next((each for each in middles if _can_be_said(each, columns[each.column])), None)
    if start is None:
        return rule
    return max(rule, search.grow((start,), tried), key=lambda each: each.evidence)


def _bound(column: Column, value: float, beyond: float) -> str:
    """Round `value` outward, to as few digits as keep it apart from the nearest value `beyond` the range."""
    for digits in range(3, 16):
        outward = Context(digits, ROUND_CEILING if beyond > value else ROUND_FLOOR)
        rounded = float(outward.create_decimal(f"{value:.15g}"))
        if rounded == value or min(value, beyond) < rounded < max(value, beyond):
            break
    return show(column, value if column.kind == "date" or column.origin else rounded, max(digits, 6))


def describe(rule: Rule, columns: tuple[Column, ...], values: np.ndarray) -> str:
    """Return the rule in words that pick out the same rows of `values`."""
    words = []
    for condition in sorted(rule.conditions):
        others = Rule(tuple(other for other in rule.conditions if other is not condition), 0)
        column, met = columns[condition.column], others.holds(values)
        cells = values[met, condition.column]
        inside = cells[condition.holds(values)[met]]
        if math.isnan(condition.low) or inside.min() == inside.max():
            words.append(f"{column.name} {show(column, inside[0], 15)}")
            continue
        below, above = cells[cells < condition.low], cells[cells > condition.high]
        low = _bound(column, inside.min(), below.max(initial=-np.inf))
        high = _bound(column, inside.max(), above.min(initial=np.inf))
        if not len(below) and not len(above):
            words.append(f"{column.name} present")
        elif not len(above):
            words.append(f"{column.name} from {low}")
        elif not len(below):
            words.append(f"{column.name} up to {high}")
        else:
            words.append(f"{column.name} {low} to {high}")
    return " and ".join(words)
