"""What a Gaussian graph needs of hidden columns: their correlation matrix, and each row's influence on it."""

from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType

import numpy as np

from .._chunks import slices

_LEAST_NOISE = 1e-10


def unit_diagonal(matrix: np.ndarray) -> np.ndarray:
    root = np.sqrt(matrix.diagonal())
    return matrix / np.outer(root, root)


def made_positive(matrix: np.ndarray, noise: np.ndarray, n: float) -> np.ndarray | None:
    """Return a positive definite matrix near `matrix`, or None if that one will do.

    Each column is seen as if through `noise`, a variance. Entries that are corrected for it need not fit
    together: in units of the noise, chance moves the eigenvalues by up to 2 sqrt(columns / n). So none is
    left below half of that, and columns that are seen well are hardly touched.
    """
    noise = noise + _LEAST_NOISE * matrix.diagonal()
    unit = np.sqrt(np.outer(noise, noise))
    values, axes = np.linalg.eigh(matrix / unit)
    lacking = np.maximum(np.sqrt(len(noise) / n) - values, 0)
    return matrix + (axes * lacking) @ axes.T * unit if lacking.any() else None


class Hidden:
    """An estimate whose error is about `sum_i shares[i] * influence(i)`.

    Attributes:
        correlation: [column, column], after any covariates.
        shares: Each row's share of the weight.
        reliability: For each column, the share of its hidden variance that its values reveal.
        scale: The hidden columns' standard deviations, if the table says anything of them.
        slopes: For each column with ties, its probit's slopes on the covariates, if there are any.
        repaired: Whether the matrix had to be made positive definite.
        dense: Whether the estimate assumes a sparse network, and the rows belie that.
        ambiguity: For each pair, the variance that rival networks add to its partial correlation.
    """

    correlation: np.ndarray
    shares: np.ndarray
    reliability: np.ndarray
    scale: np.ndarray | None = None
    slopes: Mapping[int, np.ndarray] = MappingProxyType({})
    repaired = dense = False
    ambiguity: np.ndarray | float = 0.0

    def influence(self, rows: np.ndarray) -> np.ndarray:
        """Return [row, column, column] for the rows with these numbers."""
        raise NotImplementedError

    def parts(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield some of the row numbers at a time, with those rows' parts in the error."""
        for part in slices(len(rows), 8 * self.correlation.size):
            yield (some := rows[part]), self.influence(some) * self.shares[some, None, None]

    def totals(self, labels: np.ndarray, of: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        """Return [label, ...]: each label's part in the error, under the linear map `of`."""
        totals = np.zeros((labels.max() + 1, *of(self.correlation[None]).shape[1:]))
        for rows, parts in self.parts(np.argsort(labels, kind="stable")):
            present, starts = np.unique(labels[rows], return_index=True)
            totals[present] += of(parts if len(starts) == len(rows) else np.add.reduceat(parts, starts))
        return totals

    def least_inflation(self) -> np.ndarray:
        """Return [pair]: how many times more its correlation varies than if it were seen whole, when it is 0.

        Influences miss a cell that is rare enough to be empty, so no edge is taken to vary less.
        """
        return 1 / np.outer(self.reliability, self.reliability)[np.triu_indices(len(self.reliability), 1)]
