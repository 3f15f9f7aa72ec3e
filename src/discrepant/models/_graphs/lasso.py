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

MOST_SWEEPS = 20_000
DIVERGED = 1e12
_MEMORY = 6  # sweeps between extrapolations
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
        self.blocks, self.ridge = blocks, ridge
        self.firsts = blocks.bounds[:-1].astype(np.intp)
        self.sizes = np.diff(blocks.bounds).astype(np.intp)

    def norms(self, x: np.ndarray) -> np.ndarray:
        """The length of each group."""
        return np.sqrt(np.add.reduceat(x**2, self.firsts))

    def multiply(self, x: np.ndarray) -> np.ndarray:
        return descent.multiply(tuple(self.blocks), self._values(x)) + self.ridge * x

    def matrix(self) -> np.ndarray:
        """Return Gamma as one dense matrix."""
        gamma, starts, rows, columns = self.blocks[:4]
        numbers, matrix = self._values(np.arange(len(self.ridge))).astype(int), np.diag(self.ridge)
        for part in map(slice, starts, starts[1:]):
            matrix[numbers[part, None], numbers[part]] += gamma[rows[part, None] + columns[part]]
        return matrix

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
        """Block coordinate descent, with Anderson's extrapolation for strongly correlated columns."""
        values, first = self._values(start), self.blocks.places[:, 0].astype(np.intp)
        room = np.empty((3, self.sizes.max(initial=0)))

        def objective(x: np.ndarray) -> float:
            return x @ (self.multiply(x) / 2 - g) + thresholds @ self.norms(x)

        history, blocks = [start], tuple(self.blocks)
        for _ in range(most_sweeps):
            change = descent.sweep(blocks, values, g, self.ridge, *self._spectra, thresholds, room)
            x = values[first]
            history.append(x)
            if not np.abs(x).max(initial=0) < DIVERGED:
                return history[0], False
            if change < tolerance:
                return x, True
            if len(history) > _MEMORY:
                leap = _extrapolate(np.array(history))
                if objective(leap) < objective(x):
                    values = self._values(leap)
                history = [values[first]]
        return x, False

    def _values(self, x: np.ndarray) -> np.ndarray:
        """Copy each coefficient to its place in every block that holds it."""
        values = np.empty(len(self.blocks.columns))
        values[self.blocks.places] = x[:, None]
        return values

    def _diagonal_blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each size of group: the groups, their coefficients, and their diagonal blocks of Gamma."""
        gamma, _, rows, columns, ends, _, places = self.blocks
        for size in np.unique(self.sizes):
            groups, within = np.flatnonzero(self.sizes == size), np.arange(size)
            index = self.firsts[groups, None] + within
            at = places[index]  # [group, coefficient, side]
            sides = gamma[rows[at][:, :, None] + columns[at][:, None]]
            shared = ends[groups, 0] != ends[groups, 1]
            block = sides[..., 0] + shared[:, None, None] * sides[..., 1]
            block[:, within, within] += self.ridge[index]
            yield groups, index, block

    @cached_property
    def _factor(self) -> Cholesky:
        return Cholesky(self.matrix(), overwrite=True)

    @cached_property
    def _inverses(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(index, np.linalg.pinv(block, hermitian=True)) for _, index, block in self._diagonal_blocks()]

    @cached_property
    def _spectra(self) -> tuple[np.ndarray, np.ndarray]:
        areas = self.sizes**2
        curvatures, axes, corners = np.empty(len(self.ridge)), np.empty(areas.sum()), np.cumsum(areas) - areas
        for groups, index, block in self._diagonal_blocks():
            values, vectors = np.linalg.eigh(block)
            curvatures[index] = np.maximum(values, 1e-12)
            axes[corners[groups, None] + np.arange(block[0].size)] = vectors.reshape(len(groups), -1)
        return curvatures, axes


def _extrapolate(past: np.ndarray) -> np.ndarray:
    """The combination of past iterates whose steps cancel best."""
    steps = np.diff(past, axis=0)
    products = steps @ steps.T
    products += (1e-12 * products.trace() + 1e-300) * np.eye(len(steps))
    shares = np.linalg.solve(products / products.trace(), np.ones(len(steps)))
    return shares @ past[1:] / shares.sum()
