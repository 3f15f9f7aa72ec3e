"""A graph for numbers, booleans and categories together."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass

from ...._errors import InputError
from ..._base import density_of
from ..base import InteractionGraph
from .density import MixedDensity


@dataclass(eq=False, repr=False)
class MixedGraph(InteractionGraph[MixedDensity]):
    """log q(x) = a'e + e' interactions_ e / 2, where e holds the numbers and indicators of the categories.

    Given the rest, a number is Gaussian and any other column follows a logistic regression. With only
    booleans this is the Ising model, and with only numbers it is `GaussianGraph`. Columns of text or booleans
    are discrete, and so are numbers that take just two values. The fit minimises the score matching loss of
    the standardised numbers plus the log loss of each discrete column given the rest.

    Between two numbers, an edge's weight is their partial correlation. Other weights are on a like scale,
    from 0 to 1 in size. They have a sign unless a column has three or more categories.

    Args:
        penalty: A number, "cv" or "ebic". An edge of m standardised coefficients adds
            `2 * penalty * sqrt(m)` times their norm to the loss.
        categories: Columns of numbers to treat as categories, by name or position.
        incomplete: What to do with rows that have blanks: "error", "drop", or "model", which uses every
            value that is present, by multiple imputation.

    Examples:
        >>> import numpy as np
        >>> from discrepant.models import MixedGraph
        >>> rng = np.random.default_rng(0)
        >>> kind = rng.choice(["a", "b", "c"], 300)
        >>> size = rng.normal(size=300) + (kind == "c")
        >>> model = MixedGraph("ebic").fit({"kind": kind, "size": size, "wet": rng.random(300) < 0.5})
        >>> [edge.names for edge in model.edges_]
        [('kind', 'size')]
        >>> model.terms_
        ('kind=a', 'kind=b', 'kind=c', 'size', 'wet')

    References:
        Lee and Hastie (2015), Learning the structure of mixed graphical models, Journal of Computational and
        Graphical Statistics 24.
    """

    _DENSITY = MixedDensity

    penalty: float | str = 0.0
    _: KW_ONLY
    categories: Sequence[str | int] = ()
    incomplete: str = "error"

    @property
    def terms_(self) -> tuple[str, ...]:
        """The rows and columns of `interactions_`. A column with two values has one term, for the second."""
        return density_of(self).terms()

    def _check_settings(self) -> None:
        super()._check_settings()
        if not isinstance(self.categories, Iterable | int):
            raise InputError(f"categories must be a list of column names, not {self.categories!r}.")
