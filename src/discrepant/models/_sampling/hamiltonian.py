"""Gradient samplers: BlackJAX's NUTS for models written in JAX, and plain HMC for the others."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._progress import track
from .._domains.line import RealLineMap
from .chains import Mover

if TYPE_CHECKING:
    from .._density import Density
    from .._families.autodiff import AutodiffDensity

# (positions [chain, d], step sizes [chain], root of the covariance, rng) -> positions, acceptance rates
Transition = Callable[
    [np.ndarray, np.ndarray, np.ndarray, np.random.Generator], tuple[np.ndarray, np.ndarray]
]

_WINDOWS = (30, 30, 50, 30)
_ACCEPTANCE = 0.8
_MOST_LEAPS = 32
_MOST_DOUBLINGS = 7


def hmc(density: "Density") -> Transition:
    """Leapfrog steps on all chains at once, for a model on the real line."""

    def transition(z: np.ndarray, steps: np.ndarray, root: np.ndarray, rng: np.random.Generator) -> Any:
        # Random lengths, about a quarter of an orbit on average, avoid resonance.
        leaps = min(int(rng.uniform(0.5, 2.5) / np.median(steps)) + 1, _MOST_LEAPS)
        step, momentum = steps[:, None] * rng.uniform(0.6, 1.2, (len(z), 1)), rng.normal(size=z.shape)
        before, new, force = density.log_q(z) - (momentum**2).sum(axis=1) / 2, z, density.grad(z) @ root
        for _ in range(leaps):
            momentum = momentum + step * force / 2
            new = new + (step * momentum) @ root.T
            force = density.grad(new) @ root
            momentum = momentum + step * force / 2
        gain = density.log_q(new) - (momentum**2).sum(axis=1) / 2 - before
        acceptance = np.exp(np.minimum(np.nan_to_num(gain, nan=-np.inf), 0))
        return np.where((rng.random(len(z)) < acceptance)[:, None], new, z), acceptance

    return transition


def nuts(density: "AutodiffDensity") -> Transition:
    """One step of the No-U-Turn sampler on every chain."""
    import blackjax
    import jax
    import jax.numpy as jnp

    log_q, arguments, line = density.standard_log_q(), density.arguments, density.domain.line

    def one(arguments: Any, line: RealLineMap, root: Any, u: Any, step: Any, seed: Any) -> Any:
        def log_density(white: Any) -> Any:
            z, log_slopes, _ = line.back(u + root @ white, jnp)
            return log_q(arguments, z) + log_slopes.sum()

        sampler = blackjax.nuts(log_density, step, jnp.ones_like(u), max_num_doublings=_MOST_DOUBLINGS)
        state, info = sampler.step(jax.random.key(seed), sampler.init(jnp.zeros_like(u)))
        return u + root @ state.position, info.acceptance_rate

    every = density.compiled.once("nuts", jax.vmap(one, in_axes=(None, None, None, 0, 0, 0)))

    def transition(u: np.ndarray, steps: np.ndarray, root: np.ndarray, rng: np.random.Generator) -> Any:
        u, acceptance = every(arguments, line, root, u, steps, rng.integers(2**63, size=len(u)))
        return u, np.nan_to_num(acceptance)

    return transition


class Hamiltonian(Mover):
    """Tunes a transition, with a step size for each chain and one covariance for all, and then runs it."""

    def __init__(self, method: str, transition: Transition, line: RealLineMap) -> None:
        self.method, self.transition, self.line = method, transition, line

    def warm_up(self, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        u, d = self.line.forth(z), z.shape[1]
        self.steps, self.root = np.full(len(z), 0.2), np.eye(d)
        for window, length in enumerate(track(_WINDOWS, "Tuning the sampler", len(_WINDOWS))):
            history = np.empty((length, *u.shape))
            for step in range(length):
                u, acceptance = self.transition(u, self.steps, self.root, rng)
                self.steps = self.steps * np.exp(2.5 * (acceptance - _ACCEPTANCE) / (1 + step) ** 0.6)
                history[step] = u
            if not np.abs(u).max() < 1e100:
                break
            if 0 < window < len(_WINDOWS) - 1:
                offsets = (history - history.mean(axis=0)).reshape(-1, d)
                covariance = offsets.T @ offsets / len(offsets)
                ridge = np.diag(np.diag(covariance) * d / len(offsets) + 1e-12)
                self.root, self.steps = np.linalg.cholesky(covariance + ridge), np.full(len(z), 0.5 / d**0.25)
        return self.line.back(u)[0]

    def advance(self, z: np.ndarray, count: int, thin: int, rng: np.random.Generator) -> np.ndarray:
        u, draws = self.line.forth(z), np.empty((count, *z.shape))
        for draw in draws:
            for _ in range(thin):
                u, _ = self.transition(u, self.steps, self.root, rng)
            draw[:] = u
        return self.line.back(draws)[0]
