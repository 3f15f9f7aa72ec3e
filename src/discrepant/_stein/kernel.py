"""The Stein kernel of the IMQ kernel, as a source of block sums.

With s the gradient of the log density, u = 1 + r^2 / l^2 and k = u^-1/2,

    H = A u^-1/2 + B u^-3/2 / l^2 - 3 C u^-5/2 / l^4,    A = s(x)'s(y).

On the real line r^2 = |x - y|^2, B = (s(x) - s(y))'(x - y) + d and C = r^2. On circles r^2 is the squared
chord, B = (s(x) - s(y))'sin(x - y) + sum cos(x - y) and C = |sin(x - y)|^2. Each is one matrix product.
Bounded columns need no formula of their own, since `points` maps them onto the real line.
"""

import numpy as np

from .._engine.distances import Distances
from .._engine.features import members
from .._engine.jit import compiled
from .._engine.tiles import Span
from .._errors import InputError

# Below this, too few pairs are averaged to cancel float32's errors, and float64 is quick anyway.
_FLOAT32_ROWS = 512
# Products of two gradients, summed over all pairs, must stay within the range of each type.
_STEEPEST_FLOAT32, _STEEPEST_FLOAT64 = 1e9, 1e70
# A kernel ten times narrower than the middle one would magnify float32's error in the distances too much.
_FLOAT32_RATE = 100


@compiled
def _add_stein(
    r2: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    c: np.ndarray,
    rates: np.ndarray,
    upper: bool,
    row_edges: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add H at 1 / l^2 = rates[k] to out[k, unit of the row, column]. `upper` keeps pairs i < j."""
    one, three = r2.dtype.type(1), r2.dtype.type(3)
    for unit in range(len(row_edges) - 1):
        for i in range(row_edges[unit], row_edges[unit + 1]):
            start = i + 1 if upper else 0
            r2_i, a_i, b_i, c_i = r2[i, start:], a[i, start:], b[i, start:], c[i, start:]
            for k in range(len(rates)):
                rate, total = rates[k], out[k, unit, start:]
                for j in range(len(total)):
                    value = one / np.sqrt(one + rate * abs(r2_i[j]))
                    slope = rate * value * value
                    total[j] += value * (a_i[j] + slope * (b_i[j] - three * slope * c_i[j]))


@compiled
def stein_column(rows: np.ndarray, gradients: np.ndarray, chosen: int) -> np.ndarray:
    """H between every row and one of them, on the real line at bandwidth 1. Equal rows get equal values."""
    n, d = rows.shape
    out = np.empty(n)
    for i in range(n):
        r2, a, b = 0.0, 0.0, float(d)
        for j in range(d):
            step = rows[i, j] - rows[chosen, j]
            r2 += step * step
            a += gradients[i, j] * gradients[chosen, j]
            b += (gradients[i, j] - gradients[chosen, j]) * step
        out[i] = (a + (b - 3 * r2 / (1 + r2)) / (1 + r2)) / np.sqrt(1 + r2)
    return out


def embed(rows: np.ndarray, circular: bool) -> np.ndarray:
    """The points between which distances are taken."""
    return np.hstack([np.cos(rows), np.sin(rows)]) if circular else rows


class SteinTiles:
    """H at each of `bandwidths`, fused with its sums. Sums come multiplied by `length` squared."""

    side = 384

    def __init__(
        self, rows: np.ndarray, gradients: np.ndarray, bandwidths: np.ndarray, circular: bool = False
    ) -> None:
        n, d = rows.shape
        self.count, self.width = len(bandwidths), 4 * d + 16 * len(bandwidths)
        self.length = float(np.sort(bandwidths)[len(bandwidths) // 2])
        with np.errstate(over="ignore"):
            s = gradients * self.length
        steepest = np.abs(s).max()
        if not steepest < _STEEPEST_FLOAT64:
            raise InputError(
                "Some gradients are so large, for the spread of the rows, that their products overflow. "
                "Check that the gradients belong to these rows, in the same units."
            )
        rates = (self.length / bandwidths) ** 2
        in_range = steepest < _STEEPEST_FLOAT32 and rates.max() <= _FLOAT32_RATE
        single = n > _FLOAT32_ROWS and in_range and not circular
        self.distances = Distances(embed(rows, circular), self.length, slack=float(single))
        dtype, ones = self.distances.dtype, np.ones((n, 1))
        self.rates, self.s = rates.astype(dtype), s.astype(dtype)

        def operands(left: list[np.ndarray], right: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
            return np.hstack(left, dtype=dtype), np.hstack(right, dtype=dtype)

        self.c = None
        if circular:
            cos, sin = np.cos(rows), np.sin(rows)
            turned = [gradients * sin, -gradients * cos]
            self.b = operands([turned[0] + cos, turned[1] + sin, cos, sin], [cos, sin, *turned])
            doubled = embed(2 * rows, True)
            self.c = operands([d * ones, -doubled], [ones / 2 / self.length**2, doubled / 2 / self.length**2])
        else:
            x = self.distances.right[:, :d]  # centred, and in units of `length`
            inner = np.einsum("ij,ij->i", self.s, x, dtype=np.float64)[:, None]
            self.b = operands([-self.s, -x, inner + d, ones], [x, self.s, ones, inner])
        # NumPy would take a slower, symmetric product of an array with itself.
        self.s_again = self.s.copy()

    def sums(self, a: Span, b: Span) -> np.ndarray:
        r2 = self.distances.tile(a.rows, b.rows)
        products = self.s[a.rows] @ self.s_again[b.rows].T
        crossed = self.b[0][a.rows] @ self.b[1][b.rows].T
        squares = r2 if self.c is None else self.c[0][a.rows] @ self.c[1][b.rows].T
        out = np.zeros((self.count, len(a.edges) - 1, r2.shape[1]))
        _add_stein(r2, products, crossed, squares, self.rates, a.rows == b.rows, a.edges, out)
        return out @ members(b.edges, out.dtype).T
