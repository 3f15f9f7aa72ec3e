"""Random bins of rows, which stand in for single rows when there are too many to permute one by one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arguments import ceil_div
from .._engine.jit import callee, compiled_or
from .units import Units, permuted_units

# At most this many times the other samples' rows are permuted from the largest one. More adds no power.
_POOL_RATIO = 8
_FEWEST_BINS = 32
_FEISTEL_ROUNDS = 10


@callee
def _feistel(value: Any, bits: np.uint64, keys: np.ndarray) -> Any:
    """Permute the numbers of twice so many bits. `value` may be an array."""
    left, right = value >> bits, value & ((np.uint64(1) << bits) - np.uint64(1))
    for key in keys:
        z = (right + key) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
        left, right = right, left ^ (z >> (np.uint64(64) - bits))
    return (left << bits) | right


def _plain_shuffle(rows: np.ndarray, n: int, bits: np.uint64, keys: np.ndarray) -> np.ndarray:
    successors = _feistel(np.arange(4 ** int(bits), dtype=np.uint64), bits, keys).astype(np.int64)
    values = successors[rows]
    while (beyond := values >= n).any():
        values[beyond] = successors[values[beyond]]
    return values


@compiled_or(_plain_shuffle)
def _shuffle(rows: np.ndarray, n: int, bits: np.uint64, keys: np.ndarray) -> np.ndarray:
    out = np.empty(len(rows), np.int64)
    for i in range(len(rows)):
        value = _feistel(np.uint64(rows[i]), bits, keys)
        while value >= np.uint64(n):
            value = _feistel(value, bits, keys)
        out[i] = value
    return out


def keyed_shuffle(rows: np.ndarray, n: int, keys: np.ndarray) -> np.ndarray:
    """Return where a pseudo-random permutation of range(n) sends `rows`, without building it.

    It is a Feistel network on the next power of four, repeated until the value falls below n.
    """
    return _shuffle(rows, n, np.uint64(max(ceil_div((int(n) - 1).bit_length(), 2), 3)), keys)


def draw_keys(n_samples: int, rng: np.random.Generator) -> np.ndarray:
    """Return the keys of one `keyed_shuffle` for each sample."""
    return rng.integers(2**64, size=(n_samples, _FEISTEL_ROUNDS), dtype=np.uint64)


@dataclass(frozen=True)
class Bins:
    """Bins of one size in all samples. Each sample's other rows form one unit that never moves."""

    rows: np.ndarray  # in each sample
    size: int
    counts: np.ndarray  # full bins in each sample
    keys: np.ndarray

    @classmethod
    def draw(cls, sizes: Sequence[int], max_bins: int | None, rng: np.random.Generator) -> "Bins":
        """Draw about twice `max_bins` bins in all, or a bin for each row if it is None."""
        rows = np.array(sizes)
        keys = draw_keys(len(rows), rng)
        if max_bins is None:
            return cls(rows, 1, rows, keys)
        others = int(rows.sum() - rows.max())
        moving = np.minimum(rows, max(_POOL_RATIO * others, 2 * max_bins - others))
        largest = max(1, others // min(max_bins, _FEWEST_BINS))
        size = min(ceil_div(int(moving.sum()), 2 * max_bins), largest)
        return cls(rows, size, moving // size, keys)

    def _units_by_sample(self) -> np.ndarray:
        return self.counts + (self.rows > self.counts * self.size)

    def __call__(self, sample: int, rows: np.ndarray) -> np.ndarray:
        rank = keyed_shuffle(rows, int(self.rows[sample]), self.keys[sample])
        return np.minimum(rank // self.size, self.counts[sample]) + self._units_by_sample()[:sample].sum()

    def layout(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each unit's size, its sample, and whether it is permuted."""
        counts = self._units_by_sample()
        sample = np.repeat(np.arange(len(counts)), counts)
        free = np.concatenate([np.arange(count) for count in counts]) < self.counts[sample]
        leftover = self.rows - self.counts * self.size
        return np.where(free, self.size, leftover[sample]), sample, free

    def units(self, n_resamples: int, rng: np.random.Generator) -> Units:
        return permuted_units(self, *self.layout(), n_resamples, rng)
