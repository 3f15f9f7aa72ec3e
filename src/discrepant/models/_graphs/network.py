"""Fitting a pairwise model: the penalty, its path, and the edges that users see."""

import copy
import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from .._errors import InputError
from .._progress import track
from . import _selection
from ._edges import EdgeStatistics, assess_edges, sandwich
from ._pairwise import Pairwise
from ._quadratic import Factor, Sums, accumulate, total
from ._rows import N_FOLDS, Rows, Survey, open_rows, survey
from ._solver import Problem, Solution, support
from ._summary import Edge, PenaltyPath

_MOST_BYTES = 4e9


class Graph(Pairwise):
    """A model in which two columns are independent, given the rest, unless an edge joins them."""

    # The least rows for each coefficient of one node at which p-values are given.
    _ROWS_PER_COEFFICIENT: ClassVar[float] = 5

    penalty: float | str
    _errors: np.ndarray | None
    _pvalues: np.ndarray | None
    _weight_errors: np.ndarray | None

    @cached_property
    def edges_(self) -> tuple[Edge, ...]:
        """The edges with a non-zero weight, strongest first."""
        self._require_fit()
        first, second = np.triu_indices(self.n_features_in_, 1)
        weights = self._weights()[first, second]
        present = np.flatnonzero(weights)

        def known(values: np.ndarray | None, e: int) -> float | None:
            return None if values is None or np.isnan(values[e]) else float(values[e])

        return tuple(
            Edge(
                (self._names[first[e]], self._names[second[e]]),
                float(weights[e]),
                known(self._weight_errors, e),
                known(self._pvalues, e),
            )
            for e in present[np.argsort(-np.abs(weights[present]), kind="stable")]
        )

    @property
    def strength_(self) -> np.ndarray:
        """The size of each edge's weight, as a symmetric matrix with a zero diagonal."""
        self._require_fit()
        return np.abs(self._weights()) * ~np.eye(self.n_features_in_, dtype=bool)

    @property
    def standard_errors_(self) -> np.ndarray | None:
        """Of the entries of `precision_` or `interactions_`, or None where none are valid."""
        self._require_fit()
        return None if self._errors is None else np.abs(self._reported(self._errors))

    def path(self, x: Any, penalties: Iterable[float]) -> np.ndarray:
        """`precision_` or `interactions_` at each penalty, stacked in the order given.

        Each fit starts from the one before. This model is left as it is.
        """
        penalties = list(penalties) if isinstance(penalties, Iterable) else []
        if not penalties or not all(map(_is_penalty, penalties)):
            raise InputError("penalties must be a list of numbers from 0 up, such as [0.4, 0.2, 0.1].")
        result = None
        for i, _, fitted in self._walk(x, penalties):
            matrix = fitted._matrix()
            result = np.empty((len(penalties), *matrix.shape)) if result is None else result
            result[i] = matrix
            del matrix
        assert result is not None
        return result

    # What a family supplies, or may replace.

    def _reported(self, couplings: np.ndarray) -> np.ndarray:
        """Couplings, or their errors, as users see them."""
        return couplings.copy()

    def _matrix(self) -> np.ndarray:
        """`precision_` or `interactions_`."""
        return self._reported(self._couplings)

    def _weights(self) -> np.ndarray:
        if self._couplings.shape[2] == 1:
            return self._couplings[:, :, 0, 0]
        squares = (self._couplings**2).sum(axis=(2, 3))
        return np.sqrt((squares + squares.T) / 2)

    def _must_pin(self, nodes: np.ndarray) -> np.ndarray:
        """The node terms that have left their allowed range, and so must be held at zero."""
        return np.zeros(nodes.shape, bool)

    def _edge_statistics(self, z: np.ndarray, freedom: int) -> EdgeStatistics:
        return sandwich(self, z[: max(10_000, int(1e11 / self._n_parameters**2))], freedom)

    @property
    def _estimator(self) -> str:
        return "regular" if self.penalty == 0 else "penalised"

    # Fitting.

    def _to_state(self) -> dict[str, Any]:
        return super()._to_state() | {
            "nodes": self._nodes,
            "couplings": self._couplings,
            "pinned": self._pinned,
            "penalty": self.penalty_,
            "path": self.path_,
            "pvalues": self._pvalues,
            "errors": self._errors,
            "weight_errors": self._weight_errors,
        }

    def _from_state(self, state: dict[str, Any]) -> None:
        super()._from_state(state)
        self._nodes = state["nodes"]
        self._couplings = state["couplings"]
        self._pinned = state["pinned"]
        self.penalty_ = state["penalty"]
        self.path_ = state["path"]
        self._pvalues = state["pvalues"]
        self._errors = state["errors"]
        self._weight_errors = state["weight_errors"]

    def _check_settings(self) -> None:
        if not (
            self.penalty in ("cv", "ebic") if isinstance(self.penalty, str) else _is_penalty(self.penalty)
        ):
            raise InputError(f'penalty must be a number from 0 up, "cv" or "ebic", not {self.penalty!r}.')

    def _gather(self, rows: Rows, split: bool) -> list[Sums]:
        """Start from the empty graph, and sum over the rows."""
        d, terms = len(rows.names), self._terms(np.ones((1, 1)))
        m, k = terms.node.shape[-1], terms.edge.shape[-1]
        needed = 8 * (d * k * k) ** 2 * (8 if self._LOOPS else d) * (N_FOLDS + 3 if split else 2)
        if needed > _MOST_BYTES * (4 if split else 1):
            raise InputError(
                f"{type(self).__name__} would need about {needed / 1e9:.0f} GB for {d:,} columns. "
                "Fit fewer columns" + ("." if self._LOOPS else ", or use GaussianGraph.")
            )
        self._nodes, self._couplings = np.zeros((d, m)), np.zeros((d, d, k, k))
        self._pinned = np.zeros((d, m), bool)
        return accumulate(self, rows, self._sums, split)

    def _problem(self, sums: Sums, pinned: np.ndarray | None = None) -> Problem:
        m = self._nodes.shape[1]
        for name, block in zip(self._names, sums.gamma[:, :m, :m], strict=False):
            if Factor(block).lost is not None:
                raise InputError(
                    f"Column {name!r} has too few distinct values, or too narrow a spread, for "
                    f"{type(self).__name__}. Leave it out, or use GaussianGraph."
                )
        return Problem(sums, np.zeros_like(self._pinned) if pinned is None else pinned, self._LOOPS)

    def _obstacle(self, problem: Problem) -> str | None:
        """Why the unpenalised fit does not exist, if it does not."""
        if problem.n < problem.width:
            return f"{problem.n} rows are too few to fit all edges between {problem.d} columns"
        if (j := problem.dependent_column()) is not None:
            return f"column {self._names[j]!r} is a function of other columns, or has too few distinct values"
        return None

    def _refuse_duplicates(self, z: np.ndarray) -> None:
        """The density along two copies of a column is infinite, whatever the penalty."""
        if len(z) < 5:
            return
        # Copies agree on any projection, so sorting by one finds them without comparing all pairs.
        shapes = self._shapes(z)
        keys = np.abs(np.random.default_rng(0).standard_normal(len(z)) @ shapes)
        order = np.argsort(keys)
        for i in np.flatnonzero(np.diff(keys[order]) < 1e-6):
            j, k = sorted(order[i : i + 2])
            a, b = shapes[:, j], shapes[:, k]
            if max(abs(np.vdot(a, b)), abs(a @ b)) > 1 - 1e-12:
                raise InputError(
                    f"Column {self._names[k]!r} duplicates column {self._names[j]!r}, apart from its units, "
                    "so the two have no joint density. Leave one out."
                )

    def _shapes(self, z: np.ndarray) -> np.ndarray:
        """Columns of unit length, equal up to a factor or conjugation where one duplicates another."""
        centred = z - z.mean(axis=0)
        return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)

    def _with(self, nodes: np.ndarray, couplings: np.ndarray) -> Self:
        other = copy.copy(self)
        other._nodes, other._couplings = nodes, couplings
        return other

    def _solve(
        self,
        sums: Sums,
        penalty: float,
        singular: bool,
        start: np.ndarray | None,
        problem: Problem | None = None,
    ) -> tuple[Self, Solution]:
        """A copy fitted at one penalty. `problem` may be passed to save forming it again."""
        problem, pinned = problem or self._problem(sums), np.zeros_like(self._pinned)
        while True:
            fit = problem.penalised(penalty, start, singular) if penalty else problem.unpenalised()
            if self.penalty == "ebic" and penalty:
                relaxed = problem.unpenalised(support(fit.couplings))
                fit = relaxed if relaxed.converged else fit
            fitted = self._with(problem.nodes(fit.couplings), fit.couplings)
            fitted._pinned = pinned
            if not (straying := self._must_pin(fitted._nodes)).any():
                return fitted, fit
            pinned, start = pinned | straying, fit.couplings
            problem = self._problem(sums, pinned)

    def _adopt(self, sums: Sums, problem: Problem, obstacle: str | None, start: np.ndarray | None) -> None:
        """Fit this model at `penalty_`."""
        if obstacle and not self.penalty_:
            raise InputError(
                f"There is no unpenalised fit: {obstacle}. "
                'Leave columns out, or set a penalty: penalty="cv" (--penalty cv on the command line).'
            )
        fitted, fit = self._solve(sums, self.penalty_, bool(obstacle), start, problem)
        self._nodes, self._couplings, self._pinned = fitted._nodes, fitted._couplings, fitted._pinned
        self._pvalues = self._errors = self._weight_errors = None
        self.__dict__.pop("edges_", None)
        self.converged_ = fit.converged
        if not fit.converged:
            self._note(
                "The solver did not converge, as happens when columns nearly determine each other. "
                "Leave such columns out, or use a larger penalty.",
                doubt=True,
            )
        if not fit.refitted:
            self._note(
                "The rows are too few for this many edges, so their weights keep the extra shrinkage "
                "under which they were selected."
            )

    def _learn(self, rows: Rows, found: Survey, validate: bool) -> None:
        z = self._standardise(found.sample)
        self._refuse_duplicates(z)
        if self.penalty == "cv" and rows.n < 2 * N_FOLDS:
            raise InputError(
                f"Cross-validation needs at least {2 * N_FOLDS} rows. Give the penalty as a number."
            )
        folds = self._gather(rows, split=validate or self.penalty == "cv")
        self.path_: PenaltyPath | None = None
        self.penalty_ = (
            _selection.choose_penalty(self, folds, z)
            if isinstance(self.penalty, str)
            else float(self.penalty)
        )
        sums = total(folds)
        problem = self._problem(sums)
        obstacle = self._obstacle(problem)
        self._adopt(sums, problem, obstacle, None)
        if self.n_features_in_ > 1:
            assess_edges(self, sums, problem, z, obstacle)
        del sums, problem
        if validate:
            _selection.validate(self, folds, bool(obstacle))

    def _learn_again(self, rows: Rows) -> None:
        (sums,) = accumulate(self, rows, self._sums, split=False)
        problem = self._problem(sums)
        self._adopt(sums, problem, self._obstacle(problem), self._couplings)

    def _coefficient_errors(self, statistics: EdgeStatistics, z: np.ndarray, freedom: int) -> np.ndarray:
        d, _, k, _ = self._couplings.shape
        errors = np.zeros_like(self._couplings)
        errors[np.triu_indices(d, 1)] = statistics.coefficient_errors.reshape(-1, k, k)
        return errors + errors.transpose(1, 0, 3, 2)

    def _walk(self, source: Any, penalties: list[float] | None) -> Iterator[tuple[int, float, Self]]:
        """Fits from the largest penalty down, each after its place in `penalties` and its penalty."""
        walker = type(self)(**{**self.get_params(deep=False), "penalty": 0.0})
        walker._check_settings()
        rows = open_rows(source, may_stream=True)
        found = survey(rows)
        walker._begin(rows, found.fingerprint)
        walker._set_units(found)
        walker._refuse_duplicates(walker._standardise(found.sample))
        del found
        (sums,) = walker._gather(rows, split=False)
        problem = walker._problem(sums)
        obstacle, start = walker._obstacle(problem), None
        if penalties is None:
            penalties = _selection.grid(problem, singular=True)
        for i in track(np.argsort(penalties)[::-1], "Fitting the path", len(penalties)):
            walker.penalty_ = float(penalties[i])
            walker._adopt(sums, problem, obstacle, start)
            start = walker._couplings
            yield i, walker.penalty_, walker

    def _findings(self) -> dict[str, Any]:
        return {
            "settings": self.get_params(),
            "baseline": "independent columns",
            "penalty": self.penalty_,
            "edges": self.edges_,
            "path": self.path_,
        }


def _is_penalty(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < math.inf
