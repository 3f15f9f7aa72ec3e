"""The same subjects appear in two samples, and a permutation may swap each subject's two sides."""

from dataclasses import dataclass

import numpy as np

from ..._errors import InputError
from ..._notes import Note
from ..units import Lookup, swapped_units
from .base import MOST_UNITS, Design


@dataclass(frozen=True)
class _ByPosition:
    """Row i of one sample is paired with row i of the other, and the pairs are dealt into `count` bins."""

    count: int
    apart: int

    def __call__(self, sample: int, rows: np.ndarray) -> np.ndarray:
        return rows % self.count + sample * self.apart


def paired_groups(x: np.ndarray, y: np.ndarray, n_resamples: int, rng: np.random.Generator) -> Design:
    """`x` and `y` hold the code of each row's group."""
    both = np.intersect1d(x, y)
    if not len(both):
        raise InputError("No group name appears in both samples, so nothing can be paired. Leave out paired.")
    n_pairs = min(len(both), MOST_UNITS)
    pair = np.full(max(x.max(), y.max()) + 1, -1)
    pair[both] = rng.permutation(len(both)) % n_pairs
    # A group with one side has nothing to swap, and its own level would only drown the pairs' differences.
    unit = [np.where(pair[codes] < 0, -1, pair[codes] + s * n_pairs) for s, codes in enumerate((x, y))]
    sizes = np.bincount(np.concatenate(unit) + 1)[1:]
    units = swapped_units(Lookup(unit), sizes, np.repeat([0, 1], n_pairs), n_pairs, n_resamples, rng)
    single = len(np.union1d(x, y)) - len(both)
    note = f"Groups that appear in one sample only ({single:,}) have no partner, so the test leaves them out."
    return Design(units, "pair", clusters=Lookup((x, y)), notes=(Note(note),) if single else ())


def paired_rows(m: int, n: int, n_resamples: int, rng: np.random.Generator) -> Design:
    if m != n:
        raise InputError(
            "Without groups or a shared key, paired rows are matched by position, but the samples have "
            f"{m:,} and {n:,} rows. Name the column that identifies the subjects with groups= (--groups)."
        )
    count = min(m, MOST_UNITS)
    sizes = np.tile(m // count + (np.arange(count) < m % count), 2)
    units = swapped_units(_ByPosition(count, count), sizes, np.repeat([0, 1], count), count, n_resamples, rng)
    return Design(units, "pair", clusters=_ByPosition(m, 0), notes=(Note("Rows were paired by position."),))
