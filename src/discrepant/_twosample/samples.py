"""The two samples of `compare`, held in memory or streamed from files. Both ways use the same rows alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._engine.hardware import Hardware
from .._inference.units import Locator, Units
from .._io.load import load_table
from .._io.table import Table
from .passes import Job, StoredRows, held_jobs

_SAMPLE_VALUES = 2**23
_SAMPLE_ROWS = 2**13, 2**18  # at least, at most
_POOL_ROWS = 2**15
_POOL_VALUES = 2**22


class Chooser:
    """Picks the rows that scales, landmarks and explanations come from."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def __call__(self, n_x: int, n_y: int, width: int) -> np.ndarray:
        size = int(np.clip(_SAMPLE_VALUES >> (width - 1).bit_length(), *_SAMPLE_ROWS))
        # Only these, drawn without regard to the labels, may shape the test.
        self.blind = self.rng.choice(n_x + n_y, min(size, n_x + n_y), replace=False)
        self.rows = np.sort(self.blind)
        # Explanations also need enough rows of a much smaller sample.
        if size < n_x + n_y and 4 * min(n_x, n_y) < max(n_x, n_y):
            extra = self.rng.choice(min(n_x, n_y), min(n_x, n_y, size // 8), replace=False)
            self.rows = np.union1d(self.rows, extra + (n_x if n_y < n_x else 0))
        return self.rows


@dataclass(frozen=True)
class Samples:
    n_x: int
    n_y: int
    sample: Table  # all the rows, or a random sample of them, in their own order
    rows: np.ndarray  # the pooled row number of each
    pool: np.ndarray  # the values of rows drawn without regard to the labels, shuffled
    whole: Table | None  # None when streaming
    partitions: Sequence[Any] = ()

    def side(self, side: int) -> tuple[np.ndarray, np.ndarray]:
        """One sample's part of `sample`: its values, and their row numbers in that sample."""
        part = slice(self.sample.sizes[0], None) if side else slice(self.sample.sizes[0])
        return self.sample.values[part], self.rows[part] - side * self.n_x

    def head(self, side: int, count: int) -> np.ndarray:
        """The first `count` rows of one sample."""
        if self.whole is not None:
            return np.split(self.whole.values, [self.n_x])[side][:count]
        first = [
            part.load()[: count - part.start]
            for part in self.partitions
            if part.sample == side and part.start < count
        ]
        return np.concatenate(first)

    def held(self) -> "Samples":
        """The same with every row in memory."""
        if self.whole is not None:
            return self
        values = np.concatenate([self.head(0, self.n_x), self.head(1, self.n_y)])
        return replace(
            self, whole=replace(self.sample, values=values, sizes=(self.n_x, self.n_y)), partitions=()
        )

    def jobs(self, units: Units, order: np.ndarray | None, most: int | None) -> tuple[Iterator[Job], int]:
        """Jobs that cover every row once, and their number. Files are read in at most `most` jobs."""
        if self.whole is not None and order is not None:
            return held_jobs(self.whole.values, order, units)
        return _stored_jobs(self.partitions, units.locate, most)


def _stored_jobs(partitions: Sequence[Any], locate: Locator, most: int | None) -> tuple[Iterator[Job], int]:
    size = -(-len(partitions) // (most or len(partitions)))
    starts = range(0, len(partitions), size)
    return (StoredRows(list(partitions[start : start + size]), locate) for start in starts), len(starts)


def _pool(sample: Table, chooser: Chooser) -> np.ndarray:
    count = min(_POOL_ROWS, max(_POOL_VALUES // len(sample.columns), 2048))
    return sample.values[np.searchsorted(chooser.rows, chooser.blind[:count])]


def from_table(table: Table, rng: np.random.Generator) -> Samples:
    chooser = Chooser(rng)
    rows, sample = chooser(table.sizes[0], table.sizes[1], max(len(table.types), len(table.columns))), table
    if len(rows) < len(table.values):
        groups = None if table.groups is None else table.groups[rows]
        sample = replace(
            table,
            values=table.values[rows],
            sizes=tuple(np.bincount(table.sample[rows], minlength=2).tolist()),
            groups=groups,
        )
    return Samples(table.sizes[0], table.sizes[1], sample, rows, _pool(sample, chooser), table)


def open_samples(
    x: Any, y: Any, *, ignore: Any, include: Any, groups: Any, machine: Hardware, rng: np.random.Generator
) -> Samples:
    """Read the samples, or prepare to stream them if they are large files."""
    if groups is None and not all(isinstance(sample, np.ndarray) for sample in (x, y)):
        from .._io import stream

        if stream.should_stream(x, y):
            chooser = Chooser(rng)
            opened = stream.open_stream(
                x, y, ignore=ignore, include=include, choose=chooser, workers=machine.workers
            )
            pool = _pool(opened.sample, chooser)
            return Samples(opened.n_x, opened.n_y, opened.sample, chooser.rows, pool, None, opened.partitions)
    return from_table(load_table(x, y, ignore=ignore, include=include, groups=groups), rng)
