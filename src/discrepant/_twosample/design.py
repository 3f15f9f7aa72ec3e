"""Which rows are exchangeable: single rows, groups, the halves of a pair, or stretches of a series."""

import math
from dataclasses import dataclass

import numpy as np

from .._errors import InputError
from .._inference.autocorrelation import correlation_times
from .._inference.units import Assign, Bins, Units, count_splits, permuted_units, swapped_units
from .._io.frame import listed
from .samples import Samples

# Up to twice this many rows are permuted singly. Past that, half as many bins lose no measurable power.
_MOST_UNITS = 256
_HEAD_ROWS = 2**14
_HEAD_VALUES = 2**21
# Lengths of a block with its gap, in correlation times: what is wanted, and the least that is accepted.
_WANTED, _SHORTEST = 5.0, 1.5


@dataclass(frozen=True)
class Design:
    units: Units
    unit: str
    size: int | None = None
    clusters: Assign | None = None  # the sets of rows that are independent of each other, if not single rows
    exact: bool = True
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Lookup:
    sides: tuple[np.ndarray, np.ndarray]

    def __call__(self, side: int, rows: np.ndarray) -> np.ndarray:
        return self.sides[side][rows]


@dataclass(frozen=True)
class _Position:
    """Row i of one sample is paired with row i of the other, and the pairs are dealt into `count` bins."""

    count: int
    apart: int

    def __call__(self, side: int, rows: np.ndarray) -> np.ndarray:
        return rows % self.count + side * self.apart


@dataclass(frozen=True)
class _Blocks:
    """Evenly spaced blocks of one length, and gaps between them."""

    starts: tuple[np.ndarray, np.ndarray]
    length: int

    def __call__(self, side: int, rows: np.ndarray) -> np.ndarray:
        block = np.searchsorted(self.starts[side], rows, "right") - 1
        return np.where(rows - self.starts[side][block] < self.length, block + side * len(self.starts[0]), -1)


