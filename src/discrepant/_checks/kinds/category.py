"""Categories that only one sample has, and a known one that swamps a sample."""

from itertools import pairwise

import numpy as np

from ..._report.text import listed
from ..._table.show import show
from ..._table.table import Column, Role
from ..base import Check, Finding, Record, TalliedColumn
from .levels import OddLevels, common_levels, rare_levels

_ONE_LEVEL = 0.8  # of the rows in levels that grew. Where none has so many, it is a new mix and no default.
_MOST_NAMED = 3
_MOST_SPELLED = 2000  # names whose letters are compared, to pick examples


def has_levels(column: Column, role: Role) -> bool:
    return column.kind in ("category", "boolean") and role == "compared"


class Category(Check):
    kind = "category"
    shown_by = ("unseen",)

    def applies(self, column: Column, role: Role) -> bool:
        return has_levels(column, role)

    def find(self, tallied: TalliedColumn, record: Record) -> None:
        counts, present = tallied.pooled.counts, tallied.pooled.present
        record.findings += [_unseen(tallied, levels) for levels in rare_levels(counts, present, record)]
        for levels in common_levels(counts, present, record):
            here, there = counts[levels.sample, levels.places], counts[1 - levels.sample, levels.places]
            if (there == 0).any():
                record.findings.append(_unseen(tallied, levels._replace(places=levels.places[there == 0])))
            # A level that has merely grown rarer since x is no break, unless it filled x.
            swamps = (there > 0) & ((levels.sample == 1) | (here == present[0]))
            if swamps.any() and here[swamps].max() >= _ONE_LEVEL * here[swamps].sum():
                record.findings.append(_swamping(tallied, levels._replace(places=levels.places[swamps])))


def _named(column: Column, values: np.ndarray) -> str:
    return listed([show(column, value) for value in values[:_MOST_NAMED]], total=len(values))


def _swamping(tallied: TalliedColumn, levels: OddLevels) -> Finding:
    pooled = tallied.pooled
    names = _named(tallied.column, pooled.values[levels.commonest_first(pooled)])
    what = f"{'stuck' if levels.sample or tallied.of_groups else 'was stuck'} at {names}"
    return levels.finding(tallied, "stuck", "value", pooled, what)


def _unseen(tallied: TalliedColumn, levels: OddLevels) -> Finding:
    from ..._sources.spelling import MISSING

    pooled, column, remark = tallied.pooled, tallied.column, ""
    values, other = pooled.values[levels.commonest_first(pooled)], pooled.counts[1 - levels.sample]
    # Where the other sample has singletons, some of many unseen levels are merely rare.
    if len(values) > _MOST_NAMED and (other == 1).any():
        values = _strangest_first(column, values, pooled.values[other > 0])
        remark = ", some perhaps merely rare"
    elif levels.sample == 1 and show(column, values[0]).lower() in MISSING:
        remark = ", which may be how nulls are written"
    noun = "category" if len(values) == 1 else "categories"
    which = "" if tallied.of_groups else "new " if levels.sample else "lost "
    what = f"{which}{noun} {_named(column, values)}{remark}"
    return levels.finding(tallied, "category", "value", pooled, what)


def _strangest_first(column: Column, unseen: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Sort levels by the share of their name's letter pairs that no known level has."""

    def pairs(value: float) -> set[tuple[str, str]]:
        return set(pairwise(f" {show(column, value)} "))

    familiar = set().union(*map(pairs, known[:_MOST_SPELLED]))
    strangeness = [len(name - familiar) / len(name) for name in map(pairs, unseen[:_MOST_SPELLED])]
    return np.r_[unseen[np.argsort(np.negative(strangeness), kind="stable")], unseen[_MOST_SPELLED:]]
