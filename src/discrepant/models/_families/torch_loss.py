"""The score matching objective for PyTorch, term for term as in `loss`."""

from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch

from ..._errors import InputError
from ..._report.text import listed
from .._domains.box import boundary_weight, loss_terms
from .._domains.sphere import direction, is_sphere
from .objective import POWER, checked_bounds

Batched = Callable[[torch.Tensor], torch.Tensor]


# The modules whose rows have been seen not to affect each other, and whether they were training then.
_checked: WeakKeyDictionary[torch.nn.Module, bool] = WeakKeyDictionary()
_PROBED_ROWS = 4


def _mixes_rows(log_q: Batched, x: torch.Tensor) -> bool:
    with torch.enable_grad():
        rows = (x[:_PROBED_ROWS].detach() * 1.0).requires_grad_()
        values = log_q(rows if rows.ndim > 1 else rows[:, None]).reshape(-1)
        return bool(_gradient(values[0], rows)[1:].nan_to_num().any())


def _require_known(module: torch.nn.Module, params: Any) -> None:
    known = dict(module.named_parameters(remove_duplicate=False))
    known |= dict(module.named_buffers(remove_duplicate=False))
    if unknown := [name for name in params if name not in known]:
        raise InputError(
            f"The module has no parameter {listed(unknown)}. Choose among {listed(list(known))}."
        )


def _batched(log_q: Any, params: Any, x: torch.Tensor) -> Batched:
    """`log_q` as a function of a batch alone."""
    if not isinstance(log_q, torch.nn.Module):
        return torch.vmap(lambda row: log_q(params, row))
    for name, layer in log_q.named_modules():
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm) and (
            layer.training or layer.running_mean is None
        ):
            raise InputError(
                f"Layer {name!r} normalises over the batch, so a row's log q depends on the others and its "
                "gradient is not that row's score. Use LayerNorm or GroupNorm."
            )
    if params:
        _require_known(log_q, params)

    def function(rows: torch.Tensor) -> torch.Tensor:
        return log_q(rows) if params is None else torch.func.functional_call(log_q, params, (rows,))

    if len(x) > 1 and _checked.get(log_q) != log_q.training:
        if _mixes_rows(function, x):
            raise InputError(
                "A row's log q depends on the other rows of its batch, so its gradient is not that row's "
                "score. Standardise by fixed numbers, not by the batch's own."
            )
        _checked[log_q] = log_q.training
    return function


def _gradient(total: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """Rows do not affect each other, so the gradient of a sum over them holds each row's own."""
    if not total.requires_grad:
        return torch.zeros_like(x)
    return torch.autograd.grad(total, x, create_graph=True, materialize_grads=True)[0]


def _scores(log_q: Batched, x: torch.Tensor, row_shape: torch.Size, sphere: bool) -> torch.Tensor:
    values = log_q((direction(x, torch) if sphere else x).reshape(len(x), *row_shape))
    if values.numel() != len(x):
        raise InputError(
            f"log_q must return one number for each of the {len(x)} rows, not a tensor of shape "
            f"{tuple(values.shape)}. Sum over the columns."
        )
    scores = (
        torch.autograd.grad(values.sum(), x, create_graph=True, allow_unused=True)[0]
        if values.requires_grad
        else None
    )
    if scores is None:
        raise InputError(
            "log_q has no gradient in the rows. Remove any detach, no_grad or inference_mode from it."
        )
    return scores


def _draws(
    method: str, shape: tuple[int, ...], like: torch.Tensor, key: torch.Generator | None
) -> torch.Tensor:
    device = like.device if key is None else key.device
    if method == "sliced":
        return (2 * torch.randint(2, shape, generator=key, device=device) - 1).to(like)
    return torch.randn(shape, generator=key, device=device, dtype=like.dtype).to(like)


def row_losses(
    scores: Batched, method: str, x: torch.Tensor, h: torch.Tensor, dh: torch.Tensor, draws: Any, noise: Any
) -> torch.Tensor:
    """Each row's loss. `draws` is indexed [row, draw, column], and holds signs or standard normal noise."""
    if method == "denoising":
        # Opposite pairs cancel the term of order 1 / noise, which would swamp the rest. For that they must
        # share their dropout masks.
        with torch.random.fork_rng([x.device] if x.is_cuda else []):
            up = scores((x[:, None] + noise * draws).flatten(0, 1)).view_as(draws)
        down = scores((x[:, None] - noise * draws).flatten(0, 1)).view_as(draws)
        grads, pairs = torch.cat([up, down], dim=1), torch.cat([draws, -draws], dim=1)
        return (grads**2 / 2 + grads * pairs / noise).sum(dim=2).mean(dim=1)
    grad = scores(x)
    if method == "exact":
        curvature = torch.stack([_gradient(grad[:, j].sum(), x)[:, j] for j in range(x.shape[1])], dim=1)
        return loss_terms(grad, curvature, h, dh).sum(dim=1)
    traces = [(_gradient((grad * v).sum(), x) * h * v).sum(dim=1) for v in draws.unbind(dim=1)]
    return loss_terms(grad, 0.0, h, dh).sum(dim=1) + torch.stack(traces).mean(dim=0)


def mean_loss(
    log_q: Any,
    params: Any,
    x: torch.Tensor,
    method: str,
    support: Any,
    weight: Any,
    key: Any,
    noise: Any,
    n_draws: int,
) -> torch.Tensor:
    """`score_matching_loss` for a tensor of rows, which reach `log_q` in their own shape."""
    if x.ndim == 0 or not x.numel():
        raise InputError(f"x must hold rows and columns, not the shape {tuple(x.shape)}. Reshape it.")
    if key is not None and not isinstance(key, torch.Generator):
        raise InputError(f"With tensors, key must be a torch.Generator or None, not {key!r}.")
    if torch.is_inference_mode_enabled():
        raise InputError(
            "This loss takes gradients in the rows, which inference_mode forbids. Use torch.no_grad()."
        )
    row_shape, training = x.shape[1:] or torch.Size([1]), torch.is_grad_enabled()
    ends = np.array(checked_bounds(support, row_shape.numel(), method, weight, noise, n_draws))
    function = _batched(log_q, params, x)
    with torch.enable_grad():
        x = (x.reshape(len(x), -1) * 1.0).requires_grad_()
        low, high = x.new_tensor(ends)
        if weight is None:
            h, dh = boundary_weight(x, low, high, POWER, torch)
        else:
            h = torch.vmap(lambda row: weight(row) * torch.ones_like(row))(x)
            dh = _gradient(h.sum(), x)
        h = torch.where((x < low) | (x > high), torch.nan, h)
        draws = None if method == "exact" else _draws(method, (len(x), n_draws, x.shape[1]), x, key)
        scores = partial(_scores, function, row_shape=row_shape, sphere=is_sphere(support))
        loss = row_losses(scores, method, x, h, dh, draws, noise).mean()
    return loss if training else loss.detach()
