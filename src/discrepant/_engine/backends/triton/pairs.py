"""The Triton functions of one tile of pairs, which every program shares.

Capitals are pointers or compile-time constants. `t` is a squared distance times the kernel's rate.
"""

import triton
import triton.language as tl


@triton.jit
def products(
    A_HIGH, A_LOW, B_HIGH, B_LOW, row, column,
    PADDED: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr,
    ROUNDED: tl.constexpr = False, HALVES: tl.constexpr = 2,
):  # fmt: skip
    """Inner products between ROWS points of A from `row` and COLUMNS points of B from `column`.

    Tensor cores truncate as they add, which shrinks a long sum. If ROUNDED, they add one step at a time.
    With one of the HALVES, the low ones are left out.
    """
    left = row.to(tl.int64) * PADDED + (tl.arange(0, ROWS)[:, None] * PADDED + tl.arange(0, DEPTH)[None, :])
    right = column.to(tl.int64) * PADDED + (
        tl.arange(0, COLUMNS)[:, None] * PADDED + tl.arange(0, DEPTH)[None, :]
    )
    total = tl.zeros([ROWS, COLUMNS], tl.float32)
    for k in range(0, PADDED, DEPTH):
        a, b = tl.load(A_HIGH + left + k), tl.trans(tl.load(B_HIGH + right + k))
        step = tl.zeros([ROWS, COLUMNS], tl.float32) if ROUNDED else total
        if HALVES == 2:
            step = tl.dot(tl.load(A_LOW + left + k), b, step)
            step = tl.dot(a, tl.trans(tl.load(B_LOW + right + k)), step)
        step = tl.dot(a, b, step)
        total = total + step if ROUNDED else step
    return total


@triton.jit
def exact_pairs(DATA, i, j, n, width, scale, RADIAL: tl.constexpr):
    """Squared distances between rows i and rows j, or else inner products, column by column in float64."""
    left = DATA + tl.minimum(i, n - 1).to(tl.int64) * width
    right = DATA + tl.minimum(j, n - 1).to(tl.int64) * width
    total = tl.zeros([i.shape[0], j.shape[0]], tl.float64)
    for c in range(width):
        a, b = tl.load(left + c).to(tl.float64) * scale, tl.load(right + c).to(tl.float64) * scale
        if RADIAL:
            step = a[:, None] - b[None, :]
            total += step * step
        else:
            total += a[:, None] * b[None, :]
    return total


@triton.jit
def profile(t, FAMILY: tl.constexpr, ORDER: tl.constexpr):
    """The kernel's value. ORDER is the degree of a polynomial, or of the factor in a Matern kernel."""
    if FAMILY == "gaussian":
        value = tl.exp2(t * -1.0)  # Triton's -t is 0 - t, which costs an instruction.
    elif FAMILY == "imq":
        value = tl.rsqrt(1 + t)
    elif FAMILY == "energy":
        value = -tl.sqrt(tl.maximum(t, 0))
    elif FAMILY == "polynomial":
        value = t
        for _ in tl.static_range(ORDER - 1):
            value *= t
    else:
        s = tl.sqrt(tl.maximum(t, 0))
        value = tl.exp(-s)
        if ORDER == 1:
            value *= 1 + s
        if ORDER == 2:
            value *= 1 + s + t / 3
    return value


@triton.jit
def slope(t, value, FAMILY: tl.constexpr, ORDER: tl.constexpr):
    """The derivative in t of a radial `profile`, given its value. It may be infinite at zero."""
    if FAMILY == "gaussian":
        result = value * -0.6931471805599453
    elif FAMILY == "imq":
        result = value * value * value * -0.5
    elif FAMILY == "energy":
        result = 0.5 / value
    else:
        s = tl.sqrt(tl.maximum(t, 0))
        if ORDER == 0:
            result = -0.5 * value / s
        elif ORDER == 1:
            result = -0.5 * tl.exp(-s)
        else:
            result = (1 + s) * tl.exp(-s) / -6
    return result
