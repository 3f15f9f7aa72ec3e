"""Each metric as a function of the mass that rows put on their outcomes, with its gradient.

A row's outcome is a vector: one-hot for classes, and (1, |error|, error^2) for a number. Its mass is that
vector times its weight. So one formula serves observed outcomes, expected ones and signed corrections, and
the gradient gives each row's influence.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._report.text import quoted
from .rows import Rows

_LEAST_CHANCE = np.finfo(np.float64).eps  # as in scikit-learn, so that a score of 0 has a finite loss
_NO_MASS = 1e-12


class UndefinedError(Exception):
    """A figure cannot be given for these rows. The message is the reason, as a clause."""


@dataclass(frozen=True)
class Problem:
    """What the model predicts.

    Attributes:
        classes: Their names by code. None for regression. Of two, the second is the positive one.
        averaged: The classes over which AUC, precision and recall are averaged.
        scored: Whether the model gives scores.
    """

    classes: tuple[str, ...] = ()
    averaged: tuple[int, ...] = ()
    scored: bool = False

    @property
    def metrics(self) -> list[str]:
        """The names of the metrics that apply, with the customary one first."""
        if not self.classes:
            return ["mae", "rmse"]
        if not self.scored:
            return ["accuracy", "precision", "recall"]
        first = ["auc", "accuracy"] if len(self.classes) == 2 else ["accuracy", "auc"]
        return [*first, "precision", "recall", "log_loss"]

    def outcomes(self, rows: Rows) -> np.ndarray:
        """Return the outcomes [row, part] of rows that have them."""
        if self.classes:
            return np.eye(len(self.classes))[rows.target.astype(np.int64)]
        return np.abs(rows.target - rows.prediction)[:, None] ** np.arange(3)

    def leads(self, rows: Rows) -> np.ndarray:
        """Return [row, part] the output with which each part of the outcome should rise."""
        if not self.classes:
            return np.repeat(rows.prediction[:, None], 3, axis=1)
        return rows.score if self.scored else _chosen(rows.prediction, len(self.classes))

    def errors(self, rows: Rows, outcomes: np.ndarray) -> np.ndarray:
        """Return each row's chance of a wrong class, or its absolute error."""
        if not self.classes:
            return outcomes[:, 1]
        return 1 - outcomes[np.arange(len(rows)), rows.prediction.astype(np.int64)]

    def measure(self, metric: str, mass: np.ndarray, *rows: Rows) -> "Measured":
        """Return a metric of the `mass` [row, part] on these sets of rows, laid end to end."""
        score = np.concatenate([each.score for each in rows])
        prediction = np.concatenate([each.prediction for each in rows])
        return METRICS[metric].formula(self, mass, score, prediction)


class Measured(NamedTuple):
    value: float
    gradient: np.ndarray  # with respect to the mass


def _chosen(prediction: np.ndarray, n_classes: int) -> np.ndarray:
    return (prediction[:, None] == np.arange(n_classes)).astype(np.float64)


def _mean(mass: np.ndarray, values: np.ndarray, counted: np.ndarray) -> Measured:
    """Return sum(mass * values) / sum(mass * counted)."""
    total = (mass * counted).sum()
    value = float((mass * values).sum() / total)
    return Measured(value, np.broadcast_to((values - value * counted) / total, mass.shape))


def _class_mass(problem: Problem, mass: np.ndarray) -> np.ndarray:
    """Return each class's mass, if every averaged class has some."""
    totals = mass.sum(axis=0)
    for k in problem.averaged:
        if totals[k] <= _NO_MASS:
            raise UndefinedError(f"no row is of class {quoted(problem.classes[k])}")
    return totals