def _bins(m: int, n: int, rng: np.random.Generator) -> Bins:
    return Bins.draw(m, n, _MOST_UNITS if m + n <= 2 * _MOST_UNITS else _MOST_UNITS // 2, rng)


def _independent(m: int, n: int, n_resamples: int, rng: np.random.Generator) -> Design:
    bins = _bins(m, n, rng)
    return Design(bins.units(n_resamples, rng), "row" if bins.size == 1 else "bin", bins.size)


def _grouped(x: np.ndarray, y: np.ndarray, n_resamples: int, rng: np.random.Generator) -> Design:
    if shared := len(np.intersect1d(x, y)):
        raise InputError(
            f"{shared} group name{'s appear' if shared > 1 else ' appears'} in both samples. If these are "
            "the same subjects, add paired=True (--paired). If they are unrelated, give them different "
            "names."
        )
    own = [np.unique(codes, return_inverse=True)[1] for codes in (x, y)]
    bins = _bins(int(own[0].max()) + 1, int(own[1].max()) + 1, rng)
    unit = _Lookup((bins(0, own[0]), bins(1, own[1])))
    _, in_x, free = bins.layout()
    units = permuted_units(unit, np.bincount(np.concatenate(unit.sides)), in_x, free, n_resamples, rng)
    # The statistic divides by m - 1, so a one-row group must never be a sample by itself.
    if min(np.sum(in_x), np.sum(~in_x)) == 1 and units.sizes[units.free].min() == 1:
        raise InputError("One sample is a single group, and some groups are single rows. Add more groups.")
    return Design(units, "group", clusters=_Lookup((x, y)))


def _paired(x: np.ndarray, y: np.ndarray, n_resamples: int, rng: np.random.Generator) -> Design:
    both = np.intersect1d(x, y)
    if not len(both):
        raise InputError("No group name appears in both samples, so nothing can be paired. Leave out paired.")
    n_pairs = min(len(both), _MOST_UNITS)
    pair = np.full(max(x.max(), y.max()) + 1, -1)
    pair[both] = rng.permutation(len(both)) % n_pairs
    alone = [bool((pair[codes] < 0).any()) for codes in (x, y)]
    fixed = 2 * n_pairs, 2 * n_pairs + alone[0]
    unit = _Lookup(
        (np.where(pair[x] < 0, fixed[0], pair[x]), np.where(pair[y] < 0, fixed[1], pair[y] + n_pairs))
    )
    in_x = np.repeat([True, False, True, False], [n_pairs, n_pairs, *alone])
    units = swapped_units(unit, np.bincount(np.concatenate(unit.sides)), in_x, n_pairs, n_resamples, rng)
    single = len(np.union1d(x, y)) - len(both)
    note = f"Groups that appear in one sample only ({single}) count in the statistic, but are never swapped."
    return Design(units, "pair", clusters=_Lookup((x, y)), notes=(note,) * (single > 0))


def _paired_rows(m: int, n: int, n_resamples: int, rng: np.random.Generator) -> Design:
    if m != n:
        raise InputError(
            f"Without groups, paired rows are matched by position, but the samples have {m:,} and {n:,} "
            "rows. Name the column that identifies the subjects with groups= (--groups)."
        )
    count = min(m, _MOST_UNITS)
    sizes = np.tile(m // count + (np.arange(count) < m % count), 2)
    units = swapped_units(
        _Position(count, count), sizes, np.arange(2 * count) < count, count, n_resamples, rng
    )
    return Design(units, "pair", clusters=_Position(m, 0), notes=("Rows were paired by position.",))


def head_rows(samples: Samples) -> int:
    """How many leading rows of each sample are searched for dependence between neighbours."""
    return min(_HEAD_ROWS, max(_HEAD_VALUES // len(samples.sample.columns), 1024))


def _correlation_times(samples: Samples, side: int) -> np.ndarray:
    """Per column, from the first rows and, for what is slower than those can show, from a thinned series."""
    count, n_rows = head_rows(samples), samples.n_y if side else samples.n_x
    times = correlation_times(samples.head(side, count))
    if n_rows > count:
        values = samples.side(side)[0]
        values = values[:: -(-len(values) // count)]
        thinned = correlation_times(values)
        times = np.where(thinned > 2, np.maximum(times, thinned * n_rows / len(values)), times)
    return times


def _ordered(samples: Samples, alpha: float, n_resamples: int, rng: np.random.Generator) -> Design:
    m, n = samples.n_x, samples.n_y
    times = np.maximum(_correlation_times(samples, 0), _correlation_times(samples, 1))
    time = float(times.max())

    def splits(period: int) -> float:
        return count_splits(m // period, n // period) if min(m, n) >= 2 * period else 0

    period = max(math.ceil(_WANTED * time), min(-(-(m + n) // (2 * _MOST_UNITS)), min(m, n) // 8))
    for shortest, needed in ((_WANTED / 2, 20 / alpha), (_SHORTEST, 1 / alpha)):
        while splits(period) < needed and period > max(shortest * time, 2):
            period -= max(1, period // 100)
    if splits(period) * alpha < 1:
        slowest, *others = (
            samples.sample.columns[c].name
            for c in np.argsort(-times, kind="stable")
            if times[c] == time or splits(max(int(_SHORTEST * times[c]), 2)) * alpha < 1
        )
        raise InputError(
            f"Too few independent blocks to reach alpha = {alpha}: in column {slowest!r}, about {time:.0f} "
            f"consecutive rows are worth one independent row, and the samples have {m:,} and {n:,}. Use "
            "longer series, remove the trend or the season from that column, or ignore it."
            + (f" The same goes for {listed(others)}." if others else "")
        )
    # Neighbouring blocks resemble each other and share a label, which a permutation would take for a change.
    length = period - min(round(time - 1), period // 3)
    starts = [np.round(np.linspace(0, rows - length, rows // period)).astype(np.int64) for rows in (m, n)]
    in_x = np.repeat([True, False], [len(starts[0]), len(starts[1])])
    blocks = _Blocks((starts[0], starts[1]), length)
    units = permuted_units(blocks, np.full(len(in_x), length), in_x, np.ones_like(in_x), n_resamples, rng)
    note = (
        f"About {time:.3g} consecutive rows are worth one independent row, so {len(in_x)} blocks of "
        f"{length:,} rows were permuted. Gaps between the blocks, {1 - len(in_x) * length / (m + n):.0%} of "
        "the rows, were not tested."
    )
    if period < _WANTED / 2 * time:
        note += " The series are short for such dependence, so treat a borderline p-value with caution."
    return Design(units, "block", length, blocks, exact=False, notes=(note,))


def choose_design(
    samples: Samples, paired: bool, ordered: bool, alpha: float, n_resamples: int, rng: np.random.Generator
) -> Design:
    """Decide the units and draw their permutations, or refuse if no outcome could reach alpha."""
    groups = None if samples.whole is None else samples.whole.groups
    if ordered and (paired or groups is not None):
        raise InputError(
            "ordered cannot be combined with groups or paired. Groups already allow any dependence within a "
            "group, so for several series give groups alone."
        )
    if ordered:
        return _ordered(samples, alpha, n_resamples, rng)
    if groups is not None:
        design = (_paired if paired else _grouped)(
            groups[: samples.n_x], groups[samples.n_x :], n_resamples, rng
        )
    else:
        design = (_paired_rows if paired else _independent)(samples.n_x, samples.n_y, n_resamples, rng)
    if design.units.arrangements * alpha < 1:
        raise InputError(
            f"Too few {design.unit}s to reach alpha = {alpha}: the smallest possible p-value is "
            f"{1 / design.units.arrangements:.2g}. Add more {design.unit}s, or use a larger alpha."
        )
    return design
