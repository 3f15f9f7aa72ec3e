"""The score matching objective for any log q, by automatic differentiation."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..._errors import InputError
from .._domains.box import boundary_weight, loss_terms
from .._domains.sphere import direction, is_sphere
from .objective import POWER, checked_bounds

RowFunction = Callable[[Any], Any]


def derivatives(log_q: RowFunction, x: Any) -> tuple[Any, Any]:
    """The gradient at one row, and the diagonal of the Hessian."""
    grad, along = jax.linearize(jax.grad(log_q), x)
    return grad, jax.vmap(lambda v: along(v) @ v)(jnp.eye(len(x), dtype=x.dtype))


def row_losses(log_q: RowFunction, method: str, x: Any, h: Any, dh: Any, draws: Any, noise: Any) -> Any:
    """Each row's loss. `draws` is indexed [row, draw, column], and holds signs or standard normal noise."""

    def one(x: Any, h: Any, dh: Any, draws: Any) -> Any:
        if method == "exact":
            return loss_terms(*derivatives(log_q, x), h, dh).sum()
        if method == "sliced":
            grad, along = jax.linearize(jax.grad(log_q), x)
            trace = jax.vmap(lambda v: along(v) @ (h * v))(draws).mean()
            return loss_terms(grad, 0.0, h, dh).sum() + trace
        # Opposite pairs cancel the term of order 1 / noise, which would swamp the rest.
        pairs = jnp.concatenate([draws, -draws])
        grads = jax.vmap(jax.grad(log_q))(x + noise * pairs)
        return (grads**2 / 2 + grads * pairs / noise).sum(axis=1).mean()

    return jax.vmap(one)(x, h, dh, draws)


def numpy_draws(method: str, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray | None:
    """The `draws` that `method` needs."""
    if method == "exact":
        return None
    return rng.choice([-1.0, 1.0], shape) if method == "sliced" else rng.standard_normal(shape)


def custom_weight(weight: RowFunction, x: Any) -> tuple[Any, Any]:
    """The user's h at each row, and the derivative of each h_j along column j."""

    def at_row(row: Any) -> tuple[Any, Any]:
        h, along = jax.linearize(lambda row: weight(row) * jnp.ones_like(row), row)
        return h, jax.vmap(lambda v: along(v) @ v)(jnp.eye(len(row), dtype=row.dtype))

    return jax.vmap(at_row)(x)


def as_scalar(value: Any, name: str) -> Any:
    if jnp.size(value) != 1:
        raise InputError(
            f"{name} must return one number for one row, not an array of shape {jnp.shape(value)}. "
            "Sum over the columns."
        )
    return jnp.reshape(value, ()) * 1.0


def mean_loss(
    log_q: RowFunction, x: Any, method: str, support: Any, weight: Any, key: Any, noise: Any, n_draws: int
) -> Any:
    """`score_matching_loss` for rows that JAX can take."""
    x = jnp.asarray(x) * 1.0
    x = x[:, None] if x.ndim == 1 else x
    if x.ndim != 2 or not x.size:
        raise InputError(f"x must hold rows and columns, not the shape {x.shape}. Reshape it.")
    low, high = checked_bounds(support, x.shape[1], method, weight, noise, n_draws)
    if method != "exact" and key is None:
        raise InputError(f"The {method} loss is random. Pass key=jax.random.key(step), new at every step.")
    low, high = low.astype(x.dtype), high.astype(x.dtype)
    h, dh = custom_weight(weight, x) if weight else boundary_weight(x, low, high, POWER, jnp)
    h = jnp.where((x < low) | (x > high), jnp.nan, h)
    draw = jax.random.rademacher if method == "sliced" else jax.random.normal
    draws = None if method == "exact" else draw(key, (len(x), n_draws, x.shape[1]), x.dtype)

    def at_row(row: Any) -> Any:
        return as_scalar(log_q(direction(row, jnp) if is_sphere(support) else row), "log_q")

    return row_losses(at_row, method, x, h, dh, draws, noise).mean()
