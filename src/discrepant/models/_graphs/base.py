"""The shell that the graph families share."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..._arguments import Seed, resolve_seed, whole_number
from ..._errors import InputError
from ..._table.roles import Roles
from .._base import Model, checked_settings, density_of
from .._reading import RowReader
from .._summary import Centrality, Edge, PenaltyPath
from .centrality import centrality_findings
from .network import GraphDensity
from .stability import selection_shares

if TYPE_CHECKING:
    import networkx

N = TypeVar("N", bound=GraphDensity)


class Graph(Model[N]):
    """A model in which two columns are independent, given the rest, unless an edge joins them."""

    penalty: float | str

    @property
    def edges_(self) -> tuple[Edge, ...]:
        """The edges with a non-zero weight, strongest first."""
        return density_of(self).edges

    @property
    def weights_(self) -> np.ndarray:
        """Each edge's weight, signed if it has a sign, as a symmetric matrix with a zero diagonal."""
        return np.where(np.eye(self.n_features_in_, dtype=bool), 0.0, density_of(self).weights())

    @property
    def strength_(self) -> np.ndarray:
        """The sizes of `weights_`. Not to be confused with a column's strength, in `centrality_`."""
        return np.abs(self.weights_)

    @property
    def centrality_(self) -> tuple[Centrality, ...]:
        """Each column's strength, expected influence and predictability, with 95% intervals.

        They are those of the unpenalised fit, since a penalty shrinks a sum of many weak edges a great deal.
        """
        return centrality_findings(density_of(self))["centrality"]

    @property
    def order_stability_(self) -> dict[str, float | None]:
        """For each measure of centrality, its correlation stability coefficient, from 0 to 0.75.

        That is the largest share of the rows, or groups, that can be dropped while the measure keeps a
        correlation of 0.7 with its present values, 95 times in 100. Epskamp, Borsboom and Fried (2018) ask
        for 0.25 before an order is read, and prefer 0.5. It is None for fewer than three columns.
        """
        return centrality_findings(density_of(self))["order_stability"]

    def to_networkx(self) -> "networkx.Graph":
        """The network as a NetworkX graph, for communities, paths and other formats.

        An unpenalised fit joins every pair, so select its edges by their `pvalue`.

        Returns:
            A graph whose nodes have the fields of `centrality_`, and whose edges have those of `edges_`.
            Fields that are None are left out. As many algorithms need positive weights, an edge also has its
            `strength`, the size of its weight, and its `distance`, which is one over that.

        Examples:
            >>> import numpy as np
            >>> from discrepant.models import GaussianGraph
            >>> x = np.random.default_rng(0).normal(size=(500, 3)).cumsum(axis=1)
            >>> list(GaussianGraph("ebic").fit(x).to_networkx().edges)
            [('0', '1'), ('1', '2')]
        """
        import networkx

        def numbers(record: Centrality | Edge) -> dict[str, float]:
            return {key: value for key, value in vars(record).items() if isinstance(value, float)}

        graph = networkx.Graph()
        graph.add_nodes_from((column.name, numbers(column)) for column in self.centrality_)
        for edge in self.edges_:
            size = abs(edge.weight)
            graph.add_edge(*edge.names, **numbers(edge), strength=size, distance=1 / size)
        return graph

    @property
    def standard_errors_(self) -> np.ndarray | None:
        """Of the entries of `precision_` or `interactions_`, or None where none are valid."""
        graph = density_of(self)
        return None if graph.errors is None else np.abs(graph.reported(graph.errors))

    @property
    def penalty_(self) -> float:
        """The penalty used."""
        return density_of(self).penalty

    @property
    def path_(self) -> PenaltyPath | None:
        """The penalties that "cv" or "ebic" tried, with their criterion; otherwise None."""
        return density_of(self).path

    def path(self, x: Any, penalties: Iterable[float], *, given: Any = ()) -> np.ndarray:
        """Fit at several penalties, each fit starting from the one before. This model is left as it is.

        Args:
            x: An array, a data frame or the path of a file.
            penalties: Numbers from 0 up.
            given: The names of covariates to adjust for.

        Returns:
            `precision_` or `interactions_` at each penalty, stacked in the order given.

        Examples:
            >>> import numpy as np
            >>> from discrepant.models import GaussianGraph
            >>> x = np.random.default_rng(0).normal(size=(100, 3))
            >>> GaussianGraph().path(x, [0.4, 0.1]).shape
            (2, 3, 3)
        """
        penalties = list(penalties) if isinstance(penalties, Iterable) else []
        if not penalties or not all(map(_is_penalty, penalties)):
            raise InputError("penalties must be a list of numbers from 0 up, such as [0.4, 0.2, 0.1].")
        result = None
        for i, fitted in walk(self, x, Roles.checked(given=given), penalties):
            matrix = fitted.matrix()
            result = np.empty((len(penalties), *matrix.shape)) if result is None else result
            result[i] = matrix
            del matrix
        assert result is not None
        return result

    def stability(
        self, x: Any, *, groups: Any = None, n_resamples: int = 100, rng: Seed = None
    ) -> np.ndarray:
        """Each edge's share of bootstrap resamples in which a penalised fit selects it.

        Whole groups or blocks are resampled if the fit had any, and "cv" or "ebic" chooses again each time.

        Args:
            x: The table that the model was fitted to.
            groups: The labels again, if the fit was given labels and not a column's name.
            n_resamples: The number of refits.
            rng: A seed or a NumPy generator.

        Returns:
            A symmetric matrix of shares from 0 to 1, in the order of `strength_`.

        Examples:
            >>> import numpy as np
            >>> from discrepant.models import GaussianGraph
            >>> x = np.random.default_rng(0).normal(size=(200, 3))
            >>> x[:, 2] += x[:, 0]
            >>> float(GaussianGraph(0.3).fit(x).stability(x, n_resamples=20, rng=0)[0, 2])
            1.0

        References:
            Epskamp, Borsboom and Fried (2018), Estimating psychological networks and their accuracy,
            Behavior Research Methods 50.
        """
        graph, count = density_of(self), whole_number(n_resamples, "n_resamples", 1)
        rows = graph.read(x, groups, infer=graph.preparation.inferred)
        rows = rows.as_inferred() if rows.dependence else rows
        return selection_shares(graph, rows, count, np.random.default_rng(resolve_seed(rng)))

    def _check_settings(self) -> None:
        named = isinstance(self.penalty, str) and self.penalty in ("cv", "ebic")
        if not named and not _is_penalty(self.penalty):
            raise InputError(f'penalty must be a number from 0 up, "cv" or "ebic", not {self.penalty!r}.')


