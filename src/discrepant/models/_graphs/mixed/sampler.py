"""Draws from a mixed graph.

Given the discrete columns the numbers are Gaussian, so they can be integrated out. That leaves a Potts model
on the discrete columns alone, whose chains move freely even where the numbers tell the levels apart.
"""

import math

import numpy as np
from scipy.special import softmax

from ..._sampling import Sampler
from ..._sampling.chains import Mover
from ..._sampling.integrable import refusal
from ..._sampling.potts import potts_sweeps
from ..._units import members
from ..newton.features import MixedFeatures

# Up to this many combinations of levels are listed, which makes the draws exact.
MOST_STATES = 2**17


class Potts(Mover):
    """The discrete columns once the numbers `drawn` are integrated out, as `node_logits` and `table`.

    `held` is the design of rows with their other numbers and their covariates, and zeros elsewhere. Without
    it, one row of zeros serves all. Markov chains draw their numbers afresh for each state kept.
    """

    warm_up_steps = 100

    def __init__(
        self, features: MixedFeatures, theta: np.ndarray, drawn: np.ndarray, held: np.ndarray | None = None
    ) -> None:
        self.drawn, self.discrete = drawn, ~features.numeric
        self.levels, self.bounds = features.levels[self.discrete], features.level_bounds
        matrix, contrasts, numbers = (
            features.matrix(theta),
            features.level_contrasts,
            features.starts[:-1][drawn],
        )
        fields, square = matrix[:1] if held is None else held.T @ matrix, matrix[features.lead :]
        try:
            self.root = np.linalg.inv(np.linalg.cholesky(-square[np.ix_(numbers, numbers)]))
        except np.linalg.LinAlgError:
            raise refusal("the precision matrix of its numbers is not positive definite") from None
        covariance, pulls = self.root.T @ self.root, contrasts @ square[:, numbers]
        self.means, self.shifts = fields[:, numbers] @ covariance, pulls @ covariance
        self.table = contrasts @ square @ contrasts.T + pulls @ self.shifts.T
        self.node_logits = (
            features.log_shares + fields @ contrasts.T + self.means @ pulls.T + self.table.diagonal() / 2
        )
        for part in features.levels_of.values():
            self.table[part, part] = 0

    @property
    def n_states(self) -> int:
        return math.prod(self.levels.tolist())

    def logits(self) -> np.ndarray:
        """The log probability of every combination, up to a constant, with one axis for each column."""
        logits, grids = np.zeros(self.levels), np.ix_(*map(np.arange, self.bounds, self.bounds[1:]))
        for j, levels in enumerate(grids):
            logits += self.node_logits[0, levels] + sum(self.table[levels, earlier] for earlier in grids[:j])
        return logits

    def rows(self, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The codes [row, discrete column], beside numbers drawn for them. Other numbers are zero."""
        z = np.zeros((len(codes), len(self.drawn)))
        numbers = self.means + rng.standard_normal((len(codes), len(self.root))) @ self.root
        for column, first in zip(codes.T, self.bounds, strict=False):
            numbers += self.shifts[first + column]
        z[:, self.drawn], z[:, self.discrete] = numbers, codes
        return z

    def advance(
        self, z: np.ndarray, count: int, thin: int, rng: np.random.Generator, free: np.ndarray | None = None
    ) -> np.ndarray:
        state = np.ascontiguousarray(z[:, self.discrete], np.intp)
        free = np.ones(state.shape, bool) if free is None else np.ascontiguousarray(free[:, self.discrete])
        node_logits, out = self.node_logits + np.zeros((len(z), 1)), np.empty((count, *state.shape), np.intp)
        potts_sweeps(node_logits, self.table, self.bounds, state, free, thin, rng, out)
        return self.rows(out.reshape(count * len(z), state.shape[1]), rng).reshape(count, *z.shape)


def fill_in(
    features: MixedFeatures, theta: np.ndarray, z: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw each NaN of z given the rest of its row, which may end in covariates."""
    blanks, filled = np.isnan(z[:, : features.d]), np.nan_to_num(z)
    for j, shares in features.shares.items():
        filled[blanks[:, j], j] = rng.choice(len(shares), blanks[:, j].sum(), p=shares)
    held = features.design(filled)
    held[features.lead :][~features.numeric[features.owner]] = 0
    patterns, which = np.unique(blanks & features.numeric, axis=0, return_inverse=True)
    for pattern, rows in zip(patterns, members(which), strict=True):
        start = filled[rows, : features.d]
        potts = Potts(features, theta, pattern, held[:, rows])
        drawn = potts.advance(start, 1, potts.warm_up_steps, rng, blanks[rows])[0]
        filled[rows, : features.d] = np.where(blanks[rows], drawn, start)
    return filled


class Enumeration(Sampler):
    """Exact draws, from a list of every combination of levels."""

    def __init__(self, potts: Potts, rng: np.random.Generator) -> None:
        self.potts, self.rng = potts, rng
        self.probabilities = softmax(potts.logits().ravel())

    def rows(self, n: int) -> np.ndarray:
        chosen = self.rng.choice(len(self.probabilities), n, p=self.probabilities)
        levels = self.potts.levels
        strides = self.potts.n_states // np.cumprod(levels)
        return self.potts.rows(chosen[:, None] // strides % levels, self.rng)
