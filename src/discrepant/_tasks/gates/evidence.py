"""A gate needs evidence to pass: rows enough that a gross fault, one in half of them, would have shown."""

import math
from dataclasses import replace

from ..._checks.exact import LARGEST_PVALUE, upper_tail
from ..._report.gates import GateResult
from ..._results import Result

GROSS = 0.5  # as a distance, or as a share of the rows
# A test at 5% finds a difference of 3.24 standard errors nine times in ten.
LARGEST_ERROR = 0.15
TOO_FEW = "There are too few independent rows to show even a gross change"


def share_error(*sizes: float) -> float:
    """Return the largest standard error of a share of independent rows, or of a difference of such shares."""
    return math.sqrt(sum(1 / size for size in sizes)) / 2 if min(sizes) > 0 else math.inf


def could_show_break(n_rows: int, units: tuple[int, int], paired: bool = False) -> bool:
    """Say whether blanks in half of a batch's rows would be a break, among so many units of x and y."""
    marked = min(n_rows // 2, units[1])
    # The tail has one term, which is not worth loading compiled code for.
    return (0.5**marked if paired else upper_tail.function(marked, marked, *units[::-1])) <= LARGEST_PVALUE


def given_evidence(outcome: GateResult, is_enough: bool) -> GateResult:
    """Return the outcome as it is, unless it is a pass that rests on too few rows."""
    if is_enough or outcome.status != "passed":
        return outcome
    where = "" if outcome.part is None or outcome.column is not None else " in {names}"
    summary, shared = f"{TOO_FEW}.", f"{TOO_FEW}{where}."
    return replace(outcome, status="unknown", summary=summary, value=None, _shared=shared)


def verdict_gate(gate: str, result: Result, failure: str, *sizes: float) -> GateResult:
    """Judge a test by its verdict alone. `sizes` are the independent rows in each sample that it compared."""
    if result.reject:
        return GateResult(gate, "failed", failure)
    outcome = GateResult(gate, "passed", f"The test found nothing: p = {result.pvalue:.3g}.")
    return given_evidence(outcome, share_error(*sizes) <= LARGEST_ERROR)
