"""Compiled loops for the graphs' coupled quadratic, in which a coefficient appears in one or two blocks.

Block j's active coefficients are `values[starts[j]:starts[j + 1]]`. For the places p and q of one block, its
entry is `gamma[rows[p] + columns[q]]`, so blocks may differ in size or be shared. Group e has the
coefficients `bounds[e]:bounds[e + 1]` and lies in the blocks `ends[e]`, where coefficient c is at
`places[c]`. A group whose two ends agree has one place. Indices are unsigned, which spares every look-up a
test for a negative one.
"""

import numpy as np

from ..._engine.jit import compiled

_MEMORY = 6  # sweeps between extrapolations
DIVERGED = 1e12
_ROUND_OFF = 5e-13  # as a share of the threshold; it must not admit an edge at the largest penalty


@compiled
def lay_out(edges: np.ndarray, loops: bool, k: int, n_blocks: int) -> tuple:
    """Index the groups of k * k coefficients of the `edges` above the diagonal, and of any `loops`.

    Gamma has `n_blocks` square blocks: one for each node, or one for all. Returns the `slots` and the `joins`
    of an `EdgeSystem`, then all from `starts` to `places`.
    """
    d, size, count, marked = len(edges), k * k, 0, 0
    for is_edge in edges.ravel():
        marked += is_edge
    starts, ends = np.zeros(d + 1, np.uint32), np.empty((marked + d, 2), np.uint32)
    for i in range(d):
        for j in range(i, d):
            if loops if i == j else edges[i, np.uint32(j)]:
                ends[count, 0], ends[count, 1] = i, j
                count += 1
                starts[i + 1] += size
                starts[j + 1] += size * (i != j)
    free = np.empty(d, np.int64)  # each block's next place
    for j in range(d):
        free[j] = starts[j]
        starts[j + 1] += starts[j]
    n_places = starts[d]
    slots, rows = np.empty((2, count * size), np.int64), np.empty(n_places, np.uint64)
    columns, places = np.empty(n_places, np.uint32), np.empty((count * size, 2), np.uint32)
    bounds, joins = np.zeros(count + 1, np.uint32), np.empty(count)
    for e in range(count):
        for side in range(2):
            node, other = np.int64(ends[e, side]), np.int64(ends[e, 1 - side])
            corner = (node if n_blocks > 1 else 0) * d * size
            for a in range(k):
                for b in range(k):
                    # Seen from its second end, a group's k x k matrix is transposed.
                    within = b * k + a if side else a * k + b
                    place, column, c = free[node] + within, other * size + within, e * size + a * k + b
                    places[c, side], slots[side, c] = place, node * d * size + column
                    columns[place], rows[place] = column, (corner + column) * d * size
        free[ends[e, 0]] += size
        free[ends[e, 1]] += size * (ends[e, 0] != ends[e, 1])
        bounds[e + 1], joins[e] = (e + 1) * size, ends[e, 0] != ends[e, 1]
    return slots, joins, starts, rows, columns, ends[:count], bounds, places


@compiled
def _placed(places: np.ndarray, x: np.ndarray, n_places: int) -> np.ndarray:
    """Copy each coefficient to its place in every block that holds it."""
    values = np.empty(n_places)
    for c in range(len(x)):
        values[places[c, 0]] = values[places[c, 1]] = x[c]
    return values


@compiled
def whole_matrix(blocks: tuple, ridge: np.ndarray) -> np.ndarray:
    """Gamma plus the ridge, as one dense matrix."""
    gamma, starts, rows, columns, _, _, places = blocks
    matrix, coefficients = np.zeros((len(ridge), len(ridge))), np.empty(len(columns), np.uint32)
    for c in range(len(ridge)):
        matrix[c, c] = ridge[c]
        coefficients[places[c, 0]] = coefficients[places[c, 1]] = c
    for block in range(len(starts) - 1):
        for p in range(starts[block], starts[block + 1]):
            for q in range(starts[block], starts[block + 1]):
                matrix[coefficients[p], coefficients[q]] += gamma[rows[p] + columns[q]]
    return matrix


@compiled
def diagonal_blocks(blocks: tuple, ridge: np.ndarray) -> np.ndarray:
    """Each group's square block on the diagonal of Gamma plus the ridge, flattened, one after another."""
    gamma, _, rows, columns, ends, bounds, places = blocks
    area = np.int64(0)
    for e in range(len(ends)):
        area += np.int64(bounds[e + 1] - bounds[e]) ** 2
    entries, i = np.zeros(area), 0
    for e in range(len(ends)):
        for a in range(bounds[e], bounds[e + 1]):
            for b in range(bounds[e], bounds[e + 1]):
                for side in range(1 + (ends[e, 0] != ends[e, 1])):
                    entries[i] += gamma[rows[places[a, side]] + columns[places[b, side]]]
                entries[i] += ridge[a] * (a == b)
                i += 1
    return entries


@compiled
def _pull(
    gamma: np.ndarray, row: int, starts: np.ndarray, columns: np.ndarray, values: np.ndarray, block: int
) -> float:
    total = 0.0
    for i in range(starts[block], starts[block + 1]):
        total += gamma[row + columns[i]] * values[i]
    return total


