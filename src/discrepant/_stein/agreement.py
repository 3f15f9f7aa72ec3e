"""Whether chains agree with each other. Those that do not would otherwise pass for one very slow chain."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._engine.tensors import on_host
from .._inference.autocorrelation import correlation_times
from .._inference.ranks import centred_ranks

# Far enough out to leave the level alone, even where short chains understate their correlation times.
_STANDARD_ERRORS = 6.0
_SHORTEST = 20  # A shorter chain says too little of its own error.


class Disagreement(NamedTuple):
    chain: int
    column: int
    correlation_time: float  # the longest within the chains


def find_disagreement(rows: np.ndarray, lengths: Sequence[int]) -> Disagreement | None:
    """The chain and column whose ranks lie furthest from the other chains', in centre or in spread."""
    if len(lengths) < 2 or min(lengths) < _SHORTEST:
        return None
    rows = on_host(rows)
    ranks, sizes, ends = centred_ranks(rows), np.array(lengths)[:, None], np.cumsum(lengths)[:-1]
    times = np.array([correlation_times(chain) for chain in np.split(rows, ends)])  # [chain, column]
    chains = np.split(np.hstack([ranks, np.abs(ranks)]), ends)
    means = np.array([chain.mean(axis=0) for chain in chains])
    variances = np.array([chain.var(axis=0) for chain in chains]) * np.tile(times, 2)
    variances = np.maximum(variances, variances.mean(axis=0))
    others = len(rows) - sizes
    gaps = means - ((means * sizes).sum(axis=0) - means * sizes) / others
    errors = np.sqrt(variances * (1 / sizes + 1 / others)) + 1 / len(rows)  # Ranks are no finer than that.
    chain, place = np.unravel_index(np.abs(gaps / errors).argmax(), gaps.shape)
    if abs(gaps[chain, place]) < _STANDARD_ERRORS * errors[chain, place]:
        return None
    return Disagreement(int(chain), int(place) % rows.shape[1], float(times.mean(axis=0).max()))
