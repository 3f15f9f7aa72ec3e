"""Graphs for angles (Klein and others 2020)."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

import numpy as np

from ..._arguments import one_of
from ..._errors import InputError
from .._base import density_of
from .._domains.torus import Torus
from .._rows import ColumnSurvey
from .._sampling.gibbs import ANGLE, Gibbs
from .base import InteractionGraph
from .pairwise import PairwiseDensity, Terms, stack_terms

# Past one turn by more than rounding explains.
_TURN = 2 * np.pi * 1.01


class TorusDensity(PairwiseDensity):
    FAMILY = "TorusGraph"
    bounded_influence = True

    def prepare(self, survey: ColumnSurvey) -> Self:
        d, degrees = len(self.names), self.settings["units"] == "degrees"
        domain = Torus(np.full(d, -np.pi if (survey.low < 0).any() else 0.0))
        graph = replace(
            self, location=np.zeros(d), scale=np.full(d, 180 / np.pi if degrees else 1.0), domain=domain
        )
        if degrees and max(-survey.low.min(), survey.high.max()) <= _TURN:
            doubt = 'Every angle lies within 6.3 degrees of zero. If they are radians, use units="radians".'
            return graph.noting(doubt, "doubt")
        return graph

    def gibbs(self) -> Gibbs:
        return Gibbs(ANGLE, np.pad(self.nodes, ((0, 0), (0, 2))), self.couplings)

    def standardise(self, x: np.ndarray) -> np.ndarray:
        z, units = super().standardise(x), self.settings["units"]
        if (np.abs(z) > _TURN).any():
            i, j = np.unravel_index(np.abs(z).argmax(), z.shape)
            degrees = 'If the angles are degrees, use units="degrees" (--degrees on the command line). '
            raise InputError(
                f"Column {self.names[j]!r} has the value {x[i, j]:g}, more than a turn in {units}. "
                + (degrees + "Otherwise wrap" if units == "radians" else "Wrap")
                + " the angles into one turn, and leave out columns that are not angles."
            )
        return z

    def terms(self, z: np.ndarray, orders: int = 3) -> Terms:
        cos, sin = np.cos(z), np.sin(z)
        functions = [(cos, -sin, -cos), (sin, cos, -sin)]
        return stack_terms(z, orders, node=functions, edge=functions)

    def shapes(self, z: np.ndarray) -> np.ndarray:
        return np.exp(1j * z) / np.sqrt(len(z))


@dataclass(eq=False, repr=False)
class TorusGraph(InteractionGraph[TorusDensity]):
    """log q(x) = sum_j linear_[j]' e_j + sum_{j<k} e_j' interactions_[j, k] e_k, e_j = (cos x_j, sin x_j).

    Each 2 x 2 block spans the cosine and sine of the pair's sum and difference, and each angle is von Mises
    given the rest. An edge's weight is the Frobenius norm of its block, whatever direction is called zero.

    Args:
        penalty: A number, "cv" or "ebic". `4 * penalty * sum(weight)` is added to the loss in radians.
        units: "radians" or "degrees". Angles lie within one turn of zero.
        incomplete: What to do with rows that have blanks: "error", "drop", or "model", which uses every
            value that is present, by multiple imputation.

    Examples:
        >>> import numpy as np
        >>> from discrepant.models import TorusGraph
        >>> x = np.random.default_rng(0).vonmises(0, 1, size=(200, 3))
        >>> x[:, 2] += x[:, 0]
        >>> TorusGraph().fit(x).edges_[0].names
        ('0', '2')

    References:
        Klein, Orellana, Brincat, Miller and Kass (2020), Torus graphs for multivariate phase coupling
        analysis, Annals of Applied Statistics 14.
    """

    _DENSITY = TorusDensity

    penalty: float | str = 0.0
    _: KW_ONLY
    units: str = "radians"
    incomplete: str = "error"

    @property
    def linear_(self) -> np.ndarray:
        """Indexed [column, cosine or sine]."""
        return density_of(self).nodes.copy()

    def _check_settings(self) -> None:
        super()._check_settings()
        one_of(self.units, "units", ("radians", "degrees"))
