"""The baseline of rows, given some columns: the rows that have a counterpart, and the breaks among them."""

from collections.abc import Sequence

import numpy as np

from ..._engine.workers import Threads
from ..._io.table import Table
from ..breaks.decide import Breaks, find_breaks
from ..given.covariates import Covariates
from ..samples import from_table
from .batches import take

# The values of a given column may change as they like, but it must still be there.
_OF_THE_MIX = "category", "stuck", "range"


def unmatched_rows(covariates: Covariates) -> int:
    """How many rows of the last sample lie in strata that the first, the reference, lacks."""
    strata = covariates.table.split(covariates.strata.codes)
    return int(np.count_nonzero(~np.isin(strata[-1], strata[0])))


def matched(table: Table, given: Sequence[str], rng: np.random.Generator) -> list[np.ndarray]:
    """The rows of each of two samples that have the same mix of the given columns. All, if too few do."""
    samples = from_table(table, rng)
    alike = Covariates(samples, list(given), rng).matched(samples, rng)
    return [np.arange(size) if alike is None else alike.part(s).rows for s, size in enumerate(table.sizes)]


def breaks_given(table: Table, given: Sequence[str], level: float, rng: np.random.Generator) -> Breaks:
    """The breaks between two samples that their mix of the given columns does not account for."""
    whole = find_breaks(table, level, Threads(1))
    if not given or not whole.found:
        return whole
    rows = matched(table, given, rng)
    alike = find_breaks(take(table, *rows), level, Threads(1))
    remain = {(found.kind, found.column, found.sample) for found in alike.found}

    def counts(kind: str, column: str, sample: str) -> bool:
        return kind not in _OF_THE_MIX if column in given else (kind, column, sample) in remain

    found = tuple(each for each in whole.found if counts(each.kind, each.column, each.sample))
    return whole._replace(found=found, tested=whole.tested & {each.column for each in found})
