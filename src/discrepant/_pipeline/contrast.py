"""A contrast says which samples are set against which, and turns their sums into a verdict."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from .._engine.hardware import Hardware
from .._inference.designs.base import Design
from .._inference.pvalues import EVIDENCE_TOLERANCE, combine, log_mean_exp, rank_pvalue, surprise
from .._inference.statistic import FeatureMMD, labelling_of, resampled_mmd
from .._inference.units import Units
from .._table.dataset import Dataset
from .._views import Views
from .._views.base import View
from .._views.encoding import Encoding
from .._views.evidence import ByBlock, Evidence, Weighed, evidence, weighted_evidence
from .._views.neighbourhoods import Neighbourhoods, Scan
from .design import choose_design
from .given.covariates import Covariates
from .run import Run
from .sums import Sums

# Pooled rows above which all pairs of rows cost several times as much as everything else.
LINEAR_ABOVE = 30_000


@dataclass(frozen=True)
class Verdict:
    """The evidence of all views under each labelling. The observed labelling comes first."""

    encoding: Encoding
    views: Views
    columns: ByBlock
    scans: dict[Neighbourhoods, Scan]
    statistics: np.ndarray  # [1 + resample]
    pvalue: float


V = TypeVar("V", bound=Verdict)


class Contrast(ABC, Generic[V]):
    """`linear_above` is the number of pooled rows above which kernels are not summed over all pairs."""

    linear_above: float = 0
    stops_early = False  # whether `weigh` can do without the joint views, once the columns settle the test

    def design(self, dataset: Dataset, covariates: Covariates | None, run: Run) -> Design:
        """Return the units and their permutations, before the covariates confine them to strata."""
        return choose_design(dataset, run.resampling, run.permuting, covariates)

    def require_enough(self, design: Design, covariates: Covariates | None, run: Run) -> None:
        """Refuse a design under which the test could show nothing."""
        design.require_reach(run.resampling.alpha)

    @abstractmethod
    def weigh(self, sums: Sums, units: Units, run: Run) -> V:
        """Weigh the sums under every labelling of the units."""

    def checked(self, dataset: Dataset) -> Sequence[int]:
        """Return the samples to check for breaks, each against all the others."""
        return (1,)


@dataclass(frozen=True)
class TwoSamples(Contrast[Verdict]):
    """The second sample against the first."""

    linear_above: float = LINEAR_ABOVE
    stops_early = True

    def weigh(self, sums: Sums, units: Units, run: Run) -> Verdict:
        return weigh_two(sums, units, run.machine)


def weigh_two(sums: Sums, units: Units, machine: Hardware) -> Verdict:
    """Weigh the units labelled 1 against those labelled 0. The same sums serve any such labels."""
    if units.flips:
        return conclude(sums, weighted_evidence(sums.features, units, machine.threads), [], {})
    kernels = []
    if sums.rows is not None:  # These come first, since their long calls leave the GIL to any other thread.
        for ladder in sums.views.ladders:
            tiles = machine.place(ladder.tiles(sums.rows))
            surprises = surprise(*resampled_mmd(tiles, units, machine.workers, ladder.error))
            kernels.append(Evidence(ladder.weight, log_mean_exp(surprises)))
    labelling = labelling_of(units)
    weighed = evidence(sums.features, units, FeatureMMD(labelling), machine.threads)
    scans = {view: view.scan(counts, labelling, machine.threads) for view, counts in sums.neighbours.items()}
    scanned = [Evidence(view.weight, scan.pooled) for view, scan in scans.items()]
    return conclude(sums, weighed, [*scanned, *kernels], scans)


def conclude(
    sums: Sums, weighed: Mapping[View, Weighed], others: list[Evidence], scans: dict[Neighbourhoods, Scan]
) -> Verdict:
    """Combine every family of statistics into one p-value, and gather the evidence for each column."""
    families = [*(family for view in weighed.values() for family in view.families), *others]
    weights = np.array([family.weight for family in families])
    statistics = combine(np.array([family.values for family in families]), weights=weights)[0]
    if sums.decisive is not None:
        statistics[sums.decisive] = statistics.max()
    columns = weighed[sums.views.columns].blocks
    # A column of many categories, or of items, has views of its own besides.
    for view in sums.views.levels:
        parts = [columns.evidence[view.column], weighed[view].blocks.evidence[0]]
        parts += [surprise(scan.pooled) for scanned, scan in scans.items() if scanned.column == view.column]
        columns.evidence[view.column] = log_mean_exp(np.stack(parts))
    return Verdict(
        sums.encoding, sums.views, columns, scans, statistics, rank_pvalue(statistics, EVIDENCE_TOLERANCE)
    )
