"""One pass over all rows, adding up every view's features by unit. The rows may be in memory or in files."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from .._checks.streamed import Profiles
from .._engine.workers import Workers
from .._inference.units import Locator, Units
from .._progress import track
from .._table.table import Field
from .._views.base import View
from .._views.encoding import Encoding

if TYPE_CHECKING:
    from .._table.stream import Partition

# A batch's features stay near the cache, and a job takes a fraction of a second.
_BATCH_ROWS = 2048
_BATCH_VALUES = 2**17
_BATCHES_PER_JOB = 8


class Chunk(NamedTuple):
    values: np.ndarray
    unit: np.ndarray
    fields: Sequence[Field] = ()  # of rows that were read from files


class Job(Protocol):
    def chunks(self, profiles: Profiles | None) -> Iterator[Chunk]:
        """Yield rows sorted by unit, with the unit of each. Rows read from files are added to `profiles`."""


class Jobs(NamedTuple):
    each: Iterator[Job]
    total: int


class HeldRows(NamedTuple):
    values: np.ndarray
    unit: np.ndarray

    def chunks(self, profiles: Profiles | None) -> Iterator[Chunk]:
        yield Chunk(self.values, self.unit)


class StoredRows(NamedTuple):
    """Partitions of files, which whoever runs the job reads for itself."""

    partitions: Sequence["Partition"]
    locate: Locator

    def chunks(self, profiles: Profiles | None) -> Iterator[Chunk]:
        for partition in self.partitions:
            unit = self.locate(partition.sample, partition.start + np.arange(partition.n_rows))
            order = np.argsort(unit, kind="stable")[np.count_nonzero(unit < 0) :]
            values, fields = read(partition, profiles)
            yield Chunk(values[order], unit[order], fields)


def read(partition: "Partition", profiles: Profiles | None) -> tuple[np.ndarray, Sequence[Field]]:
    """The partition's values and fields. Counting it for the breaks as well saves a pass over the files."""
    table = partition.table()
    if profiles is not None:
        profiles.add(partition.sample, table.fields)
    return table.values, table.fields


def batch_rows(width: int) -> int:
    return max(16, min(_BATCH_ROWS, _BATCH_VALUES // width))


def single_rows(width: int) -> int:
    """The size of a batch whose features are kept row by row, which takes several times the room."""
    return min(batch_rows(8 * width), _BATCH_ROWS // 4)


def held_jobs(values: np.ndarray, order: np.ndarray, units: Units) -> Jobs:
    """Jobs over the rows `order` of `values`."""
    unit = np.repeat(np.arange(len(units.sizes)), units.sizes)
    size = batch_rows(values.shape[1])
    size *= min(max(len(order) // (8 * size), 1), _BATCHES_PER_JOB)
    starts = range(0, len(order), size)
    return Jobs(
        (HeldRows(values.take(order[s : s + size], axis=0), unit[s : s + size]) for s in starts), len(starts)
    )


class _FeaturePass(NamedTuple):
    encoding: Encoding
    views: list[View]
    shapes: list[tuple[int, ...]]
    n_units: int
    profiles: Profiles | None  # with no rows yet


def _run(work: _FeaturePass, job: Job) -> tuple[np.ndarray, list[np.ndarray], Profiles | None]:
    # Untouched pages of these cost no memory.
    totals = [np.zeros((work.n_units, *shape)) for shape in work.shapes]
    touched = np.zeros(work.n_units, bool)
    profiles = work.profiles and work.profiles.empty()
    for values, unit, fields in job.chunks(profiles):
        encoding = work.encoding.knowing(fields) if fields else work.encoding
        size = batch_rows(values.shape[1])
        for start in range(0, len(values), size):
            present, first = np.unique(unit[start : start + size], return_index=True)
            rows = values[start : start + size]
            batch = encoding(rows, np.append(first, len(rows)))
            touched[present] = True
            for view, total in zip(work.views, totals, strict=True):
                total[present] += view.sums(batch)
    return np.flatnonzero(touched), [total[touched] for total in totals], profiles


def sum_features(
    encoding: Encoding,
    views: list[View],
    jobs: Jobs,
    units: Units,
    workers: Workers,
    profiles: Profiles | None = None,
) -> dict[View, np.ndarray]:
    """Each view's sums, yet to be projected, over the rows of all jobs, which `profiles` counts too."""
    probe = encoding(np.full((1, len(encoding.cells.shares)), np.nan))
    shapes = [view.sums(probe).shape[1:] for view in views]
    totals = [np.zeros((len(units.sizes), *shape)) for shape in shapes]
    results = workers.map(
        _run,
        _FeaturePass(encoding, views, shapes, len(units.sizes), profiles and profiles.empty()),
        jobs.each,
    )
    for touched, parts, counted in track(results, "Reading rows", jobs.total):
        if profiles and counted:
            profiles.merge(counted)
        for total, part in zip(totals, parts, strict=True):
            total[touched] += part
    return dict(zip(views, totals, strict=True))
