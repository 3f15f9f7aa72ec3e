"""The breaks between a monitor's reference and some new rows, by the checks that every task uses."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._checks.find import Breaks, Inspection, find_breaks
from ..._checks.mix import Mix
from ..._checks.tallies import Tallies
from ..._engine.hardware import Hardware
from ..._engine.jit import declare_size, new_job
from ..._engine.workers import Threads
from ..._inference.clusters import Clusters
from ..._pipeline.given.covariates import Covariates
from ..._table.dataset import Dataset
from ..._table.roles import Roles
from ..._table.round_off import RoundOff
from ..._table.stream import HeldSample, Partition, spaced_rows
from ..._table.table import Table
from .batches import Feed
from .stacking import side_by_side

_POOL_ROWS = 2**15


def count_reference(feed: Feed) -> Tallies:
    """Count all the rows of a reference that is too large to keep, so that a few broken rows can show."""
    source, table = feed.source, feed.table
    pieces = feed.pieces(0, RoundOff()) if source.streamed else [HeldSample(table, 0)]
    return Tallies.planned(table, source.n_rows).count(pieces, source.workers).coarse(table.fields)


def breaks_since(
    reference: Sequence[Table],
    new: Feed | Table,
    given: Sequence[str],
    alpha: float,
    whole: Tallies | None = None,
) -> Breaks:
    """Check new rows against the kept rows of the reference, and against the tallies of its `whole`."""
    table, round_off = side_by_side([reference, [new.table if isinstance(new, Feed) else new]])
    rows, machine = np.arange(len(table.values)), Hardware(Threads(1), Threads(1))
    dataset = Dataset(Roles(given=tuple(given)), table.sizes, table, rows, table.values[:0], table)
    if isinstance(new, Feed) and new.source.streamed:
        n_kept = table.sizes[0]
        pieces: list[Partition | HeldSample] = [HeldSample(table, 0), *new.pieces(1, round_off)]
        rows, sizes = np.r_[:n_kept, n_kept + spaced_rows(new.source)], (n_kept, new.source.n_rows)
        dataset = replace(dataset, sizes=sizes, rows=rows, whole=None, partitions=pieces)
        machine = replace(machine, workers=new.source.workers)
    if whole:
        # The tallies were taken before this round-off was known.
        merged = {table.columns[c].name for c in round_off.variants}
        whole = replace(whole, profiles={key: p for key, p in whole.profiles.items() if key[1] not in merged})

    def strata() -> Clusters:
        rng = np.random.default_rng(0)  # Any draw of the pooled rows serves.
        pool = table.values[rng.permutation(len(table.values))[:_POOL_ROWS]]
        return Covariates(replace(dataset, pool=pool), machine, rng).row_strata()

    mix = Mix(given, strata) if 0 < len(given) < len(table.columns) else None
    with new_job():
        declare_size(sum(dataset.sizes), len(table.types))
        return find_breaks(dataset, Inspection(mix=mix, reference=whole), alpha, machine)
