"""`mmd_loss` for PyTorch. The gradient is summed with the value, so nothing of size n x n is ever kept."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from ... import kernels
from ..._errors import InputError
from ..loss import Loss, PairWeights
from ..median import median_distance
from ..workers import Threads
from . import triton_runs_on
from .torch_tiles import polynomial_loss, radial_loss


@contextmanager
def using(device: torch.device) -> Iterator[None]:
    """Launch work on `device`, and name the remedy if it runs out of memory."""
    try:
        with torch.cuda.device(device if device.type == "cuda" else -1):
            yield
    except torch.OutOfMemoryError as error:
        raise GPUMemoryError(
            "The GPU ran out of memory. This needs room for about four float32 copies of the rows. "
            'Free other tensors, use fewer rows, or use device="cpu" and rows on the CPU.'
        ) from error


class GPUMemoryError(InputError, torch.OutOfMemoryError):
    """This is also PyTorch's error, which training loops catch in order to shrink their batch."""


def _undefined(rows: torch.Tensor, lengths: list[float], with_gradient: bool) -> Loss:
    """Return NaN throughout, as any other loss would, so that a gradient scaler skips the step."""
    shapes = (), (len(rows) if with_gradient else 0, rows.shape[1]), (len(lengths),)
    return Loss(*(rows.new_full(shape, math.nan) for shape in shapes))


def _loss(
    kernel: kernels._BuiltIn,
    rows: torch.Tensor,
    lengths: list[float],
    weights: PairWeights,
    with_gradient: bool,
) -> Loss:
    """Try Triton, and use plain PyTorch for rows that float32 cannot resolve. No `lengths` is the median."""
    if isinstance(kernel, kernels._Radial) and triton_runs_on(rows.device):
        from .triton import loss, median, points

        prepared = points.DevicePoints(rows)
        if not math.isfinite(prepared.largest):
            return _undefined(rows, lengths, with_gradient)
        lengths = lengths or [median.median_distance(prepared)]
        fused = loss.fused_loss(kernel, prepared, lengths, weights, with_gradient)
        if fused is not None:
            return fused
    if not math.isfinite(rows.abs().max()):
        return _undefined(rows, lengths, with_gradient)
    if not isinstance(kernel, kernels._Radial):
        return polynomial_loss(kernel, rows, weights, with_gradient)
    lengths = lengths or [median_distance(rows.cpu().double().numpy(), Threads(1))]
    return radial_loss(kernel, rows, lengths, weights, with_gradient)


def _result_type(x: torch.Tensor, y: torch.Tensor) -> torch.dtype:
    return torch.float64 if torch.float64 in (x.dtype, y.dtype) else torch.float32


def _evaluate(
    x: torch.Tensor,
    y: torch.Tensor,
    learned: torch.Tensor | None,
    fixed: list[float],
    family: str,
    settings: list[float],
    biased: bool,
    with_gradient: bool,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Return the loss, its gradient in the pooled rows, and its derivative in each log of `learned`."""
    lengths = fixed if learned is None else learned.tolist()
    if any(length <= 0 for length in lengths):
        raise InputError(f"Bandwidths must be positive, not {lengths}. To learn one, learn its logarithm.")
    dtype, weights = _result_type(x, y), PairWeights.of(len(x), len(y), biased)
    with using(x.device), torch.autocast(x.device.type, enabled=False):
        rows = torch.cat([x.to(dtype), y.to(dtype)]).detach()
        value, by_row, by_log_length = _loss(
            kernels._rebuilt(family, settings), rows, lengths, weights, with_gradient
        )
        by_learned = (
            rows.new_empty(0) if learned is None else by_log_length.to(learned.device, dtype, copy=True)
        )
        return value.to(dtype, copy=True), by_row.to(dtype), by_learned


# `torch.compile` keeps an operator whole, where it would otherwise try to trace the loops.
_operator = torch.library.custom_op("discrepant::mmd_loss", _evaluate, mutates_args=())


@_operator.register_fake
def _shapes(
    x: Any, y: Any, learned: Any, fixed: Any, family: Any, settings: Any, biased: Any, with_gradient: Any
) -> Any:
    dtype = _result_type(x, y)
    by_row = x.new_empty((x.shape[0] + y.shape[0] if with_gradient else 0, x.shape[1]), dtype=dtype)
    by_learned = x.new_empty(0, dtype=dtype) if learned is None else torch.empty_like(learned, dtype=dtype)
    return x.new_empty((), dtype=dtype), by_row, by_learned


@torch.library.custom_op("discrepant::times_upstream", mutates_args=())
def _times_upstream(
    gradient: torch.Tensor, upstream: torch.Tensor, inputs: list[torch.Tensor]
) -> torch.Tensor:
    """Multiply. Taking `inputs` makes a compiled graph refuse second derivatives, and not return zeros."""
    return gradient * upstream


_times_upstream.register_fake(lambda gradient, upstream, inputs: torch.empty_like(gradient))


class _MMD(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: torch.Tensor, y: torch.Tensor, learned: torch.Tensor | None, *rest: Any
    ) -> torch.Tensor:
        # Going through the operator would cost a small batch a third of its time.
        evaluate = _operator if torch.compiler.is_compiling() else _evaluate
        value, by_row, by_learned = evaluate(x, y, learned, *rest)
        inputs = [
            tensor for tensor in (x, y, learned) if tensor is not None and torch.compiler.is_compiling()
        ]
        ctx.save_for_backward(by_row, None if learned is None else by_learned / learned, *inputs)
        ctx.m = x.shape[0]
        return value

    @staticmethod
    def backward(ctx: Any, upstream: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        if torch.is_grad_enabled() and not torch.compiler.is_compiling():
            raise InputError(
                "mmd_loss has first derivatives only. Differentiate it without create_graph=True."
            )
        by_row, by_learned, *inputs = ctx.saved_tensors
        by_row = _times_upstream(by_row, upstream, inputs) if inputs else by_row * upstream
        if by_learned is not None:
            by_learned = by_learned * upstream.to(by_learned.device)
        return by_row[: ctx.m], by_row[ctx.m :], by_learned, None, None, None, None, None


def mmd_loss(
    x: torch.Tensor, y: torch.Tensor, kernel: kernels._BuiltIn, lengths: list[Any], biased: bool
) -> torch.Tensor:
    """Return the loss for 2-d tensors. `lengths` holds numbers and tensors, or nothing for the median."""
    if x.device.type not in ("cpu", "cuda"):
        raise InputError(
            f"mmd_loss runs on the CPU and on CUDA, not on {x.device}. Move the rows with .cpu()."
        )
    tensors = [length for length in lengths if isinstance(length, torch.Tensor)]
    learned = None
    if tensors:
        parts = [torch.as_tensor(length, dtype=torch.float64, device=tensors[0].device) for length in lengths]
        learned, lengths = torch.cat([part.reshape(-1) for part in parts]), []
    with_gradient = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in [x, y, *tensors])
    return _MMD.apply(x, y, learned, lengths, kernel._family, kernel._settings(), biased, with_gradient)
