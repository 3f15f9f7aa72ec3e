"""Minimise a graph's loss, with or without a penalty on its edges.

Coefficients are held as `couplings[j, k, a, b]`, which multiplies `phi_a(z_j) phi_b(z_k)`. Node j's block
of Gamma covers its own terms, and then `couplings[j]` flattened.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse
from scipy.sparse.linalg import LinearOperator, cg

from .._quadratic import Factor, Sums
from . import descent

# On the gradient, for a final fit, for one that only compares penalties, and for finding the edges.
TOLERANCE, TRIAL_TOLERANCE, _ROUGH_TOLERANCE = 1e-6, 1e-4, 2e-3
_MOST_SWEEPS, _MOST_SWEEPS_IF_SINGULAR = 20_000, 300
_MEMORY = 6  # sweeps between extrapolations
_MOST_DIRECT = 600  # coefficients for which a factorisation beats conjugate gradients
_DIVERGED = 1e12


class Solution(NamedTuple):
    couplings: np.ndarray
    converged: bool = True
    # False if the loss had no minimum on the chosen edges, so that the inflated diagonal had to stay.
    refitted: bool = True


def support(couplings: np.ndarray) -> np.ndarray:
    """Which pairs of nodes have a non-zero coefficient."""
    return couplings[:, :, 0, 0] != 0 if couplings.shape[2] == 1 else np.asarray(couplings.any(axis=(2, 3)))


def count_edges(couplings: np.ndarray) -> int:
    present = support(couplings)
    return int(np.count_nonzero(present) - np.count_nonzero(present.diagonal())) // 2


def node_losses(sums: Sums, nodes: np.ndarray, couplings: np.ndarray) -> np.ndarray:
    """Each column's part in the mean loss."""
    theta = np.hstack([nodes, couplings.reshape(len(nodes), -1)])
    square = np.einsum("jp,jp->j", theta, descent.block_products(sums.gamma, theta))
    return (square / 2 - (sums.g * theta).sum(axis=1) + sums.constant) / sums.n


