"""One look at each column of two samples: from its tallies come its distance, its sentence and its bars."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from .._checks.base import TalliedColumn
from .._checks.kinds import CHECK_OF_KIND
from .._checks.results import Break
from .._engine.workers import Threads
from .._inference.clusters import Clusters
from .._report.blocks import Histogram
from .._table.by_column import map_columns
from .._table.dataset import Dataset
from .._table.items.known import ItemColumn, item_columns
from .._table.table import Table
from .._table.tally import Pooled, Tally
from .._table.weights import as_effective_rows
from .._views.columns import Marginals
from .distance import Dependence, Distance, distance
from .histogram import histogram
from .items import item_distance, item_summary
from .sentences import summary


class Description(NamedTuple):
    summary: str
    distance: Distance | None
    histogram: Histogram | None

    def with_break(self, found: Break | None, significant: bool) -> str:
        """Return the column's sentence. A break takes its place where the ranks have missed or blurred it."""
        if found is None:
            return self.summary
        check = CHECK_OF_KIND.get(found.kind)
        if significant and not (check and check.is_hidden_from_ranks(found.share)):
            return self.summary
        if significant and self.distance and self.distance.low > found.share:
            return f"{self.summary}; {found.summary}"
        return found.summary


class Describer:
    """Describes the compared columns from the rows at hand. Only those that are `drawn` get a histogram.

    `surprises` [column, family] says which aspects of each column the test found most changed.
    """

    def __init__(
        self, dataset: Dataset, surprises: np.ndarray, drawn: Collection[str], clusters: Clusters | None
    ) -> None:
        self.table, rows = dataset.rows_in_memory()
        self.aspects, self.drawn = Marginals.aspects(surprises), set(drawn)
        self.dependence = Dependence.of(clusters, rows, dataset.weights)
        self.weights = [as_effective_rows(weight[rows[s]]) for s, weight in enumerate(dataset.weights)]
        if dataset.counted and dataset.whole is None and not clusters and not item_columns(dataset.columns):
            # The rows as they were given hold all that a subsample of their copies would miss.
            values = [sample.values(dataset.partitions, s) for s, sample in enumerate(dataset.counted)]
            self.table = Table(dataset.columns, np.concatenate(values), tuple(map(len, values)))
            self.weights = [sample.counts for sample in dataset.counted]
        self.places = {column.name: c for c, column in enumerate(self.table.columns)}
        self.of_groups = dataset.of_groups
        self.described: dict[int, Description] = {}

    def look_on(self, tallied: TalliedColumn) -> None:
        """Describe a column while the checks have its tallies, since a long one is slow to count again."""
        c = self.places.get(tallied.column.name)
        if c is not None and not self.dependence and not isinstance(self.table.columns[c], ItemColumn):
            self.described[c] = self._from_tallies(c, tallied.pooled, ())

    def columns(self, threads: Threads, also_drawn: Collection[str] = ()) -> list[Description]:
        """Describe every column, reusing what `look_on` has described unless it lacks a wanted histogram."""
        for name in set(also_drawn).intersection(self.places) - self.drawn:
            self.drawn.add(name)
            self.described.pop(self.places[name], None)
        if len(self.described) == len(self.places):
            return [self.described[c] for c in range(len(self.places))]
        return map_columns(self._from_rows, self.table, threads)

    def _from_rows(self, c: int, samples: Sequence[np.ndarray]) -> Description:
        column, values = self.table.columns[c], (samples[0], samples[1])
        if isinstance(column, ItemColumn):
            words, bars = item_summary(column, values, self.aspects[c])
            return Description(words, item_distance(column, values, self.dependence), bars)
        if self.weights:
            return self._from_tallies(c, Pooled.weighted(values, self.weights), values)
        return self.described.get(c) or self._from_tallies(c, Pooled.of(*map(Tally.of, values)), values)

    def _from_tallies(self, c: int, pooled: Pooled, values: Sequence[np.ndarray]) -> Description:
        column = self.table.columns[c]
        moved = distance(column, pooled, values, self.dependence)
        words = summary(column, pooled, self.aspects[c], moved.low if moved else 0.0, self.of_groups)
        return Description(words, moved, histogram(column, pooled) if column.name in self.drawn else None)
