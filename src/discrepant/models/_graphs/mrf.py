"""A non-Gaussian Markov random field on the real line."""

import math

import numpy as np

from .._errors import InputError
from ._graph import Graph
from ._pairwise import Terms, stack_terms
from ._rows import Survey

# Moments under the standard normal, which put both functions on one scale for the penalty.
TANH_SD, BUMP_MEAN, BUMP_SD = 0.628, math.sqrt(0.5), 0.278
# The tails are never wider than this Gaussian's.
BASE_PRECISION = 0.05


class PairwiseMRF(Graph):
    """log q = sum_j f_j(z_j) + sum_{j<k} e(z_j)' interactions_[j, k] e(z_k), on standardised columns z.

    Here `e(z) = (tanh(z) / 0.628, (exp(-z^2 / 2) - sqrt(1/2)) / 0.278)`: one odd and one even function, so
    an edge can be monotone, U-shaped, or a link between spreads. Each f_j is a combination of z, z^2 and
    e(z) in which z^2 has a coefficient of at most -0.025. As e is bounded, the density always integrates.
    An edge's weight is the Frobenius norm of its 2 x 2 block.

    Args:
        penalty: A number, "cv" or "ebic". `4 * penalty * sum(weight)` is added to the loss.
        standardise: Whether z is each column less its mean, over its standard deviation, or the column as
            given. Turn this off to apply a scaling of your own, such as one that resists outliers.

    Attributes:
        penalty_: The penalty used.
        path_: The penalties that "cv" or "ebic" tried, with their criterion; otherwise None.
    """

    def __init__(self, penalty: float | str = 0.0, *, standardise: bool = True) -> None:
        self.penalty = penalty
        self.standardise = standardise

    @property
    def interactions_(self) -> np.ndarray:
        """Indexed [column, column, odd or even, odd or even]."""
        self._require_fit()
        return self._matrix()

    def _check_settings(self) -> None:
        super()._check_settings()
        if not isinstance(self.standardise, bool | np.bool_):
            raise InputError(f"standardise must be True or False, not {self.standardise!r}.")

    def _set_units(self, found: Survey) -> None:
        super()._set_units(found)
        if not self.standardise:
            d = len(found.sd)
            self._location, self._scale = np.zeros(d), np.ones(d)

    def _terms(self, z: np.ndarray) -> Terms:
        tanh, bump = np.tanh(z), np.exp(-(z**2) / 2) / BUMP_SD
        slope = (1 - tanh**2) / TANH_SD
        edge = [
            (tanh / TANH_SD, slope, -2 * tanh * slope),
            (bump - BUMP_MEAN / BUMP_SD, -z * bump, (z**2 - 1) * bump),
        ]
        bowl = (-(z**2) / 2, -z, -1)
        base = tuple(BASE_PRECISION * part for part in bowl)
        return stack_terms(z, node=[(z, 1, 0), bowl, *edge], edge=edge, base=base)

    def _must_pin(self, nodes: np.ndarray) -> np.ndarray:
        return (nodes < 0) & (np.arange(nodes.shape[1]) == 1)
