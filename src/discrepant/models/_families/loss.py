"""The score matching objective for any log q, by automatic differentiation."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..._arguments import whole_number
from ..._errors import InputError
from .._domains.box import boundary_weight, bounds, loss_terms
from .._domains.sphere import direction, is_sphere

METHODS = ("exact", "sliced", "denoising")
# The least power at which the terms log(x) of gamma and beta densities keep a finite variance.
POWER = 2.0

RowFunction = Callable[[Any], Any]


def check_method(method: Any, noise: Any, n_draws: Any, weighted: bool) -> None:
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f'method must be "exact", "sliced" or "denoising", not {method!r}.')
    if not isinstance(noise, jax.Array) and not (isinstance(noise, Real) and 0 < float(noise) < math.inf):
        raise InputError(f"noise must be a positive standard deviation, not {noise!r}.")
    whole_number(n_draws, "n_draws", 1)
    if method == "denoising" and weighted:
        raise InputError(
            'Noise would carry rows out of the support, so "denoising" needs the real line and no weight. '
            'Use "exact" or "sliced".'
        )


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


def check_weight(weight: Any, support: Any) -> None:
    if weight is not None and is_sphere(support):
        raise InputError("The sphere has no boundary, so its loss takes no weight. Leave `weight` out.")
    if weight is not None and not callable(weight):
        raise InputError(f"weight must be a function of one row, or None, not {weight!r}.")


def as_scalar(value: Any, name: str) -> Any:
    if jnp.size(value) != 1:
        raise InputError(
            f"{name} must return one number for one row, not an array of shape {jnp.shape(value)}. "
            "Sum over the columns."
        )
    return jnp.reshape(value, ()) * 1.0


def score_matching_loss(
    log_q: Callable[[Any, Any], Any],
    params: Any,
    x: Any,
    *,
    method: str = "exact",
    support: Any = "real",
    weight: RowFunction | None = None,
    key: Any = None,
    noise: float = 0.1,
    n_draws: int = 1,
) -> Any:
    """The mean over the rows of `x` of `sum_j h_j s_j^2 / 2 + h_j ds_j/dx_j + s_j dh_j/dx_j`.

    Here s is the gradient in x of `log_q(params, row)`. Up to a constant, this is half the mean of
    `sum_j h_j (s_j - true s_j)^2`. It can be differentiated and compiled, for training loops of your own.
    `x` is used as given, unscaled and unchecked, and a row outside the support makes the result NaN.

    Args:
        log_q: A JAX function of the parameters and one row.
        params: Any pytree.
        x: The rows.
        method: "exact" costs one derivative of s for each column. "sliced" costs one for each draw, and has
            the same expectation. "denoising" needs none, and fits the density smoothed by Gaussian noise.
        support: "real", "nonnegative", "sphere" for unit vectors, or `(low, high)`, each a number or one for
            each column. On the sphere, s is the gradient of `log_q(params, row / |row|)`.
        weight: `weight(row)` gives h for each column, and must vanish at the bounds. By default h is 1 on
            the line, `min(t, 3)^2` at distance t from one bound, and `(4t(1 - t))^2` a share t between two.
        key: A JAX random key, for "sliced" and "denoising". Pass a new one at every step.
        noise: The standard deviation of the noise, in the units of `x`.
        n_draws: The directions, or opposite pairs of noise vectors, for each row.

    Returns:
        A JAX scalar.

    Examples:
        >>> from discrepant.models import score_matching_loss
        >>> float(score_matching_loss(lambda p, x: -p * x @ x / 2, 1.0, [[-1.0], [1.0]]))
        -0.5

    References:
        Hyvärinen (2005), Estimation of non-normalized statistical models by score matching, JMLR 6.
        Song, Garg, Shi and Ermon (2019), Sliced score matching, UAI.
        Vincent (2011), A connection between score matching and denoising autoencoders, Neural Computation 23.
    """
    x = jnp.asarray(x) * 1.0
    x = x[:, None] if x.ndim == 1 else x
    if x.ndim != 2 or not x.size:
        raise InputError(f"x must hold rows and columns, not the shape {x.shape}. Reshape it.")
    check_weight(weight, support)
    sphere = is_sphere(support)
    low, high = bounds("real" if sphere else support, x.shape[1])
    bounded = sphere or any(map(math.isfinite, [*low, *high]))
    check_method(method, noise, n_draws, bounded or weight is not None)
    if method != "exact" and key is None:
        raise InputError(f"The {method} loss is random. Pass key=jax.random.key(step), new at every step.")
    low, high = low.astype(x.dtype), high.astype(x.dtype)
    h, dh = custom_weight(weight, x) if weight else boundary_weight(x, low, high, POWER, jnp)
    h = jnp.where((x < low) | (x > high), jnp.nan, h)
    draw = jax.random.rademacher if method == "sliced" else jax.random.normal
    draws = None if method == "exact" else draw(key, (len(x), n_draws, x.shape[1]), x.dtype)

    def at_row(row: Any) -> Any:
        return as_scalar(log_q(params, direction(row, jnp) if sphere else row), "log_q")

    return row_losses(at_row, method, x, h, dh, draws, noise).mean()
