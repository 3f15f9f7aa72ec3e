"""A model's rows as the estimator takes them: arrays, with a weight and a cluster for each row."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Rows:
    """The rows of one table.

    Attributes:
        inputs: [row, input], with NaN for missing. Categories are codes.
        score: [row, class]: the chance that the model gives each class. It has no columns without scores.
        prediction: The code of a class, or a number.
        target: The same, with NaN where the outcome has not come.
        weight: Only its ratios matter, so it must not count copies of a row.
        cluster: Rows with different codes are independent.
    """

    inputs: np.ndarray
    score: np.ndarray
    prediction: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    cluster: np.ndarray

    def __len__(self) -> int:
        return len(self.weight)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def shares(self) -> np.ndarray:
        return self.weight / self.weight.sum()

    @property
    def representatives(self) -> np.ndarray:
        """As many rows, each repeated in proportion to its weight, for code that only counts rows."""
        return np.cumsum(self.shares).searchsorted((np.arange(len(self)) + 0.5) / len(self))

    @property
    def has_outcome(self) -> np.ndarray:
        return ~np.isnan(self.target)

    @property
    def outputs(self) -> np.ndarray:
        """[row, output]: what the model says of each row. One score says it all for two classes."""
        n_scores = self.score.shape[1]
        return self.score[:, int(n_scores == 2) :] if n_scores else self.prediction[:, None]

    @property
    def features(self) -> np.ndarray:
        """[row, feature]: the inputs, and then the outputs."""
        return np.c_[self.inputs, self.outputs]
