"""Stein thinning: a few draws that represent the target better than evenly spaced ones."""

from typing import Any

import numpy as np

from .._arguments import whole_number
from .._errors import InputError
from .._progress import track
from .draws import read_draws
from .kernel import stein_column

_MOST_CHOSEN = 1_000_000  # Each costs a pass over all draws.


def stein_thin(x: Any, grad_log_density: Any, n: int, *, chains: bool | None = None) -> np.ndarray:
    """Choose `n` rows, one at a time, each to minimise the kernel Stein discrepancy of those chosen.

    That skips a chain's warm-up, and corrects some of a sampler's bias. The kernel is the IMQ with bandwidth
    1, on columns divided by their mean absolute deviation. Time grows with `n` times the size of `x`.
    Gradients cannot reveal the weights of well-separated modes, so the choice may not keep them.

    Args:
        x: Draws, in any form that `ksd_test` takes.
        grad_log_density: The gradient of the target's log density, as for `ksd_test`.
        n: How many rows to choose. A row can be chosen more than once.
        chains: Whether the first axis of `x` counts chains, as for `ksd_test`.

    Returns:
        Row numbers from 0, in the order chosen, so that the first k are the choice of k. Chains are numbered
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
    draws = read_draws(x, grad_log_density, chains)
    rows = draws.rows - draws.rows.mean(axis=0)
    if (constant := np.ptp(draws.rows, axis=0) == 0).any():
        raise InputError(f"Column {draws.names[constant.argmax()]!r} is constant. Leave it out.")
    scale = np.abs(rows).mean(axis=0)
    rows, gradients = rows / scale, draws.gradients * scale

    # What each row would add to the sum of the Stein kernel over all pairs of chosen rows.
    costs = np.einsum("ij,ij->i", gradients, gradients) + rows.shape[1]
    if not np.isfinite(costs).all():
        raise InputError("Some gradients are too large to square. Check that they belong to these rows.")
    chosen = np.empty(n, np.int64)
    for step in track(range(n), "Thinning", n):
        chosen[step] = costs.argmin()
        costs += 2 * stein_column(rows, gradients, chosen[step])
    return chosen
