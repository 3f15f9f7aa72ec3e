"""Small counts of the parts of a whole, whose shares are known only roughly.

Fitted as exact shares, their sampling noise would pass for edges. But if a row's shares are Dirichlet(a), and
its counts c are multinomial, then a draw from Dirichlet(a + c) is again exactly Dirichlet(a). So a graph that
is fitted to such draws has no edges unless the counts depart from that model.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import digamma, gammaln

from .._notes import Note
from .._report.text import listed
from ._cautions import CAUTION_ROWS
from ._rows import ModelRows, in_memory

# Below this median count, sampling noise is over a fifth of a part's typical share. Its bias falls as
# 1 / count and a fit's error as 1 / sqrt(rows), so the limit is sqrt(rows) if that is larger.
_SMALL_COUNT = 25
_LOG_BOUNDS = (-8.0, 14.0)


def _are_counts(x: np.ndarray) -> bool:
    return bool((x == np.floor(np.abs(x))).all() and x.any(axis=1).all() and np.ptp(x, axis=0).all())


def _concentrations(counts: np.ndarray) -> np.ndarray:
    """Return the maximum likelihood estimate of the Dirichlet-multinomial distribution."""
    totals = counts.sum(axis=1)

    def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        a, whole = np.exp(logs), np.exp(logs).sum()
        value = np.mean(gammaln(totals + whole) - gammaln(whole) - (gammaln(counts + a) - gammaln(a)).sum(1))
        slope = np.mean(digamma(totals + whole)) - digamma(whole) - digamma(counts + a).mean(0) + digamma(a)
        return float(value), a * slope

    start = np.log(counts.shape[1] * counts.sum(axis=0) / totals.sum())
    fit = minimize(loss, start, jac=True, bounds=[_LOG_BOUNDS] * len(start), tol=1e-12)
    return np.exp(fit.x)


def with_drawn_shares(rows: ModelRows) -> ModelRows:
    """If the rows are small counts, divide each one's total by shares that could have given them."""
    head = rows.loaders[0]()[:CAUTION_ROWS]
    if head.shape[1] < 2 or not _are_counts(head):
        return rows
    small = np.flatnonzero(np.median(head, axis=0) < max(_SMALL_COUNT, np.sqrt(rows.n)))
    if not len(small) or not _are_counts(x := rows.whole()):
        return rows
    # With sorted rows and a fixed stream, the fit needs no seed and does not depend on their order.
    order, drawn = np.lexsort(x.T), np.empty_like(x)
    drawn[order] = np.random.default_rng(0).standard_gamma(_concentrations(x[order]) + x[order])
    drawn *= (x.sum(axis=1) / drawn.sum(axis=1))[:, None]
    note = Note(
        f"The counts of {listed([rows.names[j] for j in small])} are small, so each row's shares were drawn "
        "from those that could have given its counts. That keeps sampling noise from making edges, and "
        "weakens real ones. If the values are exact shares, divide them by their total."
    )
    return replace(rows, loaders=in_memory(drawn, rows.names).loaders, notes=(*rows.notes, note))
