"""`mmd_loss`: the estimate of `mmd2` as a differentiable function of PyTorch tensors or JAX arrays."""

import math
from typing import Any

import numpy as np

from ... import kernels
from ..._arguments import require_two_rows
from ..._engine.backends import is_jax_array, tensor_device
from ..._engine.tensors import is_tensor
from ..._errors import InputError


def _as_rows(sample: Any, name: str, biased: bool) -> Any:
    if sample.ndim == 0 or 0 in sample.shape or "complex" in str(sample.dtype):
        raise InputError(
            f"{name} must hold rows of real numbers, not {sample.dtype} of shape {tuple(sample.shape)}."
        )
    if not biased:
        require_two_rows(name, sample.shape[0])
    return sample if sample.ndim == 2 else sample.reshape(sample.shape[0], math.prod(sample.shape[1:]))


def mmd_loss(x: Any, y: Any, *, kernel: Any = None, biased: bool = False) -> Any:
    """The squared MMD as a training loss, with gradients in both samples and in a bandwidth that is a tensor.

    Memory grows with the rows, not with their pairs, forward and backward. It works under autocast,
    `torch.compile` and `jax.jit`. A value that is not finite makes the loss NaN.

    Args:
        x, y: PyTorch tensors on the CPU or one CUDA device, or JAX arrays. Further axes are flattened.
        kernel: One of `discrepant.kernels`; the default is `Gaussian("median")`. The median is a constant to
            the gradient. A bandwidth may be a tensor, or a list whose kernels are added up.
        biased: Keep each row's pair with itself, so that the loss cannot fall below zero but by round-off.

    Returns:
        A scalar of the input's library, on its device: float64 for float64 rows, and otherwise float32.

    Examples:
        >>> import torch
        >>> import discrepant as dt
        >>> x = torch.tensor([0.0, 1, 2, 4], requires_grad=True)
        >>> loss = dt.mmd_loss(x, torch.tensor([1.0, 3, 5, 8]), kernel=dt.kernels.Gaussian([1, 2, 4]))
        >>> loss.backward()
        >>> loss.shape, x.grad.shape
        (torch.Size([]), torch.Size([4]))

    References:
        Li, Swersky and Zemel (2015), Generative moment matching networks, ICML.

        Long, Cao, Wang and Jordan (2015), Learning transferable features with deep adaptation networks, ICML.
    """
    kernel = kernels.Gaussian() if kernel is None else kernel
    if not kernels._is_built_in(kernel):
        raise InputError(
            f"mmd_loss needs a kernel from discrepant.kernels, such as Gaussian(), not {kernel!r}. "
            "To learn a kernel, pass both samples through your network first."
        )
    if is_tensor(x) and is_tensor(y):
        from ..._engine.backends.torch import mmd_loss as loss

        tensor_device(x=x, y=y)
    elif (is_jax_array(x) or is_jax_array(y)) and all(
        isinstance(s, np.ndarray) or is_jax_array(s) for s in (x, y)
    ):
        from ..._engine.backends.jax_loss import mmd_loss as loss
    else:
        raise InputError(
            f"mmd_loss takes two PyTorch tensors or two JAX arrays, not {type(x).__name__} and "
            f"{type(y).__name__}. Convert them, or use mmd2 if you need no gradient."
        )
    lengths, is_foreign = kernel._lengths(), is_jax_array if is_tensor(x) else is_tensor
    if any(is_foreign(length) for length in lengths):
        raise InputError("The bandwidth and the rows are of different libraries. Give it as one of theirs.")
    if min(x.ndim, y.ndim) > 2 and x.shape[1:] != y.shape[1:]:
        raise InputError(
            f"The rows of x have the shape {tuple(x.shape[1:])}, and those of y {tuple(y.shape[1:])}. "
            "Give both the same axes in the same order."
        )
    x, y = _as_rows(x, "x", biased), _as_rows(y, "y", biased)
    if x.shape[1] != y.shape[1]:
        raise InputError(f"x has {x.shape[1]} columns and y has {y.shape[1]}. Give both the same.")
    return loss(x, y, kernel, lengths, bool(biased))