class InteractionGraph(Graph[N]):
    @property
    def interactions_(self) -> np.ndarray:
        """The coefficients of each pair of columns, as the family's formula defines them."""
        return density_of(self).matrix()


def walk(
    model: Graph[N], source: Any, roles: Roles, penalties: list[float] | None = None
) -> Iterator[tuple[int, N]]:
    """Yield each index into `penalties` with its fit, largest penalty first. The default is a grid."""
    settings = checked_settings(type(model)(**model.get_params(deep=False) | {"penalty": 0.0}))
    # A fit leaves out the column that names subjects, so its path must too.
    independent = model._fitted is not None and model._fitted.preparation.independent
    roles = replace(roles, infers_design=roles.groups is None and not independent)
    if model._fitted is not None:
        fitted = model._fitted.preparation
        if fitted.weights is True or fitted.counts is True:
            raise InputError(
                "This model was fitted with an array of weights or counts, which a path cannot find again. "
                "Add them to the table, and fit with that column's name."
            )
        roles = replace(roles, weights=fitted.weights, counts=fitted.counts)
        Roles.checked(given=roles.given, weights=roles.weights)  # Refuses what weights rule out.
    rows = RowReader(model._DENSITY, settings, roles, coefficients_only=True).open(source)
    return model._DENSITY.walk(settings, rows, penalties)


def _is_penalty(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < 1e100
