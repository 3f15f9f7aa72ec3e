"""One group beside the ordinary ones, as two samples that the explanations of `compare` can take."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._engine.workers import Threads
from ..._explain.distance import Dependence
from ..._explain.effect import measure_effect
from ..._explain.results import Effect
from ..._explain.survey import Description, Questions, survey
from ..._inference.clusters import Clusters
from ..._inference.designs.base import Design
from ..._inference.units import Lookup
from ..._pipeline.given.covariates import Covariates
from ..._pipeline.verdict import Verdict
from ..._table.dataset import Dataset
from ..._table.table import Table
from ..._views.columns import Marginals

# Rows a side for the figures. An AUC costs much more a row, so all groups share its rows, down to a floor.
_DESCRIBED_ROWS = 4000
_SCORED_ROWS, _FEWEST_SCORED = 4000, 150


class Contrast(NamedTuple):
    """The other groups as x, and the group as y."""

    samples: Dataset
    design: Design

    def describe(self, columns: list[int], verdict: Verdict, drawn: frozenset[str]) -> list[Description]:
        whole = self.samples.subsample
        table = Table(tuple(whole.columns[c] for c in columns), whole.values[:, columns], whole.sizes)
        aspects = Marginals.aspects(verdict.columns.observed[columns])
        dependence = None
        if self.design.clusters:
            own = [self.design.clusters(s, self.samples.part(s).rows) for s in (0, 1)]
            count = max(int(codes.max()) for codes in own) + 1
            dependence = Dependence(Clusters(self.design.clusters, count, paired=False), own)
        return survey(Questions(table, aspects, drawn, dependence, check=False), Threads(1)).descriptions

    def effect(self, verdict: Verdict, sharing: int, rng: np.random.Generator) -> Effect:
        most = max(_SCORED_ROWS // sharing, _FEWEST_SCORED)
        rows = self.samples.subsample.split(np.arange(len(self.samples.rows)))
        fewer = self.samples.narrowed(np.concatenate([_some(own, most, rng) for own in rows]))
        return measure_effect(fewer, self.design, verdict, rng, Threads(1)).effect


def _some(rows: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


class Contrasts:
    """Compares each group with those that do not stand `apart`, or with all others if there are none."""

    def __init__(
        self, samples: Dataset, design: Design, covariates: Covariates | None, apart: np.ndarray
    ) -> None:
        assert samples.whole is not None
        self.samples, self.table, self.design = samples, samples.whole, design
        self.covariates, self.apart, self.sample = covariates, apart, samples.whole.sample
        self.cluster = np.zeros(len(self.sample), np.int64)
        if design.clusters:
            by_sample = [design.clusters(s, np.arange(size)) for s, size in enumerate(samples.sizes)]
            self.cluster = np.concatenate(by_sample)

    def of(self, group: int, rng: np.random.Generator) -> Contrast | None:
        """None if the covariates leave the group no rows to be compared with."""
        others = np.arange(len(self.apart)) != group
        if (others & ~self.apart).any():
            others &= ~self.apart
        sides = others[self.sample], self.sample == group
        rows = [_some(np.flatnonzero(side & (self.cluster >= 0)), _DESCRIBED_ROWS, rng) for side in sides]
        sizes = len(rows[0]), len(rows[1])
        table = replace(self.table, values=self.table.values[np.concatenate(rows)], sizes=sizes, fields=())
        pair = replace(self.samples, sizes=sizes, subsample=table, rows=np.arange(sum(sizes)), whole=None)
        design = self.design
        if design.clusters:
            design = replace(design, clusters=Lookup([self.cluster[own] for own in rows]))
        matched = self.covariates.matched(pair, rng) if self.covariates else pair
        return Contrast(matched, design) if matched else None
