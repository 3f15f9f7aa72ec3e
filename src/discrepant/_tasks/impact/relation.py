"""Whether the outcomes that have come are those that their rows' inputs would have had in the reference."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ..._inference.flips import effective_rows
from ..._report.text import quoted
from .estimator import Forecast, Observed
from .metrics import METRICS, UndefinedError
from .variance import Variance

# Each look's share of alpha. The main metric matters most, and the others see what leaves it unharmed.
_METRIC_SHARE, _SHARPNESS_SHARE, _RATES_SHARE = 0.6, 0.25, 0.15
_TILT_STEPS = 100


class Gap(NamedTuple):
    """A metric of the rows that have outcomes: as they gave it, and as the reference foretold."""

    observed: float
    expected: float
    variance: Variance

    @property
    def size(self) -> float:
        return self.observed - self.expected


@dataclass(frozen=True)
class Arrivals:
    """The rows that have outcomes, set against a forecast for just those rows.

    So it does no harm if outcomes come sooner for some inputs. They may also come sooner for one class, as
    frauds do. Until all have come, the forecast is therefore `tilted` to the classes' observed shares.

    Attributes:
        expected_rates: Each class's share before any tilt.
        rates_pvalue: The test of those against the observed shares.
    """

    forecast: Forecast
    outcomes: np.ndarray
    tilted: bool
    expected_rates: np.ndarray
    rates_pvalue: float

    @classmethod
    def of(cls, forecast: Forecast, complete: bool) -> Self:
        """Take the forecast for rows that all have outcomes. `complete` says that no others are awaited."""
        forecast.require_support()
        problem, batch = forecast.estimator.problem, forecast.batch
        outcomes = problem.outcomes(batch)
        if not problem.classes:
            return cls(forecast, outcomes, False, np.empty(0), 1.0)
        rates = batch.shares @ outcomes
        expected = batch.shares @ forecast.on_batch + forecast.weights.carried @ forecast.residuals
        # A class that the inputs give away has next to no variance, so one row of either table is let pass.
        one_row = 1 / effective_rows(batch.weight) + 1 / effective_rows(forecast.weights.carried)
        gaps = np.maximum(np.abs(rates - expected) - one_row, 0)
        pvalues = [forecast.variance(forecast.residuals[:, k]).pvalue(gaps[k]) for k in problem.averaged]
        if not complete:
            if np.count_nonzero(rates) == 1:
                raise UndefinedError(f"every outcome so far is {quoted(problem.classes[rates.argmax()])}")
            forecast = _tilted(forecast, rates)
        return cls(forecast, outcomes, not complete, expected, min(min(pvalues) * len(pvalues), 1.0))

    @property
    def rates(self) -> np.ndarray:
        return self.forecast.batch.shares @ self.outcomes

    def _surprise(self, difference: float, on_reference: np.ndarray) -> tuple[float, Variance]:
        """Take from a `difference` what the tilt accounts for, and return it with its variance."""
        forecast = self.forecast
        misses, carried = (on_reference * forecast.residuals).sum(axis=1), forecast.weights.carried
        if self.tilted:
            root, residuals = np.sqrt(carried), forecast.residuals[:, 1:]
            slopes = np.linalg.lstsq(root[:, None] * residuals, root * misses, rcond=1e-8)[0]
            misses = misses - residuals @ slopes
            difference += float(carried @ residuals @ slopes)
        return difference, forecast.variance(misses)

    def gap(self, metric: str) -> Gap:
        observed = Observed.of(self.forecast.estimator.problem, metric, self.forecast.batch).value
        expected, _, on_reference = self.forecast.measure(metric)
        size, variance = self._surprise(observed - expected, on_reference)
        return Gap(observed, METRICS[metric].clipped(observed - size), variance)

    def pvalue(self, metric: str) -> float:
        """Test the relation by a metric, by how sharp the forecast still is, and by the classes' shares."""
        looks = []
        with suppress(UndefinedError):
            gap = self.gap(metric)
            looks.append((gap.variance.pvalue(gap.size), _METRIC_SHARE))
        forecast = self.forecast
        on_batch, on_reference = map(self._sharpness, (forecast.on_batch, forecast.on_reference))
        difference = forecast.batch.shares @ (on_batch * (self.outcomes - forecast.on_batch)).sum(axis=1)
        difference -= forecast.weights.carried @ (on_reference * forecast.residuals).sum(axis=1)
        size, variance = self._surprise(float(difference), on_reference)
        looks.append((variance.pvalue(size), _SHARPNESS_SHARE))
        if len(self.expected_rates) and not self.tilted:
            looks.append((self.rates_pvalue, _RATES_SHARE))
        total = sum(share for _, share in looks)
        return min(1.0, *(pvalue * total / share for pvalue, share in looks))

    def _sharpness(self, expected: np.ndarray) -> np.ndarray:
        """Return [row, part] what a row scores for each outcome: its chance, or its error over the usual."""
        if len(self.expected_rates):
            return expected
        usual = expected[:, 1:2] + self.forecast.on_reference[:, 1].mean() / 2
        return np.array([0, 1, 0]) / usual


def _tilted(forecast: Forecast, rates: np.ndarray) -> Forecast:
    """Multiply each class's odds by one factor in all rows, so that the batch expects these `rates`."""
    factors, shares = np.ones(len(rates)), forecast.batch.shares
    for _ in range(_TILT_STEPS):
        factors = rates / ((shares / (forecast.on_batch @ factors)) @ forecast.on_batch)
    on_batch, on_reference = forecast.on_batch * factors, forecast.on_reference * factors
    carried = forecast.weights.carried * (forecast.estimator.outcomes @ factors) / on_reference.sum(axis=1)
    return replace(
        forecast,
        weights=forecast.weights._replace(carried=carried),
        on_batch=on_batch / on_batch.sum(axis=1, keepdims=True),
        on_reference=on_reference / on_reference.sum(axis=1, keepdims=True),
    )
