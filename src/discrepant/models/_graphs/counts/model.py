"""A graph for counts."""

from dataclasses import KW_ONLY, dataclass

from ...._errors import InputError
from ...._table.roles import is_column_name
from ..base import InteractionGraph
from .density import CountDensity


@dataclass(eq=False, repr=False)
class CountGraph(InteractionGraph[CountDensity]):
    """log q(x) = sum_j (log NB_j(x_j) + a_j t_j + b_j t_j^2 + c_j [x_j = 0]) + t' interactions_ t / 2.

    NB_j is column j's negative binomial regression on the log of any exposure and on any covariates, with
    which a_j varies too. The score t_j is the count's residual from it: variance-stabilised, bounded, and of
    unit variance. Since it is bounded, edges may have either sign. The fit minimises the log loss of each
    column given the rest. Large counts are grouped into narrow cells, so they cost no more than small ones.

    An edge's weight is its entry of `interactions_`. A weak edge's is close to the partial correlation of
    the two scores, and a strong edge's may exceed 1.

    Args:
        penalty: A number, "cv" or "ebic". An edge adds `2 * penalty` times its size to the loss.
        exposure: The column that holds each row's size, such as its library size or its time at risk. It
            gets no edges, and later rows need it too. `sample` draws at a typical exposure.
        incomplete: What to do with rows that have blanks: "error", "drop", or "model", which uses every
            value that is present, by multiple imputation.

    Examples:
        >>> import numpy as np
        >>> from discrepant.models import CountGraph
        >>> rng = np.random.default_rng(0)
        >>> depth, (shared, own) = rng.uniform(1, 9, 300), rng.gamma(2, 5, (2, 300))
        >>> a, b, c = rng.poisson(depth * np.array([shared, shared + own / 2, rng.permutation(own)]))
        >>> model = CountGraph("ebic", exposure="depth").fit({"a": a, "b": b, "c": c, "depth": depth})
        >>> [edge.names for edge in model.edges_]
        [('a', 'b')]
    """

    _DENSITY = CountDensity

    penalty: float | str = 0.0
    _: KW_ONLY
    exposure: str | int | None = None
    incomplete: str = "error"

    def _check_settings(self) -> None:
        super()._check_settings()
        if not (self.exposure is None or is_column_name(self.exposure)):
            raise InputError("exposure takes the name of a column, not its values. Add them as a column.")
