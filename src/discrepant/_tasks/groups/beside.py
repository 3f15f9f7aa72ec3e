"""One group beside the ordinary ones, as two samples that the explanations of `compare` can take."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._engine.workers import Threads
from ..._explain.describe import Describer, Description
from ..._explain.effect import measure_effect
from ..._explain.results import Effect
from ..._inference.clusters import Clusters
from ..._inference.designs.base import Design
from ..._inference.units import Lookup
from ..._pipeline.contrast import Verdict
from ..._pipeline.judge import Tested
from ..._table.dataset import Dataset
from ..._table.table import Table

# An AUC costs much for each row, so all groups share this many rows a side, down to a floor.
_SCORED_ROWS, _FEWEST_SCORED = 4000, 150


class Beside(NamedTuple):
    """The other groups as x, and the group as y."""

    dataset: Dataset
    design: Design
    clusters: Clusters | None

    def describe(self, columns: list[int], verdict: Verdict, drawn: Collection[str]) -> list[Description]:
        rows = self.dataset.subsample
        table = Table(tuple(rows.columns[c] for c in columns), rows.values[:, columns], rows.sizes)
        dataset = replace(self.dataset, subsample=table)
        return Describer(dataset, verdict.columns.observed[columns], drawn, self.clusters).columns(Threads(1))

    def effect(self, verdict: Verdict, sharing: int, rng: np.random.Generator) -> Effect:
        """Measure the AUC, on this group's share of the rows that so many groups are `sharing`."""
        if self.dataset.weights:
            return Effect(None, None, None)
        most = max(_SCORED_ROWS // sharing, _FEWEST_SCORED)
        sides = self.dataset.subsample.split(np.arange(len(self.dataset.rows)))
        fewer = self.dataset.narrowed(np.concatenate([_at_most(rows, most, rng) for rows in sides]))
        return measure_effect(fewer, self.design, verdict.encoding, verdict.views, rng).effect


def _at_most(rows: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


class Ordinary:
    """The groups that do not stand `apart`, beside which any group can be set."""

    def __init__(self, tested: Tested, apart: np.ndarray) -> None:
        self.tested, self.apart = tested, apart
        self.table, rows = tested.dataset.rows_in_memory()
        self.sample, assign = self.table.sample, tested.design.clusters
        self.position = np.concatenate([tested.dataset.positions[g][some] for g, some in enumerate(rows)])
        self.cluster = np.zeros(len(self.sample), np.int64)
        if weights := tested.dataset.weights:
            self.weight = np.concatenate([weights[g][kept] for g, kept in enumerate(rows)])
        if assign:
            self.cluster = np.concatenate([assign(g, some) for g, some in enumerate(rows)])

    def others(self, group: int) -> np.ndarray:
        """Return whether each group is one that this group is set beside: all others, if none is ordinary."""
        others = np.arange(len(self.apart)) != group
        return others & ~self.apart if (others & ~self.apart).any() else others

    def beside(self, group: int, most: int, rng: np.random.Generator) -> Beside | None:
        """Take up to `most` rows a side. None if the covariates leave the group no rows to compare."""
        dataset, design, clusters, covariates, *_ = self.tested
        sides = self.others(group)[self.sample], self.sample == group
        if dataset.weights:  # A subsample could miss the rows that carry the weight.
            most = len(self.sample)
        rows = [_at_most(np.flatnonzero(side & (self.cluster >= 0)), most, rng) for side in sides]
        sizes, positions = (len(rows[0]), len(rows[1])), [self.position[side] for side in rows]
        table = replace(self.table, values=self.table.values[np.concatenate(rows)], sizes=sizes, fields=())
        pair = Dataset(
            dataset.roles, sizes, table, np.arange(sum(sizes)), dataset.pool, None, positions=positions
        )
        if dataset.weights:
            pair = replace(pair, weights=[self.weight[side] for side in rows])
        if clusters:
            assign = Lookup([self.cluster[side] for side in rows])
            design, clusters = replace(design, clusters=assign), replace(clusters, assign=assign)
        matched = covariates.matched(pair, rng) if covariates else pair
        return Beside(matched, design, clusters) if matched else None
