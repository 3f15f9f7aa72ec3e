"""The samples of a comparison, held in memory or streamed from files. Both ways use the same rows alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._arguments import ceil_div
from .._checks.streamed import Profiles
from .._engine.hardware import Hardware
from .._inference.units import Units
from .._pipeline.passes import Jobs, StoredRows, held_jobs, read
from .copies import Copies, without_copies
from .items.contents import Contents
from .items.embedder import Embedder
from .items.known import item_columns, knowing, with_items
from .load import load_table
from .table import Column, Table

if TYPE_CHECKING:
    from .stream import Partition

# Bounds on the subsample that explanations come from, and on the pool that the views are fitted to.
_SAMPLE_VALUES = 2**23
_SAMPLE_ROWS = 2**13, 2**18  # at least, at most
_POOL_VALUES = 2**22
_POOL_ROWS = 2**11, 2**15
# The same for the leading rows that are searched for dependence between neighbours.
_HEAD_VALUES = 2**21
_HEAD_ROWS = 2**10, 2**14
# A sample this many times smaller than the largest gets extra rows in the subsample, up to this share of it.
_MUCH_SMALLER = 4
_EXTRA_SHARE = 1 / 8


def _head_rows(width: int) -> int:
    return int(np.clip(_HEAD_VALUES // width, *_HEAD_ROWS))


class Chooser:
    """Picks the rows that scales, landmarks and explanations come from."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def __call__(self, sizes: Sequence[int], width: int) -> np.ndarray:
        total = sum(sizes)
        size = int(np.clip(_SAMPLE_VALUES >> (width - 1).bit_length(), *_SAMPLE_ROWS))
        # Only these, drawn without regard to the labels, may shape the test.
        self.blind = self.rng.choice(total, min(size, total), replace=False)
        self.rows = np.sort(self.blind)
        small = [sample for sample, count in enumerate(sizes) if _MUCH_SMALLER * count < max(sizes)]
        for sample in small if size < total else ():
            count = min(sizes[sample], int(_EXTRA_SHARE * size / len(small)))
            extra = self.rng.choice(sizes[sample], count, replace=False)
            self.rows = np.union1d(self.rows, extra + sum(sizes[:sample]))
        return self.rows

    def pool(self, subsample: Table) -> np.ndarray:
        """The values of the first rows that were drawn, in the order of the draw."""
        count = np.clip(_POOL_VALUES // len(subsample.columns), *_POOL_ROWS)
        return without_copies(subsample.values[np.searchsorted(self.rows, self.blind[:count])])


class SampleRows(NamedTuple):
    """One sample's rows in the subsample."""

    values: np.ndarray
    rows: np.ndarray  # their numbers within that sample


@dataclass(frozen=True)
class Dataset:
    sizes: tuple[int, ...]
    subsample: Table  # all the rows, or a random sample of them, in their own order
    rows: np.ndarray  # the pooled row number of each
    pool: np.ndarray  # the values of rows drawn without regard to the labels, shuffled
    whole: Table | None  # None when streaming
    partitions: Sequence["Partition"] = ()
    profiles: Profiles | None = None  # of the partitions, filled by the one pass that reads them all

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.subsample.columns

    @property
    def groups(self) -> list[np.ndarray]:
        """The codes of the rows' groups, sample by sample; empty if there are no groups."""
        return [] if self.whole is None or self.whole.groups is None else self.whole.split(self.whole.groups)

    @property
    def is_thinned(self) -> bool:
        """Whether the subsample lacks some rows."""
        return len(self.rows) < sum(self.sizes)

    @cached_property
    def copies(self) -> Copies:
        """Among the rows of the subsample."""
        return Copies.of(self.subsample.values, self.subsample.sample)

    def part(self, sample: int) -> SampleRows:
        table = self.subsample
        rows = table.split(self.rows)[sample] - sum(self.sizes[:sample])
        return SampleRows(table.split(table.values)[sample], rows)

    def head(self, sample: int, count: int | None = None) -> np.ndarray:
        """The first rows of one sample: by default, enough to show dependence between neighbours."""
        count = count or _head_rows(len(self.columns))
        if self.whole is not None:
            return self.whole.split(self.whole.values)[sample][:count]
        first = [part for part in self.partitions if part.sample == sample and part.start < count]
        return np.concatenate([part.load()[: count - part.start] for part in first])

    def narrowed(self, kept: np.ndarray) -> "Dataset":
        """The same with only the sorted rows `kept` of the subsample, and no others at hand."""
        return replace(self, subsample=_some_rows(self.subsample, kept), rows=self.rows[kept], whole=None)

    def held(self) -> "Dataset":
        """The same with every row in memory."""
        if self.whole is not None:
            return self
        parts, columns = [], self.columns
        for partition in self.partitions:
            values, fields = read(partition, self.profiles)
            parts.append(values)
            columns = knowing(columns, fields)
        subsample = replace(self.subsample, columns=columns)
        return replace(
            self,
            subsample=subsample,
            whole=replace(subsample, values=np.concatenate(parts), sizes=self.sizes),
        )

    def jobs(self, units: Units, order: np.ndarray | None, most: int | None) -> Jobs:
        """Jobs that cover every row once. Files are read in at most `most` jobs."""
        if self.whole is not None and order is not None:
            return held_jobs(self.whole.values, order, units)
        size = ceil_div(len(self.partitions), most or len(self.partitions))
        starts = range(0, len(self.partitions), size)
        return Jobs((StoredRows(self.partitions[s : s + size], units.locate) for s in starts), len(starts))


def _some_rows(table: Table, rows: np.ndarray) -> Table:
    sizes = np.diff(np.searchsorted(rows, np.cumsum([0, *table.sizes])))
    groups = None if table.groups is None else table.groups[rows]
    return replace(table, values=table.values[rows], sizes=tuple(sizes.tolist()), groups=groups)


def from_table(table: Table, rng: np.random.Generator, embedder: Embedder | None = None) -> Dataset:
    chooser = Chooser(rng)
    rows = chooser(table.sizes, max(len(table.types), len(table.columns)))
    subsample = _some_rows(table, rows) if len(rows) < len(table.values) else table
    pool = chooser.pool(subsample)
    columns = with_items(table, pool, embedder, rng)
    return Dataset(
        table.sizes, replace(subsample, columns=columns), rows, pool, replace(table, columns=columns)
    )


def open_samples(
    x: Any,
    y: Any,
    *,
    ignore: Any,
    include: Any,
    groups: Any,
    contents: Contents,
    machine: Hardware,
    rng: np.random.Generator,
) -> Dataset:
    """Read the samples, or prepare to stream them if they are large files."""
    if groups is None and not all(isinstance(sample, np.ndarray) for sample in (x, y)):
        from . import stream

        if stream.should_stream(x, y):
            chooser = Chooser(rng)
            opened = stream.open_stream(
                x,
                y,
                ignore=ignore,
                include=include,
                choose=lambda m, n, width: chooser((m, n), width),
                workers=machine.workers,
                contents=contents,
            )
            sizes, pool = (opened.n_x, opened.n_y), chooser.pool(opened.sample)
            profiles = Profiles.planned(opened.sample, sum(sizes))
            columns = with_items(opened.sample, pool, contents.embedder, rng)
            for partition in opened.partitions if item_columns(columns) else ():
                if partition.start < _head_rows(len(columns)):
                    columns = knowing(columns, partition.table().fields)
            subsample = replace(opened.sample, columns=columns)
            return Dataset(sizes, subsample, chooser.rows, pool, None, opened.partitions, profiles)
    table = load_table(x, y, ignore=ignore, include=include, groups=groups, contents=contents)
    return from_table(table, rng, contents.embedder)
