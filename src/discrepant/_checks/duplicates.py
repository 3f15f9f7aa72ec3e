"""Keys that repeat in one sample, though they are unique in the other: a load run twice, a bad join."""

import numpy as np

from .._table.tally import Pooled
from .exact import LARGEST_PVALUE, chernoff_tail, fewest_rows
from .findings import Checked, Finding, Marks, TalliedColumn

# A column is a key if no more than this share of one sample's rows have a twin, as times to the second do.
MOST_TWINS = 0.02
_RISE = 10
_BUNCHED = 5  # rows to a value: more than a repeated load or a join would usually give


def is_discrete(kind: str, values: np.ndarray) -> bool:
    """Whether repeats mean anything. Among fractions they come from rounding."""
    return kind != "number" or all((v == np.floor(v)).all() for v in (values[:64], values))


def check_duplicates(subject: TalliedColumn, checked: Checked) -> None:
    pooled, sampled = subject.pooled, 1.0
    if subject.thinning is not None:
        pooled, sampled = Pooled.of(*(p.keys for p in subject.profiles)), subject.thinning.key_share
    sizes = pooled.present
    if not sizes.all() or len(pooled.values) < (1 - MOST_TWINS) * sizes.min():
        return
    if len(pooled.repeated) < fewest_rows(sizes) / 2 or not is_discrete(subject.column.kind, pooled.values):
        return
    counts = pooled.counts_at(pooled.repeated)
    repeats = counts > 1
    rows = (counts * repeats).sum(axis=1)
    shares = rows / sizes
    for sample in (0, 1):
        checked.record("duplicates")
        # Chance repeats grow with the size of a sample.
        expected = shares[1 - sample] * max(sizes[sample] / sizes[1 - sample], 1)
        if shares[1 - sample] > MOST_TWINS or shares[sample] <= _RISE * expected:
            continue
        one_sided = repeats[0] != repeats[1]
        totals, numbers = np.unique(counts[:, one_sided].sum(axis=0), return_counts=True)
        count = int((one_sided & repeats[sample]).sum())
        pvalue = chernoff_tail(count, _own_chance(totals, sizes[sample] / sizes.sum()), numbers)
        if pvalue <= LARGEST_PVALUE:
            x, y = (Marks("value", pooled.values[pooled.repeated[own]]) for own in repeats)
            estimate = np.round(shares * subject.pooled.present)
            what = "duplicates, in a column of unique values"
            if sample == 0:
                what = "values that repeated are now nearly all different; rows with a twin"
            elif shares[1] > 0.5 and rows[1] > _BUNCHED * repeats[1].sum():
                what = "unique values fell to a few, as from rounding; rows with a twin"
            summary = f"{what}: {subject.shares(estimate)}"
            if sampled < 1:
                summary += f", judged by 1 key in {1 / sampled:,.0f}"
            marks, n_rows = (x, y)[sample], int(estimate[sample])
            checked.findings.append(
                Finding("duplicates", "duplicates", sample, n_rows, pvalue, summary, marks, (x, y))
            )


def _own_chance(rows: np.ndarray, share: float) -> np.ndarray:
    """That a key of so many rows repeats in the sample with this `share`, if it repeats in just one."""

    def log_chance(own: float) -> np.ndarray:  # of at most one row in the other sample, and two in this
        return (rows - 1) * np.log(own) + np.log(own + rows * (1 - own) * (rows > 2))

    return np.exp(log_chance(share) - np.logaddexp(log_chance(share), log_chance(1 - share)))
