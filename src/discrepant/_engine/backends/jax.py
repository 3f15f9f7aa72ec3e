"""Block sums on a JAX device, in float32 with no reduced-precision matrix products."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ... import kernels
from ..._arguments import ceil_div
from ..._errors import InputError
from ..distances import CANCELS_NEAR, FAR, central_row
from ..tiles import Span

# Tiles are padded to a multiple of this, so that few shapes are compiled.
_GRAIN = 256


def _squared_distances(a: Any, b: Any, counted: Any) -> Any:
    """Each side is (rows in float32, their remainders, the least distance that a product gets right)."""
    r2 = (a[0] ** 2).sum(1)[:, None] + (b[0] ** 2).sum(1) - 2 * jnp.matmul(a[0], b[0].T, precision="highest")

    def add_column(total: Any, column: Any) -> Any:
        a_high, a_low, b_high, b_low = column
        return total + ((a_high[:, None] - b_high) + (a_low[:, None] - b_low)) ** 2, None

    def from_differences() -> Any:
        return jax.lax.scan(add_column, jnp.zeros_like(r2), (a[0].T, a[1].T, b[0].T, b[1].T), unroll=4)[0]

    # Close pairs are rare among many columns, and differences are cheap among few.
    return jax.lax.cond((counted & (r2 < a[2][:, None])).any(), from_differences, lambda: jnp.maximum(r2, 0))


@partial(jax.jit, static_argnums=(0, 1))
def _sums(kernel: kernels._BuiltIn, count: int, data: Any, starts: Any, members: Any) -> Any:
    a, b = (
        [jax.lax.dynamic_slice_in_dim(array, start, len(member)) for array in data]
        for start, member in zip(starts, members, strict=True)
    )
    i, j = (start + jnp.arange(len(member)) for start, member in zip(starts, members, strict=True))
    counted = (i[:, None] < j) & members[0].any(1)[:, None] & members[1].any(1)
    if isinstance(kernel, kernels._Radial):
        r2 = _squared_distances(a, b, counted)
        values = [kernel.profile(r2 * 4.0 ** (rung + 1 - count), jnp) for rung in range(count)]
    else:
        values = [kernel._of_products(jnp.matmul(a[0], b[0].T, precision="highest"), a[0].shape[1])]
    # Products with 0/1 matrices add in a fixed order, which scattered additions on a GPU do not.
    left, right = (member.astype(jnp.float32) for member in members)
    tiles = [jnp.where(counted, tile, 0) for tile in values]
    return jnp.stack([jnp.linalg.multi_dot([left.T, tile, right], precision="highest") for tile in tiles])


def _members(span: Span) -> np.ndarray:
    """Return a padded mask [row, unit] of the unit that each row belongs to."""
    rows, units = int(span.edges[-1]), len(span.edges) - 1
    members = np.zeros((ceil_div(rows, _GRAIN) * _GRAIN, max(32, 1 << (units - 1).bit_length())), bool)
    members[np.arange(rows), np.repeat(np.arange(units), np.diff(span.edges))] = True
    return members


def _within_range(rows: np.ndarray) -> np.ndarray:
    largest = np.abs(rows).max()
    if largest and not 1e-12 < largest < 1e15:
        raise InputError('These values are beyond the range of float32. Rescale them, or use device="cpu".')
    return rows


def _operands(rows: np.ndarray, length: float, smooth: bool) -> list[np.ndarray]:
    rows = _within_range((rows.astype(np.float64) - central_row(rows)) / length)
    high, norms = rows.astype(np.float32), np.einsum("ij,ij->i", rows, rows)
    return [high, rows - high, np.where(smooth & (norms <= FAR), 0, CANCELS_NEAR * norms)]


class JaxTiles:
    """`kernel` on `device`, and at `count` - 1 halvings of its bandwidth."""

    side = 4096

    def __init__(self, kernel: kernels._BuiltIn, rows: np.ndarray, count: int, device: Any) -> None:
        if isinstance(kernel, kernels._Radial):
            data = _operands(rows, kernel._length() / 2 ** (count - 1), kernel._smooth)
        else:
            data = [_within_range(rows)]
        # The rows are divided by the bandwidth, since each bandwidth in the kernel would be compiled anew.
        self.kernel = kernels._rebuilt(kernel._family, kernel._settings())
        self.count, self.width = count, rows.shape[1]
        padded = [np.concatenate([a, np.zeros((_GRAIN, *a.shape[1:]))], dtype=np.float32) for a in data]
        self.data = jax.device_put(padded, device)

    def sums(self, a: Span, b: Span) -> np.ndarray:
        starts, members = (a.rows.start, b.rows.start), (_members(a), _members(b))
        sums = _sums(self.kernel, self.count, self.data, starts, members)
        return np.asarray(sums, dtype=np.float64)[:, : len(a.edges) - 1, : len(b.edges) - 1]
