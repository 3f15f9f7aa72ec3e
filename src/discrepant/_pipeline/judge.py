"""The one way from a dataset to a verdict, which every task takes."""

from typing import Generic, NamedTuple

import numpy as np

from .._checks.column import Onlooker
from .._checks.find import Breaks, Inspection, find_breaks
from .._checks.level import pvalue_with_breaks
from .._errors import InputError
from .._inference.clusters import Clusters
from .._inference.designs.base import Design
from .._notes import Note, design_note, refused_design_note
from .._table.dataset import Dataset
from .._views.evidence import require_room
from . import cautions
from .contrast import Contrast, V
from .dependence import infer_dependence
from .design import choose_weighted
from .given.covariates import Covariates
from .run import Run
from .sums import Sums, take_sums


class Plan(NamedTuple):
    """The units of a test and their permutations, before the covariates confine them to strata."""

    dataset: Dataset
    design: Design
    clusters: Clusters | None
    covariates: Covariates | None
    linear: bool


class Summed(NamedTuple):
    """The permutations, and the sums that they will weigh."""

    dataset: Dataset
    design: Design
    clusters: Clusters | None
    covariates: Covariates | None
    sums: Sums


class Tested(NamedTuple, Generic[V]):
    """The permutation test, before any break is counted."""

    dataset: Dataset
    design: Design
    clusters: Clusters | None
    covariates: Covariates | None
    sums: Sums
    verdict: V


class Judgement(NamedTuple, Generic[V]):
    """The test and the breaks, with the one p-value that speaks for both.

    Attributes:
        tested: The test behind the p-values, under the design that the user or else the rows chose.
        as_named: The test under the user's design, by which sizes are measured. It is `tested` unless the
            rows chose another, and then `pvalue_if_independent` is its p-value.
    """

    tested: Tested[V]
    as_named: Tested[V]
    breaks: Breaks
    pvalue: float
    pvalue_if_independent: float | None
    notes: list[Note]


def plan_test(dataset: Dataset, contrast: Contrast[V], run: Run) -> Plan:
    """Choose the units. Distances and breaks need no more of a test than this."""
    require_room(len(dataset.columns), run.resampling.n_resamples)
    # Only feature maps can be weighted, or adjusted for covariates.
    linear = bool(dataset.roles.given or dataset.weights) or sum(dataset.sizes) > contrast.linear_above
    if not linear:
        dataset = dataset.held()
    covariates = Covariates(dataset, run.machine, run.adjusting) if dataset.roles.given else None
    if dataset.weights:
        design = choose_weighted(dataset, run.resampling, run.permuting)
    else:
        design = contrast.design(dataset, covariates, run)
    return Plan(dataset, design, Clusters.of(design, dataset.sizes, dataset.groups), covariates, linear)


def sum_rows(dataset: Dataset, contrast: Contrast[V], run: Run, tallied: bool = True) -> Summed:
    """Choose the units, and sum the rows' features by unit.

    If `tallied`, streamed files are counted for the checks in the same pass.
    """
    dataset, design, clusters, covariates, linear = plan_test(dataset, contrast, run)
    if covariates:
        design = covariates.design(design, run.resampling.n_resamples, run.permuting)
    contrast.require_enough(design, covariates, run)
    sums = take_sums(dataset, design, covariates, linear, run, tallied, contrast.stops_early)
    return Summed(dataset, design, clusters, covariates, sums)


def weigh_sums(summed: Summed, contrast: Contrast[V], run: Run) -> Tested[V]:
    """Weigh the sums under every permutation."""
    return Tested(*summed, contrast.weigh(summed.sums, summed.design.units, run))


def run_test(dataset: Dataset, contrast: Contrast[V], run: Run, tallied: bool = True) -> Tested[V]:
    return weigh_sums(sum_rows(dataset, contrast, run, tallied), contrast, run)


def judge(dataset: Dataset, contrast: Contrast[V], run: Run) -> Judgement[V]:
    """Test the samples and check them for breaks. A break counts as more extreme than any statistic."""
    return conclude(run_test(dataset, contrast, run), contrast, run)


def conclude(
    as_named: Tested[V], contrast: Contrast[V], run: Run, onlooker: Onlooker | None = None
) -> Judgement[V]:
    """Take the steps of `judge` after the first test: the breaks, and the design that the rows choose."""
    tested = as_named
    dataset, _, clusters, covariates, sums, _ = as_named
    mix = covariates.mix() if covariates else None
    inspection = Inspection(contrast.checked(dataset), clusters, mix, sums.tallies, onlooker=onlooker)
    breaks = find_breaks(dataset, inspection, run.resampling.alpha, run.machine)

    def with_breaks(test: Tested[V]) -> float:
        return pvalue_with_breaks(
            test.verdict.pvalue, breaks.chance, bool(breaks.tested), run.resampling, run.rounding
        )

    pvalue, if_independent, notes = with_breaks(as_named), None, list(dataset.subsample.notes)
    if inferred := infer_dependence(dataset, covariates.columns if covariates else np.empty(0, int)):
        try:
            tested = run_test(inferred.dataset, contrast, run, tallied=False)
        except InputError as error:
            notes.append(refused_design_note(inferred.reason, error))
        else:
            # Gaps between blocks can fall on one phase of a cycle, so all rows must show the difference.
            pvalue, if_independent = max(with_breaks(tested), pvalue), pvalue
            notes.append(design_note(inferred.reason, pvalue, if_independent, run.resampling.alpha))
    notes += [*tested.design.notes, *(tested.covariates.notes(tested.design) if tested.covariates else ())]
    notes += [*cautions.wild_vectors(dataset), *breaks.notes]
    if dataset.whole is None and dataset.is_subsampled:
        which = "Some figures" if dataset.counted else "The figures that describe columns"
        figures = f"{which} come from {len(dataset.rows):,}."
        notes.append(Note(f"The test used every row, as did the search for breaks. {figures}"))
    return Judgement(tested, as_named, breaks, pvalue, if_independent, notes)
