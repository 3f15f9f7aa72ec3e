"""log Z from a density's own draws, by bridge sampling (Bennett 1976; Meng and Wong 1996).

The draws are unfolded into real space, where a Gaussian mixture is fitted to half of them. The mixture's
constant is known, and the ratios of q to it, at its draws and at the other half, give q's. If the two overlap
too little, each draw is first annealed towards the other density (Neal 2001), and the same formula holds for
the ratios gathered on the way (Crooks 2000).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_expit, logsumexp, softmax

from ..._progress import track
from .._domains import Domain
from .._mixture import fit_mixture
from .diagnostics import Diagnostics

DRAWS = 8000
# The steps of annealing and the most draws on each side, tried in turn until the error is small enough.
_SCHEDULES = ((1, 16_000), (32, 2000), (256, 1000), (1024, 500))
_SMALL_ERROR = 0.03
_STRIDES = 2.0 ** -np.arange(8)
_TUNING_DRAWS = 500
# Stands for the log of zero, so that differences stay finite.
_NOTHING = -1e12


class Estimate(NamedTuple):
    """log Z, and its standard error."""

    value: float
    error: float


class Particles(NamedTuple):
    """Points, each as a component of the mixture and standard normal noise."""

    components: np.ndarray
    noise: np.ndarray

    def first(self, n: int) -> "Particles":
        return Particles(self.components[:n], self.noise[:n])


class Bridge:
    """The densities `mixture * (q / mixture)^power`, for powers from 0 to 1."""

    def __init__(
        self,
        log_q: Callable[[np.ndarray], np.ndarray],
        domain: Domain,
        z: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        u, self.back = domain.unfolded(z, rng)
        self.log_q, self.rng, self.centre, self.spread = log_q, rng, u.mean(axis=0), u.std(axis=0)
        fitted, rest = np.array_split((u - self.centre) / self.spread, 2)
        self.mixture = fit_mixture(fitted, len(fitted))
        terms = self.mixture.log_terms(rest)
        components = (terms + rng.gumbel(size=terms.shape)).argmax(axis=0)
        self.from_q = Particles(components, self.mixture.whitened(rest)[components, np.arange(len(rest))])

    def from_mixture(self, n: int) -> Particles:
        weights = softmax(self.mixture.log_weights)
        noise = self.rng.standard_normal((n, len(self.centre)))
        return Particles(self.rng.choice(len(weights), n, p=weights), noise)

    def log_ratios(self, particles: Particles) -> np.ndarray:
        u = self.mixture.placed(*particles)
        with np.errstate(all="ignore"):
            z, log_volumes = self.back(u * self.spread + self.centre)
            ratios = self.log_q(z) + log_volumes + np.log(self.spread).sum() - self.mixture.log_density(u)
        return np.where(np.isfinite(ratios), ratios, _NOTHING)

    def _proposal(self, particles: Particles, stride: float) -> Particles:
        """A Crank-Nicolson step. It keeps the mixture as it is, and needs no gradient, so it suits any q."""
        fresh = self.rng.standard_normal(particles.noise.shape)
        return particles._replace(noise=math.sqrt(1 - stride**2) * particles.noise + stride * fresh)

    def best_stride(self) -> float:
        """The stride that moves draws of q the farthest."""
        particles = self.from_q.first(_TUNING_DRAWS)
        gains = [self.log_ratios(self._proposal(particles, s)) for s in _STRIDES] - self.log_ratios(particles)
        return float(_STRIDES[np.argmax(_STRIDES**2 * np.exp(np.minimum(gains, 0)).mean(axis=1))])

    def anneal(self, particles: Particles, powers: np.ndarray, stride: float) -> np.ndarray:
        """Move the particles at each power in turn, and return each one's mean log ratio on the way."""
        ratios = total = self.log_ratios(particles)
        for power in track(powers, "Annealing", len(powers)):
            proposal = self._proposal(particles, min(stride / math.sqrt(power), 1))
            proposed = self.log_ratios(proposal)
            accepted = power * (proposed - ratios) > -self.rng.exponential(size=len(ratios))
            particles = particles._replace(noise=np.where(accepted[:, None], proposal.noise, particles.noise))
            ratios = np.where(accepted, proposed, ratios)
            total = total + ratios
        return total / (len(powers) + 1)


def log_mean(log_values: np.ndarray) -> Estimate:
    """The log of the mean of independent values, from their logs."""
    n = len(log_values)
    variance = (softmax(log_values) ** 2).sum() - 1 / n
    return Estimate(float(logsumexp(log_values)) - math.log(n), math.sqrt(max(variance, 0)))


def _bridged(forward: np.ndarray, reverse: np.ndarray, time: float) -> Estimate:
    """Solve Bennett's equation. `time` of the reverse draws are worth one independent draw."""
    log_odds = math.log(len(reverse) / len(forward))

    def sides(log_z: float) -> tuple[Estimate, Estimate]:
        shift = log_odds - log_z
        return log_mean(log_expit(forward + shift)), log_mean(log_expit(-reverse - shift))

    def imbalance(log_z: float) -> float:
        there, back = sides(log_z)
        return there.value - back.value - log_odds

    both = np.r_[forward, reverse]
    log_z = brentq(imbalance, both.min() - 1, both.max() + 1, maxiter=500)
    there, back = sides(log_z)
    return Estimate(log_z, math.sqrt(there.error**2 + time * back.error**2))


def bridge_sampling(
    log_q: Callable[[np.ndarray], np.ndarray],
    domain: Domain,
    z: np.ndarray,
    diagnostics: Diagnostics,
    rng: np.random.Generator,
) -> Estimate:
    """Estimate the log of q's mass over the domain, from its draws `z` in random order."""
    bridge = Bridge(log_q, domain, z, rng)
    stride, time = bridge.best_stride(), max(diagnostics.n / diagnostics.effective_size, 1)
    for steps, n in _SCHEDULES:
        powers = np.arange(1, steps) / steps
        forward = bridge.anneal(bridge.from_mixture(n), powers, stride)
        if diagnostics.mixed:
            estimate = _bridged(forward, bridge.anneal(bridge.from_q.first(n), powers[::-1], stride), time)
        else:  # The draws misrepresent q. One direction is less precise, but is unbiased for any mixture.
            estimate = log_mean(forward)
        if estimate.error <= _SMALL_ERROR:
            break
    return estimate
