"""A pairwise density, its derivatives and its sums. A family only supplies the terms u, phi and b in

log q(z) = sum_j [nodes[j]' u(z_j) + b(z_j)] + sum_{j,k} phi(z_j)' couplings[j, k] phi(z_k) / 2

Each function in phi must also be in u. Independent columns then have no coupling, whatever their margins.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..._errors import InputError
from .._chunks import slices
from .._domains.box import loss_terms
from .._quadratic import Cholesky, QuadraticSums, T
from .._rows import N_FOLDS, ModelRows
from .._sampling import Sampler
from .._sampling.chains import Chains
from .._sampling.gibbs import Gibbs
from .jackknife import group_effects, jackknife
from .network import MOST_BYTES, GraphDensity
from .sandwich import EdgeStatistics, sandwich
from .solver import QuadraticProblem, quadratic_forms


class Terms(NamedTuple):
    """u, phi and b, indexed [order of derivative, row, column] and, but for b, [function]."""

    node: np.ndarray
    edge: np.ndarray
    base: np.ndarray


def stack_terms(
    z: np.ndarray, orders: int, node: list[tuple], edge: list[tuple], base: tuple = (0, 0, 0)
) -> Terms:
    """Each function is given as its value and two derivatives at `z`. The first `orders` of them are kept."""

    def stack(functions: list[tuple]) -> np.ndarray:
        array = np.empty((orders, *z.shape, len(functions)))
        for i, derivatives in enumerate(functions):
            for order, values in enumerate(derivatives[:orders]):
                array[order, ..., i] = values
        return array

    return Terms(stack(node), stack(edge), stack([base])[..., 0])


class TermsDensity(GraphDensity[T]):
    """A density that is given by its `terms`. A subclass chooses the sums by which it is fitted."""

    SURVEY_WEIGHTS = True

    def terms(self, z: np.ndarray, orders: int = 3) -> Terms:
        raise NotImplementedError

    def edge_terms(self, z: np.ndarray) -> list[np.ndarray]:
        return list(self.terms(z, 1).edge[0].transpose(1, 0, 2))

    def fields(self, terms: Terms) -> np.ndarray:
        """`sum_k couplings[j, k] phi(z_k)`, indexed [row, j, function]."""
        n, d, k = terms.edge[0].shape
        matrix = self.couplings.transpose(0, 2, 1, 3).reshape(d * k, d * k)
        return (terms.edge[0].reshape(n, -1) @ matrix).reshape(n, d, k)

    def _along_columns(self, terms: Terms, order: int, fields: np.ndarray) -> np.ndarray:
        node_part = np.einsum("njm,jm->nj", terms.node[order], self.nodes) + terms.base[order]
        return node_part + np.einsum("nja,nja->nj", terms.edge[order], fields)

    def log_q(self, z: np.ndarray) -> np.ndarray:
        terms = self.terms(z, 1)
        return self._along_columns(terms, 0, self.fields(terms) / 2).sum(axis=1)

    def grad(self, z: np.ndarray) -> np.ndarray:
        terms = self.terms(z, 2)
        return self._along_columns(terms, 1, self.fields(terms))

    def curvature(self, z: np.ndarray) -> np.ndarray:
        terms = self.terms(z)
        return self._along_columns(terms, 2, self.fields(terms))

    def residual_moments(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean outer products of each column's residuals r, and of `sqrt(h) phi'`.

        A row's gradient for the edge between j and k is `r_j phi_k' + phi_j r_k'`.
        """
        terms, (h, dh) = self.terms(z), self.weight(z)
        pull = h * self._along_columns(terms, 1, self.fields(terms)) + dh
        residuals = pull[:, :, None] * terms.edge[1] + h[:, :, None] * terms.edge[2]
        noise = np.einsum("nja,njb->jab", residuals, residuals)
        slopes = np.einsum("nja,njb->jab", h[:, :, None] * terms.edge[1], terms.edge[1])
        return noise / len(z), slopes / len(z)

    def dispersion(self, z: np.ndarray) -> np.ndarray:
        noise, slopes = self.residual_moments(z)
        return np.einsum("jaa->j", noise) / np.einsum("jaa->j", slopes)

    def blank(self, split: bool) -> Self:
        d, terms = len(self.names), self.terms(np.ones((1, 1)))
        m, k = terms.node.shape[-1], terms.edge.shape[-1]
        needed = 8 * (d * k * k) ** 2 * (8 if self.LOOPS else d) * (N_FOLDS + 3 if split else 2)
        if needed > MOST_BYTES * (4 if split else 1):
            raise InputError(
                f"{self.FAMILY} would need about {needed / 1e9:.0f} GB for {d:,} columns. "
                "Fit fewer columns" + ("." if self.LOOPS else ", or use GaussianGraph.")
            )
        nodes, couplings = np.zeros((d, m)), np.zeros((d, d, k, k))
        return replace(self, nodes=nodes, couplings=couplings, pinned=np.zeros((d, m), bool))

    def node_coefficients(self) -> np.ndarray:
        """[node, coefficient]: all that appear in each node's block of Gamma."""
        return np.concatenate([self.nodes, self.couplings.reshape(len(self.nodes), -1)], axis=1)

    def gibbs(self) -> Gibbs:
        raise NotImplementedError

    def sampler(self, rng: np.random.Generator) -> Sampler:
        self.require_integrable()
        return Chains(self, self.gibbs(), rng)

    def complete(self, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        blanks = np.isnan(z)
        return self.gibbs().redraw(np.where(blanks, self.sampler(rng).rows(len(z)), z), blanks, rng)

    @property
    def _n_loops(self) -> int:
        return len(self.names) if self.LOOPS else 0

    @property
    def n_parameters(self) -> int:
        d, _, k, _ = self.couplings.shape
        return int((~self.pinned).sum()) + self._n_loops + d * (d - 1) // 2 * k * k

    def designs(self, z: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        terms = self.terms(z)
        return (self.node_design(terms, j) for j in range(z.shape[1]))

    def node_design(self, terms: Terms, j: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """theta lists the free node terms, any loops, and then the edges in the order of `triu_indices`."""
        d, _, k, _ = self.couplings.shape
        free = ~self.pinned
        node_index = np.where(free[j], free[:j].sum() + np.cumsum(free[j]) - 1, -1)
        others, within = np.arange(d), np.arange(k * k).reshape(k, k)
        low, high = np.minimum(others, j), np.maximum(others, j)
        edge = low * (2 * d - low - 1) // 2 + high - low - 1
        shared = edge[:, None, None] * k * k + np.where((others > j)[:, None, None], within, within.T)
        shared += free.sum() + self._n_loops
        shared[j] = free.sum() + j if self.LOOPS else -1
        index = np.r_[node_index, shared.ravel()]
        used = index >= 0
        return index[used], _features(terms, j, 1)[:, used], _features(terms, j, 2)[:, used]


class PairwiseDensity(TermsDensity[QuadraticSums]):
    """A density that is fitted by one block of Gamma for each node."""

    def held(self) -> np.ndarray:
        """The value that each node term has if it is pinned."""
        return np.zeros_like(self.nodes)

    def sums(self, z: np.ndarray) -> QuadraticSums:
        return self.weighted_sums(z, np.ones(len(z)))

    def weighted_sums(self, z: np.ndarray, weights: np.ndarray) -> QuadraticSums:
        (d, m), k = self.nodes.shape, self.couplings.shape[2]
        width = m + d * k * k
        sums = QuadraticSums(
            float(weights.sum()), np.zeros((d, width, width)), np.zeros((d, width)), np.zeros(d)
        )
        for part in slices(len(z), 8 * width):
            # The loss is linear in h and its derivative, so they can carry each row's weight.
            terms, (h, dh) = self.terms(z[part]), (f * weights[part, None] for f in self.weight(z[part]))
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

    def problem(self, sums: QuadraticSums, pinned: np.ndarray | None = None) -> QuadraticProblem:
        m, pinned = self.nodes.shape[1], self.always_pinned() if pinned is None else pinned
        for name, block, free in zip(self.names, sums.gamma[:, :m, :m], ~pinned, strict=True):
            if Cholesky(block[np.ix_(free, free)]).lost is not None:
                raise InputError(
                    f"Column {name!r} has too few distinct values, or too narrow a spread, for "
                    f"{self.FAMILY}. Leave it out, or use GaussianGraph."
                )
        return QuadraticProblem(sums, pinned, self.held())

    def edge_statistics(self, z: np.ndarray, freedom: int) -> EdgeStatistics:
        z = z[: self.affordable_rows]
        return sandwich(self, z, freedom, residual_moments=self.residual_moments(z))

    def unit_statistics(
        self, rows: ModelRows, sums: QuadraticSums, labels: np.ndarray, independent: EdgeStatistics
    ) -> EdgeStatistics:
        z = self.standardise(rows.whole())
        if rows.units is not None and not rows.is_series:
            effects = group_effects(self.terms(z, 1).edge[0], rows.units)[np.triu_indices(z.shape[1], 1)]
            independent = independent._replace(wald=independent.wald / effects)
        return jackknife(self, sums, z, labels, independent, rows.weights, bounded=rows.weights is None)

    def losses(self, sums: QuadraticSums) -> np.ndarray:
        theta = self.node_coefficients()
        return (
            quadratic_forms(sums.gamma, theta) / 2 - (sums.g * theta).sum(axis=1) + sums.constant
        ) / sums.n

    def sums_without(
        self, sums: QuadraticSums, z: np.ndarray, left_out: np.ndarray, weights: np.ndarray | None
    ) -> QuadraticSums:
        part = (
            self.sums(z[left_out]) if weights is None else self.weighted_sums(z[left_out], weights[left_out])
        )
        return QuadraticSums(
            sums.n - part.n, sums.gamma - part.gamma, sums.g - part.g, sums.constant - part.constant
        )


def _features(terms: Terms, j: int, order: int, factor: Any = 1.0) -> np.ndarray:
    """A derivative along column j of every term in node j's block, times `factor`."""
    n, d, k = terms.edge[0].shape
    m = terms.node.shape[-1]
    features = np.empty((n, m + d * k * k))
    features[:, :m] = terms.node[order, :, j] * factor
    edge = terms.edge[order, :, j] * factor
    for a in range(k):
        for b in range(k):
            np.multiply(edge[:, a, None], terms.edge[0, :, :, b], out=features[:, m + a * k + b :: k * k])
    return features
