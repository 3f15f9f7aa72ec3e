"""When the effect on a model should stop a pipeline."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

from ..._errors import InputError
from ..._report.gates import GateResult, Status
from ..._report.text import number, quoted
from ..gates.columns import break_gates
from ..gates.evidence import GROSS, LARGEST_ERROR, given_evidence, share_error
from ..gates.rules import Rules
from .metrics import METRICS
from .results import ImpactResult, MetricResult


class MaxDrop(NamedTuple):
    """How much worse the main metric may be: in its units, or if `relative` as a share of its old value."""

    limit: float
    relative: bool = False

    @classmethod
    def parsed(cls, text: str) -> Self:
        try:
            limit = float(text.removesuffix("%"))
        except ValueError:
            limit = math.nan
        if not 0 <= limit < math.inf:
            raise InputError(f"--max-drop takes a number from 0 up, such as 0.02 or 5%, not {quoted(text)}.")
        return cls(limit / 100, True) if text.endswith("%") else cls(limit)

    def judge(self, result: ImpactResult) -> list[GateResult]:
        """What could not be estimated, or is broken or in doubt, never passes."""
        main, sizes = result.metrics[result.metric], (result.n_reference, result.n_current)
        broken = break_gates(Rules(), (), [(None, found) for found in result.breaks], True)
        return [*broken, self.judge_metric(result.metric, main, result.doubts, *sizes)]

    def require_reachable(self, metric: str) -> None:
        kind = METRICS[metric]
        if not (kind.is_loss or self.relative or self.limit < 1):
            raise InputError(
                f"The {kind.label} lies between 0 and 1, so --max-drop {self.limit:g} could never fail. "
                "Give a drop such as 0.02, or 2%."
            )

    def judge_metric(self, metric: str, main: MetricResult, doubts: Sequence[str], *sizes: int) -> GateResult:
        """Judge the change in one metric, which was measured on samples of these sizes."""
        self.require_reachable(metric)
        kind = METRICS[metric]
        if (
            main.reference is None
            or main.change is None
            or main.change_low is None
            or main.change_high is None
        ):
            unknown = f"The change in the {kind.label} could not be estimated."
            return GateResult("drop", "unknown", " ".join([*doubts, unknown]))
        limit, drop = self.limit * (main.reference if self.relative else 1), kind.drop(main.change)
        allowed = f"the {number(limit)} that --max-drop allows"

        def outcome(status: Status, *words: str, excuse: str = "") -> GateResult:
            return GateResult(
                "drop", status, " ".join([*doubts, *words]), value=drop, limit=limit, _shared=excuse
            )

        if drop > limit:
            return outcome("failed", f"The {kind.label} is worse by {number(drop, 2)}, more than {allowed}.")
        if drop + main._allowance > limit:
            unlike = (
                f"Rows unlike any in the reference could make the {kind.label} worse by more than {allowed}."
            )
            return outcome("unknown", unlike)
        if doubts:
            return outcome("unknown")
        worst = max(kind.drop(main.change_low), kind.drop(main.change_high))
        excuse = f"The rows are too few to rule out more than {allowed}." if worst > limit else ""
        within = outcome("passed", excuse or f"The {kind.label} is no worse than {allowed}.", excuse=excuse)
        # The interval allows for groups and weights, which the number of rows does not.
        is_ruled_out = worst <= max(limit, GROSS * main.reference)
        return given_evidence(within, is_ruled_out and share_error(*sizes) <= LARGEST_ERROR)
