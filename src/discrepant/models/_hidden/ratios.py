"""The correlations of unseen log amounts, of which a table shows only the shares.

With O the pseudo-inverse of the covariance of the centred log-ratios, the amounts' precision is `O + v v'`,
and the rows say nothing of v. Sparsity fixes it: each part's entries add up to zero, over the pairs that have
no edge. Those pairs are found by freeing the ones that depart most, until none departs beyond chance.
Samples that are to be compared share that choice, since rival choices would differ where the samples do not.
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
_RIVAL_EDGES = 2  # A true network need not be the sparsest, so one that costs so many more edges is a rival.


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
    return 1 / variances / np.sqrt((1 / variances).sum(axis=-1, keepdims=True))


def _outer(v: np.ndarray) -> np.ndarray:
    return v[..., :, None] * v[..., None, :]


def _partials(precisions: np.ndarray) -> np.ndarray:
    return -precisions / np.sqrt(_outer(precisions.diagonal(axis1=-2, axis2=-1)))


def _searched(o: np.ndarray, variances: np.ndarray, worth: np.ndarray, cost: float) -> np.ndarray:
    """Return [rival, sample, part]: the best of many robust fits of v, and then those that come close to it.

    A pair's loss is its squared t, summed over the samples, up to the `cost` of an edge. With few parts,
    several networks can fit about equally well: a part with two positive edges looks like one that varies
    little. Half of the fits have a narrow prior, that the amounts vary about equally, and half a wide one.
    """
    d, diagonal = o.shape[1], o.diagonal(axis1=1, axis2=2)
    evened = np.sqrt(variances * np.exp(np.log(variances).mean(axis=1, keepdims=True)))
    starts = (max(_SEARCHED_ENTRIES // d**2, 1), 1, 1)
    guess = np.tile([_guess(evened), _guess(variances)], starts)
    pull = np.tile([[[4.0]], [[1.0]]], starts) * d / (diagonal + guess**2)
    v = guess + np.random.default_rng(0).standard_normal((len(guess), 1, d)) / np.sqrt(pull)
    v[:2] = guess[:2]
    exactness = worth * (1 - np.eye(d)) / _outer(diagonal)
    for _ in range(_MOST_STEPS):
        squares = ((o + _outer(v)) ** 2 * exactness).sum(axis=1)
        weights = exactness / (1 + squares[:, None] / cost) ** 2
        best = pull * guess - np.einsum("smjk,smk->smj", weights * o, v)
        v = (v + best / (pull + np.einsum("smjk,smk->smj", weights, v**2))) / 2
    losses = np.minimum(squares, cost).sum(axis=(1, 2)) / 2
    losses += (pull * (v - guess) ** 2 - np.log(pull)).sum(axis=(1, 2))
    losses[:2] -= cost  # A fit from the middle of its prior must be beaten by more than one edge.
    order = np.argsort(losses)
    return v[order[losses[order] < losses.min() + _RIVAL_EDGES * cost]]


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
    """Return the samples' precisions, one mask of the pairs without an edge, and the rivals' precisions.

    The arguments have a first axis for the samples. Each pair is `worth` so many rows.
    """
    d, n = o.shape[1], worth.mean(axis=(1, 2))
    cost = np.log(np.maximum(n, d * d)).sum()  # as in BIC
    guess, rivals = _guess(variances), _searched(o, variances, worth, cost)
    v, freed = rivals[0], np.zeros((d, d))
    absent = ((_partials(o + _outer(v)) ** 2 * worth).sum(axis=0) < cost) * (1 - np.eye(d))
    for _ in range(_MOST_ROUNDS):
        v = np.array([_balanced(o[m], absent, guess[m], v[m], n[m]) for m in range(len(o))])
        precisions, used = o + _outer(v), absent.copy()
        noise = _outer(precisions.diagonal(axis1=1, axis2=2)) / worth
        departures = [_departures(precisions[m], absent, v[m], noise[m]) for m in range(len(o))]
        excess = np.square(departures).sum(axis=0) - cost
        excess = (excess + excess.T) / 2
        gains = excess * (2 * absent - 1) * (1 - np.eye(d)) * (freed < 2)
        # One edge disturbs the other pairs of its two parts, and with few parts it disturbs all.
        best = gains.max(axis=1)
        changed = (gains > 0) & (gains >= np.maximum.outer(best, best)) & (gains >= gains.max() * 6 / d)
        if not changed.any():
            break
        freed += changed * absent
        absent[changed] = 1 - absent[changed]
    return precisions, used, o + _outer(rivals)


def choose_network(samples: Sequence["LogRatios"]) -> None:
    """Of all covariances with a sample's log-ratios, give it the one with the fewest edges.

    Two samples get the same pairs without an edge, and their `ambiguity` is that of their difference.
    """
    d = len(samples[0].moments)
    if min(sample.n for sample in samples) < _ROWS_PER_PART * d:
        for sample in samples:
            sample.take_uncorrelated()
        return
    o = np.array([sample.ratio_precision for sample in samples])
    worth = np.array([(sample.n - d) * _outer(sample.reliability) for sample in samples])
    precisions, absent, rivals = _sparsest(o, np.array([sample.variances for sample in samples]), worth)
    first, second = np.triu_indices(d, 1)
    moves = (_partials(rivals) - _partials(precisions))[:, :, first, second]
    moves = moves[:, 0] - moves[:, 1:].sum(axis=1)
    for sample, precision in zip(samples, precisions, strict=True):
        sample.take_sparse(precision, absent)
        # No rival is then more than one standard error away.
        sample.ambiguity = np.square(moves).max(axis=0) / len(samples)


class LogRatios(Hidden):
    """Take shares or counts, and weights that add up to the effective number of rows.

    There is no `correlation` or `scale` until `choose_network` has been called.
    """

    def __init__(self, x: np.ndarray, design: np.ndarray, weights: np.ndarray) -> None:
        self.shares = weights / weights.sum()
        self.residuals, squares, self.reliability = log_shares(x, design, self.shares)
        self.excess = squares - self.residuals**2
        observed = (self.residuals.T * self.shares) @ self.residuals
        self.moments = observed + np.diag(self.shares @ self.excess)
        variances = _variances_if_independent(_centred(self.moments))
        # The noise in a rare part's covariances can exceed its variance.
        self.variances = np.where(variances > 0, variances, self.moments.diagonal())
        if not (self.variances > 1e-20).all():
            raise InputError("The parts keep the same ratios in every row, so they have no network.")
        self.absent: np.ndarray | None = None
        self.n = weights.sum() - design.shape[1]
        self.noise = self.moments.diagonal() * (1 / self.reliability - 1)
        if self.n >= _ROWS_PER_PART * len(variances):
            self.ratio_precision = self._ratio_precision()

    def _positive(self, covariance: np.ndarray) -> np.ndarray:
        repaired = made_positive(covariance, self.noise, self.n)
        self.repaired = repaired is not None and bool(self.noise.any())
        return covariance if repaired is None else repaired

    def _take(self, covariance: np.ndarray) -> None:
        self.scale = np.sqrt(covariance.diagonal())
        self.correlation = unit_diagonal((covariance + covariance.T) / 2)

    def _ratio_precision(self) -> np.ndarray:
        """Return O."""
        covariance = self._positive(_centred(self.moments) + self.variances.max())
        if np.linalg.eigvalsh(unit_diagonal(covariance))[0] < 1e-9:
            raise InputError("The ratios of some parts determine others. Merge them, or leave one out.")
        inverse = np.linalg.inv(covariance)
        return inverse - _outer(inverse.sum(axis=0)) / inverse.sum()

    def take_uncorrelated(self) -> None:
        """Take the amounts to be uncorrelated overall."""
        self.absent, self.dense, self.ambiguity = None, False, 0.0
        covariance = _centred(self.moments) + np.diag(self.variances) - _centred(np.diag(self.variances))
        self._take(self._positive(covariance + np.diag((self.variances - covariance.diagonal()).clip(min=0))))

    def take_sparse(self, precision: np.ndarray, absent: np.ndarray) -> None:
        """Take the `precision` that the `absent` edges fix."""
        self.precision, self.absent, d = precision, absent, len(precision)
        covariance, self.dense = np.linalg.inv(precision), bool(absent.sum() < d * (d - 1) / 2)
        self.gauge = covariance @ np.linalg.pinv(_jacobian(absent, precision.sum(axis=1)), 1e-8)
        self.through_diagonal = (absent @ precision) * precision
        self.mean_sums = (absent * (precision @ self.moments @ precision)).sum(axis=1)
        self._take(covariance)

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
