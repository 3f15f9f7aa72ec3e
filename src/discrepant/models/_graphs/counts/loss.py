"""The loss of a count graph: the log loss of each column's cell, given the other columns.

Its coefficients lie as those of a mixed graph's numbers, with scores for features. So the diagonal of the
matrix [input, column] multiplies t^2 / 2. The last input before the scores is a place for the coefficient of
a zero count, and is itself 0.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...._engine.jit import compiled
from ..lasso import BlockMatrix
from ..newton.features import MixedFeatures
from .margins import CELLS, Cells, fill

# Normal priors keep coefficients finite, as when a column has no zeros or two rare counts never meet. These
# are their precisions, for the log odds of a zero and for the rest.
_ZERO_RIDGE, _RIDGE = 1 / 3**2, 0.01
# A cell with less than exp(-36) of the largest one's probability is lost in round-off.
_NEGLIGIBLE = -36.0
# A column's statistics: its score t, t^2 / 2, and whether the count is zero.
_SCORE, _SQUARE, _ZERO = range(3)


def layout(d: int, terms: int) -> MixedFeatures:
    """Lay out the coefficients of d columns, whose design has `terms` with its constant."""
    return MixedFeatures((None,) * d, MixedFeatures((None,) * terms))


def node_terms(features: MixedFeatures, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the slopes [term, column] of the scores' fields, and the coefficients of squares and zeros."""
    matrix = features.matrix(theta)
    return matrix[: features.lead - 1], theta[features.curvatures], matrix[features.lead - 1]


@compiled
def _moments(cells: tuple, fields: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's total log loss, and [column, row]: the means of t to t^4 and of being zero."""
    n, d = fields.shape
    losses, moments = np.zeros(d), np.empty((6, d, n))
    scores, weights = np.empty(CELLS), np.empty(CELLS)
    for j in range(d):
        for i in range(n):
            peak = fill(cells, i, j, fields[i, j], scores, weights)
            losses[j] += peak - weights[codes[i, j]]
            for k in range(CELLS):
                weights[k] = math.exp(weights[k] - peak) if weights[k] - peak > _NEGLIGIBLE else 0.0
            total = first = second = third = fourth = 0.0
            for k in range(CELLS):
                w, t = weights[k], scores[k]
                total += w
                first += w * t
                second += w * t**2
                third += w * t**3
                fourth += w * t**4
            losses[j] += math.log(total)
            for a, value in enumerate((first, second, third, fourth, weights[0])):
                moments[a, j, i] = value / total
            moments[5, j, i] = scores[0]
    return losses, moments


class CountValue(NamedTuple):
    """The loss at one theta."""

    theta: np.ndarray
    losses: np.ndarray  # [column]: the mean over rows, without the ridge
    moments: np.ndarray  # [moment, column, row]: those of `_moments`, and then the score of a zero count


class CountLoss:
    """The mean loss over the counts `x`, whose rows have these `cells` and regression `terms`."""

    def __init__(
        self, features: MixedFeatures, cells: Cells, terms: np.ndarray, x: np.ndarray, worth: int | None
    ) -> None:
        self.features, self.cells, self.n, self.worth = features, cells, len(x), worth or len(x)
        self.codes = cells.codes(x)
        self.scores = cells.scores(self.codes)
        self.design = np.vstack([terms.T, np.zeros(len(x)), self.scores.T])
        # [column, input]: the statistic that each coefficient multiplies.
        self._statistics = np.full(features.where.T.shape, _SCORE)
        self._statistics[:, features.lead - 1] = _ZERO
        np.fill_diagonal(self._statistics[:, features.lead :], _SQUARE)

    @cached_property
    def gram(self) -> np.ndarray:
        gram = self.design @ self.design.T / self.n
        gram[self.features.lead - 1, self.features.lead - 1] = 1
        return gram

    @cached_property
    def ridge(self) -> np.ndarray:
        ridge = np.full(self.features.n_parameters, _RIDGE)
        ridge[self.features.where[self.features.lead - 1]] = _ZERO_RIDGE
        return ridge / self.worth

    def conditioned(self, theta: np.ndarray) -> tuple[tuple, np.ndarray]:
        """Return the tilted cells, and [row, column]: each score's field, given the other columns."""
        _, squares, zeros = node_terms(self.features, theta)
        fields = self.design.T @ self.features.matrix(theta) - self.scores * squares
        return self.cells.tilted(squares, zeros), fields

    def at(self, theta: np.ndarray) -> CountValue:
        losses, moments = _moments(*self.conditioned(theta), self.codes)
        return CountValue(theta, losses / self.n, moments)

    def _residuals(self, point: CountValue) -> np.ndarray:
        """[statistic, column, row]: its mean given the other columns, less its value."""
        t, moments = self.scores.T, point.moments
        return np.array([moments[0] - t, (moments[1] - t**2) / 2, moments[4] - (self.codes.T == 0)])

    def gradient(self, point: CountValue) -> np.ndarray:
        """Return the gradient in theta, without the ridge."""
        residuals, columns = self._residuals(point), np.arange(self.features.d)[:, None]
        own = residuals.sum(axis=2)[self._statistics, columns]
        sums = np.where(self._statistics == _SCORE, residuals[_SCORE] @ self.design.T, own)
        return self.features.totals(sums.T) / self.n

    def row_gradients(self, point: CountValue) -> np.ndarray:
        """[row, parameter]: the gradient of each row's loss."""
        residuals, gradients = self._residuals(point), np.zeros((self.features.n_parameters, self.n))
        for j, (where, statistics) in enumerate(zip(self.features.where.T, self._statistics, strict=True)):
            gradients[where] += (
                np.where(statistics[:, None] == _SCORE, self.design, 1) * residuals[statistics, j]
            )
        return gradients.T

    def hessian(self, point: CountValue, edges: np.ndarray, exact: bool) -> BlockMatrix:
        """One block for each column, over its own terms and its `edges`. It is always exact."""
        features, blocks = self.features, []
        reach = np.hstack(
            [np.ones((features.d, features.lead), bool), edges | np.eye(features.d, dtype=bool)]
        )
        for j, used in enumerate(reach):
            first, second, third, fourth, zero, at_zero = point.moments[:, j]
            cross = (third - first * second) / 2, zero * (at_zero - first), zero * (at_zero**2 - second) / 2
            covariances = np.array(
                [
                    [second - first**2, cross[0], cross[1]],
                    [cross[0], (fourth - second**2) / 4, cross[2]],
                    [cross[1], cross[2], zero * (1 - zero)],
                ]
            )
            statistics = self._statistics[j, used]
            inputs = np.where(statistics[:, None] == _SCORE, self.design[used], 1)
            block = np.empty((len(inputs),) * 2)
            for a, covariance in enumerate(covariances):
                block[statistics == a] = inputs[statistics == a] @ (inputs * covariance[statistics]).T
            blocks.append(block.ravel() / self.n)
        return features.packed(np.concatenate(blocks), reach.sum(axis=1), features.where.T[reach], edges)
