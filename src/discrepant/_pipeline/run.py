"""What every step of one run needs: the level, the machine and the random numbers."""

from typing import NamedTuple, Self

import numpy as np

from .._arguments import Resampling
from .._engine.hardware import Hardware


class Run(NamedTuple):
    """Each step has its own generator, so that a step which only some runs take leaves the others alone."""

    resampling: Resampling
    machine: Hardware
    choosing: np.random.Generator  # the subsample
    permuting: np.random.Generator
    fitting: np.random.Generator  # the views
    explaining: np.random.Generator
    rounding: np.random.Generator  # the p-value, once it has paid for the chance of a break
    adjusting: np.random.Generator  # for covariates

    @classmethod
    def of(cls, resampling: Resampling, machine: Hardware, rng: np.random.Generator | None = None) -> Self:
        """Start from the seed of `resampling`, or take every draw from `rng`."""
        return cls(resampling, machine, *(resampling.streams(6) if rng is None else [rng] * 6))
