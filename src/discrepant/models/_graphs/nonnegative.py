"""Graphs for columns that cannot be negative (Yu, Drton and Shojaie 2019)."""

from typing import Any

import numpy as np

from .._errors import InputError
from ._domain import Domain, boundary_weight
from ._graph import Graph
from ._pairwise import Terms, stack_terms
from ._rows import Survey

# For each kind: the powers of x in the interactions, in the linear term (0 is the logarithm) and in h.
# With a power of 1.5, a gamma column's estimate would have infinite variance at shapes of 1 or less.
_POWERS = {"gaussian": (1.0, 1.0, 1.0), "sqrt": (0.5, 0.5, 1.5), "gamma": (0.5, 0.0, 2.0)}
# Zeros are moved here. The loss has a finite limit at zero, though its factors have none.
_NEARLY_ZERO = 1e-60


def _power(z: np.ndarray, a: float) -> tuple:
    value = z**a if a else np.log(z)
    slope = a * value / z if a else 1 / z
    return value, slope, (a - 1) * slope / z


class NonNegativeGraph(Graph):
    """log q(x) = linear_' f(x) + y' interactions_ y / 2 on x >= 0, where y = x^a.

    | kind       | a   | f(x)    | Without edges, a column is |
    |------------|-----|---------|----------------------------|
    | "gaussian" | 1   | x       | a truncated Gaussian       |
    | "sqrt"     | 1/2 | sqrt(x) | exponential, if f has no weight |
    | "gamma"    | 1/2 | log(x)  | gamma, so never exactly 0  |

    Columns are divided by their root mean square, and the loss is weighted by `min(x, 3)^c` with c = 1, 1.5
    and 2 for the three kinds. An edge's weight is its interaction on those scaled columns, positive when
    they rise together.

    Args:
        penalty: A number, "cv" or "ebic". `2 * penalty * sum |weight|` is added to the loss.

    Attributes:
        penalty_: The penalty used.
        path_: The penalties that "cv" or "ebic" tried, with their criterion; otherwise None.
    """

    def __init__(self, penalty: float | str = 0.0, *, kind: str = "gaussian") -> None:
        self.penalty = penalty
        self.kind = kind

    @property
    def interactions_(self) -> np.ndarray:
        """A symmetric matrix, in the units of the data."""
        self._require_fit()
        return self._matrix()

    @property
    def linear_(self) -> np.ndarray:
        """The coefficients of f(x), in the units of the data."""
        self._require_fit()
        return self._nodes[:, 0] / self._scale ** _POWERS[self.kind][1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def _check_settings(self) -> None:
        super()._check_settings()
        if not isinstance(self.kind, str) or self.kind not in _POWERS:
            raise InputError(f'kind must be "gaussian", "sqrt" or "gamma", not {self.kind!r}.')

    def _set_units(self, found: Survey) -> None:
        d = len(found.sd)
        self._location, self._scale = np.zeros(d), np.hypot(found.mean, found.sd)
        self._domain = Domain(np.zeros(d), np.full(d, np.inf))

    def _standardise(self, x: np.ndarray) -> np.ndarray:
        if (x < 0).any():
            j = x.min(axis=0).argmin()
            raise InputError(
                f"Negative values in data: column {self._names[j]!r} has the value {x[:, j].min():g}. "
                "Shift or leave out that column, or fit a family on the real line, such as PairwiseMRF."
            )
        z = super()._standardise(x)
        if self.kind == "gamma" and not z.all():
            raise InputError(
                f"Column {self._names[np.argmin(z.all(axis=0))]!r} holds zeros, which the gamma kind "
                'cannot have. Use the kind "sqrt" or "gaussian", or leave those rows out.'
            )
        return z

    def _terms(self, z: np.ndarray) -> Terms:
        a, b, _ = _POWERS[self.kind]
        z = np.maximum(z, _NEARLY_ZERO)
        edge = _power(z, a)
        return stack_terms(z, node=[edge if a == b else _power(z, b), _power(z, 2 * a)], edge=[edge])

    def _weight(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return boundary_weight(np.maximum(z, _NEARLY_ZERO), 0.0, np.inf, _POWERS[self.kind][2])

    def _reported(self, couplings: np.ndarray) -> np.ndarray:
        unit = self._scale ** _POWERS[self.kind][0]
        return couplings[:, :, 0, 0] / np.outer(unit, unit)

    def _matrix(self) -> np.ndarray:
        return self._reported(self._couplings + np.diag(2 * self._nodes[:, 1])[:, :, None, None])
