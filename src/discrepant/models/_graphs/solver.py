"""Minimise a graph's loss, with or without a penalty on its edges.

Coefficients are held as `couplings[j, k, a, b]`, which multiplies `phi_a(z_j) phi_b(z_k)`. Node j's block
of Gamma covers its own terms, and then `couplings[j]` flattened.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse

from .._quadratic import Cholesky, QuadraticSums
from . import descent
from .lasso import MOST_SWEEPS, BlockMatrix, GroupLasso

# Tolerances on the gradient: for a final fit, for comparing penalties, and while edges are still entering.
TOLERANCE, TRIAL_TOLERANCE, _ROUGH_TOLERANCE = 1e-6, 1e-4, 2e-3
_MOST_SWEEPS_IF_SINGULAR = 300


class Solution(NamedTuple):
    couplings: np.ndarray
    converged: bool = True
    # False if the loss had no minimum on the chosen edges, so that the inflated diagonal had to stay.
    refitted: bool = True


class Descent(NamedTuple):
    """What to minimise, and how hard to try. `inflation` raises the Hessian's diagonal by that share."""

    penalty: float
    tolerance: float
    inflation: float = 0.0
    most_sweeps: int = MOST_SWEEPS


def support(couplings: np.ndarray) -> np.ndarray:
    """Which pairs of nodes have a non-zero coefficient."""
    return couplings[:, :, 0, 0] != 0 if couplings.shape[2] == 1 else np.asarray(couplings.any(axis=(2, 3)))


def count_edges(couplings: np.ndarray) -> int:
    present = support(couplings)
    return int(np.count_nonzero(present) - np.count_nonzero(present.diagonal())) // 2


def node_losses(sums: QuadraticSums, nodes: np.ndarray, couplings: np.ndarray) -> np.ndarray:
    """Each column's part in the mean loss."""
    theta = np.hstack([nodes, couplings.reshape(len(nodes), -1)])
    square = np.einsum("jp,jp->j", theta, descent.block_products(sums.gamma, theta))
    return (square / 2 - (sums.g * theta).sum(axis=1) + sums.constant) / sums.n


class GraphProblem:
    """A convex loss on `n` rows of `d` columns, as a function of the couplings alone.

    `width` is the most coefficients that the rows must determine for one node.
    """

    n: int
    d: int
    width: int

    def nodes(self, couplings: np.ndarray) -> np.ndarray:
        """The best node terms for these couplings."""
        raise NotImplementedError

    def dependent_column(self) -> int | None:
        """A column whose terms are a linear function of other columns' terms, if there is one."""
        raise NotImplementedError

    def empty(self) -> np.ndarray:
        """The best couplings without edges."""
        raise NotImplementedError

    def entry_penalties(self, couplings: np.ndarray) -> np.ndarray:
        """For each absent edge, the penalty below which it would enter."""
        raise NotImplementedError

    def unpenalised(self, edges: np.ndarray | None = None) -> Solution:
        """The minimum over the given edges, or over all."""
        raise NotImplementedError

    def descend(self, edges: np.ndarray, start: np.ndarray, goal: Descent) -> Solution:
        """Return the penalised minimum over these edges alone."""
        raise NotImplementedError

    def trial_tolerance(self, penalty: float) -> float:
        """For a fit that only serves to compare penalties."""
        return min(TRIAL_TOLERANCE, penalty / 1000)

    def penalised(
        self, penalty: float, start: np.ndarray | None, singular: bool, tolerance: float = TOLERANCE
    ) -> Solution:
        """Minimise the loss plus `2 penalty sqrt(size) |coefficients|` for each edge."""
        start = self.empty() if start is None else start
        if not singular:
            return self._grow(penalty, start, 0.0, tolerance)
        # The loss may have no minimum. Inflate the diagonal to choose the edges (Yu, Drton and Shojaie 2019).
        t = 6 * math.log(max(self.d, 2)) / self.n
        chosen = self._grow(penalty, start, 1 - 1 / (1 + 4 * math.e * max(t, math.sqrt(t))), tolerance)
        goal = Descent(penalty, tolerance, most_sweeps=_MOST_SWEEPS_IF_SINGULAR)
        fit = self.descend(support(chosen.couplings), chosen.couplings, goal)
        return Solution(fit.couplings, chosen.converged) if fit.converged else chosen._replace(refitted=False)

    def _grow(self, penalty: float, couplings: np.ndarray, inflation: float, goal: float) -> Solution:
        """Descend on a working set of edges, enlarged until no edge outside it would enter."""
        tolerance, rounds = np.inf, 0
        while True:
            active = support(couplings)
            entry = self.entry_penalties(couplings)
            entering = (entry > penalty) & ~active
            count, present = np.count_nonzero(entry[entering] > penalty + goal), np.count_nonzero(active)
            if not count and tolerance == goal:
                return Solution(couplings)
            # From a cold start nearly every edge would enter, though few will stay.
            room = max(2 * int(present), 8 * self.d)
            if np.count_nonzero(entering) > room:
                entering &= entry >= np.partition(entry[entering], -room)[-room]
            rounds += 1
            rough = count > present / 20 and rounds < 20
            tolerance = max(goal, min(_ROUGH_TOLERANCE, penalty / 20)) if rough else goal
            del entry
            step = Descent(penalty, tolerance, inflation)
            couplings, converged, _ = self.descend(active | entering, couplings, step)
            if not converged or rounds > 200:
                return Solution(couplings, converged=False)


