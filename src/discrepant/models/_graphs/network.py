"""Fitting a pairwise density: the penalty, its path, and the edges that users see."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, Literal, Self

import numpy as np

from ..._errors import InputError
from ..._progress import track
from .._cautions import too_slow
from .._density import Estimator, RegularDensity, unset
from .._quadratic import T, accumulate, total
from .._rows import N_FOLDS, ColumnSurvey, ModelRows, survey_columns
from .._summary import Edge, PenaltyPath
from .._units import FEWEST_UNITS
from . import selection
from .blanks.fitting import imputed_rows
from .centrality import centrality_findings, known
from .edges import assess_edges
from .jackknife import jackknife
from .sandwich import EdgeStatistics, sandwich
from .solver import TOLERANCE, Descent, GraphProblem, Solution, support

MOST_BYTES = 4e9
# Holding one node term can push another out of its range. A few rounds nearly always settle them.
_MOST_PINNINGS = 12
_TESTS = ("pvalues", "errors", "weight_errors", "intervals", "centrality", "order_stability")


@dataclass(frozen=True, kw_only=True, eq=False)
class GraphDensity(RegularDensity, Generic[T]):
    """A density with terms for each node, and `couplings[j, k, a, b]` for each edge.

    `pinned` marks the node terms that are held, and so are not parameters. `pvalues` and `weight_errors`
    follow `np.triu_indices`, and `errors` is what `reported` takes. `intervals`, `centrality` and
    `order_stability` are the arrays of `centrality.py`. While the edges of imputed rows are being tested,
    `known_influences` [unit, parameter] take the place of the rows' influences.
    """

    MODELS_BLANKS: ClassVar[bool] = True
    # Whether blanks are modelled by multiple imputation. Otherwise `fold_sums` must allow for them.
    IMPUTES: ClassVar[bool] = True
    # Whether couplings[j, j] is a parameter, which lets all nodes share one block of Gamma.
    LOOPS: ClassVar[bool] = False
    # Every edge between the parts of a whole would be false, whatever the penalty.
    COMPOSITIONS: ClassVar[Literal["refuse", "warn", "fit"]] = "refuse"
    # Whether a fit takes Newton steps over the rows. Its problems are then small, and slow to solve.
    NEWTON: ClassVar[bool] = False
    # The size that no weight can exceed, and so no interval does.
    MOST_WEIGHT: ClassVar[float] = np.inf
    # The least rows for each coefficient of one node at which p-values are given.
    ROWS_PER_COEFFICIENT: ClassVar[float] = 5
    # Up to this many rows the jackknife is used, as a few rows can dominate an edge and fool the sandwich.
    JACKKNIFE_ROWS: ClassVar[int] = 0
    SAVED: ClassVar[tuple[str, ...]] = (
        "nodes",
        "couplings",
        "pinned",
        "penalty",
        "path",
        "pvalues",
        "errors",
        "weight_errors",
    )
    SAVED_IF_SET: ClassVar[tuple[str, ...]] = ("intervals", "centrality", "order_stability")

    nodes: np.ndarray = field(default_factory=unset)
    couplings: np.ndarray = field(default_factory=unset)
    pinned: np.ndarray = field(default_factory=unset)
    penalty: float = 0.0
    path: PenaltyPath | None = None
    pvalues: np.ndarray | None = None
    errors: np.ndarray | None = None
    weight_errors: np.ndarray | None = None
    intervals: np.ndarray | None = None
    centrality: np.ndarray | None = None
    order_stability: np.ndarray | None = None
    known_influences: np.ndarray | None = None

    @cached_property
    def edges(self) -> tuple[Edge, ...]:
        first, second = np.triu_indices(len(self.names), 1)
        weights = self.weights()[first, second]
        present = np.flatnonzero(weights)
        order = present[np.argsort(-np.abs(weights[present]), kind="stable")]
        intervals = [None] * 3 if self.intervals is None else self.intervals
        columns = (
            [None] * len(order) if values is None else known(values[order])
            for values in (weights, self.weight_errors, self.pvalues, None, *intervals)
        )
        names = ((self.names[j], self.names[k]) for j, k in zip(first[order], second[order], strict=True))
        return tuple(map(Edge, names, *columns))

    @property
    def estimator(self) -> Estimator:
        return "regular" if self.settings["penalty"] == 0 else "penalised"

    def findings(self) -> dict[str, Any]:
        return {
            "settings": dict(self.settings),
            "baseline": "independent columns",
            "penalty": self.penalty,
            "edges": self.edges,
            "path": self.path,
        } | centrality_findings(self)

    # What a family supplies.

    def blank(self, split: bool) -> Self:
        """Return the graph with every coefficient zero, or refuse if its sums would not fit in memory."""
        raise NotImplementedError

    def sums(self, z: np.ndarray) -> T:
        raise NotImplementedError

    def weighted_sums(self, z: np.ndarray, weights: np.ndarray) -> T:
        """The same for rows with weights, in a family that has `SURVEY_WEIGHTS`."""
        raise NotImplementedError

    def problem(self, sums: T, pinned: np.ndarray | None = None) -> GraphProblem:
        raise NotImplementedError

    def losses(self, sums: T) -> np.ndarray:
        """Each column's part in the mean loss."""
        raise NotImplementedError

    def dispersion(self, z: np.ndarray) -> np.ndarray:
        """For each node, the variance of an absent edge's gradient over that edge's curvature."""
        raise NotImplementedError

    # What a family may replace.

    def edge_terms(self, z: np.ndarray) -> list[np.ndarray]:
        """For each column of z, [row, function]: what its edges multiply. Blanks are drawn by these."""
        return list(z.T[:, :, None])

    def imputed_sums(self, z: np.ndarray, n: int) -> T:
        """The mean of the sums of several fillings of n rows, which are stacked in z."""
        return self.weighted_sums(z, np.full(len(z), n / len(z)))

    def edge_sizes(self) -> np.ndarray:
        """[column, column]: the coefficients of each edge, or 0 for a pair that cannot have one."""
        return np.broadcast_to(self.couplings[0, 0].size, self.couplings.shape[:2])

    def unbounded_columns(self) -> np.ndarray:
        """Which columns enter the loss as they are, so that one row with two outliers can make an edge."""
        return np.full(len(self.names), self.LOOPS and self.settings.get("transform") is None)

    def at(self, problem: GraphProblem, couplings: np.ndarray) -> Self:
        """The graph with these couplings, and the best node terms for them."""
        return replace(self, nodes=problem.nodes(couplings), couplings=couplings)

    def measured(
        self, problem: GraphProblem, couplings: np.ndarray, sums: T, z: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The `losses` and the `dispersion` at a minimum over some edges, of the problem of these `sums`."""
        fitted = self.at(problem, couplings)
        return fitted.losses(sums), fitted.dispersion(z)

    def reported(self, couplings: np.ndarray) -> np.ndarray:
        """Couplings, or their errors, as users see them."""
        return couplings.copy()

    def matrix(self) -> np.ndarray:
        """`precision_` or `interactions_`."""
        return self.reported(self.couplings)

    def weights(self) -> np.ndarray:
        if self.couplings.shape[2] == 1:
            return self.couplings[:, :, 0, 0]
        squares = (self.couplings**2).sum(axis=(2, 3))
        return np.sqrt((squares + squares.T) / 2)

    def with_remarks(self) -> Self:
        """Add the family's notes on the coefficients that were fitted."""
        return self

    def must_pin(self, nodes: np.ndarray) -> np.ndarray:
        """The node terms that have left their allowed range, and so must be held."""
        return np.zeros(nodes.shape, bool)

    def always_pinned(self) -> np.ndarray:
        """The node terms that the rows cannot determine, whatever the edges."""
        return np.zeros_like(self.pinned)

    def edge_statistics(self, z: np.ndarray, freedom: int) -> EdgeStatistics:
        return sandwich(self, z[: self.affordable_rows], freedom)

    def influences(self, z: np.ndarray, solve: Callable | None = None) -> Iterator[np.ndarray]:
        return (
            super().influences(z, solve) if self.known_influences is None else iter([self.known_influences])
        )

    def weighted_statistics(self, z: np.ndarray, weights: np.ndarray, freedom: int) -> EdgeStatistics:
        """As `edge_statistics`, in a family that takes survey weights. `z` holds every row."""
        return sandwich(self, z, freedom, weights)

    def unit_statistics(
        self, rows: ModelRows, sums: T, labels: np.ndarray, independent: EdgeStatistics
    ) -> EdgeStatistics:
        return jackknife(self, sums, self.standardise(rows.whole()), labels, independent, rows.weights)

    def sums_without(self, sums: T, z: np.ndarray, left_out: np.ndarray, weights: np.ndarray | None) -> T:
        """Return the sums of the rows z that are not `left_out`. `sums` are those of all the rows."""
        return (
            self.sums(z[~left_out])
            if weights is None
            else self.weighted_sums(z[~left_out], weights[~left_out])
        )

    def estimates(self) -> np.ndarray:
        """What `errors` holds the standard errors of."""
        return self.couplings

    def fold_sums(self, rows: ModelRows, split: bool) -> list[T]:
        if rows.imputations is not None:
            return [self.imputed_sums(self.standardise(rows.imputations.stacked), rows.n)]
        return accumulate(
            rows, self.standardise, self.sums if rows.weights is None else self.weighted_sums, split
        )

    def effective_rows(self, rows: ModelRows) -> np.ndarray:
        """Return, for each column, how many independent and complete rows its edges' evidence is worth."""
        counts = np.full(len(self.names), float(rows.effective - rows.n_covariates))
        if rows.units is not None or rows.weights is not None:
            counts /= rows.design_effects(self.standardise(rows.whole()))
        return np.maximum(counts * rows.shared_shares()[: len(counts)], 1)

    def joined_columns(self, z: np.ndarray) -> np.ndarray:
        """[row, column]: the values that the edges join, without any covariates."""
        return z[:, : len(self.names)]

    def shapes(self, z: np.ndarray) -> np.ndarray:
        """Columns of unit length, equal up to a factor or conjugation where one duplicates another."""
        centred = z - np.ones(len(z)) @ z / len(z)
        centred /= np.maximum(np.sqrt(np.einsum("ij,ij->j", centred, centred)), 1e-300)
        return centred

    # Fitting.

    @classmethod
    def imputed(cls, settings: dict[str, Any], rows: ModelRows) -> ModelRows:
        return imputed_rows(cls, settings, rows) if cls.IMPUTES and rows.blanks is not None else rows

    @classmethod
    def fit(cls, settings: dict[str, Any], rows: ModelRows, validate: bool = False) -> Self:
        if (filled := cls.imputed(settings, rows)) is rows:
            return super().fit(settings, rows, validate)
        graph = replace(super().fit(settings, filled), fingerprint=survey_columns(rows).fingerprint)
        return (
            graph.noting("No rows were held out, as their blanks are drawn with help from the rest.")
            if validate
            else graph
        )

    def learn(self, rows: ModelRows, survey: ColumnSurvey, validate: bool) -> Self:
        z = self.standardise(survey.sample)
        graph = self._empty(z, split=validate or self.settings["penalty"] == "cv")
        return graph.select(rows, z, validate=validate)

    def select(self, rows: ModelRows, z: np.ndarray, *, validate: bool = False, assess: bool = True) -> Self:
        """Choose the penalty and the edges, and test those. `z` is a random part of the rows."""
        graph, wanted = self, self.settings["penalty"]
        if wanted == "cv" and rows.effective < 2 * N_FOLDS:
            raise InputError(
                f"Cross-validation needs at least {2 * N_FOLDS} rows. Give the penalty as a number."
            )
        needed = N_FOLDS if wanted == "cv" else FEWEST_UNITS
        if isinstance(wanted, str) and rows.has_fewer_units(needed) and not rows.preparation.inferred:
            series = f" {too_slow(rows.with_blanks(), rows.names)}" if rows.preparation.groups is None else ""
            raise InputError(
                f'Choosing the penalty by "{wanted}" needs {needed} of any groups or blocks, and there are '
                f"fewer. Give the penalty as a number.{series}"
            )
        validate = validate and not rows.has_fewer_units(N_FOLDS)
        folds = graph.fold_sums(rows, split=validate or wanted == "cv")
        if isinstance(wanted, str):
            typical = z if rows.weights is None else graph.standardise(rows.drawn_by_weight(len(z)))
            graph = selection.choose_penalty(
                graph, wanted, folds, typical, graph.effective_rows(rows.affordable())
            )
        else:
            graph = replace(graph, penalty=float(wanted))
        sums = total(folds)
        problem = graph.problem(sums)
        obstacle = graph.obstacle(problem)
        graph = graph._fitted(sums, problem, obstacle, None)
        if assess and rows.tests_edges and np.triu(graph.edge_sizes(), 1).any():
            graph = assess_edges(graph, rows, sums, problem, z, obstacle)
        del sums, problem
        return selection.validate(graph, folds, bool(obstacle)) if validate else graph

    def relearn(self, rows: ModelRows) -> Self:
        (sums,) = self.fold_sums(rows, split=False)
        problem = self.problem(sums)
        return self._fitted(sums, problem, self.obstacle(problem), self.couplings)

    @classmethod
    def walk(
        cls, settings: dict[str, Any], rows: ModelRows, penalties: list[float] | None
    ) -> Iterator[tuple[int, Self]]:
        rows = cls.imputed(settings, rows)
        survey = survey_columns(rows)
        graph = cls.start(settings, rows, survey)
        graph = graph._empty(graph.standardise(survey.sample), split=False)
        del survey
        (sums,) = graph.fold_sums(rows, split=False)
        problem = graph.problem(sums)
        obstacle, start = graph.obstacle(problem), None
        if penalties is None:
            penalties = selection.grid(problem, singular=True)
        for i in track(np.argsort(penalties)[::-1], "Fitting the path", len(penalties)):
            fitted = replace(graph, penalty=float(penalties[i]))._fitted(sums, problem, obstacle, start)
            start = fitted.couplings
            yield i, fitted

    def obstacle(self, problem: GraphProblem) -> str | None:
        """Why the unpenalised fit does not exist, if it does not."""
        if problem.n < problem.width:
            rows = "rows" if self.preparation.effective_rows is None else "effective rows"
            return f"{problem.n:.0f} {rows} are too few to fit all edges between {problem.d} columns"
        if (j := problem.dependent_column()) is not None:
            return f"column {self.names[j]!r} is a function of other columns, or has too few distinct values"
        return None

    def solve(
        self, sums: T, problem: GraphProblem, penalty: float, singular: bool, start: np.ndarray | None
    ) -> tuple[Self, Solution]:
        """The fit at one penalty."""
        pinned = self.always_pinned()
        for _ in range(_MOST_PINNINGS):
            if not penalty:
                fit = problem.unpenalised()
            elif start is not None and pinned.any() and self.path and not singular:
                # The criterion judged these edges. At its penalty, holding a node term could let others in.
                fit = problem.descend(support(start), start, Descent(penalty, TOLERANCE))
            else:
                fit = problem.penalised(penalty, start, singular)
            if self.settings["penalty"] == "ebic" and penalty:
                relaxed = problem.unpenalised(support(fit.couplings))
                fit = relaxed if relaxed.converged else fit
            nodes = problem.nodes(fit.couplings)
            graph = replace(self, nodes=nodes, couplings=fit.couplings, pinned=pinned)
            straying = graph.must_pin(nodes)
            if not straying.any():
                break
            pinned, start = pinned | straying, fit.couplings
            problem = graph.problem(sums, pinned)
        return graph, fit

    def _empty(self, z: np.ndarray, split: bool) -> Self:
        """The graph without edges, unless these columns cannot be fitted."""
        self.refuse_duplicates(z, np.arange(len(self.names)))
        return self.blank(split)

    def refuse_duplicates(self, z: np.ndarray, columns: np.ndarray) -> None:
        """The density along two copies of a column is infinite, whatever the penalty."""
        if len(z) < 5:
            return
        # Copies agree on any projection, so sorting by one finds them without comparing all pairs.
        shapes = self.shapes(z if len(columns) == z.shape[1] else z[:, columns])
        keys = np.abs(np.random.default_rng(0).standard_normal(len(z)) @ shapes)
        order = np.argsort(keys)
        for i in np.flatnonzero(np.diff(keys[order]) < 1e-6):
            j, k = sorted(order[i : i + 2])
            a, b = shapes[:, j], shapes[:, k]
            if max(abs(np.vdot(a, b)), abs(a @ b)) > 1 - 1e-12:
                copy, original = self.names[columns[k]], self.names[columns[j]]
                raise InputError(
                    f"Column {copy!r} duplicates column {original!r}, apart from its units, "
                    "so the two have no joint density. Leave one out."
                )

    def _fitted(self, sums: T, problem: GraphProblem, obstacle: str | None, start: np.ndarray | None) -> Self:
        """The fit at this graph's penalty, with its notes and no tests."""
        if obstacle and not self.penalty:
            raise InputError(
                f"There is no unpenalised fit: {obstacle}. "
                'Leave columns out, or set a penalty: penalty="cv" (--penalty cv on the command line).'
            )
        graph, fit = self.solve(sums, problem, self.penalty, bool(obstacle), start)
        untested: dict[str, Any] = dict.fromkeys(_TESTS)
        graph = replace(graph, converged=fit.converged, **untested)
        if not fit.converged:
            graph = graph.noting(
                "The solver did not converge, as happens when columns nearly determine each other. "
                "Leave such columns out, or use a larger penalty.",
                "doubt",
            )
        if not fit.refitted:
            graph = graph.noting(
                "The rows are too few for this many edges, or some columns determine each other. So the "
                "weights keep the extra shrinkage under which they were selected."
            )
        return graph.with_remarks()
