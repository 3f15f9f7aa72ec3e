"""Thinning: a few draws that represent the target better than evenly spaced ones."""

from typing import Any

import numpy as np

from .._arguments import whole_number
from .._engine.workers import one_blas_thread
from .._errors import InputError
from .._inference.ranks import centred_ranks
from .._progress import track
from ..models._chunks import slices
from .correction import are_biased, stein_weights, warm_up
from .draws import Draws, read_draws
from .kernel import stein_column

_MOST_CHOSEN = 1_000_000  # Each costs a pass over all candidates.
# All pairs of candidates are summed, so a long chain offers only this many, or so many for each row chosen.
_CANDIDATES, _CANDIDATES_EACH = 8192, 4


def _spread(rows: np.ndarray) -> np.ndarray:
    """Return each column's mean absolute deviation, or 1 if it is constant."""
    return np.where(np.ptp(rows, axis=0) > 0, np.abs(rows - rows.mean(axis=0)).mean(axis=0), 1)


def _evenly(count: int, most: int) -> np.ndarray:
    return np.arange(min(count, most)) * count // min(count, most)


def _greedy(draws: Draws, n: int) -> np.ndarray:
    scale = _spread(draws.rows)
    rows, gradients = (draws.rows - draws.rows.mean(axis=0)) / scale, draws.gradients * scale
    # What each row would add to the sum of the Stein kernel over all pairs of chosen rows.
    costs = np.einsum("ij,ij->i", gradients, gradients) + rows.shape[1]
    chosen = np.empty(n, np.int64)
    for step in track(range(n), "Thinning", n):
        chosen[step] = costs.argmin()
        costs += 2 * stein_column(rows, gradients, chosen[step])
    return chosen


def _herd(rows: np.ndarray, weights: np.ndarray, n: int) -> np.ndarray:
    """Choose rows one at a time, each to minimise the energy distance to all the weighted rows."""
    # Ranks resolve the bulk of a heavy-tailed column, and its values the tails.
    points = np.hstack([centred_ranks(rows), rows - rows.mean(axis=0)])
    points /= _spread(points)
    norms = np.einsum("ij,ij->i", points, points)[:, None]
    left, right = np.hstack([-2 * points, norms, norms**0]), np.hstack([points, norms**0, norms])

    def distances(some: slice | np.intp) -> np.ndarray:
        squares = left[some] @ right.T
        return np.sqrt(np.abs(squares, out=squares), out=squares)

    to_all = np.concatenate([distances(part) @ weights for part in slices(len(rows), 8 * len(rows))])
    chosen, to_chosen, counts = np.empty(n, np.int64), np.zeros(len(rows)), np.zeros(len(rows))
    for step in track(range(n), "Thinning", n):
        # A row is taken again only once its weight has earned that.
        chosen[step] = row = np.where(
            counts < (step + 0.5) * weights, (step + 1) * to_all - to_chosen, np.inf
        ).argmin()
        to_chosen += distances(row)
        counts[row] += 1
    return chosen


def _representative(draws: Draws, n: int) -> np.ndarray:
    chains = np.split(np.arange(len(draws.rows)), np.cumsum(draws.lengths)[:-1])
    kept = np.concatenate([own[warm_up(draws.rows[own], draws.gradients[own]) :] for own in chains])
    tested = kept[_evenly(len(kept), _CANDIDATES)]
    kept = kept[_evenly(len(kept), max(_CANDIDATES, _CANDIDATES_EACH * n))]
    biased = are_biased(draws.rows[tested], draws.gradients[tested])
    with one_blas_thread():
        rows = draws.rows[kept]
        weights = stein_weights(rows, draws.gradients[kept]) if biased else np.full(len(kept), 1 / len(kept))
        return kept[_herd(rows, weights, n)]


def stein_thin(
    x: Any, grad_log_density: Any, n: int, *, chains: bool | None = None, greedy: bool = False
) -> np.ndarray:
    """Choose `n` rows that represent the target better than evenly spaced ones do.

    The gradients show each chain's warm-up, which is skipped. If the other draws fail a Stein test, they are
    weighted to correct their bias. Rows are then chosen to lie close to all those draws, in energy distance.

    Args:
        x: Draws, in any form that `ksd_test` takes.
        grad_log_density: The gradient of the target's log density, as for `ksd_test`.
        n: How many rows to choose. A row can be chosen more than once.
        chains: Whether the first axis of `x` counts chains, as for `ksd_test`.
        greedy: Choose each row to minimise the kernel Stein discrepancy, as Riabiz and others do. That
            favours small gradients, so it narrows a target of many columns, and cannot weigh modes.

    Returns:
        Row numbers from 0, in the order chosen, so that the first k are a choice of k. Chains are numbered
        end to end, as in `x.reshape(-1, n_columns)`.

    Examples:
        >>> import numpy as np
        >>> import discrepant as dt
        >>> draws = np.random.default_rng(0).normal(1, 2, size=(1000, 1))  # too high, and too wide
        >>> chosen = draws[dt.stein_thin(draws, -draws, 50)]  # for the standard normal
        >>> bool(abs(chosen.mean()) < 0.1), round(float(chosen.std()), 1)
        (True, 1.0)

    References:
        Riabiz, Chen, Cockayne, Swietach, Niederer, Mackey and Oates (2022), Optimal thinning of MCMC output.
    """
    if whole_number(n, "n", 1) > _MOST_CHOSEN:
        raise InputError(f"n is {n:,}, and at most {_MOST_CHOSEN:,} rows can be chosen. Choose fewer.")
    if not isinstance(greedy, bool | np.bool_):
        raise InputError(f"greedy must be True or False, not {greedy!r}.")
    draws = read_draws(x, grad_log_density, chains)
    if (constant := np.ptp(draws.rows, axis=0) == 0).any():
        raise InputError(f"Column {draws.names[constant.argmax()]!r} is constant. Leave it out.")
    scaled = draws.gradients * _spread(draws.rows)
    if not np.isfinite(np.einsum("ij,ij->i", scaled, scaled)).all():
        raise InputError("Some gradients are too large to square. Check that they belong to these rows.")
    return _greedy(draws, n) if greedy else _representative(draws, n)
