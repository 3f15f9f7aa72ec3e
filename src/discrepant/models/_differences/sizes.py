"""How far two networks differ: an interval for each edge, and a test of their overall strengths."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..._inference.designs.base import Design
from .._graphs.mixed.density import MixedDensity
from .._graphs.network import GraphDensity
from .._rows import ModelRows, serial_effects
from .._units import degrees_of_freedom
from .influence import least_variance, unit_parts
from .results import StrengthDifference

_MOST_UNITS = 200
# The allowance for noise rests on estimated variances, whose errors do not average out over the edges.
_ALLOWANCE_ERROR = 0.1


def _noisy_length(length: np.ndarray, noise: np.ndarray, k: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean length of a vector whose k entries each gain the variance `noise`, and its slope.

    That is the mean of a noncentral chi distribution.
    """
    sd = np.sqrt(noise) + 1e-4 * length + 1e-100
    central, half_square = np.sqrt(2) * special.poch(k / 2, 0.5), (length / sd) ** 2 / 2
    mean = sd * central * special.hyp1f1(-0.5, k / 2, -half_square)
    return mean, length / sd * central / k * special.hyp1f1(0.5, k / 2 + 1, -half_square)


@dataclass(frozen=True)
class _Network:
    """One sample's edges. A weight is the length of its edge's coefficients, perhaps squashed and signed.

    Attributes:
        parts: [unit, edge]: each unit's part in the error of each length.
        noise: The mean variance of each edge's coefficients.
        sizes: The number of those coefficients.
        squashed: Whether the weight is `length / hypot(1, length)`.
    """

    weights: np.ndarray
    lengths: np.ndarray
    parts: np.ndarray
    noise: np.ndarray
    sizes: np.ndarray
    squashed: np.ndarray
    freedom: int

    @classmethod
    def of(cls, fit: GraphDensity, rows: ModelRows, units: np.ndarray, is_series: bool) -> "_Network":
        pairs, (present, labels) = np.triu_indices(len(fit.names), 1), np.unique(units, return_inverse=True)
        coefficients, influence, sizes = unit_parts(fit, rows, labels)
        starts, squashed = np.cumsum(sizes) - sizes, np.zeros(len(sizes), bool)
        if isinstance(fit, MixedDensity):
            squashed = ~(fit.features.numeric[pairs[0]] & fit.features.numeric[pairs[1]])
        else:
            least = (1 - coefficients**2) ** 2 * least_variance(rows)
            least *= serial_effects(rows.whole())[pairs] if is_series else 1
            influence *= np.sqrt(np.maximum(least / np.square(influence).sum(axis=0).clip(1e-300), 1))
        coefficients = np.where(coefficients == 0, 1e-100, coefficients)  # Any direction will do.
        lengths = np.sqrt(np.add.reduceat(coefficients**2, starts))
        parts = np.zeros((_MOST_UNITS, len(sizes)))
        parts[present] = np.add.reduceat(influence * coefficients, starts, axis=1) / lengths
        noise = np.add.reduceat(np.square(influence).sum(axis=0), starts) / sizes
        freedom = degrees_of_freedom(labels, rows.weights)
        return cls(fit.weights()[pairs], lengths, parts, noise, sizes, squashed, freedom)

    def size(self, lengths: np.ndarray) -> np.ndarray:
        """Return the absolute weights of edges with these lengths."""
        return lengths / np.hypot(1, lengths * self.squashed)

    @property
    def slopes(self) -> np.ndarray:
        """The derivatives of `size`."""
        return np.hypot(1, self.lengths * self.squashed) ** -3

    def excess(self) -> np.ndarray:
        """Return about how much of each weight is noise from all but one of its coefficients."""
        rest = np.sqrt(np.maximum(self.lengths**2 - (self.sizes - 1) * self.noise, 0))
        return self.size(self.lengths) - self.size(rest)

    def strength(self, noise: np.ndarray) -> tuple[float, np.ndarray, float]:
        """Return the strength to expect at a greater `noise`, the units' parts in it, and its other variance.

        The last is the second-order term, which is all that an absent edge has.
        """
        lengths = _noisy_length(self.lengths, noise - self.noise, self.sizes)[0]
        slopes = _noisy_length(self.lengths, noise, self.sizes)[1]
        curved = (1 - slopes**2) * (self.slopes * self.noise) ** 2 / np.maximum(noise, 1e-300) / np.pi
        return float(self.size(lengths).sum()), self.parts @ (slopes * self.slopes), float(curved.sum())


def _units(samples: Sequence[ModelRows], design: Design) -> list[np.ndarray]:
    """Return each row's unit. The two sides of a pair share theirs, and so may unrelated rows."""
    if design.clusters is None:
        codes = np.arange(sum(rows.n for rows in samples))
    else:
        codes = np.concatenate([design.clusters(s, np.arange(rows.n)) for s, rows in enumerate(samples)])
        # The rows of a gap join the block before them.
        codes = codes[np.maximum.accumulate(np.where(codes < 0, 0, np.arange(len(codes))))]
    return np.split(np.unique(codes, return_inverse=True)[1] % _MOST_UNITS, [samples[0].n])


def _intervals(x: _Network, y: _Network) -> np.ndarray:
    in_x, in_y = (side.parts * np.copysign(side.slopes, side.weights) for side in (x, y))
    margin = special.stdtrit(min(x.freedom, y.freedom), 0.975) * np.linalg.norm(in_y - in_x, axis=0)
    return y.weights - x.weights + np.array([-margin - y.excess(), margin + x.excess()])


def _strengths(x: _Network, y: _Network, alpha: float) -> StrengthDifference:
    """Noise gives every absent edge some strength, so each edge is compared at its noisier side's noise."""
    raw, noise = [float(np.abs(side.weights).sum()) for side in (x, y)], np.maximum(x.noise, y.noise)
    (in_x, parts_x, curved_x), (in_y, parts_y, curved_y) = x.strength(noise), y.strength(noise)
    allowance = (in_y - in_x) - (raw[1] - raw[0])
    variance = np.square(parts_y - parts_x).sum() + curved_x + curved_y + (_ALLOWANCE_ERROR * allowance) ** 2
    t = abs(in_y - in_x) / np.sqrt(max(variance, 1e-300))
    pvalue = max(float(2 * special.stdtr(min(x.freedom, y.freedom), -t)), np.finfo(float).tiny.item())
    return StrengthDifference(raw[0], raw[1], in_y - in_x, pvalue, pvalue <= alpha)


def measure(
    fits: Sequence[GraphDensity], samples: Sequence[ModelRows], design: Design, alpha: float
) -> tuple[np.ndarray, StrengthDifference]:
    """Return 95% intervals [low or high, edge] for the second weights less the first, and the strengths."""
    x, y = (
        _Network.of(fit, rows, units, design.unit == "block")
        for fit, rows, units in zip(fits, samples, _units(samples, design), strict=True)
    )
    return _intervals(x, y), _strengths(x, y, alpha)
