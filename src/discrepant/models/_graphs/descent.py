"""Compiled loops for the graphs' coupled quadratic, in which a coefficient appears in one or two blocks.

Block j's active coefficients are `values[starts[j]:starts[j + 1]]`. For the places p and q of one block, its
entry is `gamma[rows[p] + columns[q]]`, so blocks may differ in size or be shared. Group e has the
coefficients `bounds[e]:bounds[e + 1]` and lies in the blocks `ends[e]`, where coefficient c is at
`places[c]`. A group whose two ends agree has one place. Indices are unsigned, which spares every look-up a
test for a negative one.
"""

import numpy as np

from ..._engine.jit import compiled


@compiled
def _pull(
    gamma: np.ndarray, row: int, starts: np.ndarray, columns: np.ndarray, values: np.ndarray, block: int
) -> float:
    total = 0.0
    for i in range(starts[block], starts[block + 1]):
        total += gamma[row + columns[i]] * values[i]
    return total


@compiled
def multiply(blocks: tuple, values: np.ndarray) -> np.ndarray:
    """Gamma times the active coefficients."""
    gamma, starts, rows, columns, ends, bounds, places = blocks
    product = np.zeros(len(places))
    for e in range(len(ends)):
        for side in range(1 + (ends[e, 0] != ends[e, 1])):
            for c in range(bounds[e], bounds[e + 1]):
                product[c] += _pull(gamma, rows[places[c, side]], starts, columns, values, ends[e, side])
    return product


@compiled
def _shrink(target: np.ndarray, curvatures: np.ndarray, threshold: float) -> None:
    """Replace `target` by the w that minimises `sum(curvatures w^2) / 2 - target'w + threshold |w|`."""
    size = 0.0
    for c in range(len(target)):
        size += target[c] ** 2
    if size <= threshold**2 * (1 + 1e-12):  # Round-off must not admit an edge at the largest penalty.
        for c in range(len(target)):
            target[c] = 0.0
        return
    # Newton's method for |w|, on a concave function and so from below. The last curvature is the largest.
    length = (np.sqrt(size) - threshold) / curvatures[-1]
    for _ in range(50 if len(target) > 1 else 0):
        value = slope = 0.0
        for c in range(len(target)):
            inverse = 1 / (curvatures[c] * length + threshold)
            value += (target[c] * inverse) ** 2
            slope += (target[c] * inverse) ** 2 * inverse * curvatures[c]
        step = value * (np.sqrt(value) - 1) / slope
        length += step
        if step <= 1e-12 * length:
            break
    for c in range(len(target)):
        target[c] *= length / (curvatures[c] * length + threshold)


@compiled
def sweep(
    blocks: tuple,
    values: np.ndarray,
    g: np.ndarray,
    ridge: np.ndarray,
    curvatures: np.ndarray,
    axes: np.ndarray,
    thresholds: np.ndarray,
    room: np.ndarray,
) -> float:
    """Minimise exactly over each group in turn, and return the largest change in any group's gradient.

    `curvatures` and `axes` are the eigenvalues and eigenvectors of each group's own block, one group after
    another. `room` has three rows, as long as the largest group, to work in.
    """
    gamma, starts, rows, columns, ends, bounds, places = blocks
    gradient, before, after = room[0], room[1], room[2]
    largest, corner = 0.0, np.int64(0)
    for e in range(len(ends)):
        first = np.int64(bounds[e])
        size = np.int64(bounds[e + 1]) - first
        for c in range(size):
            i = first + c
            gradient[c] = ridge[i] * values[places[i, 0]] - g[i]
            for side in range(1 + (ends[e, 0] != ends[e, 1])):
                gradient[c] += _pull(gamma, rows[places[i, side]], starts, columns, values, ends[e, side])
        for a in range(size):
            position = slope = 0.0
            for c in range(size):
                position += axes[corner + c * size + a] * values[places[first + c, 0]]
                slope += axes[corner + c * size + a] * gradient[c]
            before[a], after[a] = position, curvatures[first + a] * position - slope
        _shrink(after[:size], curvatures[first : first + size], thresholds[e])
        for c in range(size):
            largest = max(largest, abs(after[c] - before[c]) * curvatures[first + c])
            value = 0.0
            for a in range(size):
                value += axes[corner + c * size + a] * after[a]
            values[places[first + c, 0]] = values[places[first + c, 1]] = value
        corner += size * size
    return largest


@compiled
def block_products(gamma: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """Each node's block times its row of `theta`, in time proportional to the non-zero coefficients."""
    products = np.zeros(theta.shape)
    for j in range(len(theta)):
        block, product = gamma[j if len(gamma) > 1 else 0], products[j]
        for p in range(theta.shape[1]):
            value = theta[j, p]
            if value != 0:
                row = block[p]
                for q in range(len(row)):
                    product[q] += value * row[q]
    return products


@compiled
def mean_with_transpose(matrix: np.ndarray) -> None:
    """Replace a square matrix by the size of its symmetric part, in tiles that stay in the cache."""
    d = len(matrix)
    for top in range(0, d, 16):
        for left in range(0, top + 1, 16):
            for j in range(top, min(top + 16, d)):
                for k in range(left, min(left + 16, j)):
                    matrix[j, k] = matrix[k, j] = abs(matrix[j, k] + matrix[k, j]) / 2