def _auc(problem: Problem, mass: np.ndarray, score: np.ndarray, _: np.ndarray) -> Measured:
    totals, by_row = _class_mass(problem, mass), mass.sum(axis=1)
    values, gradient = [], np.zeros(mass.shape)
    for k in problem.averaged:
        positives, negatives = totals[k], totals.sum() - totals[k]
        if negatives <= _NO_MASS:
            raise UndefinedError(f"every row is of class {quoted(problem.classes[k])}")
        rank = np.unique(score[:, k], return_inverse=True)[1]
        beaten = _share_below(rank, (by_row - mass[:, k]) / negatives)
        beating = 1 - _share_below(rank, mass[:, k] / positives)
        values.append(beaten @ mass[:, k] / positives)
        if_negative = (beating - values[-1]) / negatives
        gradient += if_negative[:, None]
        gradient[:, k] += (beaten - values[-1]) / positives - if_negative
    return Measured(float(np.mean(values)), gradient / len(values))


def _share_below(rank: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Add up for each row the shares of lower ranks, and half of those that tie with it."""
    by_rank = np.bincount(rank, shares)
    return (np.cumsum(by_rank) - by_rank / 2)[rank]


def _accuracy(problem: Problem, mass: np.ndarray, _: np.ndarray, prediction: np.ndarray) -> Measured:
    return _mean(mass, _chosen(prediction, len(problem.classes)), np.ones(1))


def _precision(problem: Problem, mass: np.ndarray, _: np.ndarray, prediction: np.ndarray) -> Measured:
    chosen = _chosen(prediction, len(problem.classes))
    predicted = mass.sum(axis=1) @ chosen
    # Among many classes, one that is never predicted counts as 0, as in scikit-learn.
    counted = [k for k in problem.averaged if predicted[k] > _NO_MASS]
    if not counted:
        raise UndefinedError(f"no row is predicted as {quoted(problem.classes[problem.averaged[0]])}")
    scale = np.zeros(len(predicted))
    scale[counted] = 1 / (predicted[counted] * len(problem.averaged))
    hits = (mass * chosen).sum(axis=0)
    by_class = hits * scale
    return Measured(
        float(by_class.sum()), chosen * scale - (chosen @ (by_class * scale * len(problem.averaged)))[:, None]
    )


def _recall(problem: Problem, mass: np.ndarray, _: np.ndarray, prediction: np.ndarray) -> Measured:
    chosen, totals = _chosen(prediction, len(problem.classes)), _class_mass(problem, mass)
    counted, scale = list(problem.averaged), np.zeros(len(totals))
    scale[counted] = 1 / totals[counted]
    by_class = (mass * chosen).sum(axis=0) * scale
    return Measured(float(by_class.sum() / len(counted)), (chosen - by_class) * scale / len(counted))


def _log_loss(_: Problem, mass: np.ndarray, score: np.ndarray, __: np.ndarray) -> Measured:
    return _mean(mass, -np.log(np.maximum(score, _LEAST_CHANCE)), np.ones(1))


def _mae(_: Problem, mass: np.ndarray, *__: np.ndarray) -> Measured:
    return _mean(mass, np.array([0.0, 1, 0]), np.array([1.0, 0, 0]))


def _rmse(_: Problem, mass: np.ndarray, *__: np.ndarray) -> Measured:
    square, gradient = _mean(mass, np.array([0.0, 0, 1]), np.array([1.0, 0, 0]))
    root = max(square, 0.0) ** 0.5
    return Measured(root, gradient / (2 * root or 1))


class Metric(NamedTuple):
    """A loss is at least 0 and better when low. Any other metric lies in 0 to 1, and is better when high."""

    label: str
    formula: Callable[[Problem, np.ndarray, np.ndarray, np.ndarray], Measured]
    is_loss: bool = False

    def drop(self, change: float) -> float:
        """Return how much worse a change makes the model."""
        return change if self.is_loss else -change

    def clipped(self, value: float) -> float:
        return float(np.clip(value, 0, np.inf if self.is_loss else 1))


METRICS = {
    "auc": Metric("AUC", _auc),
    "accuracy": Metric("accuracy", _accuracy),
    "precision": Metric("precision", _precision),
    "recall": Metric("recall", _recall),
    "log_loss": Metric("log loss", _log_loss, is_loss=True),
    "mae": Metric("MAE", _mae, is_loss=True),
    "rmse": Metric("RMSE", _rmse, is_loss=True),
}
