"""The correlations of unseen log amounts, of which a table shows only the shares.

With O the pseudo-inverse of the covariance of the centred log-ratios, the amounts' precision is `O + v v'`,
and the rows say nothing of v. Sparsity fixes it: each part's entries add up to zero, over the pairs that have
no edge. Those pairs are found by freeing the ones that depart most, until none departs beyond chance.
"""

from collections.abc import Sequence

import numpy as np

from ..._errors import InputError
from .base import Hidden, made_positive, unit_diagonal
from .reads import log_shares

# With fewer, two edges can pass for two others.
FEWEST_PARTS = 6
# With fewer rows O is mostly noise, so the amounts are taken to be uncorrelated overall.
_ROWS_PER_PART = 1.5
_MOST_ROUNDS, _MOST_STEPS, _TOLERANCE = 60, 50, 1e-6
_SEARCHED_ENTRIES = 2000  # Starts times entries. With many parts the first guess is good enough.


def _require_parts(x: np.ndarray) -> None:
    if (x < 0).any():
        raise InputError(
            f"The parts include the value {np.nanmin(x):g}, but log-ratios need shares or counts. "
            "Give those, before any logarithm, and leave other columns out or adjust for them (--given)."
        )
    if empty := np.count_nonzero((x == 0).all(axis=1)):
        raise InputError(f"Every part is 0 in {empty:,} of the rows, so they have no shares. Remove them.")


def require_network(x: np.ndarray, names: Sequence[str]) -> None:
    """Refuse parts whose edges cannot be found."""
    if len(names) < FEWEST_PARTS:
        raise InputError(
            f"Log-ratios need at least {FEWEST_PARTS} parts to tell which are joined, and there are "
            f"{len(names)}. Split some parts, or use SimplexGraph (--family simplex)."
        )
    if not (seen := x.any(axis=0)).all():
        raise InputError(f"Column {names[int(seen.argmin())]!r} is always 0, so has no ratios. Leave it out.")


def centred_log_ratios(x: np.ndarray) -> np.ndarray:
    """A zero counts as half of the smallest value in its row. The edges do not rest on these."""
    _require_parts(x)
    smallest = np.where(x > 0, x, np.inf).min(axis=1, keepdims=True)
    logs = np.log(np.where(x == 0, smallest / 2, x))
    return logs - logs.mean(axis=1, keepdims=True)


def _centred(matrix: np.ndarray) -> np.ndarray:
    matrix = matrix - matrix.mean(axis=0)
    return matrix - matrix.mean(axis=1, keepdims=True)


def _variances_if_independent(centred: np.ndarray) -> np.ndarray:
    d, variances = len(centred), centred.diagonal()
    return np.maximum((variances - variances.sum() / (d * (d - 1))) * d / (d - 2), variances / d)


def _jacobian(absent: np.ndarray, v: np.ndarray) -> np.ndarray:
    """The derivative in v of each part's sum of `v_j v_k` over its absent edges."""
    return np.diag(absent @ v) + v[:, None] * absent


def _guess(variances: np.ndarray) -> np.ndarray:
    """The v of independent amounts."""
    return 1 / variances / np.sqrt((1 / variances).sum())


