"""Whether the holdout is what the test of the split assumes: drawn like the training rows, and apart."""

from dataclasses import replace
from typing import NamedTuple

from ..._arguments import Resampling
from ..._engine.hardware import Hardware
from ..._notes import Note
from ..._pipeline.contrast import TwoSamples
from ..._pipeline.judge import judge
from ..._pipeline.run import Run
from ..._report.text import listed
from ..._table.copies import Copies
from ..._table.dataset import Dataset
from ..compare.compare import compare_dataset
from ..compare.report import auc_text
from ..compare.results import CompareResult
from .inputs import RealRows

# The holdout is doubted at this share of alpha, since a sound split should seldom be.
_SHARE_OF_ALPHA = 0.2


class HoldoutCheck(NamedTuple):
    pvalue: float
    comparable: bool
    doubts: list[Note]


def check_holdout(reference: RealRows, resampling: Resampling, machine: Hardware) -> HoldoutCheck:
    """Run the test of `compare`, and work out its explanations only if it finds a difference."""
    table = reference.table
    roles, linear = replace(reference.roles, given=()), TwoSamples(linear_above=0)
    dataset = Dataset.of(table, roles, Run.of(resampling, machine).choosing)
    pvalue = judge(dataset, linear, Run.of(resampling, machine)).pvalue
    comparable = pvalue > max(_SHARE_OF_ALPHA * resampling.alpha, 1 / (1 + resampling.n_resamples))
    doubts = []
    if not comparable:
        doubts.append(_differs(compare_dataset(dataset, linear, Run.of(resampling, machine))))
    shared = Copies.of(table.values, table.sample).shared_beyond_chance()
    if shared:
        text = (
            f"{shared:,} of the holdout's {table.sizes[1]:,} rows are training rows too. Copies of those "
            "cannot be seen, and they flatter a copier's AUC. Remove them from the holdout."
        )
        doubts.append(Note(text, "doubt"))
    return HoldoutCheck(pvalue, comparable, doubts)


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
