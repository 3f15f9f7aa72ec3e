"""A non-Gaussian Markov random field on the real line."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

import numpy as np

from ..._errors import InputError
from .._rows import ColumnSurvey
from .._sampling.gibbs import BOUNDED, Gibbs
from .base import InteractionGraph
from .pairwise import PairwiseDensity, Terms, stack_terms

# Moments under the standard normal, which put both functions on one scale for the penalty.
TANH_SD, BUMP_MEAN, BUMP_SD = 0.628, math.sqrt(0.5), 0.278
# The tails are never wider than this Gaussian's.
BASE_PRECISION = 0.05


class MRFDensity(PairwiseDensity):
    FAMILY = "PairwiseMRF"
    GIVEN = "adjust"
    bounded_influence = True

    def prepare(self, survey: ColumnSurvey) -> Self:
        d = len(self.names)
        return self if self.settings["standardise"] else replace(self, location=np.zeros(d), scale=np.ones(d))

    def gibbs(self) -> Gibbs:
        # The sampler's edge terms are neither centred nor scaled.
        spreads = np.array([TANH_SD, BUMP_SD])
        couplings = self.couplings / np.outer(spreads, spreads)
        edge = self.nodes[:, 2:] / spreads - BUMP_MEAN * couplings[:, :, :, 1].sum(axis=1)
        nodes = np.column_stack([edge, self.nodes[:, 0], -(self.nodes[:, 1] + BASE_PRECISION) / 2])
        return Gibbs(BOUNDED, nodes, couplings)

    def terms(self, z: np.ndarray, orders: int = 3) -> Terms:
        tanh, bump = np.tanh(z), np.exp(-(z**2) / 2) / BUMP_SD
        slope = (1 - tanh**2) / TANH_SD
        edge = [
            (tanh / TANH_SD, slope, -2 * tanh * slope),
            (bump - BUMP_MEAN / BUMP_SD, -z * bump, (z**2 - 1) * bump),
        ]
        bowl = (-(z**2) / 2, -z, -1)
        base = tuple(BASE_PRECISION * part for part in bowl)
        return stack_terms(z, orders, node=[(z, 1, 0), bowl, *edge], edge=edge, base=base)

    def must_pin(self, nodes: np.ndarray) -> np.ndarray:
        return (nodes < 0) & (np.arange(nodes.shape[1]) == 1)


@dataclass(eq=False, repr=False)
class PairwiseMRF(InteractionGraph[MRFDensity]):
    """log q = sum_j f_j(z_j) + sum_{j<k} e(z_j)' interactions_[j, k] e(z_k), on standardised columns z.

    Here `e(z) = (tanh(z) / 0.628, (exp(-z^2 / 2) - sqrt(1/2)) / 0.278)`: one odd and one even function, so
    an edge can be monotone, U-shaped, or a link between spreads. Each f_j is a combination of z, z^2 and
    e(z) in which z^2 has a coefficient of at most -0.025. As e is bounded, the density always integrates.
    An edge's weight is the Frobenius norm of its 2 x 2 block.

    Args:
        penalty: A number, "cv" or "ebic". `4 * penalty * sum(weight)` is added to the loss.
        standardise: Whether z is each column less its mean, over its standard deviation, or the column as
            given. Turn this off to apply a scaling of your own, such as one that resists outliers.
        incomplete: What to do with rows that have blanks: "error", "drop", or "model", which uses every
            value that is present, by multiple imputation.

    Examples:
        >>> import numpy as np
        >>> from discrepant.models import PairwiseMRF
        >>> x = np.random.default_rng(0).normal(size=(500, 3))
        >>> x[:, 2] += 2 * np.cos(2 * x[:, 0])
        >>> PairwiseMRF().fit(x).edges_[0].names
        ('0', '2')
    """

    _DENSITY = MRFDensity

    penalty: float | str = 0.0
    _: KW_ONLY
    standardise: bool = True
    incomplete: str = "error"

    def _check_settings(self) -> None:
        super()._check_settings()
        if not isinstance(self.standardise, bool | np.bool_):
            raise InputError(f"standardise must be True or False, not {self.standardise!r}.")
