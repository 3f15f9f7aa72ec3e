"""Draws of a count graph's cells by Gibbs sampling, and its constant Z by importance sampling."""

import math

import numpy as np

from ...._engine.jit import callee, compiled
from ..._sampling import Sampler
from ..._sampling.bridge import Estimate, log_mean
from ..._sampling.chains import Chains, Mover
from ..._sampling.diagnostics import Diagnostics
from .margins import CELLS, Cells

_NEGLIGIBLE = -20.0  # A cell with less than exp(-20) of the largest one's probability is never drawn.
_PILOT_CHAINS = 8
_RIDGE = 1e-6  # for a score that never moved in the pilot


@callee
def _draw(logits: np.ndarray, rng: np.random.Generator) -> tuple[int, float]:
    """Draw a cell, and also return the log of the total weight. The logits are overwritten."""
    peak, total = logits.max(), 0.0
    for k in range(CELLS):
        if logits[k] - peak > _NEGLIGIBLE:
            total += math.exp(logits[k] - peak)
        logits[k] = total
    cell, point = 0, total * rng.random()
    while cell < CELLS - 1 and logits[cell] <= point:
        cell += 1
    return cell, peak + math.log(total)


@compiled
def _sweeps(
    scores: np.ndarray,
    logits: np.ndarray,
    couplings: np.ndarray,
    state: np.ndarray,
    free: np.ndarray,
    thin: int,
    rng: np.random.Generator,
    out: np.ndarray,
) -> None:
    """Fill out[draw, chain, column] with cells. The tables have a row for each chain, or one for all."""
    d = state.shape[1]
    t, weights = np.empty(d), np.empty(CELLS)
    for chain in range(len(state)):
        row, codes = chain % len(scores), state[chain]
        for j in range(d):
            t[j] = scores[row, j, codes[j]]
        for sweep in range(len(out) * thin):
            for j in range(d):
                if free[chain, j]:
                    field = 0.0
                    for other in range(d):
                        field += couplings[j, other] * t[other]
                    for k in range(CELLS):
                        weights[k] = logits[row, j, k] + field * scores[row, j, k]
                    codes[j] = _draw(weights, rng)[0]
                    t[j] = scores[row, j, codes[j]]
                out[sweep // thin, chain, j] = codes[j]


@compiled
def _log_weights(
    scores: np.ndarray,
    logits: np.ndarray,
    couplings: np.ndarray,
    ahead: np.ndarray,
    n: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw n rows, one column after another, and return the logs of their importance weights.

    `ahead[j]` regresses the field that later columns exert on column j on a 1 and the scores up to j's own.
    Its integral over that score stands in for the sum over those later columns.
    """
    d = len(scores)
    log_weights, t, weights = np.zeros(n), np.empty(d), np.empty(CELLS)
    for i in range(n):
        for j in range(d):
            known, guess, slope = 0.0, ahead[j, 0], ahead[j, j + 1]
            for other in range(j):
                known += couplings[j, other] * t[other]
                guess += ahead[j, other + 1] * t[other]
            for k in range(CELLS):
                weights[k] = logits[j, k] + scores[j, k] * (known + guess + slope * scores[j, k] / 2)
            cell, log_total = _draw(weights, rng)
            t[j] = scores[j, cell]
            log_weights[i] += log_total - t[j] * (guess + slope * t[j] / 2)
    return log_weights


class CellField(Mover):
    """The joint distribution of the cells: `scores` and `logits` [row, column, cell], and the couplings."""

    warm_up_steps = 100

    def __init__(self, scores: np.ndarray, logits: np.ndarray, couplings: np.ndarray) -> None:
        self.scores, self.logits, self.couplings = scores, logits, np.ascontiguousarray(couplings)

    def starts(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Return cells that are spread about as widely as the data, and independently."""
        wanted = rng.standard_normal((n, len(self.couplings), 1))
        return np.abs(self.scores - wanted).argmin(axis=2)

    def warm_up(self, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return super().warm_up(self.starts(len(z), rng), rng)

    def advance(
        self, z: np.ndarray, count: int, thin: int, rng: np.random.Generator, free: np.ndarray | None = None
    ) -> np.ndarray:
        state, out = np.array(z, np.intp, order="C"), np.empty((count, *z.shape), np.intp)
        free = np.ones(z.shape, bool) if free is None else np.ascontiguousarray(free)
        _sweeps(self.scores, self.logits, self.couplings, state, free, thin, rng, out)
        return out

    def log_z(self, n: int, rng: np.random.Generator) -> Estimate:
        """Estimate the first row's constant from n draws, which a pilot run of half as many guides."""
        (scores,), (logits,), d = self.scores, self.logits, len(self.couplings)
        state = self.warm_up(np.empty((_PILOT_CHAINS, d)), rng)
        pilot = self.advance(state, n // 2 // _PILOT_CHAINS, 1, rng).reshape(-1, d)
        seen = np.column_stack([np.ones(len(pilot)), scores[np.arange(d), pilot]])
        # The regressions on the first 2, 3, ... columns of `seen` all follow from one Cholesky factor.
        root = np.linalg.cholesky(seen.T @ seen / len(seen) + _RIDGE * np.eye(d + 1))
        ahead = np.tril(np.triu(self.couplings, 1) @ root[1:], 1) @ np.linalg.inv(root)
        return log_mean(_log_weights(scores, logits, self.couplings, ahead, n, rng))


class CountChains(Sampler):
    """Counts, from chains that move among the `cells` of one row."""

    def __init__(self, chains: Chains, cells: Cells) -> None:
        self.chains, self.cells = chains, cells

    def rows(self, n: int) -> np.ndarray:
        return self.cells.counts(self.chains.rows(n).astype(np.intp), self.chains.rng)

    def draw(self, n: int) -> tuple[np.ndarray, Diagnostics]:
        codes, diagnostics = self.chains.draw(n)
        return self.cells.counts(codes.astype(np.intp), self.chains.rng), diagnostics
