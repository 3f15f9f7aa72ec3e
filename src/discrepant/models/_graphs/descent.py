"""Compiled loops for the graphs' coupled quadratic, in which each coefficient appears in two nodes' blocks.

Node j's active coefficients are `values[starts[j]:starts[j + 1]]`, and `columns` says where each lies in
its block. Edge e joins nodes `ends[e]`, and its coefficient c lies at `places[e, :, c]`. An edge from a node
to itself has one place. Indices are unsigned, which spares every look-up a test for a negative one.
"""

import numpy as np

from ..._engine.jit import compiled


@compiled
def _pull(
    gamma: np.ndarray, starts: np.ndarray, columns: np.ndarray, values: np.ndarray, node: int, place: int
) -> float:
    block, row = np.uint64(node if len(gamma) > 1 else 0), columns[place]
    total = 0.0
    for i in range(starts[node], starts[node + 1]):
        total += gamma[block, row, columns[i]] * values[i]
    return total


@compiled
def multiply(
    gamma: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    ends: np.ndarray,
    places: np.ndarray,
    values: np.ndarray,
) -> np.ndarray:
    """Gamma times the active coefficients."""
    product = np.zeros((len(ends), places.shape[2]))
    for e in range(len(ends)):
        for side in range(1 + (ends[e, 0] != ends[e, 1])):
            for c in range(places.shape[2]):
                product[e, c] += _pull(gamma, starts, columns, values, ends[e, side], places[e, side, c])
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
    gamma: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    ends: np.ndarray,
    places: np.ndarray,
    values: np.ndarray,
    g: np.ndarray,
    ridge: np.ndarray,
    curvatures: np.ndarray,
    axes: np.ndarray,
    thresholds: np.ndarray,
) -> float:
    """Minimise exactly over each edge in turn, and return the largest change in any edge's gradient.

    `curvatures` and `axes` are the eigenvalues and eigenvectors of each edge's own block.
    """
    size = places.shape[2]
    gradient, before, after = np.empty(size), np.empty(size), np.empty(size)
    largest = 0.0
    for e in range(len(ends)):
        for c in range(size):
            gradient[c] = ridge[e, c] * values[places[e, 0, c]] - g[e, c]
            for side in range(1 + (ends[e, 0] != ends[e, 1])):
                gradient[c] += _pull(gamma, starts, columns, values, ends[e, side], places[e, side, c])
        for a in range(size):
            position = slope = 0.0
            for c in range(size):
                position += axes[e, c, a] * values[places[e, 0, c]]
                slope += axes[e, c, a] * gradient[c]
            before[a], after[a] = position, curvatures[e, a] * position - slope
        _shrink(after, curvatures[e], thresholds[e])
        for c in range(size):
            largest = max(largest, abs(after[c] - before[c]) * curvatures[e, c])
            value = 0.0
            for a in range(size):
                value += axes[e, c, a] * after[a]
            values[places[e, 0, c]] = values[places[e, 1, c]] = value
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
