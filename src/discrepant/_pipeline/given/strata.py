"""Rows with like covariates."""

from typing import NamedTuple

import numpy as np

from ..._engine.jit import compiled_or_interpreted
from ..._inference.ranks import centred_ranks
from ..._inference.units import order_of

# The most rows in a stratum, given one number, two, and more. Small strata cost a little power, but with few
# numbers they are narrow enough to isolate a sharp step in the mix.
STRATUM_ROWS = 16, 32, 64
_MOST_SPLITS = 4096
# A rare category spans as wide a range of a number as a common one, and the regression has no slope for it
# alone. So it is cut into as many parts as all rows would be, up to so many parts and down to so many rows.
_CELL_PARTS, _FEWEST_ROWS = 16, 3
_CUT_ROWS = 2**18  # So many rows choose the cuts, which all rows then follow.
_ROWS_IN_CACHE = 256
_LEAD_PARTS = 16  # A leading score is cut into so many parts before any number is cut.


class Strata(NamedTuple):
    codes: np.ndarray
    exact: bool  # whether the covariates are constant within each


def crossed(columns: np.ndarray) -> np.ndarray:
    """Return a code for each combination of values in `columns` [row, column]. Missing is a value."""
    codes = np.zeros(len(columns), np.int64)
    for column in columns.T:
        # Asking np.unique for the inverse takes several times the time and the memory.
        levels, several = np.unique(column), codes.any()
        codes *= len(levels)
        codes += levels.searchsorted(column)
        if several:
            codes = np.unique(codes).searchsorted(codes)
    return codes


def _halves(column: np.ndarray) -> np.ndarray:
    """Mark the values up to a cut near the median. Equal values stay together."""
    median = np.partition(column, len(column) // 2)[len(column) // 2]
    below, up_to = column < median, column <= median
    nearer = abs(below.mean() - 0.5) <= abs(up_to.mean() - 0.5)
    return below if nearer and below.any() else up_to


class _Cuts(NamedTuple):
    """A tree for each cell, whose root has the cell's number. A leaf is its own first child."""

    column: np.ndarray  # [node]: the one that is cut
    limit: np.ndarray  # [node]: the largest value that goes to the first child
    child: np.ndarray  # [node]: the first child, which the second follows
    stratum: np.ndarray  # [node], for the leaves


def _cuts(numbers: np.ndarray, ranks: np.ndarray, cell: np.ndarray, n_cells: int, size: float) -> _Cuts:
    """Halve the rows of each `cell` on their `ranks` [column, row], down to `size` rows or fewer."""
    counts = np.bincount(cell, minlength=n_cells)
    most = np.minimum(size, np.maximum(counts * max(size / len(cell), 1 / _CELL_PARTS), _FEWEST_ROWS))
    waiting = list(zip(range(n_cells), np.split(order_of(cell), np.cumsum(counts)[:-1]), most, strict=True))
    nodes, n_nodes, n_strata = {}, n_cells, 0
    while waiting:
        node, rows, limit = waiting.pop()
        if len(rows) > limit and (spreads := np.ptp(ranks.take(rows, axis=1), axis=1)).any():
            column = int(spreads.argmax())
            is_low = _halves(ranks[column].take(rows))
            low, high = rows.compress(is_low), rows.compress(~is_low)
            nodes[node] = column, numbers[low, column].max(), n_nodes, -1
            waiting += [(n_nodes, low, limit), (n_nodes + 1, high, limit)]
            n_nodes += 2
        else:
            nodes[node] = 0, np.inf, node, n_strata
            n_strata += 1
    return _Cuts(*map(np.array, zip(*(nodes[node] for node in range(n_nodes)), strict=True)))


@compiled_or_interpreted
def _descend(numbers: np.ndarray, nodes: np.ndarray, cuts: _Cuts) -> None:
    """Move each row from its root in `nodes` to its leaf. Many rows take a step together, so none waits."""
    column, limit, child, _ = cuts
    for start in range(0, len(nodes), _ROWS_IN_CACHE):
        moved = True
        while moved:
            moved = False
            for i in range(start, min(start + _ROWS_IN_CACHE, len(nodes))):
                node = nodes[i]
                nodes[i] = child[node] + (numbers[i, column[node]] > limit[node])
                moved |= nodes[i] != node


def _is_constant(column: np.ndarray, codes: np.ndarray) -> bool:
    """Return whether the column has one value in each stratum."""
    one_value = np.empty(codes.max() + 1)
    one_value[codes] = column
    return np.array_equal(column, one_value[codes], equal_nan=True)


def stratify(
    values: np.ndarray, discrete: np.ndarray, size: int = STRATUM_ROWS[-1], lead: np.ndarray | None = None
) -> Strata:
    """Cross the `discrete` columns of `values`, and halve each cell on the others down to `size` rows.

    `lead` is a function of the values that the strata should hold more nearly constant than any one of them.
    """
    numbers = [column for column, is_key in zip(values.T, discrete, strict=True) if not is_key]
    blanks = (blank for blank in map(np.isnan, numbers) if blank.any())
    codes = crossed(np.column_stack([values[:, discrete], *blanks]))
    if not (numbers and len(values)):
        return Strata(codes, True)
    size = max(min(size, STRATUM_ROWS[min(len(numbers), 3) - 1]), len(values) // _MOST_SPLITS)
    rows = np.arange(min(len(values), _CUT_ROWS))
    if len(values) > _CUT_ROWS:  # They are random, since evenly spaced ones could keep step with a cycle.
        rows = np.sort(np.random.default_rng(0).integers(len(values), size=_CUT_ROWS))
    cut = np.column_stack(numbers if lead is None else [*numbers, lead])
    chosen = cut[rows]
    ranks = np.nan_to_num(centred_ranks(chosen).T)
    ranks[len(numbers) :] *= _LEAD_PARTS
    cuts = _cuts(chosen, ranks, codes[rows], codes.max() + 1, size * len(rows) / len(values))
    _descend(cut, codes, cuts)
    codes = cuts.stratum[codes]
    # The few rows nearly always show that it is not exact, and spare a pass over all.
    exact = all(_is_constant(column[some], codes[some]) for some in (rows, slice(None)) for column in numbers)
    return Strata(codes, exact)
