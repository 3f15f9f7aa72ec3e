"""MMD^2 with its gradient in plain PyTorch, a tile at a time: for the CPU, and rows that Triton declines."""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import torch

from ... import kernels
from ..._arguments import ceil_div
from ..distances import CANCELS_64, CANCELS_NEAR, FLAT
from ..loss import NEAR, Loss, PairWeights

# Rows on a side of a tile: within the cache on a CPU, and long enough to hide the launches on a GPU.
_SIDE = {"cpu": 384, "cuda": 2048}
_DIFFERENCES_AT_ONCE = 2**22
# The median of so few rows is central enough, and costs a small batch little.
_CENTRE_ROWS = 31


def _tiles(weights: PairWeights, rows: torch.Tensor) -> Iterator[tuple[slice, slice, float]]:
    """Yield the tiles on and above the diagonal, with their weights. None straddles the two samples."""
    side = _SIDE[rows.device.type]
    samples = (0, weights.m), (weights.m, len(rows))
    spans = [slice(i, min(i + side, stop)) for start, stop in samples for i in range(start, stop, side)]
    for a, b in combinations_with_replacement(spans, 2):
        yield a, b, weights.between(a.start, b.start) * (1 if a == b else 2)


def polynomial_loss(
    kernel: kernels.Polynomial, rows: torch.Tensor, weights: PairWeights, with_gradient: bool
) -> Loss:
    rows, scale = rows.double(), kernel.scale or 1 / rows.shape[1]
    value, gradient = rows.new_zeros(()), torch.zeros_like(rows if with_gradient else rows[:0])
    for a, b, weight in _tiles(weights, rows):
        base = rows[a] @ rows[b].T * scale + kernel.offset
        lower = base ** (kernel.degree - 1)
        if a == b and not weights.biased:
            lower.fill_diagonal_(0)
        value += weight * (lower * base).sum()
        if with_gradient:
            gradient[a].addmm_(lower, rows[b], alpha=weight * kernel.degree * scale)
            gradient[b].addmm_(lower.T, rows[a], alpha=weight * kernel.degree * scale)
    return Loss(value, gradient, rows.new_zeros(0))


def _centred(rows: torch.Tensor, unit: float) -> torch.Tensor:
    # PyTorch refuses `median` on CUDA when it is told to be deterministic.
    sample = rows[:: ceil_div(len(rows), _CENTRE_ROWS)].sort(dim=0).values
    return (rows - sample[len(sample) // 2]) / unit


def _operands(rows: torch.Tensor, lengths: list[float]) -> tuple[torch.Tensor, torch.Tensor, bool]:
    """Return the rows over the least length, their squared norms, and whether all are near the centre.

    A GPU keeps to float64, since its float32 products may have been told to drop digits.
    """
    precision = torch.backends.mkldnn.matmul.fp32_precision
    full_products = rows.device.type == "cpu" and precision in ("none", "ieee")
    z = _centred(rows if full_products else rows.double(), min(lengths))
    norms = z.square().sum(dim=1)
    if z.dtype != torch.float64 and not FLAT * (max(lengths) / min(lengths)) ** 2 < norms.max() <= NEAR:
        return _operands(rows.double(), lengths)
    return z, norms, bool(norms.max() <= NEAR)


def radial_loss(
    kernel: kernels._Radial,
    rows: torch.Tensor,
    lengths: list[float],
    weights: PairWeights,
    with_gradient: bool,
) -> Loss:
    unit, (z, norms, near) = min(lengths), _operands(rows, lengths)
    rows, rates = rows.to(z.dtype), [(unit / length) ** 2 for length in lengths]
    limits = norms * (CANCELS_64 if z.dtype == torch.float64 else CANCELS_NEAR)
    value, stretch = z.new_zeros((), dtype=torch.float64), z.new_zeros(len(rates), dtype=torch.float64)
    gradient = torch.zeros_like(z if with_gradient else z[:0])
    for a, b, weight in _tiles(weights, rows):
        r2 = (norms[a, None] + norms[b]).addmm_(z[a], z[b].T, alpha=-2)
        batches = []
        if not (near and kernel._smooth):
            # The product loses these pairs' distances and their directions, so both come from differences.
            close = (r2 < limits[a, None]).nonzero()
            batches = [pairs.T for pairs in close.split(max(_DIFFERENCES_AT_ONCE // z.shape[1], 1))]
        for i, j in batches:
            r2[i, j] = ((rows[a][i] - rows[b][j]) / unit).square().sum(dim=1)
        if a == b:
            r2.fill_diagonal_(0)
        slopes = torch.zeros_like(r2)
        for k, rate in enumerate(rates):
            t = r2 if rate == 1 else r2 * rate
            values = kernel.profile(t, torch)
            if with_gradient:
                slope = kernel._slope(t, values, torch)
                if not kernel._smooth:  # The direction between equal rows is undefined.
                    slope.masked_fill_(t == 0, 0)
                slopes.add_(slope, alpha=2 * rate)
                stretch[k].add_(torch.dot(slope.view(-1), t.view(-1)), alpha=weight)
            if a == b and not weights.biased:
                values.fill_diagonal_(0)
            value.add_(values.sum(), alpha=weight)
        if with_gradient:
            for i, j in batches:
                pulls = slopes[i, j, None] * (rows[a][i] - rows[b][j]) * (weight / unit)
                gradient[a].index_put_((i,), pulls, accumulate=True)
                gradient[b].index_put_((j,), -pulls, accumulate=True)
                slopes[i, j] = 0
            # A tile on the diagonal is symmetric, so its two sides are the same.
            if a == b:
                sides = [(a, b, slopes.fill_diagonal_(0), 2 * weight)]
            else:
                sides = [(a, b, slopes, weight), (b, a, slopes.T, weight)]
            for side, other, tile, share in sides:
                gradient[side].addcmul_(tile.sum(dim=1, keepdim=True), z[side], value=share)
                gradient[side].addmm_(tile, z[other], alpha=-share)
    return Loss(value, gradient / unit, -2 * stretch)
