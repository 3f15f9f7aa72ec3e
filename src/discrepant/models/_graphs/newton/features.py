"""The functions of each column on which a mixed graph is built, and where their coefficients lie.

A number has one feature: itself, standardised. A column with L levels has L - 1 contrasts, which have mean
zero and identity covariance in the training rows. No level is a baseline, and an edge's norm does not
depend on the order of the levels.

Coefficients come in three shapes. `nodes` and `couplings` are as in every graph, padded with zeros to the
widest column. `theta` lists each parameter once: every node's, and then every edge's in the order of
`triu_indices`. The matrix [input, feature] maps a row's inputs, which are a 1, any covariates and its
features, to each feature's field. A number's field is the gradient of log q, and a discrete column's
fields give its logits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..lasso import BlockMatrix


class LevelContrasts(NamedTuple):
    """A discrete column. Files hold the contrasts, as another LAPACK may choose other axes."""

    shares: np.ndarray
    contrasts: np.ndarray  # [level, feature]

    @classmethod
    def of(cls, counts: np.ndarray) -> "LevelContrasts":
        shares = counts / counts.sum()
        root = np.sqrt(shares)[:, None]
        basis = np.linalg.qr(root, mode="complete")[0][:, 1:] / root
        centred = basis - basis.mean(axis=0)
        # These axes make a ridge on the table of log odds diagonal.
        contrasts = basis @ np.linalg.eigh(centred.T @ centred)[1]
        # The signs are chosen so that a boolean's feature rises with it.
        return cls(shares, contrasts * np.where(contrasts[-1] < contrasts[0], -1, 1))


class MixedFeatures:
    """The layout of a mixed graph. A number is None in `columns`, and `given` lays out any covariates."""

    def __init__(
        self, columns: Sequence[LevelContrasts | None] = (None,), given: "MixedFeatures | None" = None
    ) -> None:
        self.d, self.given = len(columns), given
        self.lead: int = 1 + (given.size if given else 0)  # the inputs before the features
        self.shares = {j: levels.shares for j, levels in enumerate(columns) if levels}
        self.contrasts = {j: levels.contrasts for j, levels in enumerate(columns) if levels}
        self.levels = np.array([len(levels.shares) if levels else 0 for levels in columns])
        self.numeric = self.levels == 0
        self.widths = np.maximum(self.levels - 1, 1)
        self.starts = np.r_[0, np.cumsum(self.widths)]
        self.size: int = int(self.starts[-1])
        self.owner = np.repeat(np.arange(self.d), self.widths)
        self.within = np.arange(self.size) - self.starts[self.owner]
        self.numbers = self.starts[:-1][self.numeric]  # the features that are numbers
        self.spreads = np.ones(self.size)  # a contrast's sum of squares about its plain mean over the levels
        for j, contrasts in self.contrasts.items():
            self.spreads[self.of(j)] = len(contrasts) * contrasts.var(axis=0)
        self._number_levels()
        self._number_parameters()

    def of(self, j: int) -> slice:
        """Column j's features."""
        return slice(self.starts[j], self.starts[j + 1])

    def design(self, z: np.ndarray) -> np.ndarray:
        """[input, row], from numbers and level codes. Absent covariates are at their means."""
        design = np.zeros((self.lead + self.size, len(z)))
        design[0] = 1
        if self.given and z.shape[1] > self.d:
            design[: self.lead] = self.given.design(z[:, self.d :])
        design[self.lead + self.numbers] = z[:, self.owner[self.numbers]].T
        for j, contrasts in self.contrasts.items():
            design[self.lead :][self.of(j)] = contrasts.T[:, z[:, j].astype(np.intp)]
        return design

    def _number_levels(self) -> None:
        """List the levels of one discrete column after another, with their features and shares."""
        self.level_bounds = bounds = np.r_[0, np.cumsum(self.levels[~self.numeric])]
        self.levels_of = dict(zip(self.shares, map(slice, bounds, bounds[1:]), strict=True))
        self.level_contrasts, self.log_shares = np.zeros((bounds[-1], self.size)), np.zeros(bounds[-1])
        for j, levels in self.levels_of.items():
            self.level_contrasts[levels, self.of(j)] = self.contrasts[j]
            self.log_shares[levels] = np.log(self.shares[j])

    def _number_parameters(self) -> None:
        """Group theta by node and edge, and set `where`: its index at each place of the matrix, or -1."""
        self.pairs = first, second = np.triu_indices(self.d, 1)
        self.sizes = np.r_[self.lead * self.widths + self.numeric, self.widths[first] * self.widths[second]]
        self.bounds = np.r_[0, np.cumsum(self.sizes)]
        self.n_parameters = int(self.bounds[-1])
        corner = np.zeros((self.d, self.d), np.intp)
        corner[self.pairs] = self.bounds[self.d : -1]
        owner, within = self.owner, self.within
        upper = corner[np.ix_(owner, owner)] + within[:, None] * self.widths[owner] + within
        square = np.where(owner[:, None] < owner, upper, np.where(owner[:, None] > owner, upper.T, -1))
        self.curvatures = self.bounds[: self.d][self.numeric] + self.lead  # where z^2 / 2 has its coefficient
        square[self.numbers, self.numbers] = self.curvatures
        node_places = self.bounds[owner] + np.arange(self.lead)[:, None] * self.widths[owner] + within
        self.where = np.vstack([node_places, square])

    def matrix(self, theta: np.ndarray) -> np.ndarray:
        return np.append(theta, 0.0)[self.where]

    def totals(self, matrix: np.ndarray) -> np.ndarray:
        """For each parameter, the sum over its places in the matrix."""
        return np.bincount(self.where.ravel() + 1, matrix.ravel())[1:]

    def theta(self, nodes: np.ndarray, couplings: np.ndarray) -> np.ndarray:
        owner, within = self.owner, self.within
        theta = np.empty(self.n_parameters + 1)
        theta[self.where[self.lead :]] = couplings[owner[:, None], owner, within[:, None], within]
        theta[: self.bounds[self.d]] = nodes[self._node_places()]
        return theta[:-1]

    def nodes(self, theta: np.ndarray) -> np.ndarray:
        """The coefficients of each feature times 1 and the covariates, and for a number that of z^2 / 2."""
        places = self._node_places()
        nodes = np.zeros(places.shape)
        nodes[places] = theta[: self.bounds[self.d]]
        return nodes

    def couplings(self, theta: np.ndarray) -> np.ndarray:
        owner, within, k = self.owner, self.within, self.widths.max()
        square = self.matrix(theta)[self.lead :]
        square[self.numbers, self.numbers] = 0
        couplings = np.zeros((self.d, self.d, k, k))
        couplings[owner[:, None], owner, within[:, None], within] = square
        return couplings

    def _node_places(self) -> np.ndarray:
        return np.arange(self.sizes[: self.d].max()) < self.sizes[: self.d, None]

    def groups(self, edges: np.ndarray) -> np.ndarray:
        """Mark the groups of theta that are in use: every node, and these `edges`."""
        return np.r_[np.ones(self.d, bool), edges[self.pairs]]

    def packed(
        self, blocks: np.ndarray, widths: np.ndarray, parameters: np.ndarray, edges: np.ndarray
    ) -> BlockMatrix:
        """Return a Hessian from square blocks laid end to end, and each place's index into theta."""
        groups = self.groups(edges)
        numbers = np.cumsum(np.repeat(groups, self.sizes)) - 1
        return BlockMatrix.packed(blocks, widths, numbers[parameters], self.sizes[groups])

    def edge_norms(self, theta: np.ndarray) -> np.ndarray:
        """The length of each edge's part of `theta`, as a symmetric matrix."""
        norms = np.zeros((self.d, self.d))
        norms[self.pairs] = np.sqrt(np.add.reduceat(theta**2, self.bounds[:-1]))[self.d :]
        return norms + norms.T
