"""Read counts, as Poisson readings of log-normal shares. A zero is a small share, seen with much noise."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import wrightomega

from .._chunks import slices
from .._em import with_ones

_NODES, _WEIGHTS = hermegauss(9)
_MOST_STEPS, _TOLERANCE = 30, 1e-3
_LEAST_VARIANCE, _LEAST_RELIABILITY = 1e-4, 0.01
_SMALLEST_COUNTS = 20  # A row of shares is searched for its counts, of which the smallest may be up to this.


class LogShares(NamedTuple):
    """Values [row, part] whose mean products estimate the covariance of the log shares.

    Attributes:
        residuals: Their products do, between two parts.
        squares: These do, on the diagonal, where the residuals' squares would include the noise of counting.
        reliability: For each part, the share of its variance that the counts reveal.
    """

    residuals: np.ndarray
    squares: np.ndarray
    reliability: np.ndarray


def _whole(x: np.ndarray) -> np.ndarray:
    return np.asarray((np.abs(x - x.round()) < 0.01).all(axis=1))


def _rounding_step(x: np.ndarray) -> float:
    """Return the step of shares that were rounded to hundredths or thousandths, or else 0.

    Their totals scatter narrowly to both sides of the whole, as those of reads never do.
    """
    totals = x.sum(axis=1)
    whole = 10 ** np.log10(np.median(totals)).round()
    for step in (whole / 100, whole / 1000):
        misses = ((totals - whole) / step).round()
        if misses.min() < 0 < misses.max() and (misses**2).mean() < x.shape[1] / 4 and _whole(x / step).all():
            return step
    return 0.0


def as_reads(x: np.ndarray) -> np.ndarray | None:
    """Return the table as counts, or None if it holds exact amounts.

    Shares with zeros came from counts or were finely rounded. Where a row's counts cannot be recovered, the
    smallest share in the table stands for one read.
    """
    if (x == x.round()).all():
        return x
    if x.all():
        return None
    shares = x / x.sum(axis=1, keepdims=True)
    smallest = np.where(shares > 0, shares, np.inf).min(axis=1, keepdims=True)
    reads, unknown = shares / smallest.min(), np.arange(len(x))
    for count in range(1, _SMALLEST_COUNTS + 1):
        trial = count * shares[unknown] / smallest[unknown]
        found = _whole(trial)
        reads[unknown[found]], unknown = trial[found].round(), unknown[~found]
    return reads


def _posterior(reads: np.ndarray, log_mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Return the means of e and e^2, where e ~ N(0, variance), given reads ~ Poisson(exp(log_mean + e))."""
    pull = wrightomega(np.log(variance) + log_mean + variance * reads)
    mode, width = variance * reads - pull, np.sqrt(variance / (1 + pull))
    # Gauss-Hermite quadrature about the mode. These are the posterior's departures from a Gaussian.
    steps = width * _NODES[:, None, None]
    masses = _WEIGHTS[:, None, None] * np.exp(pull / variance * (steps + steps**2 / 2 - np.expm1(steps)))
    masses /= masses.sum(axis=0)
    e = mode + steps
    return np.array([(masses * e).sum(axis=0), (masses * e**2).sum(axis=0)])


def log_shares(x: np.ndarray, design: np.ndarray, shares: np.ndarray) -> LogShares:
    """Fit each part by itself, by Fisher's scoring. `shares` are the rows' shares of the weight."""
    design = with_ones(design)
    weighted = design.T * shares
    regression = np.linalg.pinv(weighted @ design, 1e-10, hermitian=True) @ weighted
    # Rounding is far less noisy than counting, so an allowance for counts would exaggerate every edge.
    x, reads = (np.maximum(x, step / 3), None) if (step := _rounding_step(x)) else (x, as_reads(x))
    depth = np.log((x if reads is None else reads).sum(axis=1, keepdims=True))
    logs = np.log(x if reads is None else reads + 0.5) - depth
    mean = design @ (regression @ logs)
    if reads is None:
        return LogShares(logs - mean, (logs - mean) ** 2, np.ones(x.shape[1]))
    variance = np.maximum(shares @ (logs - mean) ** 2, _LEAST_VARIANCE)
    moments, active = np.empty((2, *x.shape)), np.arange(x.shape[1])
    reliability = np.ones(x.shape[1])
    for _ in range(_MOST_STEPS):
        for rows in slices(len(x), 8 * len(_NODES) * len(active)):
            log_means = depth[rows] + mean[rows, active]
            moments[:, rows, active] = _posterior(reads[rows, active], log_means, variance[active])
        (e, squares), prior = moments[:, :, active], variance[active]
        revealed = reliability[active] = np.maximum(1 - shares @ (squares - e**2) / prior, _LEAST_RELIABILITY)
        shift = design @ (regression @ e) / revealed
        # Where the counts reveal little, the information on the variance exceeds that of a Gaussian reading.
        information = np.maximum(revealed**2, shares @ (squares / prior - 1) ** 2 / 2)
        growth = np.clip((shares @ squares / prior - 1) / information, -1, 1)
        growth = np.maximum(growth, np.log(_LEAST_VARIANCE / prior))
        mean[:, active] += np.clip(shift, -1, 1)
        variance[active] *= np.exp(growth)
        if not len(active := active[np.maximum(np.abs(growth), np.sqrt(shares @ shift**2)) > _TOLERANCE]):
            break
    e, squares = moments
    information = np.maximum(reliability**2, shares @ (squares / variance - 1) ** 2 / 2).clip(max=1)
    squares = variance + (squares - shares @ squares) / information
    return LogShares((e - design @ (regression @ e)) / reliability, squares, reliability)