class Problem:
    """The loss as a function of the couplings alone.

    A node's own terms appear in its block only, so they are minimised out exactly. That also removes what
    the edges have in common, which would slow coordinate descent. With `loops`, `couplings[j, j]` is a
    free, unpenalised coefficient. `pinned` marks node terms that are held at zero.
    """

    def __init__(self, sums: Sums, pinned: np.ndarray, loops: bool) -> None:
        self.n, self.loops = sums.n, loops
        self.d, m = pinned.shape
        self._last_entry: tuple[np.ndarray | None, np.ndarray] = (None, np.empty(0))
        self.k = math.isqrt((sums.g.shape[1] - m) // self.d)
        self.width = m + (self.d - 1 + loops) * self.k**2
        free = ~pinned[: len(sums.gamma)]
        both = free[:, :, None] & free[:, None, :]
        inverse = np.linalg.inv(np.where(both, sums.gamma[:, :m, :m], np.eye(m))) * both
        self.slopes = inverse @ sums.gamma[:, :m, m:]
        g = sums.g.toarray() if issparse(sums.g) else sums.g
        self.offsets = (inverse @ g[:, :m, None])[:, :, 0]
        self.gamma = sums.gamma[:, m:, m:] / sums.n
        for block, whole, slope in zip(self.gamma, sums.gamma, self.slopes, strict=True):
            block -= (whole[m:, :m] / sums.n) @ slope
        self.g = g[:, m:] / sums.n
        if self.offsets.any():
            self.g -= (self.offsets[:, None, :] @ sums.gamma[:, :m, m:])[:, 0] / sums.n

    def nodes(self, couplings: np.ndarray) -> np.ndarray:
        """The best node terms for these couplings."""
        return self.offsets - (self.slopes @ couplings.reshape(self.d, -1, 1))[:, :, 0]

    def dependent_column(self) -> int | None:
        """A column whose terms are a linear function of other columns' terms, if there is one."""
        owners = np.repeat(np.arange(self.d), self.k**2)
        for j, block in enumerate(self.gamma):
            used = np.flatnonzero(self.loops | (owners != j))
            if len(used):
                lost = Factor(block if self.loops else block[np.ix_(used, used)]).lost
                if lost is not None:
                    return int(owners[used[lost]])
        return None

    def empty(self) -> np.ndarray:
        """The best couplings without edges."""
        couplings = np.zeros((self.d, self.d, self.k, self.k))
        if self.loops:
            np.fill_diagonal(couplings[:, :, 0, 0], self.g.diagonal() / self.gamma[0].diagonal())
        return couplings

    def entry_penalties(self, couplings: np.ndarray) -> np.ndarray:
        """For each absent edge, the penalty below which it would enter."""
        # A path starts each fit where the last one ended.
        if couplings is not self._last_entry[0]:
            self._last_entry = None, np.empty(0)
            size = descent.block_products(self.gamma, couplings.reshape(self.d, -1))
            size -= self.g
            if self.k == 1:
                descent.mean_with_transpose(size)
            else:
                local = size.reshape(couplings.shape)
                size = np.sqrt(((local + local.transpose(1, 0, 3, 2)) ** 2).sum(axis=(2, 3))) / (2 * self.k)
            np.fill_diagonal(size, 0)
            self._last_entry = couplings, size
        return self._last_entry[1]

    def unpenalised(self, edges: np.ndarray | None = None) -> Solution:
        """The minimum over the given edges, or over all."""
        if edges is None and self.loops:
            # Every node has the same block, so the separate solutions already agree on each edge.
            couplings = Factor(self.gamma[0]).solve(self.g)
            return Solution(((couplings + couplings.T) / 2)[:, :, None, None])
        system = _System(self, np.ones((self.d, self.d), bool) if edges is None else edges)
        x, converged = system.solve()
        return Solution(system.spread(x), converged)

    def penalised(
        self, penalty: float, start: np.ndarray | None, singular: bool, tolerance: float = TOLERANCE
    ) -> Solution:
        """Minimise the loss plus `2 K penalty` times the sum over edges of their coefficients' norm."""
        start = self.empty() if start is None else start
        if not singular:
            return self._grow(penalty, start, 0.0, tolerance)
        # The loss may have no minimum. Inflate the diagonal to choose the edges (Yu, Drton and Shojaie 2019).
        t = 6 * math.log(max(self.d, 2)) / self.n
        chosen = self._grow(penalty, start, 1 - 1 / (1 + 4 * math.e * max(t, math.sqrt(t))), tolerance)
        system = _System(self, support(chosen.couplings))
        x, converged = system.descend(chosen.couplings, penalty, tolerance, _MOST_SWEEPS_IF_SINGULAR)
        return Solution(system.spread(x), chosen.converged) if converged else chosen._replace(refitted=False)

    def _grow(self, penalty: float, couplings: np.ndarray, inflation: float, goal: float) -> Solution:
        """Descend on a working set of edges, enlarged until no edge outside it would enter."""
        tolerance, rounds = np.inf, 0
        while True:
            active = support(couplings)
            entry = self.entry_penalties(couplings)
            count, present = np.count_nonzero((entry > penalty + goal) & ~active), np.count_nonzero(active)
            if not count and tolerance == goal:
                return Solution(couplings)
            # Edges about to enter are cheaper to carry now than to discover in another round.
            entering = (entry > 0.95 * penalty) & ~active
            # From a cold start nearly every edge would enter, though few will stay.
            if np.count_nonzero(entering) > (room := max(2 * present, 8 * self.d)):
                entering &= entry >= np.partition(entry[entering], -room)[-room]
            rounds += 1
            rough = count > present / 20 and rounds < 20
            tolerance = max(goal, min(_ROUGH_TOLERANCE, penalty / 20)) if rough else goal
            system = _System(self, active | entering, inflation)
            del entry
            x, converged = system.descend(couplings, penalty, tolerance, _MOST_SWEEPS)
            couplings = system.spread(x)
            if not converged or rounds > 200:
                return Solution(couplings, converged=False)


class _System:
    """The problem on some edges, as a function of x, which has one row of coefficients for each."""

    def __init__(self, problem: Problem, edges: np.ndarray, inflation: float = 0.0) -> None:
        d, k, size = problem.d, problem.k, problem.k**2
        self.shape = (d, d, k, k)
        edges = edges.copy()
        np.fill_diagonal(edges, problem.loops)
        entries = np.flatnonzero(edges)
        node, other = np.divmod(entries, d)
        upper = np.flatnonzero(node <= other)
        mirror = np.searchsorted(entries, other[upper] * d + node[upper])
        within = np.arange(size)
        self.slots = (entries[:, None] * size + within).ravel()
        self.ends = np.column_stack([node[upper], other[upper]])
        flipped = within.reshape(k, k).T.ravel()
        self.places = np.stack([upper[:, None] * size + within, mirror[:, None] * size + flipped], axis=1)
        self.starts = np.searchsorted(node, np.arange(d + 1)) * size
        self.columns = self.slots % (d * size)
        self.gamma = problem.gamma
        indices = (self.starts, self.columns, self.ends, self.places)
        self.layout = (self.gamma, *(np.ascontiguousarray(a, np.uint32) for a in indices))

        self.joins = self.ends[:, 0] != self.ends[:, 1]
        counted = np.column_stack([np.ones(len(upper)), self.joins])
        at, owner = self.columns[self.places], self.ends % len(self.gamma)
        self.g = np.einsum("es,esc->ec", counted, problem.g[self.ends[:, :, None], at], order="C")
        blocks = self.gamma[owner[:, :, None, None], at[:, :, :, None], at[:, :, None, :]]
        self.blocks = np.einsum("es,esab->eab", counted, blocks, order="C")
        self.ridge = inflation * self.joins[:, None] * self.blocks.diagonal(0, 1, 2).copy()
        self.blocks[:, within, within] += self.ridge

    def values(self, x: np.ndarray) -> np.ndarray:
        values = np.empty(len(self.slots))
        values[self.places] = x[:, None, :]
        return values

    def spread(self, x: np.ndarray) -> np.ndarray:
        couplings = np.zeros(self.shape)
        couplings.ravel()[self.slots] = self.values(x)
        return couplings

    def multiply(self, x: np.ndarray) -> np.ndarray:
        return descent.multiply(*self.layout, self.values(x)) + self.ridge * x

    def solve(self) -> tuple[np.ndarray, bool]:
        """Solve Gamma x = g."""
        shape, p = self.g.shape, self.g.size
        if p == 0:
            return self.g, True
        if p <= _MOST_DIRECT:
            numbers = self.values(np.arange(p).reshape(shape)).astype(int)
            matrix = np.zeros((p, p))
            for j, part in enumerate(map(slice, self.starts, self.starts[1:])):
                at, index = self.columns[part], numbers[part]
                matrix[index[:, None], index] += self.gamma[j % len(self.gamma)][at[:, None], at]
            factor = Factor(matrix)
            if factor.lost is not None:
                return np.zeros(shape), False
            return factor.solve(self.g.ravel()).reshape(shape), True
        inverses = np.linalg.pinv(self.blocks, hermitian=True)
        gamma = LinearOperator((p, p), lambda x: self.multiply(x.reshape(shape)).ravel(), dtype=float)
        guess = LinearOperator((p, p), lambda x: (inverses @ x.reshape(*shape, 1)).ravel(), dtype=float)
        with np.errstate(all="ignore"):
            x, failed = cg(gamma, self.g.ravel(), rtol=1e-10, maxiter=_MOST_SWEEPS, M=guess)
        if not np.abs(x).max() < _DIVERGED:
            return np.zeros(shape), False
        return x.reshape(shape), not failed

    def descend(
        self, start: np.ndarray, penalty: float, tolerance: float, most_sweeps: int
    ) -> tuple[np.ndarray, bool]:
        """Block coordinate descent, with Anderson's extrapolation for strongly correlated columns."""
        curvatures, axes = np.linalg.eigh(self.blocks)
        curvatures = np.maximum(curvatures, 1e-12)
        thresholds = 2 * self.shape[2] * penalty * self.joins
        values, first = start.ravel()[self.slots], self.places[:, 0]

        def objective(x: np.ndarray) -> float:
            return np.vdot(x, self.multiply(x) / 2 - self.g) + thresholds @ np.linalg.norm(x, axis=1)

        history = [values[first]]
        for _ in range(most_sweeps):
            change = descent.sweep(*self.layout, values, self.g, self.ridge, curvatures, axes, thresholds)
            history.append(x := values[first])
            if not np.abs(x).max(initial=0) < _DIVERGED:
                return history[0], False
            if change < tolerance:
                return x, True
            if len(history) > _MEMORY:
                past = np.reshape(history, (len(history), -1))
                steps = np.diff(past, axis=0)
                products = steps @ steps.T
                products += (1e-12 * products.trace() + 1e-300) * np.eye(_MEMORY)
                shares = np.linalg.solve(products / products.trace(), np.ones(_MEMORY))
                leap = (shares @ past[1:] / shares.sum()).reshape(x.shape)
                if objective(leap) < objective(x):
                    values = self.values(leap)
                history = [values[first]]
        return x, False