def _searched(
    o: np.ndarray, variances: np.ndarray, worth: np.ndarray, cost: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best of many robust fits of v, and the variance of the partial correlations among them.

    An entry's loss is its squared t, up to the `cost` of an edge. With few parts, several networks can fit
    about equally well: a part with two positive edges looks like one that varies little. So each distinct
    network is weighed by its loss. Half of the fits have a narrow prior, that the amounts vary about equally,
    and half have a wide one.
    """
    d, evened = len(o), np.sqrt(variances * np.exp(np.log(variances).mean()))
    starts = (max(_SEARCHED_ENTRIES // d**2, 1), 1)
    guess = np.tile([_guess(evened), _guess(variances)], starts)
    pull = np.tile([[4.0], [1.0]], starts) * d / (o.diagonal() + guess**2)
    v = guess + np.random.default_rng(0).standard_normal(guess.shape) / np.sqrt(pull)
    v[:2] = guess[:2]
    exactness = worth * (1 - np.eye(d)) / np.outer(o.diagonal(), o.diagonal())
    for _ in range(_MOST_STEPS):
        squares = (o + v[:, :, None] * v[:, None]) ** 2 * exactness
        weights = exactness / (1 + squares / cost) ** 2
        best = pull * guess - np.einsum("sjk,sk->sj", weights * o, v)
        v = (v + best / (pull + np.einsum("sjk,sk->sj", weights, v**2))) / 2
    losses = np.minimum(squares, cost).sum(axis=(1, 2)) / 2
    losses += (pull * (v - guess) ** 2 - np.log(pull)).sum(axis=1)
    losses[:2] -= cost  # A fit from the middle of its prior must be beaten by more than one edge.
    distinct = {(squares[s] < cost).tobytes(): s for s in np.argsort(-losses)}
    v, losses = v[list(distinct.values())], losses[list(distinct.values())]
    partials = np.array([unit_diagonal(o + np.outer(each, each)) for each in v])
    departures = (partials - partials[losses.argmin()]) ** 2
    # The root of the posterior, as a true network need not be the sparsest that fits.
    chances = np.exp((losses.min() - losses) / 4)
    return v[losses.argmin()], np.average(departures, axis=0, weights=chances)


def _balanced(o: np.ndarray, absent: np.ndarray, guess: np.ndarray, v: np.ndarray, n: float) -> np.ndarray:
    """Return the v at which each part's absent edges add up to zero, by Gauss-Newton steps from `v`.

    A weak pull towards `guess` decides what those sums leave open, and keeps the precision invertible.
    """
    diagonal, sums = o.diagonal() + guess**2, (absent * o).sum(axis=1)
    errors = np.sqrt(diagonal * np.maximum(absent @ diagonal, diagonal.min()) / n)
    pull = np.sqrt(len(o) / diagonal)

    def misfit(v: np.ndarray) -> np.ndarray:
        return np.concatenate([(sums + v * (absent @ v)) / errors, (v - guess) * pull])

    for _ in range(_MOST_STEPS):
        slopes = np.vstack([_jacobian(absent, v) / errors[:, None], np.diag(pull)])
        now = misfit(v)
        step = np.linalg.solve(slopes.T @ slopes, -slopes.T @ now)
        while np.square(misfit(v + step)).sum() > np.square(now).sum():
            step /= 2
        v = v + step
        if np.square(now).sum() - np.square(misfit(v)).sum() < _TOLERANCE:
            break
    return v


def _departures(precision: np.ndarray, absent: np.ndarray, v: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return each entry over its standard error, which allows for that of v. `noise` has their variances."""
    inverse, kept = np.linalg.pinv(_jacobian(absent, v), 1e-8), absent * noise
    spread = inverse @ (np.diag(kept.sum(axis=1)) + kept) @ inverse.T
    through_v = np.outer(spread.diagonal(), v**2) + np.outer(v, v) * spread
    leverage = (inverse.diagonal()[:, None] + inverse) * v
    variance = noise - 2 * kept * (leverage + leverage.T) + through_v + through_v.T
    return np.abs(precision) / np.sqrt(np.maximum(variance, noise / 100))


def _sparsest(o: np.ndarray, variances: np.ndarray, worth: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the precision, a mask of the pairs without an edge, and the variance among rival networks.

    Each pair is `worth` so many rows.
    """
    d, n = len(o), float(worth.mean())
    cost = np.log(max(n, d * d))  # as in BIC
    guess, (v, ambiguity) = _guess(variances), _searched(o, variances, worth, cost)
    absent = (unit_diagonal(o + np.outer(v, v)) ** 2 * worth < cost) * (1 - np.eye(d))
    freed = np.zeros((d, d))
    for _ in range(_MOST_ROUNDS):
        v = _balanced(o, absent, guess, v, n)
        precision, used = o + np.outer(v, v), absent.copy()
        noise = np.outer(precision.diagonal(), precision.diagonal()) / worth
        excess = _departures(precision, absent, v, noise) ** 2 - cost
        excess = (excess + excess.T) / 2
        gains = excess * (2 * absent - 1) * (1 - np.eye(d)) * (freed < 2)
        # One edge disturbs the other pairs of its two parts, and with few parts it disturbs all.
        best = gains.max(axis=1)
        changed = (gains > 0) & (gains >= np.maximum.outer(best, best)) & (gains >= gains.max() * 6 / d)
        if not changed.any():
            break
        freed += changed * absent
        absent[changed] = 1 - absent[changed]
    return precision, used, ambiguity


class LogRatios(Hidden):
    """Take shares or counts, and weights that add up to the effective number of rows."""

    def __init__(self, x: np.ndarray, design: np.ndarray, weights: np.ndarray) -> None:
        d, n, self.shares = x.shape[1], weights.sum() - design.shape[1], weights / weights.sum()
        self.residuals, squares, self.reliability = log_shares(x, design, self.shares)
        self.excess = squares - self.residuals**2
        observed = (self.residuals.T * self.shares) @ self.residuals
        self.moments = observed + np.diag(self.shares @ self.excess)
        centred = _centred(self.moments)
        variances = _variances_if_independent(centred)
        # The noise in a rare part's covariances can exceed its variance.
        variances = np.where(variances > 0, variances, self.moments.diagonal())
        if not (variances > 1e-20).all():
            raise InputError("The parts keep the same ratios in every row, so they have no network.")
        self.absent: np.ndarray | None = None
        self.n, self.ambiguity = n, np.zeros((d, d))
        self.noise = self.moments.diagonal() * (1 / self.reliability - 1)
        if n < _ROWS_PER_PART * d:
            covariance = centred + np.diag(variances) - _centred(np.diag(variances))
            covariance = self._positive(covariance + np.diag((variances - covariance.diagonal()).clip(min=0)))
        else:
            covariance = self._sparse(self._positive(centred + variances.max()), variances)
        self.scale = np.sqrt(covariance.diagonal())
        self.correlation = unit_diagonal((covariance + covariance.T) / 2)

    def least_inflation(self) -> np.ndarray:
        return super().least_inflation() + self.n * self.ambiguity[np.triu_indices(len(self.ambiguity), 1)]

    def _positive(self, covariance: np.ndarray) -> np.ndarray:
        repaired = made_positive(covariance, self.noise, self.n)
        self.repaired = repaired is not None and bool(self.noise.any())
        return covariance if repaired is None else repaired

    def _sparse(self, covariance: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """Of all covariances with the same log-ratios as this one, return that with the fewest edges."""
        d = len(covariance)
        if np.linalg.eigvalsh(unit_diagonal(covariance))[0] < 1e-9:
            raise InputError("The ratios of some parts determine others. Merge them, or leave one out.")
        inverse = np.linalg.inv(covariance)
        o = inverse - np.outer(inverse.sum(axis=0), inverse.sum(axis=0)) / inverse.sum()
        worth = (self.n - d) * np.outer(self.reliability, self.reliability)
        precision, absent, self.ambiguity = _sparsest(o, variances, worth)
        self.precision, self.absent = precision, absent
        covariance, self.dense = np.linalg.inv(precision), bool(absent.sum() < d * (d - 1) / 2)
        self.gauge = covariance @ np.linalg.pinv(_jacobian(absent, precision.sum(axis=1)), 1e-8)
        self.through_diagonal = (absent @ precision) * precision
        self.mean_sums = (absent * (precision @ self.moments @ precision)).sum(axis=1)
        return covariance

    def influence(self, rows: np.ndarray) -> np.ndarray:
        """A row moves the log shares' covariance, and then `a 1' + 1 a'` restores the sums that fix v."""
        y, excess, d = self.residuals[rows], self.excess[rows], len(self.moments)
        psi = y[:, :, None] * y[:, None] - self.moments
        psi[:, np.arange(d), np.arange(d)] += excess
        if self.absent is None:
            a = psi.mean(axis=(1, 2))[:, None] / 2 - psi.mean(axis=2)
        else:
            u = y @ self.precision
            sums = u * (u @ self.absent) + excess @ self.through_diagonal.T - self.mean_sums
            a = -sums @ self.gauge.T
        assert self.scale is not None
        return (psi + a[:, :, None] + a[:, None]) / np.outer(self.scale, self.scale)
