"""The baseline of rows, given some columns: the rows that have a counterpart, and the breaks among them."""

from collections.abc import Collection, Sequence

import numpy as np

from ..._checks.decide import Breaks, find_breaks
from ..._engine.workers import Threads
from ..._explain.mix import beyond_the_mix
from ..._pipeline.given.covariates import Covariates
from ..._table.dataset import from_table
from ..._table.table import Table


def unmatched_rows(covariates: Covariates) -> int:
    """How many rows of the last sample lie in strata that the first, the reference, lacks."""
    strata = covariates.table.split(covariates.strata.codes)
    return int(np.count_nonzero(~np.isin(strata[-1], strata[0])))


def matched(table: Table, given: Sequence[str], rng: np.random.Generator) -> list[np.ndarray]:
    """The rows of each of two samples that have the same mix of the given columns. All, if too few do."""
    samples = from_table(table, rng)
    alike = Covariates(samples, list(given), rng).matched(samples, rng)
    return [np.arange(size) if alike is None else alike.part(s).rows for s, size in enumerate(table.sizes)]


def breaks_given(
    table: Table, given: Sequence[str], changed: Collection[str], level: float, rng: np.random.Generator
) -> Breaks:
    """The breaks between two samples that their mix of the given columns does not account for."""
    breaks = find_breaks(table, level, Threads(1))
    if not 0 < len(given) < len(table.columns) or not breaks.found:
        return breaks
    samples = from_table(table, rng)
    covariates = Covariates(samples, list(given), rng)
    alike = covariates.matched(samples, rng)
    return breaks if alike is None else beyond_the_mix(breaks, changed, covariates, alike, level, Threads(1))
