"""Keys that repeat in one sample, though they are unique in the other: a load run twice, a bad join."""

from dataclasses import replace

import numpy as np

from ..._table.table import Column
from ..._table.tally import Pooled
from ..base import Check, Marks, Record, TalliedColumn
from ..exact import LARGEST_PVALUE, chernoff_tail, fewest_rows

# A column is a key if no more than this share of one sample's rows have a twin, as times to the second do.
MOST_TWINS = 0.02
RISE = 10  # Twins must be this many times as common as the other sample predicts.
_BUNCHED = 5  # rows to a value: more than a repeated load or a join would usually give


def is_discrete(kind: str, values: np.ndarray) -> bool:
    """Whether repeats mean anything. Among fractions they come from rounding."""
    return kind != "number" or all((v == np.floor(v)).all() for v in (values[:64], values))


class Duplicates(Check):
    kind = "duplicates"
    weight = 1
    needs_repeats = True
    shown_by = ("repeats",)

    def is_worth_testing(self, column: Column, pooled: Pooled) -> bool:
        """Say whether the column has enough distinct values to be a key in the smaller sample."""
        distinct = len(pooled.values) >= (1 - MOST_TWINS) * pooled.present.min()
        return bool(distinct) and is_discrete(column.kind, pooled.values)

    def is_gross(self, column: Column, shares: np.ndarray, sizes: np.ndarray, sample: int) -> bool:
        """Say whether far too many rows of the `sample` have a twin, from the `shares` that do in x and y."""
        # Chance repeats grow with the size of a sample.
        expected = shares[1 - sample] * max(sizes[sample] / sizes[1 - sample], 1)
        return bool(shares[1 - sample] <= MOST_TWINS and shares[sample] > RISE * expected)

    def describe(self, tallied: TalliedColumn, sample: int, share: float, copies: float) -> str:
        """Name the rows that have a twin. They are a `share` of the sample, with so many `copies` of each."""
        if sample == 0 and not tallied.of_groups:
            return "values that repeated are now nearly all different; rows with a twin"
        if share > 0.5 and copies > _BUNCHED:
            few = "few values in place of unique ones" if tallied.of_groups else "unique values fell to a few"
            return f"{few}, as from rounding; rows with a twin"
        return "duplicates, in a column of unique values"

    def find(self, tallied: TalliedColumn, record: Record) -> None:
        pooled, sampled = tallied.pooled, 1.0
        if tallied.thinning is not None:
            pooled, sampled = Pooled.of(*(p.keys for p in tallied.profiles)), tallied.thinning.key_share
        sizes = pooled.present
        if not (len(pooled.repeated) and sizes.all() and self.is_worth_testing(tallied.column, pooled)):
            return
        if len(pooled.repeated) < fewest_rows(sizes) / 2:
            return
        counts = pooled.counts_at(pooled.repeated)
        repeats = counts > 1
        rows = (counts * repeats).sum(axis=1)
        shares = rows / sizes
        for sample in (0, 1):
            record.count_test()
            if not self.is_gross(tallied.column, shares, sizes, sample):
                continue
            one_sided = repeats[0] != repeats[1]
            totals, numbers = np.unique(counts[:, one_sided].sum(axis=0), return_counts=True)
            count = int((one_sided & repeats[sample]).sum())
            pvalue = chernoff_tail(count, _one_sided_chance(totals, sizes[sample] / sizes.sum()), numbers)
            if pvalue <= LARGEST_PVALUE:
                x, y = (Marks("value", pooled.values[pooled.repeated[twins]]) for twins in repeats)
                estimate = np.round(shares * tallied.pooled.present)
                what = self.describe(tallied, sample, shares[sample], rows[sample] / repeats[sample].sum())
                finding = tallied.finding(self.kind, sample, estimate, pvalue, what, (x, y)[sample])
                remark = f", judged by 1 key in {1 / sampled:,.0f}" if sampled < 1 else ""
                record.findings.append(replace(finding, summary=finding.summary + remark, blind=(x, y)))


def _one_sided_chance(rows: np.ndarray, share: float) -> np.ndarray:
    """Return the chance that a key which repeats in one sample does so in that of this `share`."""

    def log_chance(chosen: float) -> np.ndarray:  # of at most one row in the other sample, and two in this
        return (rows - 1) * np.log(chosen) + np.log(chosen + rows * (1 - chosen) * (rows > 2))

    return np.exp(log_chance(share) - np.logaddexp(log_chance(share), log_chance(1 - share)))
