"""A model's metrics on rows without outcomes: fitted once to a reference, and then asked of any batch.

The estimate is doubly robust. Each row of the batch counts with its expected outcome, and the reference's
residuals, reweighted to the batch, correct what those expectations miss.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ..._engine.workers import Threads
from ..._inference.flips import effective_rows
from ..._table.show import percent
from .fits import OutcomeModel, Reweighting, reweight
from .metrics import METRICS, Problem, UndefinedError
from .rows import Rows
from .variance import Variance, design_effect

FEWEST_ROWS = 30
MOST_UNCOVERED = 0.1
_FEWEST_ERRORS = 5
_NO_SPREAD = 1e-9
_WIDEST_MARGIN = 0.3  # Beyond it, an interval says next to nothing of a metric that lies in 0 to 1.


class Observed(NamedTuple):
    """A metric of rows that have outcomes, and each row's influence on it."""

    value: float
    influence: np.ndarray

    @classmethod
    def of(cls, problem: Problem, metric: str, rows: Rows) -> Self:
        mass = rows.shares[:, None] * problem.outcomes(rows)
        value, gradient = problem.measure(metric, mass, rows)
        return cls(value, (gradient * mass).sum(axis=1))


class Estimate(NamedTuple):
    """A metric of a batch.

    Attributes:
        low, high: A 95% interval for the value that the batch's outcomes will give.
        change_variance: That of `value` less the reference's, without the luck of those outcomes.
        allowance: How much worse the metric is if the model only guesses on the uncovered rows.
    """

    value: float
    low: float
    high: float
    change_variance: Variance
    allowance: float


@dataclass(frozen=True)
class Estimator:
    """The outcome model, with the reference's rows and the outcomes [row, part] `expected` of them."""

    problem: Problem
    reference: Rows
    is_category: np.ndarray  # [feature]
    model: OutcomeModel
    expected: np.ndarray

    @classmethod
    def fit(
        cls,
        problem: Problem,
        reference: Rows,
        is_category: np.ndarray,
        rng: np.random.Generator,
        threads: Threads,
    ) -> Self:
        """`is_category` says which inputs are categories. Every row of `reference` must have its outcome."""
        predicts_category = len(problem.classes) > 2 and not problem.scored
        is_category = np.r_[is_category, [predicts_category] * reference.outputs.shape[1]].astype(bool)
        model, expected = OutcomeModel.fit(problem, reference, is_category, rng, threads)
        return cls(problem, reference, is_category, model, expected)

    @cached_property
    def outcomes(self) -> np.ndarray:
        return self.problem.outcomes(self.reference)

    @cached_property
    def guessed(self) -> np.ndarray:
        """[part]: the mean outcome if the model's output had nothing to do with it."""
        others = np.random.default_rng(0).permutation(len(self.reference))
        shuffled = replace(self.reference.take(others), prediction=self.reference.prediction)
        return shuffled.shares @ self.problem.outcomes(shuffled)

    def forecast(self, batch: Rows, rng: np.random.Generator, threads: Threads) -> "Forecast":
        """Return what the reference says of a batch, whose outcomes are not looked at."""
        if len(batch) < FEWEST_ROWS:
            raise UndefinedError(f"it takes at least {FEWEST_ROWS} rows")
        features = np.r_[self.reference.features, batch.features]
        weights = reweight(self.reference, batch, features, self.is_category, rng, threads)
        return Forecast(self, batch, weights, self.model(batch, threads), self.expected)