@compiled
def multiply(blocks: tuple, ridge: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Gamma plus the ridge, times the active coefficients."""
    gamma, starts, rows, columns, ends, bounds, places = blocks
    values, product = _placed(places, x, len(columns)), np.empty(len(x))
    for c in range(len(x)):
        product[c] = ridge[c] * x[c]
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
    if np.sqrt(size) - threshold <= threshold * _ROUND_OFF:
        for c in range(len(target)):
            target[c] = 0.0
        return
    # Newton's method for |w|, on a concave function and so from below. The last curvature is the largest.
    length = (np.sqrt(size) - threshold) / curvatures[-1]
    for _ in range(50):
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
def _sweep(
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

    `room` has three rows, as long as the largest group, to work in.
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
        if size == 1:  # A soft threshold, which is several times quicker.
            position = values[places[first, 0]]
            target = curvatures[first] * position - gradient[0]
            excess = abs(target) - thresholds[e]
            value = (
                0.0
                if excess <= thresholds[e] * _ROUND_OFF
                else np.copysign(excess, target) / curvatures[first]
            )
            largest = max(largest, abs(value - position) * curvatures[first])
            values[places[first, 0]] = values[places[first, 1]] = value
            corner += 1
            continue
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
def _extrapolate(past: np.ndarray) -> np.ndarray:
    """The combination of past iterates whose steps cancel best."""
    m, p = len(past) - 1, past.shape[1]
    products, shares, trace = np.zeros((m, m)), np.empty(m), 0.0
    for a in range(m):
        for b in range(a + 1):
            total = 0.0
            for c in range(p):
                total += (past[a + 1, c] - past[a, c]) * (past[b + 1, c] - past[b, c])
            products[a, b] = products[b, a] = total
        trace += products[a, a]
    for a in range(m):
        products[a, a] += 1e-12 * trace + 1e-300
        shares[a] = trace
    # Gauss-Jordan elimination, which needs no pivoting as the matrix is positive definite.
    for a in range(m):
        for b in range(m):
            ratio = 0.0 if a == b else products[b, a] / products[a, a]
            shares[b] -= ratio * shares[a]
            for c in range(m):
                products[b, c] -= ratio * products[a, c]
    leap, total = np.zeros(p), 0.0
    for a in range(m):
        shares[a] /= products[a, a]
        total += shares[a]
    for a in range(m):
        for c in range(p):
            leap[c] += shares[a] / total * past[a + 1, c]
    return leap


@compiled
def _objective(
    blocks: tuple, ridge: np.ndarray, g: np.ndarray, thresholds: np.ndarray, x: np.ndarray
) -> float:
    bounds, product, total = blocks[5], multiply(blocks, ridge, x), 0.0
    for e in range(len(thresholds)):
        square = 0.0
        for c in range(bounds[e], bounds[e + 1]):
            total += x[c] * (product[c] / 2 - g[c])
            square += x[c] ** 2
        total += thresholds[e] * np.sqrt(square)
    return total


@compiled
def descend(
    blocks: tuple,
    x: np.ndarray,
    g: np.ndarray,
    ridge: np.ndarray,
    spectra: tuple,
    thresholds: np.ndarray,
    tolerance: float,
    most_sweeps: int,
) -> tuple[bool, bool]:
    """Move x towards the minimum. Return whether it converged, and whether it diverged.

    `spectra` holds the eigenvalues and the eigenvectors of each group's diagonal block, one group after
    another. Anderson's extrapolation speeds up the descent among strongly correlated columns.
    """
    (curvatures, axes), places, n_places = spectra, blocks[6], len(blocks[3])
    values, room, past = _placed(places, x, n_places), np.empty((3, len(x))), np.empty((_MEMORY + 1, len(x)))
    for sweep in range(most_sweeps):
        change, step = _sweep(blocks, values, g, ridge, curvatures, axes, thresholds, room), sweep % _MEMORY
        for c in range(len(x)):
            past[step, c] = x[c]
            past[step + 1, c] = x[c] = values[places[c, 0]]
            if not abs(x[c]) < DIVERGED:
                return False, True
        if change < tolerance:
            return True, False
        if step + 1 == _MEMORY:
            leap = _extrapolate(past)
            if _objective(blocks, ridge, g, thresholds, leap) < _objective(blocks, ridge, g, thresholds, x):
                for c in range(len(x)):
                    x[c] = values[places[c, 0]] = values[places[c, 1]] = leap[c]
    return False, False


@compiled
def admit(active: np.ndarray, entry: np.ndarray, penalty: float, margin: float) -> tuple[int, int, int]:
    """Mark each edge that enters. Count those marked before, those added, and those added by a `margin`."""
    before = added = clear = 0
    for j in range(len(active)):
        for k in range(len(active)):
            enters = (entry[j, k] > penalty) > active[j, k]
            before, added = before + active[j, k], added + enters
            clear += enters & (entry[j, k] > penalty + margin)
            active[j, k] |= enters
    return before, added, clear


@compiled
def block_products(gamma: np.ndarray, theta: np.ndarray, products: np.ndarray) -> np.ndarray:
    """Fill `products` with each node's block times its row of `theta`, skipping coefficients that are 0."""
    width = theta.shape[1]
    used = np.empty(width, np.uint32)
    for j in range(len(theta)):
        block, count = j % len(gamma), 0
        for p in range(width):
            used[count], products[j, p] = p, 0.0
            count += theta[j, p] != 0
        for i in range(count):
            p, value = used[i], theta[j, used[i]]
            for q in range(width):
                products[j, q] += value * gamma[block, p, q]
    return products


@compiled
def mean_with_transpose(matrix: np.ndarray) -> None:
    """Replace a square matrix by the size of its symmetric part, with zeros on the diagonal."""
    d = len(matrix)
    for j in range(d):
        matrix[j, j] = 0.0
    # Tiles stay in the cache.
    for top in range(0, d, 16):
        for left in range(0, top + 1, 16):
            for j in range(top, min(top + 16, d)):
                for k in range(left, min(left + 16, j)):
                    matrix[j, k] = matrix[k, j] = abs(matrix[j, k] + matrix[k, j]) / 2
