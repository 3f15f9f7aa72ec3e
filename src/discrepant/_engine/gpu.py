"""Block sums on a JAX device, in float32 with no reduced-precision matrix products."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from .. import kernels
from .._errors import InputError, require_extra
from .distances import Distances
from .tiles import CallableTiles, GaussianTiles, RadialTiles, Span, Tiles

_SIDE = 4096
# Tiles are padded to a multiple of this, so that few shapes are compiled.
_GRAIN = 256
# A product of float32 rows loses the distances below this share of a row's squared norm.
_CANCELS = 0.02


def find_gpu() -> Any:
    """The first GPU that JAX can use."""
    require_extra("jax", "A GPU")
    import jax

    try:
        return jax.devices("gpu")[0]
    except RuntimeError:
        raise InputError(
            'No GPU was found. Use device="cpu" (--device cpu), or install a build of JAX for your GPU, '
            'such as: pip install "jax[cuda12]"'
        ) from None


def _squared_distances(a: Any, b: Any, counted: Any) -> Any:
    """Rows come as (leading digits, trailing digits, the least distance that a product gets right)."""
    import jax
    import jax.numpy as jnp

    r2 = (a[0] ** 2).sum(1)[:, None] + (b[0] ** 2).sum(1) - 2 * jnp.matmul(a[0], b[0].T, precision="highest")

    def add_column(total: Any, column: Any) -> Any:
        a_high, a_low, b_high, b_low = column
        return total + ((a_high[:, None] - b_high) + (a_low[:, None] - b_low)) ** 2, None

    def from_differences() -> Any:
        return jax.lax.scan(add_column, jnp.zeros_like(r2), (a[0].T, a[1].T, b[0].T, b[1].T), unroll=4)[0]

    # Close pairs are rare among many columns, and differences are cheap among few.
    return jax.lax.cond((counted & (r2 < a[2][:, None])).any(), from_differences, lambda: jnp.maximum(r2, 0))


@cache
def _compiled_sums() -> Callable[..., Any]:
    import jax
    import jax.numpy as jnp

    def sums(kernel: Any, count: int, data: Any, starts: Any, members: Any) -> Any:
        a, b = (
            [jax.lax.dynamic_slice_in_dim(array, start, len(member)) for array in data]
            for start, member in zip(starts, members, strict=True)
        )
        i, j = (start + jnp.arange(len(member)) for start, member in zip(starts, members, strict=True))
        counted = (i[:, None] < j) & members[0].any(1)[:, None] & members[1].any(1)
        if isinstance(kernel, kernels.Polynomial):
            values = [kernel._of_products(jnp.matmul(a[0], b[0].T, precision="highest"), a[0].shape[1])]
        else:
            r2 = _squared_distances(a, b, counted)
            values = [kernel._profile(r2 * 4.0 ** (rung + 1 - count), jnp) for rung in range(count)]
        # Products with 0/1 matrices add in a fixed order, which scattered additions on a GPU do not.
        left, right = (member.astype(jnp.float32) for member in members)
        return jnp.stack(
            [
                jnp.linalg.multi_dot([left.T, jnp.where(counted, tile, 0), right], precision="highest")
                for tile in values
            ]
        )

    return jax.jit(sums, static_argnums=(0, 1))


def _members(span: Span) -> np.ndarray:
    """[row, unit], padded: whether the row belongs to the unit."""
    rows, units = int(span.edges[-1]), len(span.edges) - 1
    members = np.zeros((-(-rows // _GRAIN) * _GRAIN, max(32, 1 << (units - 1).bit_length())), bool)
    members[np.arange(rows), np.repeat(np.arange(units), np.diff(span.edges))] = True
    return members


class _DeviceTiles:
    side = _SIDE

    def __init__(self, kernel: Any, count: int, data: list[np.ndarray], device: Any) -> None:
        import jax

        self.kernel, self.count, self.width = kernel, count, data[0].shape[1]
        padded = [np.concatenate([a, np.zeros((_GRAIN, *a.shape[1:]))], dtype=np.float32) for a in data]
        self.data = jax.device_put(padded, device)

    def sums(self, a: Span, b: Span) -> np.ndarray:
        starts, members = (a.rows.start, b.rows.start), (_members(a), _members(b))
        sums = _compiled_sums()(self.kernel, self.count, self.data, starts, members)
        return np.asarray(sums, dtype=np.float64)[:, : len(a.edges) - 1, : len(b.edges) - 1]


def _within_range(rows: np.ndarray) -> np.ndarray:
    largest = np.abs(rows).max()
    if largest and not 1e-12 < largest < 1e15:
        raise InputError('These values are beyond the range of float32. Rescale them, or use device="cpu".')
    return rows


def _operands(distances: Distances, smooth: bool) -> list[np.ndarray]:
    centre = np.median(distances.rows[:: -(-len(distances.rows) // _GRAIN)], axis=0)
    rows = _within_range((distances.rows - centre) * distances.unit)
    high, norms = rows.astype(np.float32), np.einsum("ij,ij->i", rows, rows)
    # A smooth kernel forgives small absolute errors near zero. A square root magnifies them.
    return [high, rows - high, _CANCELS * norms * (norms > 4 if smooth else 1)]


def device_tiles(tiles: Tiles, device: Any) -> Tiles:
    """The same sums as `tiles`, computed on `device`."""
    if isinstance(tiles, GaussianTiles):
        return _DeviceTiles(kernels.Gaussian(), tiles.count, _operands(tiles.distances, True), device)
    if isinstance(tiles, RadialTiles):
        smooth = isinstance(tiles.kernel, kernels.IMQ)
        return _DeviceTiles(tiles.kernel, 1, _operands(tiles.distances, smooth), device)
    if isinstance(tiles, CallableTiles) and type(tiles.kernel) is kernels.Polynomial:
        return _DeviceTiles(tiles.kernel, 1, [_within_range(tiles.rows)], device)
    raise InputError('Only the kernels in discrepant.kernels run on a GPU. Use device="cpu" for this one.')
