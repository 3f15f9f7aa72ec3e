"""A pairwise density, its derivatives and its sums. A family only supplies the terms u, phi and b in

log q(z) = sum_j [nodes[j]' u(z_j) + b(z_j)] + sum_{j,k} phi(z_j)' couplings[j, k] phi(z_k) / 2
"""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ._domain import loss_terms
from ._quadratic import Parametric, Sums
from ._rows import slices


class Terms(NamedTuple):
    """u, phi and b, indexed [order of derivative, row, column] and, but for b, [function]."""

    node: np.ndarray
    edge: np.ndarray
    base: np.ndarray


def stack_terms(z: np.ndarray, node: list[tuple], edge: list[tuple], base: tuple = (0, 0, 0)) -> Terms:
    """Each function is given as its value, first derivative and second derivative at `z`."""

    def stack(functions: list[tuple]) -> np.ndarray:
        array = np.empty((3, *z.shape, len(functions)))
        for i, derivatives in enumerate(functions):
            for order, values in enumerate(derivatives):
                array[order, ..., i] = values
        return array

    return Terms(stack(node), stack(edge), stack([base])[..., 0])


class Pairwise(Parametric):
    """`_pinned` marks the node terms that are held at zero, and so are not parameters."""

    # Whether couplings[j, j] is a parameter, which lets all nodes share one block of Gamma.
    _LOOPS: ClassVar[bool] = False

    _nodes: np.ndarray
    _couplings: np.ndarray
    _pinned: np.ndarray

    def _terms(self, z: np.ndarray) -> Terms:
        raise NotImplementedError

    def _fields(self, terms: Terms) -> np.ndarray:
        """`sum_k couplings[j, k] phi(z_k)`, indexed [row, j, function]."""
        n, d, k = terms.edge[0].shape
        matrix = self._couplings.transpose(0, 2, 1, 3).reshape(d * k, d * k)
        return (terms.edge[0].reshape(n, -1) @ matrix).reshape(n, d, k)

    def _along_columns(self, terms: Terms, order: int, fields: np.ndarray) -> np.ndarray:
        own = np.einsum("njm,jm->nj", terms.node[order], self._nodes) + terms.base[order]
        return own + np.einsum("nja,nja->nj", terms.edge[order], fields)

    def _log_q(self, z: np.ndarray) -> np.ndarray:
        terms = self._terms(z)
        return self._along_columns(terms, 0, self._fields(terms) / 2).sum(axis=1)

    def _grad(self, z: np.ndarray) -> np.ndarray:
        terms = self._terms(z)
        return self._along_columns(terms, 1, self._fields(terms))

    def _curvature(self, z: np.ndarray) -> np.ndarray:
        terms = self._terms(z)
        return self._along_columns(terms, 2, self._fields(terms))

    def _dispersion(self, z: np.ndarray) -> np.ndarray:
        """For each node, the variance of an absent edge's gradient over that edge's curvature."""
        terms, (h, dh) = self._terms(z), self._weight(z)
        pull = h * self._along_columns(terms, 1, self._fields(terms)) + dh
        noise = pull[:, :, None] * terms.edge[1] + h[:, :, None] * terms.edge[2]
        return (noise**2).sum(axis=(0, 2)) / (h[:, :, None] * terms.edge[1] ** 2).sum(axis=(0, 2))

    def _sums(self, z: np.ndarray) -> Sums:
        (d, m), k = self._nodes.shape, self._couplings.shape[2]
        width = m + d * k * k
        sums = Sums(len(z), np.zeros((d, width, width)), np.zeros((d, width)), np.zeros(d))
        for part in slices(len(z), 8 * width):
            terms, (h, dh) = self._terms(z[part]), self._weight(z[part])
            root = np.sqrt(h)
            for j in range(d):
                weighted = _features(terms, j, 1, root[:, j, None])
                sums.gamma[j] += weighted.T @ weighted
            pull = (h * terms.base[1] + dh)[:, :, None]
            node, edge = (pull * t[1] + h[:, :, None] * t[2] for t in (terms.node, terms.edge))
            pairs = edge.reshape(len(h), -1).T @ terms.edge[0].reshape(len(h), -1)
            sums.g[:, :m] -= node.sum(axis=0)
            sums.g[:, m:] -= pairs.reshape(d, k, d, k).transpose(0, 2, 1, 3).reshape(d, -1)
            sums.constant += loss_terms(terms.base[1], terms.base[2], h, dh).sum(axis=0)
        return sums

    @property
    def _n_parameters(self) -> int:
        d, _, k, _ = self._couplings.shape
        return int((~self._pinned).sum()) + d * self._LOOPS + d * (d - 1) // 2 * k * k

    def _designs(self, z: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        terms = self._terms(z)
        return (self._node_design(terms, j) for j in range(z.shape[1]))

    def _node_design(self, terms: Terms, j: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """theta lists the free node terms, any loops, and then the edges in the order of `triu_indices`."""
        d, _, k, _ = self._couplings.shape
        free = ~self._pinned
        own = np.where(free[j], free[:j].sum() + np.cumsum(free[j]) - 1, -1)
        others, within = np.arange(d), np.arange(k * k).reshape(k, k)
        low, high = np.minimum(others, j), np.maximum(others, j)
        edge = low * (2 * d - low - 1) // 2 + high - low - 1
        shared = edge[:, None, None] * k * k + np.where((others > j)[:, None, None], within, within.T)
        shared += free.sum() + d * self._LOOPS
        shared[j] = free.sum() + j if self._LOOPS else -1
        index = np.r_[own, shared.ravel()]
        used = index >= 0
        return index[used], _features(terms, j, 1)[:, used], _features(terms, j, 2)[:, used]


def _features(terms: Terms, j: int, order: int, factor: Any = 1.0) -> np.ndarray:
    """A derivative along column j of every term in node j's block, times `factor`."""
    n, d, k = terms.edge[0].shape
    m = terms.node.shape[-1]
    features = np.empty((n, m + d * k * k))
    features[:, :m] = terms.node[order, :, j] * factor
    own = terms.edge[order, :, j] * factor
    for a in range(k):
        for b in range(k):
            np.multiply(own[:, a, None], terms.edge[0, :, :, b], out=features[:, m + a * k + b :: k * k])
    return features
