"""Whether the holdout is what the test of the split assumes: drawn like the training rows, and apart."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._arguments import Resampling
from ..._engine.hardware import Hardware
from ..._notes import Note
from ..._pipeline.contrast import TwoSamples
from ..._pipeline.dependence import infer_dependence
from ..._pipeline.judge import judge
from ..._pipeline.run import Run
from ..._report.text import listed
from ..._table.copies import Copies
from ..._table.dataset import Dataset
from ..._table.subjects import subject_codes
from ..compare.compare import compare_dataset
from ..compare.report import auc_text
from ..compare.results import CompareResult
from .inputs import RealRows

# The holdout is doubted at this share of alpha, since a sound split should seldom be.
_SHARE_OF_ALPHA = 0.2


class Split(NamedTuple):
    """What the tests of copying may assume of the real rows.

    Attributes:
        alike: Whether the two sides are as alike as a random split of single rows would leave them.
        units: Each real row's subject or block, if the rows themselves show that they are dependent.
    """

    alike: bool = True
    units: np.ndarray | None = None


class HoldoutCheck(NamedTuple):
    pvalue: float
    split: Split
    dependence: str | None  # what the real rows show of it, in words
    doubts: list[Note]


def check_holdout(reference: RealRows, resampling: Resampling, machine: Hardware) -> HoldoutCheck:
    """Run the test of `compare`, and work out its explanations only if it finds a difference."""
    table = reference.table
    roles, linear = replace(reference.roles, given=()), TwoSamples(linear_above=0)
    dataset = Dataset.of(table, roles, Run.of(resampling, machine).choosing)
    judgement = judge(dataset, linear, Run.of(resampling, machine))
    level = max(_SHARE_OF_ALPHA * resampling.alpha, 1 / (1 + resampling.n_resamples))
    pvalue, if_independent = judgement.pvalue, judgement.pvalue_if_independent
    units, dependence, doubts = None, None, []
    if if_independent is not None and (inferred := infer_dependence(dataset, np.empty(0, int))):
        design = judgement.tested.design
        units = np.concatenate(dataset.subjects or _blocks(table.sizes, design.size or 1))
        dependence = (
            f"{inferred.reason}, so {design.unit}s of real rows were permuted, to check the holdout and to "
            f"test for copies. For independent rows the holdout's p-value would be {if_independent:.3g}."
        )
    if pvalue <= level:
        doubts.append(_differs(compare_dataset(dataset, linear, Run.of(resampling, machine))))
    shared = Copies.of(table.values, table.sample).shared_beyond_chance()
    if shared:
        text = (
            f"{shared:,} of the holdout's {table.sizes[1]:,} rows are training rows too. Copies of those "
            "cannot be seen, and they flatter a copier's AUC. Remove them from the holdout."
        )
        doubts.append(Note(text, "doubt"))
    # A generator follows its training rows, even if dependence explains why the holdout is unlike them.
    alike = min(pvalue, if_independent or 1.0) > level
    return HoldoutCheck(pvalue, Split(alike, units), dependence, doubts)


def _blocks(sizes: Sequence[int], length: int) -> list[np.ndarray]:
    """Number the blocks of each sample, which have at least `length` rows where it has so many."""
    return subject_codes([np.arange(size) * max(size // length, 1) // size for size in sizes])


def _differs(comparison: CompareResult) -> Note:
    auc, low, high = comparison.effect.auc, comparison.effect.low, comparison.effect.high
    size = "" if auc is None or low is None or high is None else f", with AUC {auc_text(auc, low, high)}"
    moved = [column.name for column in comparison.columns if column.reject]
    where = f", in {listed(moved, 3)}" if moved else ""
    text = (
        f"The holdout differs from the training rows{size}{where}. A faithful generator will differ from "
        "it too. Split the real rows at random or, if subjects were held out, give groups= (--groups)."
    )
    return Note(text, "doubt")
