"""A batch's metrics from all that is known of it: the forecast, and any outcomes that have come."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._notes import Note
from ..._pipeline.run import Run
from ..._report.text import quoted
from ..._table.show import percent
from .estimator import FEWEST_ROWS, Estimator, Forecast, Observed
from .metrics import METRICS, UndefinedError
from .relation import Arrivals
from .results import MetricResult, Relation
from .rows import Rows
from .variance import Variance

NEARLY_ALL = 0.98  # With this share of the outcomes, the rest can hardly move a metric.


@contextmanager
def _noting(reasons: list[str], lead: str) -> Iterator[None]:
    """Stop a block at a figure that cannot be given, and keep the reason."""
    try:
        yield
    except UndefinedError as error:
        reasons.append(f"{lead}: {error}.")


@dataclass(frozen=True)
class Assessment:
    """`forecast` is None if the batch has too few rows, and `arrivals` if the relation cannot be tested."""

    estimator: Estimator
    main: str
    known: Rows  # those that have outcomes
    forecast: Forecast | None
    arrivals: Arrivals | None
    relation: Relation
    basis: str

    @classmethod
    def of(cls, estimator: Estimator, batch: Rows, main: str, run: Run) -> Self:
        """The relation is tested by the `main` metric above all."""
        threads, known = run.machine.threads, batch.take(batch.has_outcome)
        complete = bool(batch.shares @ batch.has_outcome >= NEARLY_ALL)
        forecast = estimator.forecast(batch, run.adjusting, threads) if len(batch) >= FEWEST_ROWS else None
        arrivals = None
        try:
            if not len(known):
                raise UndefinedError("no outcomes have come")
            if len(known) < FEWEST_ROWS or forecast is None:
                raise UndefinedError(f"fewer than {FEWEST_ROWS} outcomes have come")
            of_known = (
                forecast if len(known) == len(batch) else estimator.forecast(known, run.adjusting, threads)
            )
            arrivals = Arrivals.of(of_known, complete)
            pvalue = arrivals.pvalue(main)
            relation = Relation(pvalue, pvalue <= run.resampling.alpha)
        except UndefinedError as error:
            relation = Relation(None, None, str(error))
        basis = "observed" if complete else "corrected" if relation.reject else "estimate"
        return cls(estimator, main, known, forecast, arrivals, relation, basis)

    def metric(self, name: str) -> MetricResult:
        problem, reference, kind = self.estimator.problem, self.estimator.reference, METRICS[name]
        figures: dict[str, Any] = {}
        reasons: list[str] = []
        before = estimate = observed = gap = None
        with _noting(reasons, "No value on the reference"):
            before = Observed.of(problem, name, reference)
            figures["reference"] = before.value
        with _noting(reasons, "No estimate"):
            if self.forecast is None:
                raise UndefinedError(f"it takes at least {FEWEST_ROWS} current rows")
            if before:
                estimate = self.forecast.estimate(name)
                figures |= {"estimate": estimate.value, "low": estimate.low, "high": estimate.high}
        with _noting(reasons, "No observed value"):
            if len(self.known):
                observed = Observed.of(problem, name, self.known)
                figures["observed"] = observed.value
            if self.arrivals:
                gap = self.arrivals.gap(name)
                figures["expected"] = gap.expected

        now = None
        if before and observed and self.basis == "observed":
            now, variance = observed.value, Variance.of(observed.influence, self.known.cluster)
            variance += Variance.of(before.influence, reference.cluster)
        elif estimate and self.basis == "estimate":
            now, variance = estimate.value, estimate.change_variance
        elif estimate and gap and self.basis == "corrected":
            now, variance = kind.clipped(estimate.value + gap.size), estimate.change_variance + gap.variance
        if before and now is not None:
            allowance = estimate.allowance if estimate and self.basis != "observed" else 0.0
            change, worst = now - before.value, kind.drop(allowance)
            figures |= {
                "change": change,
                "change_low": change - variance.margin + min(worst, 0),
                "change_high": change + variance.margin + max(worst, 0),
                "_allowance": allowance,
            }
        return MetricResult(**figures, reason=" ".join(reasons) or None)

    def notes(self, alpha: float) -> list[Note]:
        """Say so if the outcomes hold other shares of the classes than their rows' inputs foretold."""
        arrivals = self.arrivals
        if arrivals is None or arrivals.rates_pvalue > alpha / 5:
            return []
        k = int(np.argmax(np.abs(arrivals.rates - arrivals.expected_rates))) if len(arrivals.rates) > 2 else 1
        text = (
            f"Class {quoted(self.estimator.problem.classes[k])} is {percent(arrivals.rates[k])} of the "
            f"outcomes, where their inputs foretold {percent(max(arrivals.expected_rates[k], 0))}."
        )
        if arrivals.tilted:
            text += " Either its rate has changed, or the outcomes of one class come sooner."
        return [Note(text, "unsettled" if arrivals.tilted else "method")]
