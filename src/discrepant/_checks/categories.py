"""Categories that only one sample has or that swamp it, and cells whose case, unit or currency changed."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._report.text import quoted
from .._table.show import show
from .._table.tally import Pooled
from .exact import LARGEST_PVALUE, chernoff_tail, fewest_rows
from .findings import Checked, Family, Finding, Kind, Marks, TalliedColumn
from .profile import SPELLINGS, Facet

_ODDS = 10  # shares of categories drift, so only a tenfold rise is a break
_GOOD_TURING = 3  # unseen levels must hold this many times the share that singletons predict
_ONE_LEVEL = 0.8
_MOST_NAMED = 3
_MOST_SPELLED = 2000  # names whose letters are compared, to pick examples


class _Levels(NamedTuple):
    """Levels that are too common in one sample."""

    sample: int
    places: np.ndarray
    pvalue: float
    fair: np.ndarray  # the places of levels that stand for these by a rule without labels


def _common_levels(counts: np.ndarray, sizes: np.ndarray, checked: Checked, family: Family) -> list[_Levels]:
    """Each level by itself."""
    tried = np.flatnonzero(counts.sum(axis=0) >= fewest_rows(sizes))
    pvalues = checked.test(family, counts[:, tried], sizes, _ODDS)
    return [
        _Levels(sample, tried[own < 1], own.min(), tried[[own.argmin()]])
        for sample, own in enumerate(pvalues)
        if (own < 1).any()
    ]


def _rare_levels(counts: np.ndarray, sizes: np.ndarray, checked: Checked, family: Family) -> list[_Levels]:
    """The levels that are too small to show alone: does one sample have too many of them to itself?"""
    found, totals = [], counts.sum(axis=0)
    for sample in (0, 1):
        log_share = math.log(sizes[sample] / sizes.sum())
        rare = totals * log_share > math.log(LARGEST_PVALUE)
        if totals[rare].sum() * log_share > math.log(LARGEST_PVALUE):
            continue
        checked.record(family)
        unseen = counts[1 - sample] == 0
        predicted = np.count_nonzero(counts[1 - sample] == 1) / sizes[1 - sample]
        if totals[unseen].sum() <= _GOOD_TURING * predicted * sizes[sample]:
            continue
        rows, numbers = np.unique(totals[rare], return_counts=True)
        pvalue = chernoff_tail(int((rare & unseen).sum()), np.exp(rows * log_share), numbers)
        if pvalue <= LARGEST_PVALUE:
            as_rare = np.flatnonzero(totals <= np.median(totals[rare & unseen]))
            found.append(_Levels(sample, np.flatnonzero(unseen), pvalue, as_rare))
    return found


def _named(names: list[str], number: int) -> str:
    listed = ", ".join(map(quoted, names))
    return listed if number <= len(names) else f"{listed} and {number - len(names):,} more"


def _finding(
    subject: TalliedColumn, kind: Kind, facet: Facet, pooled: Pooled, levels: _Levels, what: str
) -> Finding:
    counts = pooled.counts[:, levels.places].sum(axis=1)
    marks, fair = (Marks(facet, pooled.values[places]) for places in (levels.places, levels.fair))
    summary = f"{what}: {subject.shares(counts)}"
    rows = int(counts[levels.sample])
    family: Family = "spelling" if kind == "spelling" else "category"
    return Finding(kind, family, levels.sample, rows, levels.pvalue, summary, marks, (fair, fair))


def _commonest_first(pooled: Pooled, levels: _Levels) -> np.ndarray:
    return levels.places[np.argsort(-pooled.counts[levels.sample, levels.places], kind="stable")]


def _strangest_first(subject: TalliedColumn, unseen: np.ndarray, known: np.ndarray) -> np.ndarray:
    """By the share of a name's letter pairs that no known level has."""

    def pairs(value: float) -> set[tuple[str, str]]:
        return set(pairwise(f" {show(subject.column, value)} "))

    familiar = set().union(*map(pairs, known[:_MOST_SPELLED]))
    strangeness = [len(own - familiar) / len(own) for own in map(pairs, unseen[:_MOST_SPELLED])]
    return np.r_[unseen[np.argsort(np.negative(strangeness), kind="stable")], unseen[_MOST_SPELLED:]]


