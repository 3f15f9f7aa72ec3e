"""When the effect on a model should stop a pipeline."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

from ..._errors import InputError
from ..._report.text import count, listed, number, quoted
from ..gates import Ruling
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

    def judge(self, result: ImpactResult) -> Ruling:
        """What could not be estimated, or is broken or in doubt, never passes."""
        ruling = self.judge_metric(result.metric, result.metrics[result.metric], result.doubts)
        if broken := list(dict.fromkeys(found.column for found in result.breaks)):
            ruling.failures.insert(
                0, f"{count(len(broken), 'column is', 'columns are')} broken: {listed(broken)}."
            )
        return ruling

    def require_reachable(self, metric: str) -> None:
        kind = METRICS[metric]
        if not (kind.is_loss or self.relative or self.limit < 1):
            raise InputError(
                f"The {kind.label} lies between 0 and 1, so --max-drop {self.limit:g} could never fail. "
                "Give a drop such as 0.02, or 2%."
            )

    def judge_metric(self, metric: str, main: MetricResult, doubts: Sequence[str]) -> Ruling:
        self.require_reachable(metric)
        kind, ruling = METRICS[metric], Ruling([*doubts], [])
        if (
            main.reference is None
            or main.change is None
            or main.change_low is None
            or main.change_high is None
        ):
            ruling.failures.append(f"The change in the {kind.label} could not be estimated.")
            return ruling
        limit, drop = self.limit * (main.reference if self.relative else 1), kind.drop(main.change)
        allowed = f"the {number(limit)} that --max-drop allows"
        if drop > limit:
            ruling.failures.append(f"The {kind.label} is worse by {number(drop, 2)}, more than {allowed}.")
        elif drop + main._allowance > limit:
            ruling.failures.append(
                f"Rows unlike any in the reference could make the {kind.label} worse by more than {allowed}."
            )
        elif max(kind.drop(main.change_low), kind.drop(main.change_high)) > limit:
            ruling.excuses.append(
                f"This run passes, but its rows are too few to rule out more than {allowed}."
            )
        return ruling
