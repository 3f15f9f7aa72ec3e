"""The loss of a mixed graph: score matching for each number, and the log loss of each discrete column given
the rest. Neither needs the normalising constant, and their sum is convex.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...._engine.jit import compiled
from ..lasso import BlockMatrix
from ..newton.features import MixedFeatures

# Two levels that never occur together would have log odds of minus infinity. The ridge on their table is
# that of a normal prior on a log odds ratio with sd 3, which leaves about half a row in an empty cell.
_TABLE_RIDGE = 8 / 3**2
# On a discrete column's other terms: only enough to stay finite in a fold that lacks one of its levels.
_FLOOR_RIDGE = 1e-3


@compiled
def _softmax(logits: np.ndarray, bounds: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Turn `logits` [row, level] into probabilities within each column, and sum each column's log loss."""
    losses, products = np.zeros(len(bounds) - 1), np.ones(len(bounds) - 1)
    for i in range(len(logits)):
        row = logits[i]
        for j in range(len(losses)):
            top = bounds[j]
            for level in range(bounds[j] + 1, bounds[j + 1]):
                if row[level] > row[top]:
                    top = level
            peak, total = row[top], 0.0
            losses[j] += peak - row[bounds[j] + codes[i, j]]
            for level in range(bounds[j], bounds[j + 1]):
                row[level] = 1.0 if level == top else math.exp(row[level] - peak)
                total += row[level]
            for level in range(bounds[j], bounds[j + 1]):
                row[level] /= total
            # Multiplying the totals saves a logarithm for each row.
            products[j] *= total
            if products[j] > 1e100:
                losses[j] += math.log(products[j])
                products[j] = 1.0
    return losses + np.log(products)


@compiled
def _kronecker_blocks(
    left: np.ndarray, right: np.ndarray, outputs: np.ndarray, inputs: np.ndarray, widths: np.ndarray
) -> np.ndarray:
    """Square blocks laid end to end, over runs of places that each pair an output with an input."""
    blocks, entry, first = np.empty((widths**2).sum()), 0, 0
    for width in widths:
        for p in range(first, first + width):
            across, along = left[outputs[p]], right[inputs[p]]
            for q in range(first, first + width):
                blocks[entry] = across[outputs[q]] * along[inputs[q]]
                entry += 1
        first += width
    return blocks


class LossValue(NamedTuple):
    """The loss at one theta."""

    theta: np.ndarray
    losses: np.ndarray  # [column]: the mean over rows, without the ridge
    probabilities: np.ndarray  # [row, level], for one discrete column after another


class MixedLoss:
    """The mean loss over some rows. `z` holds standardised numbers and level codes."""

    def __init__(self, features: MixedFeatures, z: np.ndarray, worth: int | None = None) -> None:
        self.features, self.n, self.worth = features, len(z), worth or len(z)
        self.design = features.design(z)
        self._codes = np.ascontiguousarray(z[:, list(features.shares)], np.intp)

    @cached_property
    def gram(self) -> np.ndarray:
        return self.design @ self.design.T / self.n

    @cached_property
    def ridge(self) -> np.ndarray:
        """For each parameter, what the prior adds to the diagonal of the Hessian."""
        features = self.features
        discrete = ~features.numeric[features.owner]
        inputs = np.r_[np.zeros(features.lead, bool), discrete][:, None]
        strength = np.where(inputs & discrete, _TABLE_RIDGE, _FLOOR_RIDGE * (inputs | discrete))
        ridge = np.empty(features.n_parameters + 1)
        spreads = np.outer(np.r_[np.ones(features.lead), features.spreads], features.spreads)
        ridge[features.where] = strength * spreads / self.worth
        return ridge[:-1]

    def at(self, theta: np.ndarray) -> LossValue:
        features, matrix = self.features, self.features.matrix(theta)
        weights = matrix @ features.level_contrasts.T
        weights[0] += features.log_shares
        probabilities = self.design.T @ weights
        losses, slopes = np.empty(features.d), matrix[:, features.numbers]
        losses[~features.numeric] = _softmax(probabilities, features.level_bounds, self._codes) / self.n
        curvatures = matrix[features.lead :].diagonal()[features.numbers]
        losses[features.numeric] = (slopes * (self.gram @ slopes)).sum(axis=0) / 2 + curvatures
        return LossValue(theta, losses, probabilities)

    def gradient(self, point: LossValue) -> np.ndarray:
        """Return the gradient in theta, without the ridge."""
        features, numbers = self.features, self.features.numbers
        gradient = self.design @ point.probabilities @ features.level_contrasts / self.n
        gradient -= self.gram[:, features.lead :]
        gradient[:, numbers] = self.gram @ features.matrix(point.theta)[:, numbers]
        gradient[features.lead + numbers, numbers] += 1
        return features.totals(gradient)

    def row_gradients(self, point: LossValue) -> np.ndarray:
        """[row, parameter]: the gradient of each row's loss."""
        features, numbers = self.features, self.features.numbers
        residuals = (point.probabilities @ features.level_contrasts).T - self.design[features.lead :]
        residuals[numbers] = features.matrix(point.theta)[:, numbers].T @ self.design
        gradients = np.zeros((features.n_parameters + 1, self.n))
        for where, residual in zip(features.where.T, residuals, strict=True):
            gradients[where] += self.design * residual
        gradients[features.where[features.lead + numbers, numbers]] += 1
        return gradients[:-1].T

    def hessian(self, point: LossValue, edges: np.ndarray, exact: bool) -> BlockMatrix:
        """One block for each column, over its own terms and its `edges`.

        Unless `exact`, a discrete column's conditional covariance is replaced by its mean over the rows.
        Its block is then a Kronecker product, which costs next to nothing.
        """
        features = self.features
        joined = np.where(np.eye(features.d, dtype=bool), features.numeric, edges)[:, features.owner]
        reach = np.hstack([np.ones((features.d, features.lead), bool), joined])  # [column, input]
        outputs, inputs = np.nonzero(reach[features.owner])
        widths = reach.sum(axis=1) * features.widths
        gamma = _kronecker_blocks(self._mean_covariance(point), self.gram, outputs, inputs, widths)
        ends = np.cumsum(widths**2)
        for j in features.shares if exact else ():
            shape = (features.widths[j], reach[j].sum()) * 2
            self._fill(
                gamma[ends[j] - widths[j] ** 2 : ends[j]].reshape(shape), j, self.design[reach[j]], point
            )
        return features.packed(gamma, widths, features.where[inputs, outputs], edges)

    def _mean_covariance(self, point: LossValue) -> np.ndarray:
        """Return the mean conditional covariance of features. Only entries within one column are valid."""
        contrasts, probabilities = self.features.level_contrasts, point.probabilities
        levels = np.diag(probabilities.sum(axis=0)) - probabilities.T @ probabilities
        covariance = contrasts.T @ levels @ contrasts / self.n
        covariance[self.features.numbers, self.features.numbers] = 1
        return covariance

    def _fill(self, block: np.ndarray, j: int, design: np.ndarray, point: LossValue) -> None:
        """The mean of the conditional covariance of column j's features, times the inputs' outer product."""
        contrasts = self.features.contrasts[j]
        probabilities = point.probabilities[:, self.features.levels_of[j]]
        means = probabilities @ contrasts
        for a in range(len(block)):
            covariances = probabilities @ (contrasts[:, a, None] * contrasts) - means[:, a, None] * means
            for b in range(a + 1):
                block[a, :, b] = block[b, :, a] = (design * (covariances[:, b] / self.n)) @ design.T