@dataclass(frozen=True)
class Forecast:
    """The outcomes [row, part] that are expected of a batch and of the reference, and the weights between."""

    estimator: Estimator
    batch: Rows
    weights: Reweighting
    on_batch: np.ndarray
    on_reference: np.ndarray

    @property
    def uncovered(self) -> float:
        return float(self.batch.shares @ self.weights.uncovered)

    @cached_property
    def residuals(self) -> np.ndarray:
        return self.estimator.outcomes - self.on_reference

    @property
    def mass(self) -> np.ndarray:
        """[row, part]: the batch's expected outcomes, and then the reference's corrections to them."""
        expected = self.batch.shares[:, None] * self.on_batch
        return np.r_[expected, self.weights.carried[:, None] * self.residuals]

    def require_support(self) -> None:
        """Refuse where the reference cannot speak for the batch."""
        estimator = self.estimator
        if self.uncovered > MOST_UNCOVERED:
            raise UndefinedError(f"{percent(self.uncovered)} of the rows are unlike any in the reference")
        if effective_rows(self.weights.carried) < FEWEST_ROWS:
            raise UndefinedError("too few rows of the reference are like these")
        if (
            np.count_nonzero(estimator.problem.errors(estimator.reference, estimator.outcomes))
            < _FEWEST_ERRORS
        ):
            raise UndefinedError(
                "the model makes almost no errors on the reference, as if it had been trained on those rows "
                "or an input gave the outcome away"
            )

    def measure(self, metric: str) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the metric, and its gradients on the batch's rows and on the reference's."""
        problem, batch = self.estimator.problem, self.batch
        value, gradient = problem.measure(metric, self.mass, batch, self.estimator.reference)
        return value, gradient[: len(batch)], gradient[len(batch) :]

    def variance(self, misses: np.ndarray) -> Variance:
        """Return the variance of a mean over the batch's outcomes, less its estimate.

        `misses` holds each reference row's value less its expectation. They give both the error of the
        estimate and the luck of the batch.
        """
        cluster, carried = self.estimator.reference.cluster, self.weights.carried
        terms = np.sqrt(carried / carried.sum()) * misses
        luck = Variance.of(terms, np.arange(len(terms))) * (1 / effective_rows(self.batch.weight))
        return Variance.of(carried * misses, cluster) + luck * design_effect(
            terms, cluster, self.batch.cluster
        )

    def estimate(self, metric: str) -> Estimate:
        """Estimate one metric, or raise `UndefinedError` with the reason."""
        self.require_support()
        problem, reference, batch = self.estimator.problem, self.estimator.reference, self.batch
        kind, before = METRICS[metric], Observed.of(problem, metric, reference)
        value, on_batch, on_reference = self.measure(metric)
        value, misses = kind.clipped(value), (on_reference * self.residuals).sum(axis=1)

        # The reference's outcomes enter both figures, so most of their luck cancels in the change.
        change_variance = Variance.of(self.weights.carried * misses - before.influence, reference.cluster)
        change_variance += Variance.of(batch.shares * (on_batch * self.on_batch).sum(axis=1), batch.cluster)
        if_guessing = (on_batch * (self.estimator.guessed - self.on_batch)).sum(axis=1)
        allowance = max(kind.drop(float((batch.shares * if_guessing) @ self.weights.uncovered)), 0.0)

        margin = self.variance(misses).margin
        if margin > _WIDEST_MARGIN and not kind.is_loss:
            raise UndefinedError("too few rows are expected to bear on it")
        if kind.is_loss:
            factor = np.exp(min(margin / value, 10)) if value else 1.0
            low, high = value / factor, value * factor + allowance
        else:
            low, high = _wilson(value, margin, min(len(batch), effective_rows(self.weights.carried)))
            low -= allowance
        return Estimate(value, kind.clipped(low), kind.clipped(high), change_variance, allowance)


def _wilson(share: float, margin: float, n_rows: float) -> tuple[float, float]:
    """Return Wilson's interval for a share with this margin, or for one of `n_rows` if it is 0 or 1."""
    spread = share * (1 - share)
    pull = margin**2 / spread if spread > _NO_SPREAD else 3.84 / n_rows  # z^2 / n
    centre, half = share + pull / 2, np.sqrt(pull * spread + pull**2 / 4)
    return float((centre - half) / (1 + pull)), float((centre + half) / (1 + pull))
