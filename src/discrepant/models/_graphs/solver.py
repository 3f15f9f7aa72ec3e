"""Minimise a graph's loss, with or without a penalty on its edges.

Coefficients are held as `couplings[j, k, a, b]`, which multiplies `phi_a(z_j) phi_b(z_k)`. Node j's block
of Gamma covers its own terms, and then `couplings[j]` flattened.
"""

import math
from typing import NamedTuple

import numpy as np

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


def quadratic_forms(gamma: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """For each node, theta' Gamma theta with its row of theta and its block of Gamma."""
    return np.vecdot(theta, descent.block_products(gamma, theta, np.empty(theta.shape)))


class GraphProblem:
    """A convex loss on `n` rows of `d` columns, as a function of the couplings alone.

    `width` is the most coefficients that the rows must determine for one node.
    """

    n: float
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
        """For each absent edge, the penalty below which it would enter. The next call may overwrite it."""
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
            active, entry = support(couplings), self.entry_penalties(couplings)
            present, added, count = descent.admit(active, entry, penalty, goal)
            if not count and tolerance == goal:
                return Solution(couplings)
            # From a cold start nearly every edge would enter, though few will stay.
            if added > (room := max(2 * present, 8 * self.d)):
                entering = np.flatnonzero(active > support(couplings))
                gradients = entry.take(entering)
                active.put(entering, gradients >= np.partition(gradients, -room)[-room])
            rounds += 1
            rough = count > present / 20 and rounds < 20
            tolerance = max(goal, min(_ROUGH_TOLERANCE, penalty / 20)) if rough else goal
            del entry  # It is as large as the couplings, and the descent needs the memory.
            step = Descent(penalty, tolerance, inflation)
            couplings, converged, _ = self.descend(active, couplings, step)
            if not converged or rounds > 200:
                return Solution(couplings, converged=False)


class BlockProblem(GraphProblem):
    """A quadratic in the couplings, in which `gamma` has one block for each node, or one for all.

    An edge has `k * k` coefficients. With `loops`, `couplings[j, j]` is a free, unpenalised coefficient.
    """

    gamma: np.ndarray
    k: int
    loops = False
    _latest: "tuple[tuple[bytes, float], EdgeSystem] | None" = None

    def linear_terms(self, system: "EdgeSystem") -> np.ndarray:
        """The g of each of the system's coefficients."""
        raise NotImplementedError

    def _system(self, edges: np.ndarray, inflation: float = 0.0) -> "EdgeSystem":
        """Successive descents, and the refit after them, are often on the same edges."""
        key = edges.tobytes(), inflation
        if not self._latest or self._latest[0] != key:
            self._latest = key, EdgeSystem(self, edges, inflation)
        return self._latest[1]

    def unpenalised(self, edges: np.ndarray | None = None) -> Solution:
        system = self._system(np.ones((self.d, self.d), bool) if edges is None else edges)
        x, converged = system.lasso.solve(system.g)
        return Solution(system.spread(x), converged)

    def descend(self, edges: np.ndarray, start: np.ndarray, goal: Descent) -> Solution:
        system = self._system(edges, goal.inflation)
        x, thresholds = start.take(system.slots[0]), 2.0 * self.k * goal.penalty * system.joins
        x, converged = system.lasso.descend(x, system.g, thresholds, goal.tolerance, goal.most_sweeps)
        return Solution(system.spread(x), converged)


class QuadraticProblem(BlockProblem):
    """A quadratic with one block for each node.

    A node's own terms appear in its block only, so they are minimised out exactly. That also removes what
    the edges have in common, which would slow coordinate descent. `pinned` marks node terms that are held
    at their `values`.
    """

    def __init__(self, sums: QuadraticSums, pinned: np.ndarray, values: np.ndarray | float) -> None:
        self.n = sums.n
        self.d, m = pinned.shape
        self.k = math.isqrt((sums.g.shape[1] - m) // self.d)
        self.width = m + (self.d - 1) * self.k**2
        free = ~pinned
        both = free[:, :, None] & free[:, None, :]
        inverse = np.linalg.inv(np.where(both, sums.gamma[:, :m, :m], np.eye(m))) * both
        self.slopes = inverse @ sums.gamma[:, :m, m:]
        held = (values * pinned)[:, :, None]
        self.offsets = (held + inverse @ (sums.g[:, :m, None] - sums.gamma[:, :m, :m] @ held))[:, :, 0]
        self.gamma = sums.gamma[:, m:, m:] / sums.n
        for block, whole, slope in zip(self.gamma, sums.gamma, self.slopes, strict=True):
            block -= (whole[m:, :m] / sums.n) @ slope
        self.g = sums.g[:, m:] / sums.n
        if self.offsets.any():
            self.g -= (self.offsets[:, None, :] @ sums.gamma[:, :m, m:])[:, 0] / sums.n

    def linear_terms(self, system: "EdgeSystem") -> np.ndarray:
        return self.g.take(system.slots).sum(axis=0)

    def nodes(self, couplings: np.ndarray) -> np.ndarray:
        return self.offsets - (self.slopes @ couplings.reshape(self.d, -1, 1))[:, :, 0]

    def dependent_column(self) -> int | None:
        owners = np.repeat(np.arange(self.d), self.k**2)
        for j, block in enumerate(self.gamma):
            used = np.flatnonzero(owners != j)
            if len(used):
                lost = Cholesky(block[np.ix_(used, used)]).lost
                if lost is not None:
                    return int(owners[used[lost]])
        return None

    def empty(self) -> np.ndarray:
        return np.zeros((self.d, self.d, self.k, self.k))

    def entry_penalties(self, couplings: np.ndarray) -> np.ndarray:
        size = descent.block_products(self.gamma, couplings.reshape(self.d, -1), np.empty(self.g.shape))
        size -= self.g
        if self.k == 1:
            descent.mean_with_transpose(size)
            return size
        local = size.reshape(couplings.shape)
        size = np.sqrt(((local + local.transpose(1, 0, 3, 2)) ** 2).sum(axis=(2, 3))) / (2 * self.k)
        np.fill_diagonal(size, 0)
        return size


class EdgeSystem:
    """The problem on some edges, as a function of x, which lists the coefficients of one after another.

    `slots` [side, coefficient] holds their positions in the flattened couplings, and `joins` marks the groups
    that are no loops.
    """

    def __init__(self, problem: BlockProblem, edges: np.ndarray, inflation: float = 0.0) -> None:
        self.shape = (problem.d, problem.d, problem.k, problem.k)
        layout = descent.lay_out(np.ascontiguousarray(edges), problem.loops, problem.k, len(problem.gamma))
        self.slots, self.joins, *indices = layout
        blocks = BlockMatrix(problem.gamma.ravel(), *indices)
        self.g, ridge = problem.linear_terms(self), np.zeros(self.slots.shape[1])
        if inflation:
            diagonal = blocks.gamma[blocks.rows + blocks.columns][blocks.places].sum(axis=1)
            ridge = inflation * self.joins.repeat(problem.k**2) * diagonal
        self.lasso = GroupLasso(blocks, ridge)

    def spread(self, x: np.ndarray) -> np.ndarray:
        couplings = np.zeros(self.shape)
        couplings.put(self.slots, x)  # x is repeated for the second side.
        return couplings
