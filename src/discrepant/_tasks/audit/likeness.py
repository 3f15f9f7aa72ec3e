"""The comparison of one generator with the holdout, under the design that the real rows call for."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..._inference.designs.base import Design
from ..._inference.designs.independent import independent
from ..._inference.units import Locator, Lookup
from ..._notes import Note
from ..._pipeline.contrast import TwoSamples
from ..._pipeline.given.covariates import Covariates
from ..._pipeline.run import Run
from ..._table.dataset import Dataset
from ..compare.compare import compare_dataset
from ..compare.results import CompareResult
from .inputs import Candidate

# An audit makes several comparisons, so it changes to linear time at fewer pooled rows than `compare`.
_LINEAR_ABOVE = 4000


@dataclass(frozen=True)
class _AgainstHoldout(TwoSamples):
    """Whole subjects would always differ from a generator's single rows, so they are thinned to rows too."""

    def design(self, dataset: Dataset, covariates: Covariates | None, run: Run) -> Design:
        plain = super().design(dataset, covariates, run)
        if not dataset.groups or dataset.roles.given:
            return plain
        subjects, generated = dataset.groups
        if len(np.unique(generated)) < len(generated) or len(np.unique(subjects)) == len(subjects):
            return plain
        kept = _one_row_each(subjects, run.permuting)
        if len(kept) < 2:
            return plain
        units = independent((len(kept), len(generated)), run.resampling.n_resamples, run.permuting).units
        of_holdout = np.full(len(subjects), -1)
        of_holdout[kept] = units.locate(0, np.arange(len(kept)))
        assign = Lookup([of_holdout, units.locate(1, np.arange(len(generated)))])
        units = replace(units, locate=Locator(assign, np.r_[: len(units.sizes), -1]))
        note = f"The generator has no subjects, so it was tested against {len(kept):,} of the holdout's rows."
        return replace(plain, units=units, exact=False, notes=(Note(note),))


def _one_row_each(subjects: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw at most one row of each subject. Small subjects are often skipped, as they weigh less in a fit."""
    sizes = np.bincount(subjects)
    step = math.ceil(sizes @ sizes / len(subjects))
    drawn = np.lexsort((rng.random(len(subjects)), subjects))[rng.integers(step) :: step]
    return drawn[np.unique(subjects[drawn], return_index=True)[1]]


def compare_with_holdout(dataset: Dataset, candidate: Candidate, key: str | None, run: Run) -> CompareResult:
    """`key` names the real rows' subjects. A generator may lack it, or use numbers that the holdout has."""
    if candidate.subjects:
        subsample, whole = replace(dataset.subsample, subject=key), dataset.whole
        whole = whole and replace(whole, subject=key)
        dataset = replace(dataset, subsample=subsample, whole=whole, subjects=candidate.subjects)
    return compare_dataset(dataset, _AgainstHoldout(_LINEAR_ABOVE), run)
