"""The model from which blanks are drawn: a family's own edges between columns whose margins are left free.

Each column is cut into narrow bins, and `log p = sum_j a_j[bin_j] + sum_{j<k} t_j' B_jk t_k`, where t_j is
the mean of the family's edge terms in that bin. The family itself would not do. Where its margins are
wrong, its draws differ from the values that are present, and if the blanks depend on another column that
makes an edge.

Columns without blanks are only conditioned on. The loss is that of each present value given the rest of its
row.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from ..._chunks import slices
from ..._sampling.potts import potts_sweeps

# These only keep the parameters finite where two levels never meet. A correlation of 0.99 needs a B of 50.
_BIN_RIDGE, _EDGE_RIDGE = 1e-6, 1e-3
_SWEEPS = 3  # between two draws


class BinnedField:
    """`codes` is always [row, column], and holds a bin for every cell, whether it is present or drawn.

    The parameters `eta` list each a_j, less the log of its bins' shares, and then the entries of B.
    """

    def __init__(self, terms: Sequence[np.ndarray], shares: Sequence[np.ndarray], gappy: np.ndarray) -> None:
        self.terms, self.gappy = terms, np.flatnonzero(gappy)
        self.log_shares = np.log(np.concatenate(shares))
        self.bounds = np.r_[0, np.cumsum([len(each) for each in shares])]
        self.owner = np.repeat(np.arange(len(terms)), [each.shape[1] for each in self.terms])
        self.free_bins = np.flatnonzero(np.repeat(gappy, np.diff(self.bounds)))
        self.pairs = np.nonzero(
            (self.owner[:, None] < self.owner) & (gappy[self.owner, None] | gappy[self.owner])
        )
        self.ridge = np.r_[np.full(len(self.free_bins), _BIN_RIDGE), np.full(len(self.pairs[0]), _EDGE_RIDGE)]
        self.size, self._all_terms = len(self.ridge), block_diag(*self.terms)

    @cached_property
    def _places(self) -> dict[int, np.ndarray]:
        """For each column with blanks, the parameters of its conditional: a_j, then B [own, other]."""
        where = np.zeros((len(self.owner),) * 2, np.intp)
        where[self.pairs] = where[self.pairs[::-1]] = np.arange(len(self.free_bins), self.size)
        return {
            j: np.r_[
                np.arange(*np.searchsorted(self.free_bins, self.bounds[j : j + 2])),
                where[self.owner == j][:, self.owner != j].ravel(),
            ]
            for j in self.gappy.tolist()
        }

    def _design(self, codes: np.ndarray) -> np.ndarray:
        return np.hstack([terms[column] for terms, column in zip(self.terms, codes.T, strict=True)])

    def draw(
        self,
        eta: np.ndarray,
        codes: np.ndarray,
        blanks: np.ndarray,
        count: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Return [draw, row, column], by Gibbs sampling from `codes`."""
        logits, couplings = self.log_shares.copy(), np.zeros((len(self.owner),) * 2)
        logits[self.free_bins] += eta[: len(self.free_bins)]
        couplings[self.pairs] = couplings[self.pairs[::-1]] = eta[len(self.free_bins) :]
        terms, rows = self._all_terms, np.flatnonzero(blanks.any(axis=1))
        table, draws = terms @ couplings @ terms.T, np.repeat(codes[None], count, axis=0)
        for part in slices(len(rows), len(logits)):
            some = rows[part]
            out = np.empty((count, len(some), codes.shape[1]), np.intp)
            potts_sweeps(
                np.tile(logits, (len(some), 1)),
                table,
                self.bounds,
                codes[some],
                blanks[some],
                _SWEEPS,
                rng,
                out,
            )
            draws[:, some] = out
        return draws

    def _conditionals(
        self, eta: np.ndarray, codes: np.ndarray, blanks: np.ndarray
    ) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
        """Yield each column with blanks, the rows that hold it, their other terms, and [row, bin] shares."""
        design = self._design(codes)
        for j, places in self._places.items():
            rows, terms = np.flatnonzero(~blanks[:, j]), self.terms[j]
            others, own, couplings = (
                design[rows][:, self.owner != j],
                eta[places[: len(terms)]],
                eta[places[len(terms) :]],
            )
            logits = terms @ (couplings.reshape(terms.shape[1], -1) @ others.T)
            logits += (own + self.log_shares[self.bounds[j] : self.bounds[j + 1]])[:, None]
            logits -= logits.max(axis=0)
            weights = np.exp(logits, out=logits)
            yield j, rows, others, (weights / weights.sum(axis=0)).T

    def loss(
        self, eta: np.ndarray, codes: np.ndarray, blanks: np.ndarray, hessian: np.ndarray | None = None
    ) -> tuple[float, np.ndarray]:
        """Return the loss and its gradient, and add its Hessian to `hessian`, if that is given."""
        total, gradient = float(self.ridge @ eta**2 / 2), self.ridge * eta
        if hessian is not None:
            hessian[np.diag_indices(self.size)] += self.ridge
        for j, rows, others, probabilities in self._conditionals(eta, codes, blanks):
            places, terms = self._places[j], self.terms[j]
            if hessian is not None:
                hessian[np.ix_(places, places)] += _curvature(terms, others, probabilities)
            seen = np.arange(len(rows)), codes[rows, j]
            total -= np.log(probabilities[seen] + 1e-300).sum()
            probabilities[seen] -= 1
            gradient[places] += np.r_[probabilities.sum(axis=0), ((probabilities @ terms).T @ others).ravel()]
        return total, gradient

    def row_gradients(self, eta: np.ndarray, codes: np.ndarray, blanks: np.ndarray) -> np.ndarray:
        """[row, parameter]: the gradient of each row's loss."""
        gradients = np.zeros((self.size, len(codes)))
        for j, rows, others, residuals in self._conditionals(eta, codes, blanks):
            residuals[np.arange(len(rows)), codes[rows, j]] -= 1
            products = (residuals @ self.terms[j]).T[:, None] * others.T
            gradients[np.ix_(self._places[j], rows)] += np.vstack([residuals.T, *products])
        return gradients.T

    def statistics(self, codes: np.ndarray) -> np.ndarray:
        """[row, parameter]: what each parameter multiplies in log p."""
        design, bins = self._design(codes), np.zeros((len(codes), len(self.log_shares)))
        np.put_along_axis(bins, codes + self.bounds[:-1], 1, axis=1)
        return np.hstack([bins[:, self.free_bins], design[:, self.pairs[0]] * design[:, self.pairs[1]]])


def _curvature(terms: np.ndarray, others: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The Hessian of one column's loss: the sum of the conditional covariances of its statistics."""
    means = probabilities @ terms
    bins = np.diag(probabilities.sum(axis=0)) - probabilities.T @ probabilities
    crossed, edges = [], []
    for term, mean in zip(terms.T, means.T, strict=True):
        deviations = probabilities * (term - mean[:, None])
        crossed.append(deviations.T @ others)
        edges.append([others.T @ (others * covariance[:, None]) for covariance in (deviations @ terms).T])
    return np.block([[bins, np.hstack(crossed)], [np.hstack(crossed).T, np.block(edges)]])
