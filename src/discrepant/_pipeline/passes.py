"""One pass over all rows, adding up every view's features by unit. The rows may be in memory or in files."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from .._arguments import ceil_div
from .._checks.tallies import Tallies
from .._engine.features import members
from .._engine.workers import Workers
from .._inference.units import Locator, Units, order_of
from .._progress import track
from .._table.stream import HeldSample, Partition
from .._table.table import Field
from .._views.base import View
from .._views.encoding import Batch, Encoding

# A batch's features stay near the cache, and a job takes a fraction of a second.
_BATCH_ROWS = 2048
_BATCH_VALUES = 2**17
_BATCHES_PER_JOB = 8
_WEIGHTED_FEATURES = 2**19  # of one view, for all the rows of a batch


class Chunk(NamedTuple):
    values: np.ndarray
    unit: np.ndarray
    fields: Sequence[Field] = ()  # of rows that were read from files
    weights: np.ndarray | None = None


class Job(Protocol):
    def span(self, n_units: int) -> slice:
        """Return the units that its rows may be in."""

    def chunks(self, locate: Locator, tallies: Tallies | None) -> Iterator[Chunk]:
        """Yield rows sorted by unit, with the unit of each. Rows read from files are added to `tallies`."""


class Jobs(NamedTuple):
    """Jobs that cover every row once."""

    each: Iterator[Job]
    total: int
    units: Units


class HeldRows(NamedTuple):
    values: np.ndarray
    unit: np.ndarray
    weights: np.ndarray | None = None

    def span(self, n_units: int) -> slice:
        return slice(self.unit[0], self.unit[-1] + 1)

    def chunks(self, locate: Locator, tallies: Tallies | None) -> Iterator[Chunk]:
        yield Chunk(self.values, self.unit, (), self.weights)


class StoredRows(NamedTuple):
    """Partitions of files, which whoever runs the job reads for itself."""

    partitions: Sequence[Partition | HeldSample]

    def span(self, n_units: int) -> slice:
        return slice(0, n_units)

    def chunks(self, locate: Locator, tallies: Tallies | None) -> Iterator[Chunk]:
        for partition in self.partitions:
            for portion, table in partition.tables():
                if tallies is not None:
                    tallies.add(portion.sample, table)
                unit = locate(portion.sample, portion.start + np.arange(len(table.values)))
                order = order_of(unit)
                weights = locate.weights(portion.sample, portion.start + order) if locate.weights else None
                yield Chunk(table.values.take(order, axis=0), unit[order], table.fields, weights)


def batch_rows(width: int) -> int:
    return max(16, min(_BATCH_ROWS, _BATCH_VALUES // width))


def single_rows(width: int) -> int:
    """Return the size of a batch whose features are kept row by row, which takes several times the room."""
    return min(batch_rows(8 * width), _BATCH_ROWS // 4)


def held_jobs(values: np.ndarray, order: np.ndarray, units: Units) -> Jobs:
    """Return jobs over the rows `order` of `values`."""
    unit = np.repeat(np.arange(len(units.sizes)), units.sizes)
    size = batch_rows(values.shape[1])
    size *= min(max(len(order) // (8 * size), 1), _BATCHES_PER_JOB)
    starts = range(0, len(order), size)
    weights = np.concatenate(units.locate.weights.by_sample)[order] if units.locate.weights else None
    jobs = (
        HeldRows(values.take(order[run], axis=0), unit[run], None if weights is None else weights[run])
        for run in (slice(start, start + size) for start in starts)
    )
    return Jobs(jobs, len(starts), units)


def stored_jobs(partitions: Sequence[Partition | HeldSample], units: Units, most: int | None) -> Jobs:
    """Return at most so many jobs that read the partitions."""
    size = ceil_div(len(partitions), most or len(partitions))
    starts = range(0, len(partitions), size)
    return Jobs((StoredRows(partitions[s : s + size]) for s in starts), len(starts), units)


class _FeaturePass(NamedTuple):
    encoding: Encoding
    views: list[View]
    shapes: list[tuple[int, ...]]
    n_units: int
    locate: Locator  # It may hold every row's unit, so a cluster is sent it once and not with each job.
    tallies: Tallies | None  # with no rows yet


def _weighted_sums(
    views: list[View], batch: Batch, edges: np.ndarray, weights: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield each view's weighted sums by unit. They come from single rows, so no view knows of weights."""
    rows, by_unit = batch.by_row(), members(edges, weights.dtype) * weights
    return (np.tensordot(by_unit, view.sums(rows), 1) for view in views)


def _run(work: _FeaturePass, job: Job) -> tuple[slice, list[np.ndarray], Tallies | None]:
    span = job.span(work.n_units)
    totals = [np.zeros((span.stop - span.start, *shape)) for shape in work.shapes]
    tallies = work.tallies and work.tallies.empty()
    for values, unit, fields, weights in job.chunks(work.locate, tallies):
        encoding = work.encoding.knowing(fields) if fields else work.encoding
        size = batch_rows(values.shape[1])
        if weights is not None:
            size = min(size, max(_WEIGHTED_FEATURES // max(map(math.prod, work.shapes)), 1))
        for start in range(0, len(values), size):
            rows, units = values[start : start + size], unit[start : start + size] - span.start
            present = slice(units[0], units[-1] + 1)
            edges = units.searchsorted(np.arange(present.start, present.stop + 1))
            if weights is None:
                batch = encoding(rows, edges)
                sums: Iterator[np.ndarray] = (view.sums(batch) for view in work.views)
            else:
                sums = _weighted_sums(work.views, encoding(rows), edges, weights[start : start + size])
            for total, part in zip(totals, sums, strict=True):
                total[present] += part
    return span, totals, tallies


def sum_features(
    encoding: Encoding,
    views: list[View],
    jobs: Jobs,
    workers: Workers,
    tallies: Tallies | None = None,
) -> dict[View, np.ndarray]:
    """Return each view's sums by unit, not yet projected. Rows from files are added to `tallies` too."""
    probe = encoding(np.full((1, len(encoding.cells.shares)), np.nan))
    shapes = [view.sums(probe).shape[1:] for view in views]
    n_units = len(jobs.units.sizes)
    totals = [np.zeros((n_units, *shape)) for shape in shapes]
    results = workers.map(
        _run,
        _FeaturePass(encoding, views, shapes, n_units, jobs.units.locate, tallies and tallies.empty()),
        jobs.each,
    )
    for span, parts, counted in track(results, "Reading rows", jobs.total):
        if tallies and counted:
            tallies.merge(counted)
        for total, part in zip(totals, parts, strict=True):
            total[span] += part
    return dict(zip(views, totals, strict=True))