def _reads_as_null(name: str) -> bool:
    from .._sources.spelling import MISSING

    return name.lower() in MISSING


def check_categories(subject: TalliedColumn, checked: Checked) -> None:
    pooled = subject.pooled
    counts = pooled.counts
    found: list[tuple[Kind, _Levels]] = [
        ("category", levels) for levels in _rare_levels(counts, pooled.present, checked, "category")
    ]
    for levels in _common_levels(counts, pooled.present, checked, "category"):
        own, other = counts[levels.sample, levels.places], counts[1 - levels.sample, levels.places]
        # In x, the reference, a level that has merely grown rarer is no break unless it filled the sample.
        swamps = (other > 0) & ((levels.sample == 1) | (own == pooled.present[0]))
        found.append(("category", levels._replace(places=levels.places[other == 0])))
        # Several levels that grow together are a new mix of rows, and no default.
        if swamps.any() and own[swamps].max() >= _ONE_LEVEL * own[swamps].sum():
            found.append(("stuck", levels._replace(places=levels.places[swamps])))
    for kind, levels in found:
        if not len(levels.places):
            continue
        values = pooled.values[_commonest_first(pooled, levels)]
        # Where the other sample has singletons, some of many unseen levels are merely rare.
        some_by_chance = (
            kind == "category" and len(values) > _MOST_NAMED and (counts[1 - levels.sample] == 1).any()
        )
        if some_by_chance:
            values = _strangest_first(subject, values, pooled.values[counts[1 - levels.sample] > 0])
        names = _named([show(subject.column, value) for value in values[:_MOST_NAMED]], len(values))
        noun = "category" if len(values) == 1 else "categories"
        words = ("was stuck at", "stuck at") if kind == "stuck" else (f"lost {noun}", f"new {noun}")
        what = f"{words[levels.sample]} {names}"
        if some_by_chance:
            what += ", some perhaps merely rare"
        elif kind == "category" and levels.sample == 1 and _reads_as_null(show(subject.column, values[0])):
            what += ", which may be how nulls are written"
        checked.findings.append(_finding(subject, kind, "value", pooled, levels, what))


def check_spelling(subject: TalliedColumn, checked: Checked) -> None:
    """Each way of writing a level is a level of its own. So is each unit, and each case of an identifier."""
    x, y = subject.profiles
    if not len(x.spellings.values) or not len(y.spellings.values):
        return
    written = x.written | y.written
    pooled = Pooled.of(x.spellings, y.spellings)
    level = pooled.values // SPELLINGS
    same = level[1:] == level[:-1]
    varied = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
    if subject.column.kind == "category":  # Programs write the code 1 as "1" or "1.0" at will.
        has_case = [any(map(str.isalpha, written["spelling", code])) for code in pooled.values[varied]]
        varied = varied[np.array(has_case, bool)]
    if not len(varied):
        return
    counts = pooled.counts[:, varied]
    found = _rare_levels(counts, pooled.present, checked, "spelling")
    found += _common_levels(counts, pooled.present, checked, "spelling")
    for levels in found:
        other = pooled.counts[1 - levels.sample]
        places = varied[levels.places]
        levels = levels._replace(
            places=places[np.isin(level[places], level[other > 0])], fair=varied[levels.fair]
        )
        if not len(levels.places):
            continue
        odd = _commonest_first(pooled, levels)[0]
        usual = np.where((level == level[odd]) & (np.arange(len(level)) != odd), other, -1).argmax()
        odd_text, usual_text = (quoted(written["spelling", pooled.values[place]]) for place in (odd, usual))
        if subject.column.kind == "number":
            what = f"unit {odd_text} in place of {usual_text}"
        elif subject.column.kind == "text":
            what = f"another case, as in {odd_text} beside {usual_text}"
        else:
            what = f"written {odd_text} in place of {usual_text}"
            if len(levels.places) > 1:
                what += f", and {len(levels.places) - 1:,} more like it"
        checked.findings.append(_finding(subject, "spelling", "spelling", pooled, levels, what))
