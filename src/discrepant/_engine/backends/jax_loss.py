"""`mmd_loss` for JAX. Each tile is computed again in the backward pass, so nothing of size n x n is kept."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ... import kernels
from ..._arguments import ceil_div
from ..distances import CANCELS_64, CANCELS_NEAR, CENTRE_ROWS
from ..loss import PairWeights
from ..median import median_distance
from ..workers import Threads

_SIDE = 512


def _median_on_host(rows: np.ndarray) -> np.ndarray:
    rows = np.asarray(rows)
    median = median_distance(rows.astype(np.float64), Threads(1)) if np.isfinite(rows).all() else np.nan
    return np.asarray(median, rows.dtype)


def _squared_distances(a: Any, b: Any, centre: Any, unit: Any, others: Any) -> Any:
    """Return |a - b|^2 / unit^2 from a product, or from differences if that cancels for any of `others`."""

    def from_product() -> Any:
        u, v = (a - centre) / unit, (b - centre) / unit
        return (u * u).sum(1)[:, None] + (v * v).sum(1) - 2 * jnp.matmul(u, v.T, precision="highest")

    @jax.checkpoint
    def add_column(total: Any, column: Any) -> Any:
        return total + ((column[0][:, None] - column[1]) / unit) ** 2, None

    def from_differences() -> Any:
        return jax.lax.scan(add_column, jnp.zeros((len(a), len(b)), a.dtype), (a.T, b.T))[0]

    r2, cancels = from_product(), CANCELS_64 if a.dtype == jnp.float64 else CANCELS_NEAR
    lost = others & (r2 < cancels * (((a - centre) / unit) ** 2).sum(1)[:, None])
    return jnp.where(others, jax.lax.cond(lost.any(), from_differences, lambda: r2), 0)


def _radial_values(kernel: kernels._Radial, r2: Any, rates: Any) -> Any:
    if kernel._smooth:
        return sum(kernel.profile(r2 * rate, jnp) for rate in rates)
    # A square root has no derivative at zero, so equal rows use the tangent, or slope 0 at a corner.
    with np.errstate(divide="ignore"):
        slope = kernel._slope(np.float64(0), kernel.profile(np.float64(0)), np)
    top, slope = float(kernel.profile(0.0)), float(slope) if np.isfinite(slope) else 0.0
    equal = r2 <= 0
    apart = jnp.where(equal, 1, r2)
    return sum(jnp.where(equal, top + slope * r2 * rate, kernel.profile(apart * rate, jnp)) for rate in rates)


def _polynomial_values(kernel: kernels.Polynomial, a: Any, b: Any, centre: Any) -> Any:
    """Return k(a, b) - k(a, c) - k(c, b) + k(c, c) for the `centre` c, which gives the same MMD as k.

    The terms that depend on one row alone are never formed, since far from zero they would swamp the rest.
    """
    scale, dot = kernel.scale or 1 / len(centre), partial(jnp.matmul, precision="highest")
    u, v = a - centre, b - centre
    # The kernel is (t + p + q + w)^degree. Each power is split by the rows that its terms depend on.
    t, w = scale * dot(centre, centre) + kernel.offset, scale * dot(u, v.T)
    p, q = scale * dot(u, centre)[:, None], scale * dot(v, centre)
    neither, first, second, both = t, p, q, w
    for _ in range(kernel.degree - 1):
        both = both * (t + p + q + w) + first * (q + w) + second * (p + w) + neither * w
        neither, first, second = neither * t, first * (t + p) + neither * p, second * (t + q) + neither * q
    return both


@partial(jax.jit, static_argnums=(0, 1))
def _loss(kernel: kernels._BuiltIn, weights: PairWeights, rows: Any, lengths: Any) -> Any:
    n, width = rows.shape
    count = ceil_div(n, _SIDE)
    side = ceil_div(n, count)
    centre = jnp.median(jax.lax.stop_gradient(rows)[:: ceil_div(n, CENTRE_ROWS)], axis=0)
    unit = jax.lax.stop_gradient(lengths.min())
    blocks = jnp.pad(rows, ((0, count * side - n), (0, 0)), mode="edge").reshape(count, side, width)
    numbers = jnp.arange(count * side).reshape(count, side)
    table = jnp.array([weights.within_x, weights.across, weights.within_y], rows.dtype)

    @jax.checkpoint
    def tile(a: Any, i: Any, b: Any, j: Any) -> Any:
        present = (i < n)[:, None] & (j < n)
        others = present & (i[:, None] != j)
        if isinstance(kernel, kernels._Radial):
            values = _radial_values(
                kernel, _squared_distances(a, b, centre, unit, others), (unit / lengths) ** 2
            )
        else:
            values = _polynomial_values(kernel, a, b, centre)
        weight = table[(i >= weights.m).astype(int)[:, None] + (j >= weights.m)]
        return jnp.where(present if weights.biased else others, weight * values, 0).sum()

    @jax.checkpoint
    def strip(block: Any) -> Any:
        return jax.lax.map(lambda other: tile(*block, *other), (blocks, numbers)).sum()

    value = jax.lax.map(strip, (blocks, numbers)).sum()
    return jnp.where((lengths > 0).all() & jnp.isfinite(rows).all(), value, jnp.nan)


def mmd_loss(x: Any, y: Any, kernel: kernels._BuiltIn, lengths: list[Any], biased: bool) -> Any:
    """Return the loss for 2-d arrays. `lengths` holds numbers and arrays, or nothing for the median."""
    rows = jnp.concatenate([x, y], dtype=jnp.result_type(x, y, jnp.float32))
    if not lengths:
        scalar = jax.ShapeDtypeStruct((), rows.dtype)
        lengths = [
            jax.pure_callback(_median_on_host, scalar, jax.lax.stop_gradient(rows), vmap_method="sequential")
        ]
    joined = jnp.concatenate([jnp.ravel(jnp.asarray(length, rows.dtype)) for length in lengths])
    unscaled = kernels._rebuilt(kernel._family, kernel._settings())
    return _loss(unscaled, PairWeights.of(len(x), len(y), biased), rows, joined)
