"""Proximal Newton steps for mixed and count graphs (Lee, Sun and Saunders 2014), each a group lasso."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from ..._quadratic import Cholesky
from ..descent import DIVERGED
from ..lasso import BlockMatrix, GroupLasso
from ..solver import TOLERANCE, Descent, GraphProblem, Solution, support
from .features import MixedFeatures

_MOST_STEPS, _MOST_HALVINGS = 100, 30
# The exact Hessian costs many gradients. A cheap or an old one serves while each step shrinks the gradient
# to this share.
_SLOWEST_RATE = 0.5
# How exactly a step solves its own problem, as a share of the gradient that it starts from.
_FORCING = 0.03
_ARMIJO = 1e-4
_ROUND_OFF = 1e-13


class SmoothLoss(Protocol):
    """A convex loss, such as `MixedLoss`. A point holds its `theta`, and each column's part in `losses`."""

    features: MixedFeatures
    worth: int
    design: np.ndarray  # [input, row]

    @property
    def gram(self) -> np.ndarray: ...

    @property
    def ridge(self) -> np.ndarray: ...

    def at(self, theta: np.ndarray) -> Any: ...

    def gradient(self, point: Any) -> np.ndarray: ...

    def row_gradients(self, point: Any) -> np.ndarray: ...

    def hessian(self, point: Any, edges: np.ndarray, exact: bool) -> BlockMatrix: ...


def whole_hessian(loss: SmoothLoss, theta: np.ndarray) -> np.ndarray:
    edges = np.ones((loss.features.d,) * 2, bool)
    return GroupLasso(loss.hessian(loss.at(theta), edges, exact=True), loss.ridge).matrix()


class _Iterate(NamedTuple):
    couplings: np.ndarray
    point: Any
    gradient: np.ndarray


class NewtonProblem(GraphProblem):
    """A loss as a function of the couplings, with the node terms at their best.

    `guess` is theta from a similar problem, or zeros.
    """

    def __init__(self, loss: SmoothLoss, guess: np.ndarray) -> None:
        self.loss, self.features, self._guess = loss, loss.features, guess
        self.n, self.d, self.width = loss.worth, self.features.d, self.features.lead + self.features.size
        # A path alternates between penalised fits and their unpenalised refits, so it returns to both.
        self._states: list[_Iterate] = []

    def nodes(self, couplings: np.ndarray) -> np.ndarray:
        return self.features.nodes(self._state(couplings).point.theta)

    def dependent_column(self) -> int | None:
        lost = Cholesky(self.loss.gram).lost
        return None if lost is None else int(self.features.owner[max(lost - self.features.lead, 0)])

    def empty(self) -> np.ndarray:
        return self.features.couplings(np.zeros(self.features.n_parameters))

    def entry_penalties(self, couplings: np.ndarray) -> np.ndarray:
        widths = self.features.widths
        norms = self.features.edge_norms(self._state(couplings).gradient)
        return norms / (2 * np.sqrt(np.outer(widths, widths)))

    def unpenalised(self, edges: np.ndarray | None = None) -> Solution:
        edges = np.ones((self.d, self.d), bool) if edges is None else edges
        start = self._states[-1].couplings if self._states else self.features.couplings(self._guess)
        return self.descend(edges, start, Descent(0.0, TOLERANCE / 100))

    def trial_tolerance(self, penalty: float) -> float:
        """Return a loose tolerance, since each further digit costs a pass over the rows."""
        return min(penalty, 0.1) / 100

    def _state(self, couplings: np.ndarray) -> _Iterate:
        for state in self._states:
            if state.couplings is couplings:
                return state
        # With the couplings held, only the node terms move.
        theta = self.features.theta(self.features.nodes(self._guess), couplings)
        start = self._measure(couplings, self.loss.at(theta))
        return self._remember(self._newton(start, np.zeros((self.d,) * 2, bool), Descent(0.0, TOLERANCE))[0])

    def _measure(self, couplings: np.ndarray, point: Any) -> _Iterate:
        return _Iterate(couplings, point, self.loss.gradient(point))

    def _remember(self, state: _Iterate) -> _Iterate:
        self._states = [*self._states[-2:], state]
        return state

    def descend(self, edges: np.ndarray, start: np.ndarray, goal: Descent) -> Solution:
        if (support(start) & ~edges).any():
            start = start * edges[:, :, None, None]
        state, converged = self._newton(self._state(start), edges, goal)
        state = state._replace(couplings=self.features.couplings(state.point.theta))
        return Solution(self._remember(state).couplings, converged)

    def _newton(self, state: _Iterate, edges: np.ndarray, goal: Descent) -> tuple[_Iterate, bool]:
        """Move the node terms and `edges`, and hold the rest. Return the result, and whether it converged."""
        features, (penalty, tolerance, inflation, most_sweeps) = self.features, goal
        groups = features.groups(edges)
        sizes, used = features.sizes[groups], np.repeat(groups, features.sizes)
        firsts, joins = np.cumsum(sizes) - sizes, np.arange(len(sizes)) >= self.d
        thresholds = 2 * penalty * np.sqrt(sizes) * joins
        # Only a number's loss can lack a minimum. Each adds about 1 to the curvature of its edges.
        numeric_ends = features.numeric[np.array(features.pairs)].sum(axis=0)
        extra = inflation * np.r_[np.zeros(self.d), numeric_ends][groups]
        ridge = self.loss.ridge[used] + np.repeat(extra, sizes)

        def norms(x: np.ndarray) -> np.ndarray:
            return np.sqrt(np.add.reduceat(x**2, firsts))

        def objective(point: Any) -> float:
            x = point.theta[used]
            return point.losses.sum() + ridge @ x**2 / 2 + thresholds @ norms(x)

        last, lasso = np.inf, None
        for _ in range(_MOST_STEPS):
            x = state.point.theta[used]
            gradient, lengths = state.gradient[used] + ridge * x, norms(x)
            pull = np.repeat(thresholds / np.where(lengths > 0, lengths, np.inf), sizes) * x
            violation = (norms(gradient + pull) - thresholds * (lengths == 0)).max()
            # Columns that nearly determine each other have huge coefficients, whose terms all but cancel.
            if violation < max(tolerance, _ROUND_OFF * np.abs(x).max()):
                return state, True
            slow, last = violation > _SLOWEST_RATE * last, violation
            if lasso is None or slow:
                lasso = None  # Frees its blocks first.
                lasso = GroupLasso(self.loss.hessian(state.point, edges, exact=slow), ridge)
            if penalty:
                g, enough = lasso.multiply(x) - gradient, max(_FORCING * violation, tolerance / 2)
                target, solved = lasso.descend(x, g, thresholds, enough / 3, most_sweeps)
            else:
                step, solved = lasso.solve(-gradient, _FORCING)
                target = x + step
            if not solved or not np.abs(target).max() < DIVERGED:
                break
            promised = gradient @ (target - x) + thresholds @ (norms(target) - lengths)
            before, theta = objective(state.point), state.point.theta.copy()
            round_off = _ROUND_OFF * (1 + abs(before)) + np.finfo(float).eps * (x @ x)
            for share in 0.5 ** np.arange(_MOST_HALVINGS):
                theta[used] = target if share == 1 else x + share * (target - x)
                point = self.loss.at(theta)
                if objective(point) <= before + _ARMIJO * share * promised + round_off:
                    break
            else:
                break
            state = self._measure(state.couplings, point)
        return state, False
