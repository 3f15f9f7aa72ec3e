"""What a fit reports."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .._report.report import Report
from .._results import NOT_IN_JSON, SCHEMA, plain
from ._summary_report import fit_report

if TYPE_CHECKING:
    from ._base import Model


@dataclass(frozen=True)
class Edge:
    """Two columns that depend on each other, given all the rest.

    Attributes:
        weight: Free of units. Each family's docstring defines it.
        standard_error: Of the weight, or None where none is valid.
        pvalue: From the unpenalised fit, adjusted by Holm's method for all pairs of columns.
            None where the rows are too few, or the parameters too many, for that fit.
        stability: The share of resamples that select it, where `discrepant fit --stability` asked for that.
        estimate: The weight in the unpenalised fit of all pairs. None where `pvalue` is.
        low, high: A 95% interval around `estimate`, not adjusted for the number of pairs.
    """

    names: tuple[str, str]
    weight: float
    standard_error: float | None
    pvalue: float | None
    stability: float | None = None
    estimate: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Centrality:
    """One column's place in a network. Each measure has a 95% interval, from `_low` to `_high`.

    What cannot be estimated is None, and the summary's `not_estimated` says why.

    Attributes:
        strength: The sum of the sizes of its weights. Noise adds to that sum, so the interval reaches
            further down than up.
        expected_influence: The sum of its weights, with their signs.
        predictability: The share of its variance that the other columns explain, as an adjusted R². For a
            discrete column it is Cox and Snell's R², which cannot reach 1.
    """

    name: str
    strength: float | None
    strength_low: float | None
    strength_high: float | None
    expected_influence: float | None
    expected_influence_low: float | None
    expected_influence_high: float | None
    predictability: float | None
    predictability_low: float | None
    predictability_high: float | None


@dataclass(frozen=True)
class Parameter:
    """One number of a user's own density.

    Attributes:
        standard_error: Infinite if the data do not determine the parameter, and None where none is valid.
        low, high: A 95% interval.
    """

    name: str
    estimate: float
    standard_error: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class PenaltyPath:
    """The penalties tried, largest first. The one with the least `criterion` was chosen.

    Attributes:
        method: "cv" (the criterion is the held-out loss on standardised columns) or "ebic".
        n_edges: The edges at each penalty; for "cv", the mean over folds.
    """

    method: str
    penalties: tuple[float, ...]
    criterion: tuple[float, ...]
    n_edges: tuple[int, ...]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FitSummary:
    """All that `discrepant fit` prints or reports.

    Attributes:
        family: The model's class name.
        settings: Its settings, with those chosen from the data filled in.
        effective_rows: With survey weights, the number of unweighted rows that the rows are worth.
        held_out_loss: The loss on rows left out of the fit, in the user's units. Lower is better.
        baseline_loss: The same for the model that `baseline` names.
        penalty: The penalty used, or None for a family that has none.
        edges: Strongest first, or None for a family that is not a graph.
        centrality: One for each column of a graph.
        order_stability: For each measure of centrality, the largest share of the rows that can be dropped
            while the columns keep their order: see the graphs' `order_stability_`.
        not_estimated: Why any of those, or the edges' intervals, are None.
        parameters: Those of an `ExponentialFamily` or an `EnergyModel`, and otherwise None.
        path: How the penalty was chosen, if it was.
        seed: Replays a fit that drew random numbers.
        given: The covariates that were adjusted for.
    """

    family: str
    settings: dict[str, Any] = field(default_factory=dict)
    n_rows: int
    effective_rows: float | None = None
    columns: tuple[str, ...]
    held_out_loss: float | None
    baseline_loss: float | None
    baseline: str | None = None
    penalty: float | None = None
    edges: tuple[Edge, ...] | None = None
    centrality: tuple[Centrality, ...] | None = None
    order_stability: dict[str, float | None] | None = None
    not_estimated: tuple[str, ...] = ()
    parameters: tuple[Parameter, ...] | None = None
    path: PenaltyPath | None = None
    converged: bool
    seed: int | None = None
    given: tuple[str, ...] = ()
    notes: tuple[str, ...]
    _pairs: int | None = field(default=None, metadata=NOT_IN_JSON)  # if not all can be edges
    model: "Model | None" = field(default=None, metadata=NOT_IN_JSON)

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as JSON-ready data, with a `schema` number and no NaN."""
        return {"schema": SCHEMA, **plain(self)}

    def report(self, name: str = "the data", *, top: int = 10) -> Report:
        """Put the fit in words and figures.

        Args:
            name: What to call the data.
            top: The most edges, columns or parameters that the text lists.

        Returns:
            A report, which prints as the command's text and has `to_html()` for the command's page.

        Examples:
            >>> import numpy as np
            >>> import discrepant as dt
            >>> x = np.random.default_rng(0).normal(size=(300, 4))
            >>> dt.models.GaussianGraph().fit(x).summary().report("noise").verdict.title
            'Fitted GaussianGraph to 300 rows and 4 columns of noise'
        """
        return fit_report(self, name, top)

    def __repr__(self) -> str:
        return str(self.report())

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()
