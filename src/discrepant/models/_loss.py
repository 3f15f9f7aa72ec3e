"""The score matching objective as a loss, for training loops in JAX or PyTorch."""

from collections.abc import Callable
from typing import Any

from .._engine.backends import is_torch_module
from .._engine.tensors import is_tensor
from .._errors import InputError, require_extra


def score_matching_loss(
    log_q: Callable[..., Any],
    params: Any,
    x: Any,
    *,
    method: str = "exact",
    support: Any = "real",
    weight: Callable[[Any], Any] | None = None,
    key: Any = None,
    noise: float = 0.1,
    n_draws: int = 1,
) -> Any:
    """The mean over the rows of `x` of `sum_j h_j s_j^2 / 2 + h_j ds_j/dx_j + s_j dh_j/dx_j`.

    Here s is the gradient in x of `log_q(params, row)`. Up to a constant, this is half the mean of
    `sum_j h_j (s_j - true s_j)^2`. It can be differentiated, for training loops of your own.
    `x` is used as given, unscaled and unchecked, and a row outside the support makes the result NaN.

    For a PyTorch module, call `score_matching_loss(module, None, x)`. The module takes a batch of rows of any
    shape, and returns each one's log q. Give it smooth activations, since ReLU has no curvature.

    Args:
        log_q: A function of the parameters and one row, or a PyTorch module.
        params: Any pytree. For a module, None, or tensors by name to use in place of its own.
        x: The rows. A tensor chooses PyTorch, and anything else JAX.
        method: "exact" costs one derivative of s for each column. "sliced" costs one for each draw, and has
            the same expectation. "denoising" needs none, and fits the density smoothed by Gaussian noise.
        support: "real", "nonnegative", "sphere" for unit vectors, or `(low, high)`, each a number or one for
            each column. On the sphere, s is the gradient of `log_q(params, row / |row|)`.
        weight: `weight(row)` gives h for each column, and must vanish at the bounds. By default h is 1 on
            the line, `min(t, 3)^2` at distance t from one bound, and `(4t(1 - t))^2` a share t between two.
        key: A JAX random key, for "sliced" and "denoising". Pass a new one at every step. For PyTorch,
            a `torch.Generator`, or None for the global one.
        noise: The standard deviation of the noise, in the units of `x`.
        n_draws: The directions, or opposite pairs of noise vectors, for each row.

    Returns:
        A scalar of the same library.

    Examples:
        >>> from discrepant.models import score_matching_loss
        >>> float(score_matching_loss(lambda p, x: -p * x @ x / 2, 1.0, [[-1.0], [1.0]]))
        -0.5
        >>> import torch
        >>> module = torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.SiLU(), torch.nn.Linear(8, 1))
        >>> score_matching_loss(module, None, torch.randn(32, 2)).backward()
        >>> module[0].weight.grad.shape
        torch.Size([8, 2])

    References:
        Hyvärinen (2005), Estimation of non-normalized statistical models by score matching, JMLR 6.
        Song, Garg, Shi and Ermon (2019), Sliced score matching, UAI.
        Vincent (2011), A connection between score matching and denoising autoencoders, Neural Computation 23.
    """
    if is_tensor(x):
        from ._families import torch_loss

        return torch_loss.mean_loss(log_q, params, x, method, support, weight, key, noise, n_draws)
    if is_torch_module(log_q):
        raise InputError(
            f"A PyTorch module needs its rows as a tensor, not as {type(x).__name__}. Convert them."
        )
    require_extra("jax", "score_matching_loss")
    from ._families.loss import mean_loss

    return mean_loss(lambda row: log_q(params, row), x, method, support, weight, key, noise, n_draws)
