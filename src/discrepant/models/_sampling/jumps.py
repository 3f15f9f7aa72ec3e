"""Jumps between separated modes, which local moves never cross, and so never weigh correctly."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from .._density import Density

# With more columns, hardly any proposal would be accepted.
MOST_COLUMNS = 64
_TRIES = 3


def possible(density: "Density") -> bool:
    return density.domain.kind in ("real", "box", "torus", "sphere") and len(density.names) <= MOST_COLUMNS


def _wrapped(angles: np.ndarray) -> np.ndarray:
    return angles - 2 * np.pi * np.rint(angles / (2 * np.pi))


class Jumps:
    """Metropolis-Hastings proposals from a mixture with one Gaussian for each chain of a pilot run."""

    def __init__(self, density: "Density", pilot: np.ndarray) -> None:
        self.density, self.periodic = density, density.domain.kind == "torus"
        self.means = np.angle(np.exp(1j * pilot).sum(axis=0)) if self.periodic else pilot.mean(axis=0)
        offsets, d = _wrapped(pilot - self.means) if self.periodic else pilot - self.means, pilot.shape[2]
        by_chain = np.einsum("sci,scj->cij", offsets, offsets) / len(pilot)
        # One short chain estimates a large covariance poorly, so it borrows from the others.
        share = d / (d + len(pilot) / 4)
        self.roots = np.linalg.cholesky(
            (1 - share) * by_chain + share * by_chain.mean(axis=0) + 1e-10 * np.eye(d)
        )
        self.whiteners = np.linalg.inv(self.roots)
        self.log_heights = -np.log(np.diagonal(self.roots, axis1=1, axis2=2)).sum(axis=1)

    def _log_weight(self, z: np.ndarray) -> np.ndarray:
        # [component, column, row]. Without wrapping, one product serves all components.
        if self.periodic:
            white = self.whiteners @ _wrapped(z.T - self.means[:, :, None])
        else:
            white = np.tensordot(self.whiteners, z.T, 1)
            white -= self.whiteners @ self.means[:, :, None]
        terms = self.log_heights[:, None] - np.einsum("cji,cji->ci", white, white) / 2
        peak = terms.max(axis=0)
        return self.density.log_q(z) - peak - np.log(np.exp(terms - peak).sum(axis=0))

    def __call__(self, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        # No proposal depends on the state, so all are weighed at once.
        domain, points, thresholds = self.density.domain, [z], []
        for _ in range(_TRIES):
            which = rng.integers(len(self.means), size=len(z))
            step = np.einsum("cij,cj->ci", self.roots[which], rng.normal(size=z.shape))
            new = self.means[which] + step
            # On a circle each Gaussian is cut off at half a turn, so that one chart holds its density.
            inside = np.abs(step) < np.pi if self.periodic else (new > domain.low) & (new < domain.high)
            points.append(np.where(allowed := inside.all(axis=1, keepdims=True), new, z))
            thresholds.append(np.where(allowed[:, 0], -rng.exponential(size=len(z)), np.inf))
        weight, *weights = self._log_weight(np.concatenate(points)).reshape(-1, len(z))
        for new, new_weight, threshold in zip(points[1:], weights, thresholds, strict=True):
            accepted = new_weight - weight > threshold
            z, weight = np.where(accepted[:, None], new, z), np.where(accepted, new_weight, weight)
        return z
