"""The group lasso that every graph solves: `x' Gamma x / 2 - g'x + sum_e thresholds[e] |x_e|`.

Gamma is a sum of dense blocks, and is never formed whole unless it is small.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from .._quadratic import Cholesky
from . import descent
from .descent import DIVERGED

MOST_SWEEPS = 20_000
_SWEEPS_AT_ONCE = 60  # so that Ctrl-C is prompt
_MOST_DIRECT = 600  # coefficients for which a factorisation beats conjugate gradients


class BlockMatrix(NamedTuple):
    """Gamma, in the layout that the compiled loops describe."""

    gamma: np.ndarray
    starts: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    ends: np.ndarray
    bounds: np.ndarray
    places: np.ndarray

    @classmethod
    def indexed(cls, gamma: np.ndarray, starts: np.ndarray, rows: np.ndarray, *rest: np.ndarray) -> Self:
        """Convert the fields to the types for which the loops are compiled."""
        small = (np.ascontiguousarray(indices, np.uint32) for indices in rest)
        return cls(gamma.ravel(), starts.astype(np.uint32), rows.astype(np.uint64), *small)

    @classmethod
    def packed(
        cls, gamma: np.ndarray, widths: np.ndarray, coefficients: np.ndarray, sizes: np.ndarray
    ) -> Self:
        """Index square blocks laid end to end, from the coefficient at each place and each group's size."""
        starts, corners = np.r_[0, np.cumsum(widths)], np.r_[0, np.cumsum(widths**2)]
        block, bounds = np.repeat(np.arange(len(widths)), widths), np.r_[0, np.cumsum(sizes)]
        columns = np.arange(len(block)) - starts[block]
        order, counts = np.argsort(coefficients, kind="stable"), np.bincount(coefficients)
        places = order[np.column_stack([np.cumsum(counts) - counts, np.cumsum(counts) - 1])]
        rows = corners[block] + columns * widths[block]
        return cls.indexed(gamma, starts, rows, columns, block[places[bounds[:-1]]], bounds, places)


class GroupLasso:
    """The quadratic with `ridge` added to its diagonal, for any linear term g and any thresholds."""

    def __init__(self, blocks: BlockMatrix, ridge: np.ndarray) -> None:
        self.blocks, self.ridge = tuple(blocks), ridge
        self.bounds = blocks.bounds

    def multiply(self, x: np.ndarray) -> np.ndarray:
        return descent.multiply(self.blocks, self.ridge, np.ascontiguousarray(x))

    def matrix(self) -> np.ndarray:
        """Return Gamma as one dense matrix."""
        return descent.whole_matrix(self.blocks, self.ridge)

    def solve(self, g: np.ndarray, precision: float = 1e-10) -> tuple[np.ndarray, bool]:
        """The x for which Gamma x = g, and whether it was found."""
        p = len(g)
        if p == 0:
            return g, True
        if p <= _MOST_DIRECT:
            return (self._factor.solve(g), True) if self._factor.lost is None else (np.zeros(p), False)

        def precondition(x: np.ndarray) -> np.ndarray:
            result = np.empty(p)
            for index, inverse in self._inverses:
                result[index] = (inverse @ x[index, None])[:, :, 0]
            return result

        gamma, guess = (LinearOperator((p, p), f, dtype=float) for f in (self.multiply, precondition))
        with np.errstate(all="ignore"):
            x, failed = cg(gamma, g, rtol=precision, maxiter=MOST_SWEEPS, M=guess)
        if not np.abs(x).max() < DIVERGED:
            return np.zeros(p), False
        return x, not failed

    def descend(
        self, start: np.ndarray, g: np.ndarray, thresholds: np.ndarray, tolerance: float, most_sweeps: int
    ) -> tuple[np.ndarray, bool]:
        """Return the minimum by block coordinate descent, and whether it was reached."""
        x, spectra = start.copy(), self._spectra
        for done in range(0, most_sweeps, _SWEEPS_AT_ONCE):
            sweeps = min(most_sweeps - done, _SWEEPS_AT_ONCE)
            converged, diverged = descent.descend(
                self.blocks, x, g, self.ridge, spectra, thresholds, tolerance, sweeps
            )
            if converged or diverged:
                return (x, True) if converged else (start, False)
        return x, False

    def _by_size(self, entries: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each size of group: their coefficients, their positions in `entries`, and those as blocks."""
        sizes = np.diff(self.bounds).astype(np.intp)
        corners = np.cumsum(sizes**2) - sizes**2
        for size in np.unique(sizes):
            groups = np.flatnonzero(sizes == size)
            positions = corners[groups, None] + np.arange(size**2)
            yield (
                self.bounds[groups, None] + np.arange(size),
                positions,
                entries[positions].reshape(-1, size, size),
            )

    @cached_property
    def _factor(self) -> Cholesky:
        return Cholesky(self.matrix(), overwrite=True)

    @cached_property
    def _inverses(self) -> list[tuple[np.ndarray, np.ndarray]]:
        parts = self._by_size(descent.diagonal_blocks(self.blocks, self.ridge))
        return [(index, np.linalg.pinv(block, hermitian=True)) for index, _, block in parts]

    @cached_property
    def _spectra(self) -> tuple[np.ndarray, np.ndarray]:
        entries = descent.diagonal_blocks(self.blocks, self.ridge)
        if len(entries) == len(self.ridge):  # A block of one coefficient is its eigenvalue.
            return np.maximum(entries, 1e-12), np.ones(len(entries))
        curvatures, axes = np.empty(len(self.ridge)), np.empty(len(entries))
        for index, positions, block in self._by_size(entries):
            curvatures[index], vectors = np.linalg.eigh(block)
            axes[positions] = vectors.reshape(positions.shape)
        return np.maximum(curvatures, 1e-12), axes
