"""Modes that lie apart. No gradient links them, so score matching cannot weigh them.

A Gaussian mixture finds them. A density that has the mixture as a factor can then be given each mode's share
of the rows, by scaling the weights of that mode's components.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import log_softmax, logsumexp

from .._chunks import by_chunks
from .._density import Density, State
from .._mixture import LEAST_VARIANCE, Mixture, fit_mixture
from .._rows import base_precision, grid_steps
from .._sampling.chains import Chains, Mover
from .._sampling.jumps import MOST_COLUMNS, Jumps
from .._units import FEWEST_UNITS

_MOST_ROWS = 4000
# A peak is a mode of its own if every way to a higher one falls to half its height.
_VALLEY = math.log(2)
_PLACES = 17  # at which rows are counted, on the way between two components
_DRAWS = 2000  # from each component


class Modes(NamedTuple):
    """`labels` gives each component's mode, and `shifts` the log of the factor by which it is reweighed."""

    mixture: Mixture
    labels: np.ndarray
    shifts: np.ndarray

    @property
    def weighed(self) -> Mixture:
        return self.mixture._replace(log_weights=self.mixture.log_weights + self.shifts)

    @property
    def shares(self) -> np.ndarray:
        """Each mode's share of the rows in which it was found."""
        return np.exp(self._by_mode(self.mixture.log_weights))

    def _by_mode(self, log_values: np.ndarray) -> np.ndarray:
        return np.array([logsumexp(log_values[self.labels == mode]) for mode in np.unique(self.labels)])

    def _draws(self, mixture: Mixture) -> np.ndarray:
        """[draw, component, column], in opposite pairs. The stream is fixed, so a fit needs no seed."""
        k, d = mixture.means.shape
        noise = np.random.default_rng(0).standard_normal((_DRAWS // 2 * k, d))
        return mixture.placed(np.arange(_DRAWS * k) % k, np.r_[noise, -noise]).reshape(_DRAWS, k, d)

    def matched(self, density: Density, chunks: Iterable[np.ndarray]) -> "Modes":
        """Shift the weights so that `density`, which has the present ones, gives each mode its share of z."""
        counts = np.sum([self.mixture.responsibilities(z).sum(axis=1) for z in chunks], axis=0)
        shares = log_softmax(self._by_mode(np.log(counts + 0.5)))
        # Importance sampling needs wider tails than the density's.
        d = self.mixture.means.shape[1]
        wide = Mixture(0 * self.shifts, self.mixture.means, self.mixture.whiteners / math.sqrt(1 + 1 / d))
        z = self._draws(wide).reshape(-1, d)
        z = z[~density.domain.outside(z).any(axis=1)]
        log_ratios = by_chunks(density.log_q, z) - wide.log_density(z)
        masses = logsumexp(log_softmax(self.weighed.log_terms(z), axis=0) + log_ratios, axis=1)
        return self._replace(shifts=self.shifts + (shares - log_softmax(self._by_mode(masses)))[self.labels])

    def jumps(self, density: Density) -> Jumps:
        return Jumps(density, self._draws(self.mixture))

    def as_base(self, z: np.ndarray) -> "Modes":
        """Add the Gaussian of all the rows z, faintly, so that stray rows between the modes are possible."""
        mixture, d = self.mixture, z.shape[1]
        strays = 1 - np.exp(mixture.log_weights).sum() + 1 / len(z)
        wide = Mixture(np.log([strays]), np.zeros((1, d)), np.linalg.cholesky(base_precision(z))[None])
        both = Mixture(*map(np.concatenate, zip(mixture, wide, strict=True)))
        return Modes(
            both, np.r_[self.labels, self.labels[mixture.log_weights.argmax()]], np.r_[self.shifts, 0]
        )

    def remark(self) -> str:
        shares = ", ".join(f"{share:.1%}" for share in sorted(self.shares, reverse=True))
        return f"The rows have {len(self.shares)} separated modes, and each was given its share: {shares}."


@dataclass(frozen=True, kw_only=True, eq=False)
class ModalDensity(Density):
    """A density whose log q has a term for its `modes`, if the rows had several."""

    SAVED_IF_SET: ClassVar[tuple[str, ...]] = ("modes",)

    modes: Modes | None = None

    def chains(self, mover: Mover, rng: np.random.Generator) -> Chains:
        return Chains(self, mover, rng, self.modes.jumps(self) if self.modes else None)

    @property
    def baseline(self) -> str:
        """What a flexible family bends."""
        return "a Gaussian mixture" if self.modes else "a Gaussian"

    @classmethod
    def from_state(cls, settings: dict[str, Any], state: State) -> Self:
        if "modes" in state:
            mixture, *rest = state["modes"]
            state = state | {"modes": Modes(Mixture(*mixture), *rest)}
        return super().from_state(settings, state)


def find_modes(z: np.ndarray, groups: np.ndarray | None = None) -> Modes | None:
    """Return the separated modes of standardised rows, or None if there is only one."""
    if z.shape[1] > MOST_COLUMNS:  # Chains could not move between the modes.
        return None
    rng = np.random.default_rng(0)
    chosen = rng.permutation(len(z))[:_MOST_ROWS]
    z = z[chosen]
    # Copies of a row, or the rows of one subject, make no mode.
    units = np.unique(z if groups is None else groups[chosen], axis=0, return_inverse=True)[1].ravel()
    fewest = FEWEST_UNITS + z.shape[1]
    if units.max() + 1 < 2 * fewest:
        return None
    z = z + grid_steps(z) * rng.triangular(-1, 0, 1, z.shape)  # Nor do the steps between rounded values.
    mixture = fit_mixture(z, units.max() + 1)
    nearest = mixture.log_terms(z).argmax(axis=0)
    kept = np.array([len(np.unique(units[nearest == k])) >= fewest for k in range(len(mixture.means))])
    # A component that has collapsed onto a repeated value would be a spike.
    kept &= np.linalg.norm(mixture.whiteners, 2, axis=(1, 2)) ** -2 > 2 * LEAST_VARIANCE
    if kept.sum() < 2:
        return None
    mixture = Mixture(*(part[kept] for part in mixture))
    labels = _peaks(mixture, z)
    return Modes(mixture, labels, np.zeros(len(labels))) if labels.any() else None


def _dip(mixture: Mixture, pair: list[int], z: np.ndarray, weights: np.ndarray) -> float:
    """The log of the least density of rows between two components, over that at the sparser of them.

    The rows are counted, because Gaussians that tile a flat or curved density have dips that it has not.
    `weights` picks the rows that belong to the pair.
    """
    (start, end), roots = mixture.means[pair], np.linalg.inv(mixture.whiteners[pair])
    axis = np.linalg.solve((roots.mT @ roots).sum(axis=0), end - start)  # Fisher's discriminant
    places = np.linspace(start @ axis, end @ axis, _PLACES)[:, None]
    spreads = np.linalg.norm(roots @ axis, axis=1)
    windows = np.linspace(spreads[0], spreads[1], _PLACES) / 2
    counts = 1 + (np.abs(z @ axis - places) < windows[:, None]) @ weights
    counts[1:-1] += 2 * np.sqrt(counts[1:-1])  # A dip must be more than chance.
    densities = counts / windows
    return math.log(densities.min() / densities[[0, -1]].min())


def _peaks(mixture: Mixture, z: np.ndarray) -> np.ndarray:
    """Label each component by its mode, from the lowest densities on the ways between their means."""
    k, heights = len(mixture.means), mixture.log_terms(mixture.means).diagonal()
    passes, shares = np.minimum.outer(heights, heights), mixture.responsibilities(z)
    for i, j in combinations(range(k), 2):
        passes[i, j] = passes[j, i] = passes[i, j] + _dip(mixture, [i, j], z, shares[i] + shares[j])
    for j in range(k):  # A way may lead through other components.
        passes = np.maximum(passes, np.minimum.outer(passes[j], passes[j]))
    order, labels = np.argsort(-heights), np.zeros(k, int)
    for rank, j in enumerate(order[1:], 1):
        nearest = order[passes[j, order[:rank]].argmax()]
        labels[j] = labels[nearest] if passes[j, nearest] > heights[j] - _VALLEY else labels.max() + 1
    return labels
