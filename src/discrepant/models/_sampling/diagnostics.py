"""Whether Markov chains have mixed, after Vehtari, Gelman, Simpson, Carpenter and Buerkner (2021)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ..._inference.autocorrelation import autocovariance, geyer_time
from ..._inference.ranks import centred_ranks

MOST_R_HAT = 1.05
_LEAST_EFFICIENCY = 0.25
_COLUMNS_AT_ONCE = 16


@dataclass(frozen=True)
class Diagnostics:
    """How far a model's draws can be trusted.

    Attributes:
        method: "exact", "gibbs", "hmc" or "nuts".
        n: The rows that were drawn.
        r_hat: The largest split R-hat over the columns, of their normal scores and of their distances from
            the median. Near 1, the chains agree. None for exact draws.
        effective_size: How many independent rows the draws are worth, in the worst column.
        mixed: Whether `r_hat` is at most 1.05, and `effective_size` at least a quarter of `n`.
    """

    method: str
    n: int
    r_hat: float | None
    effective_size: float
    mixed: bool

    @classmethod
    def of_chains(cls, method: str, n: int, r_hat: float, time: float) -> "Diagnostics":
        return cls(method, n, r_hat, n / time, r_hat <= MOST_R_HAT and 1 / time >= _LEAST_EFFICIENCY)


def _r_hat_and_time(series: np.ndarray) -> tuple[float, float]:
    length = len(series) // 2
    halves = np.concatenate([series[:length], series[length : 2 * length]], axis=1)
    means = halves.mean(axis=0)
    covariance = autocovariance(halves - means).mean(axis=1) / length
    within = np.maximum(covariance[0] * length / (length - 1), 1e-12)
    total = np.maximum(covariance[0] + means.var(axis=0, ddof=1), 1e-9)
    correlation = 1 - (within - covariance) / total
    correlation[0] = 1
    return float(np.sqrt(total / within).max()), float(geyer_time(correlation).max())


def mixing(chains: np.ndarray) -> tuple[float, float]:
    """The worst R-hat and the longest autocorrelation time of draws [step, chain, column]."""
    results = []
    for start in range(0, chains.shape[2], _COLUMNS_AT_ONCE):
        part = chains[:, :, start : start + _COLUMNS_AT_ONCE]
        ranks = centred_ranks(part.reshape(-1, part.shape[2])).reshape(part.shape)
        folded = (2 * np.abs(ranks)).clip(min=0.5 / ranks[..., 0].size)
        results.append(_r_hat_and_time(ndtri(np.concatenate([ranks + 0.5, folded], axis=2))))
    r_hat, time = np.max(results, axis=0)
    return float(r_hat), float(time)
