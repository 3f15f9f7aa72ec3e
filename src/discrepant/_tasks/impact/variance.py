"""Sampling errors from rows' influences, with degrees of freedom that fall when a few rows dominate."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtr, stdtrit

_ROUND_OFF = 1e-13  # so that figures which are equal but for their last bits show no difference


@dataclass(frozen=True)
class Variance:
    """The sums of the second and the fourth powers of independent terms."""

    value: float = 0.0
    fourth: float = 0.0

    @classmethod
    def of(cls, terms: np.ndarray, cluster: np.ndarray) -> Self:
        squares = np.bincount(cluster, terms) ** 2
        return cls(float(squares.sum()), float(squares @ squares))

    def __add__(self, other: "Variance") -> "Variance":
        return Variance(self.value + other.value, self.fourth + other.fourth)

    def __mul__(self, factor: float) -> "Variance":
        return Variance(self.value * factor, self.fourth * factor**2)

    @property
    def error(self) -> float:
        return self.value**0.5 + _ROUND_OFF

    @property
    def degrees(self) -> float:
        """Satterthwaite's degrees of freedom."""
        return 2 * self.value**2 / self.fourth if self.fourth else np.inf

    @property
    def margin(self) -> float:
        """Half the width of a 95% interval."""
        return float(stdtrit(self.degrees, 0.975) * self.error)

    def pvalue(self, difference: float) -> float:
        """Return the two-sided p-value of a difference that has this variance."""
        return float(2 * stdtr(self.degrees, -abs(difference) / self.error))


def design_effect(terms: np.ndarray, cluster: np.ndarray, other_cluster: np.ndarray) -> float:
    """Return how much clusters widen the variance of other rows, if they are as alike as these terms show."""

    def companions(codes: np.ndarray) -> float:
        return float(np.bincount(codes)[codes].mean() - 1)

    if not (companions(cluster) and terms.any()):
        return 1.0
    correlation = (Variance.of(terms, cluster).value / (terms @ terms) - 1) / companions(cluster)
    return 1 + float(np.clip(correlation, 0, 1)) * companions(other_cluster)
