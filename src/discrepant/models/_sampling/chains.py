"""Many Markov chains from dispersed starts, thinned until their draws are nearly independent."""

import math
from typing import TYPE_CHECKING

import numpy as np

from ..._progress import track
from . import Sampler, jumps
from .diagnostics import MOST_R_HAT, Diagnostics, mixing
from .integrable import refusal

if TYPE_CHECKING:
    from .._density import Density

CHAINS = 32
_PILOT_STEPS = 64
_FEWEST_STEPS = 32
_MOST_JUDGED_STEPS = 1024
_STEPS_AT_ONCE = 128
# The correlation to leave between consecutive draws.
_CORRELATION = 0.03
_MOST_THINNING = {"gibbs": 256, "hmc": 16, "nuts": 16}
# In standard deviations of the data.
_RUNAWAY = 1e10


class Mover:
    """One way to move Markov chains."""

    method = "gibbs"
    warm_up_steps = 48

    def warm_up(self, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Move the chains [chain, column] away from their starts."""
        return self.advance(z, 1, self.warm_up_steps, rng)[0]

    def advance(self, z: np.ndarray, count: int, thin: int, rng: np.random.Generator) -> np.ndarray:
        """Return [count, chain, column]: the state after every `thin` steps."""
        raise NotImplementedError


def _latin_hypercube(d: int, rng: np.random.Generator) -> np.ndarray:
    return (rng.random((CHAINS, d)).argsort(axis=0) + rng.random((CHAINS, d))) / CHAINS


class Chains(Sampler):
    """A model's chains, warmed up and ready to draw standardised rows. `known` jumps link its known modes."""

    def __init__(
        self, density: "Density", mover: Mover, rng: np.random.Generator, known: jumps.Jumps | None = None
    ) -> None:
        self.density, self.mover, self.rng = density, mover, rng
        self.jumps = known
        self.thin, most = 1, _MOST_THINNING[mover.method]
        d = len(density.names)
        starts = density.domain.from_unit_cube(_latin_hypercube(d, rng))
        with np.errstate(all="ignore"):
            self.state = self._bounded(mover.warm_up(starts, rng))
        if known:
            self._run(_PILOT_STEPS // 4)
        while True:
            pilot = self._run(_PILOT_STEPS)
            r_hat, time = self._mixing(pilot)
            if r_hat <= MOST_R_HAT or self.thin == most:
                break
            # Jumps are tried before longer runs, and again on what each longer run has found.
            may_jump = not known and jumps.possible(density) and r_hat > MOST_R_HAT + 0.02
            if self.jumps or not may_jump:
                self.thin = min(4 * self.thin, most)
            if may_jump:
                self.jumps = jumps.Jumps(density, pilot)
                self._run(_PILOT_STEPS // 4)
        correlation = max((time - 1) / (time + 1), _CORRELATION)
        self.thin = min(self.thin * math.ceil(math.log(_CORRELATION) / math.log(correlation)), most)

    def _bounded(self, z: np.ndarray) -> np.ndarray:
        if not np.abs(z).max() < _RUNAWAY:
            raise refusal("its Markov chains ran off to infinity")
        return z

    def _mixing(self, draws: np.ndarray) -> tuple[float, float]:
        return mixing(self.density.domain.embed(draws))

    def _run(self, count: int) -> np.ndarray:
        draws = np.empty((count, *self.state.shape))
        at_once = 1 if self.jumps else math.ceil(_STEPS_AT_ONCE / self.thin)
        # A jump follows every few local steps, so that thinning helps it too.
        rounds = min(self.thin, 8) if self.jumps else 1
        thin = math.ceil(self.thin / rounds)
        starts = range(0, count, at_once)
        with np.errstate(all="ignore"):
            for start in track(starts, "Drawing", len(starts)):
                part = draws[start : start + at_once]
                for _ in range(rounds):
                    part[:] = self.mover.advance(self.state, len(part), thin, self.rng)
                    self.state = self._bounded(part[-1].copy())
                    if self.jumps:
                        part[-1] = self.state = self.jumps(self.state, self.rng)
        return draws

    def rows(self, n: int) -> np.ndarray:
        # Chains for a sphere move in the space around it, so their rows are brought back.
        return self.density.domain.fold(self._run(math.ceil(n / CHAINS)).reshape(-1, self.state.shape[1])[:n])

    def draw(self, n: int) -> tuple[np.ndarray, Diagnostics]:
        draws = self._run(max(math.ceil(n / CHAINS), _FEWEST_STEPS))
        r_hat, time = self._mixing(draws[-_MOST_JUDGED_STEPS:])
        rows = draws.reshape(-1, draws.shape[2])
        rows = self.density.domain.fold(rows[self.rng.choice(len(rows), n, replace=False)])
        return rows, Diagnostics.of_chains(self.mover.method, n, r_hat, time)
