"""A graph for shares of a whole."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real

import numpy as np

from ...._errors import InputError
from ..._base import density_of
from ..base import InteractionGraph
from .density import SimplexDensity


@dataclass(eq=False, repr=False)
class SimplexGraph(InteractionGraph[SimplexDensity]):
    """log q(u) = u' interactions_ u + sum_j powers_[j] log u_j, for shares u that sum to 1.

    Each row is divided by its sum, so percentages and counts will do, and zeros are allowed. Without
    interactions this is the Dirichlet distribution, and an edge is a departure from it. Shares of independent
    amounts have such edges unless those are gamma with one scale. To ask which amounts depend on each other,
    use `GaussianGraph(transform="log-ratio")`.

    One part is the reference: its row and column of `interactions_` are zero. An edge's weight is the
    coefficient of the product of its two shares, each divided by its standard deviation. Small counts are
    replaced by shares that could have given them, so that their sampling noise makes no edges.

    Args:
        penalty: A number, "cv" or "ebic". `2 * penalty * sum |weight|` is added to the loss.
        powers: Holds the powers at these values above -1: one for all columns, or one for each.
        cap: Weights the loss by `min(u_1, ..., u_p, cap^2)`, as Scealy and Wood do. Rows with a zero then
            tell nothing of the interactions. By default each part has its own weight, and all rows count.
        reference: The part without edges, by name or position. A large one, such as "other", suits best.
        incomplete: What to do with rows that have blanks: "error" or "drop".

    Examples:
        >>> import numpy as np
        >>> from discrepant.models import SimplexGraph
        >>> shares = np.random.default_rng(0).dirichlet([2, 3, 4, 9], 2000)
        >>> SimplexGraph("ebic").fit(shares).edges_
        ()

    References:
        Scealy and Wood (2023), Score matching for compositional distributions, Journal of the American
        Statistical Association 118.
    """

    _DENSITY = SimplexDensity

    penalty: float | str = 0.0
    _: KW_ONLY
    powers: float | Sequence[float] | None = None
    cap: float | None = None
    reference: str | int = -1
    incomplete: str = "error"

    @property
    def powers_(self) -> np.ndarray:
        """The power of each share. One below zero piles mass up near zero."""
        return density_of(self).powers.copy()

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.cap is not None and not (isinstance(self.cap, Real) and 1e-20 < float(self.cap) < math.inf):
            raise InputError(f"cap must be a positive number, such as 0.01, or None, not {self.cap!r}.")
        if not isinstance(self.reference, str | int | np.integer):
            raise InputError(f"reference must be a column's name or position, not {self.reference!r}.")
        powers = np.asarray(0 if self.powers is None else self.powers)
        if (
            powers.dtype.kind not in "iuf"
            or powers.ndim > 1
            or not (np.isfinite(powers) & (powers > -1)).all()
        ):
            raise InputError(f"powers must be numbers above -1, or None to fit them, not {self.powers!r}.")
