"""Compiled Gibbs sampling of discrete columns that interact in pairs."""

import math

import numpy as np

from ..._engine.jit import compiled


@compiled
def potts_sweeps(
    node_logits: np.ndarray,
    table: np.ndarray,
    bounds: np.ndarray,
    state: np.ndarray,
    free: np.ndarray,
    thin: int,
    rng: np.random.Generator,
    out: np.ndarray,
) -> None:
    """Fill out[draw, chain, column] with level codes, by Gibbs sampling of the `free` entries of `state`."""
    d, weights = state.shape[1], np.empty(len(table))
    for chain in range(len(state)):
        codes, logits = state[chain], node_logits[chain].copy()
        for j in range(d):
            logits += table[bounds[j] + codes[j]]
        for sweep in range(len(out) * thin):
            for j in range(d):
                if not free[chain, j]:
                    continue
                peak, total = logits[bounds[j] : bounds[j + 1]].max(), 0.0
                for level in range(bounds[j], bounds[j + 1]):
                    total += math.exp(logits[level] - peak)
                    weights[level] = total
                old, new, point = bounds[j] + codes[j], bounds[j], total * rng.random()
                while weights[new] < point:
                    new += 1
                if new != old:
                    for level in range(len(logits)):
                        logits[level] += table[new, level] - table[old, level]
                codes[j] = new - bounds[j]
            for j in range(d):
                out[sweep // thin, chain, j] = codes[j]
