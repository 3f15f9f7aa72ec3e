"""Graphs for angles (Klein and others 2020)."""

import numpy as np

from .._errors import InputError
from ._domain import Domain
from ._graph import Graph
from ._pairwise import Terms, stack_terms
from ._rows import Survey

# Past one turn by more than rounding explains.
_TURN = 2 * np.pi * 1.01


class TorusGraph(Graph):
    """log q(x) = sum_j linear_[j]' e_j + sum_{j<k} e_j' interactions_[j, k] e_k, e_j = (cos x_j, sin x_j).

    Each 2 x 2 block spans the cosine and sine of the pair's sum and difference, and each angle is von Mises
    given the rest. An edge's weight is the Frobenius norm of its block, whatever direction is called zero.

    Args:
        penalty: A number, "cv" or "ebic". `4 * penalty * sum(weight)` is added to the loss in radians.
        units: "radians" or "degrees". Angles lie within one turn of zero.

    Attributes:
        penalty_: The penalty used.
        path_: The penalties that "cv" or "ebic" tried, with their criterion; otherwise None.
    """

    def __init__(self, penalty: float | str = 0.0, *, units: str = "radians") -> None:
        self.penalty = penalty
        self.units = units

    @property
    def interactions_(self) -> np.ndarray:
        """Indexed [column, column, cosine or sine, cosine or sine]."""
        self._require_fit()
        return self._matrix()

    @property
    def linear_(self) -> np.ndarray:
        """Indexed [column, cosine or sine]."""
        self._require_fit()
        return self._nodes.copy()

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.units not in ("radians", "degrees"):
            raise InputError(f'units must be "radians" or "degrees", not {self.units!r}.')

    def _set_units(self, found: Survey) -> None:
        d = len(found.sd)
        self._location, self._scale = np.zeros(d), np.full(d, 180 / np.pi if self.units == "degrees" else 1.0)
        low = np.where((found.low < 0).any(), -np.pi, np.zeros(d))
        self._domain = Domain(low, low + 2 * np.pi, periodic=True)
        if self.units == "degrees" and max(-found.low.min(), found.high.max()) <= _TURN:
            self._note(
                'Every angle lies within 6.3 degrees of zero. If they are radians, use units="radians".',
                doubt=True,
            )

    def _standardise(self, x: np.ndarray) -> np.ndarray:
        z = super()._standardise(x)
        if (np.abs(z) > _TURN).any():
            i, j = np.unravel_index(np.abs(z).argmax(), z.shape)
            degrees = 'If the angles are degrees, use units="degrees" (--degrees on the command line). '
            raise InputError(
                f"Column {self._names[j]!r} has the value {x[i, j]:g}, more than a turn in {self.units}. "
                + (degrees + "Otherwise wrap" if self.units == "radians" else "Wrap")
                + " the angles into one turn, and leave out columns that are not angles."
            )
        return z

    def _terms(self, z: np.ndarray) -> Terms:
        cos, sin = np.cos(z), np.sin(z)
        functions = [(cos, -sin, -cos), (sin, cos, -sin)]
        return stack_terms(z, node=functions, edge=functions)

    def _shapes(self, z: np.ndarray) -> np.ndarray:
        return np.exp(1j * z) / np.sqrt(len(z))