class QuadraticProblem(GraphProblem):
    """A quadratic with one block for each node.

    A node's own terms appear in its block only, so they are minimised out exactly. That also removes what
    the edges have in common, which would slow coordinate descent. With `loops`, `couplings[j, j]` is a
    free, unpenalised coefficient. `pinned` marks node terms that are held at zero.
    """

    def __init__(self, sums: QuadraticSums, pinned: np.ndarray, loops: bool) -> None:
        self.n, self.loops = sums.n, loops
        self.d, m = pinned.shape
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
        return self.offsets - (self.slopes @ couplings.reshape(self.d, -1, 1))[:, :, 0]

    def dependent_column(self) -> int | None:
        owners = np.repeat(np.arange(self.d), self.k**2)
        for j, block in enumerate(self.gamma):
            used = np.flatnonzero(self.loops | (owners != j))
            if len(used):
                lost = Cholesky(block if self.loops else block[np.ix_(used, used)]).lost
                if lost is not None:
                    return int(owners[used[lost]])
        return None

    def empty(self) -> np.ndarray:
        couplings = np.zeros((self.d, self.d, self.k, self.k))
        if self.loops:
            np.fill_diagonal(couplings[:, :, 0, 0], self.g.diagonal() / self.gamma[0].diagonal())
        return couplings

    def entry_penalties(self, couplings: np.ndarray) -> np.ndarray:
        size = descent.block_products(self.gamma, couplings.reshape(self.d, -1))
        size -= self.g
        if self.k == 1:
            descent.mean_with_transpose(size)
        else:
            local = size.reshape(couplings.shape)
            size = np.sqrt(((local + local.transpose(1, 0, 3, 2)) ** 2).sum(axis=(2, 3))) / (2 * self.k)
        np.fill_diagonal(size, 0)
        return size

    def unpenalised(self, edges: np.ndarray | None = None) -> Solution:
        if edges is None and self.loops:
            # Every node has the same block, so the separate solutions already agree on each edge.
            couplings = Cholesky(self.gamma[0]).solve(self.g)
            return Solution(((couplings + couplings.T) / 2)[:, :, None, None])
        system = _System(self, np.ones((self.d, self.d), bool) if edges is None else edges)
        x, converged = system.lasso.solve(system.g)
        return Solution(system.spread(x), converged)

    def descend(self, edges: np.ndarray, start: np.ndarray, goal: Descent) -> Solution:
        system = _System(self, edges, goal.inflation)
        x = start.ravel()[system.slots[system.places[:, 0]]]
        thresholds = 2 * self.k * goal.penalty * system.joins
        x, converged = system.lasso.descend(x, system.g, thresholds, goal.tolerance, goal.most_sweeps)
        return Solution(system.spread(x), converged)


class _System:
    """The problem on some edges, as a function of x, which lists the coefficients of one after another."""

    def __init__(self, problem: QuadraticProblem, edges: np.ndarray, inflation: float = 0.0) -> None:
        d, k, size = problem.d, problem.k, problem.k**2
        self.shape, width = (d, d, k, k), d * size
        edges = edges.copy()
        np.fill_diagonal(edges, problem.loops)
        entries = np.flatnonzero(edges)
        node, other = np.divmod(entries, d)
        upper = np.flatnonzero(node <= other)
        mirror = np.searchsorted(entries, other[upper] * d + node[upper])
        within = np.arange(size)
        flipped = within.reshape(k, k).T.ravel()
        places = np.stack([upper[:, None] * size + within, mirror[:, None] * size + flipped], axis=2)
        self.places, self.slots = places.reshape(-1, 2), (entries[:, None] * size + within).ravel()
        ends = np.column_stack([node[upper], other[upper]])
        self.joins = ends[:, 0] != ends[:, 1]

        owners, columns = np.divmod(self.slots, width)
        rows = (owners % len(problem.gamma) * width + columns) * width
        starts, bounds = np.searchsorted(node, np.arange(d + 1)) * size, np.arange(len(ends) + 1) * size
        blocks = BlockMatrix.indexed(problem.gamma, starts, rows, columns, ends, bounds, self.places)
        joins = np.repeat(self.joins, size)
        g, diagonal = problem.g[owners, columns][self.places], blocks.gamma[rows + columns][self.places]
        self.g = g[:, 0] + joins * g[:, 1]
        self.lasso = GroupLasso(blocks, inflation * joins * diagonal.sum(axis=1))

    def spread(self, x: np.ndarray) -> np.ndarray:
        couplings = np.zeros(self.shape)
        couplings.ravel()[self.slots[self.places]] = x[:, None]
        return couplings
