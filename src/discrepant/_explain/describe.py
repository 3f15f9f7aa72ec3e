"""One look at each column of two samples: from its tallies come its distance, its sentence and its bars."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from .._checks.kinds import CHECK_OF_KIND
from .._checks.results import Break
from .._engine.workers import Threads
from .._inference.clusters import Clusters
from .._report.blocks import Histogram
from .._table.by_column import map_columns
from .._table.dataset import Dataset
from .._table.items.known import ItemColumn
from .._table.tally import Pooled, Tally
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


def describe_columns(
    dataset: Dataset,
    surprises: np.ndarray,
    drawn: Collection[str],
    clusters: Clusters | None,
    threads: Threads,
) -> list[Description]:
    """Describe every compared column from the rows at hand. Only those that are `drawn` get a histogram.

    `surprises` [column, family] says which aspects of each column the test found most changed.
    """
    (table, rows), aspects = dataset.rows_in_memory(), Marginals.aspects(surprises)
    dependence = Dependence(clusters, [clusters(s, rows[s]) for s in (0, 1)]) if clusters else None

    def describe(c: int, samples: Sequence[np.ndarray]) -> Description:
        column, values = table.columns[c], (samples[0], samples[1])
        if isinstance(column, ItemColumn):
            words, bars = item_summary(column, values, aspects[c])
            return Description(words, item_distance(column, values, dependence), bars)
        pooled = Pooled.of(*map(Tally.of, values))
        moved = distance(column, pooled, values, dependence)
        words = summary(column, pooled, aspects[c], moved.low if moved else 0.0, dataset.of_groups)
        return Description(words, moved, histogram(column, pooled) if column.name in drawn else None)

    return map_columns(describe, table, threads)
