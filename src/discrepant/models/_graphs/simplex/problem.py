"""The loss of a simplex graph. Moving one share moves all the others, so Gamma is one dense block."""

import numpy as np

from ..._quadratic import Cholesky, QuadraticSums
from ..lasso import BlockMatrix, GroupLasso
from ..solver import Descent, GraphProblem, Solution


class SimplexProblem(GraphProblem):
    """`sums` covers the node terms that `held` gives as NaN, and then the edges between `pairs`."""

    def __init__(self, sums: QuadraticSums, held: np.ndarray, pairs: tuple[np.ndarray, np.ndarray]) -> None:
        self.n, self.d, self.width = sums.n, len(held), len(held)
        self.held, self.pairs = held, pairs
        gamma, g, m = sums.gamma[0] / sums.n, sums.g[0] / sums.n, np.isnan(held).sum()
        factor = Cholesky(gamma[:m, :m])
        self.slopes, self.offsets = factor.solve(gamma[m:, :m]), factor.solve(g[:m])
        self.gamma, self.g = gamma[m:, m:] - self.slopes @ gamma[:m, m:], g[m:] - self.slopes @ g[:m]

    def nodes(self, couplings: np.ndarray) -> np.ndarray:
        nodes = self.held.copy()
        nodes[np.isnan(nodes)] = self.offsets - couplings[*self.pairs, 0, 0] @ self.slopes
        return nodes

    def dependent_column(self) -> int | None:
        lost = Cholesky(self.gamma).lost if len(self.g) else None
        return None if lost is None else int(self.pairs[1][lost])

    def empty(self) -> np.ndarray:
        return self._spread(np.zeros(len(self.g)))

    def entry_penalties(self, couplings: np.ndarray) -> np.ndarray:
        return self._spread(np.abs(self.gamma @ couplings[*self.pairs, 0, 0] - self.g) / 2)[:, :, 0, 0]

    def unpenalised(self, edges: np.ndarray | None = None) -> Solution:
        used = np.ones(len(self.g), bool) if edges is None else edges[self.pairs]
        x = np.zeros(len(self.g))
        if used.any():
            factor = Cholesky(self.gamma[np.ix_(used, used)], overwrite=True)
            if factor.lost is not None:
                return Solution(self.empty(), converged=False)
            x[used] = factor.solve(self.g[used])
        return Solution(self._spread(x))

    def descend(self, edges: np.ndarray, start: np.ndarray, goal: Descent) -> Solution:
        used = np.flatnonzero(edges[self.pairs])
        count = len(used)
        places, ends = np.column_stack([np.arange(count)] * 2), np.zeros((count, 2))
        rows, bounds = used * len(self.g), np.arange(count + 1)
        blocks = BlockMatrix.indexed(self.gamma, np.array([0, count]), rows, used, ends, bounds, places)
        lasso = GroupLasso(blocks, goal.inflation * self.gamma.diagonal()[used])
        x, thresholds = np.zeros(len(self.g)), np.full(count, 2.0 * goal.penalty)
        before = start[*self.pairs, 0, 0][used]
        x[used], converged = lasso.descend(before, self.g[used], thresholds, goal.tolerance, goal.most_sweeps)
        return Solution(self._spread(x), converged)

    def _spread(self, x: np.ndarray) -> np.ndarray:
        couplings = np.zeros((self.d, self.d, 1, 1))
        couplings[*self.pairs, 0, 0] = couplings[*self.pairs[::-1], 0, 0] = x
        return couplings
