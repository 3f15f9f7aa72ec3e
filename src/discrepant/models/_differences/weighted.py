"""The evidence that edges differ between samples with survey weights, whose rows cannot be permuted."""

from collections.abc import Sequence

import numpy as np

from ..._inference.designs.base import Design
from .._graphs.network import GraphDensity
from .._units import MOST_LEVERAGE
from .influence import leverages, linearise


def flipped_evidence(
    pooled: GraphDensity,
    fits: Sequence[GraphDensity],
    z: np.ndarray,
    weights: Sequence[np.ndarray],
    design: Design,
    order: np.ndarray,
) -> np.ndarray:
    """Return evidence [edge, 1 + resample], from sign flips of each cluster's influence at the pooled fit.

    `z` stacks the samples, each standardised by its fit. `order` sorts those rows by unit.
    """
    units, flips = design.units, design.units.flips
    assert flips is not None
    sample, cluster = np.nonzero(flips.shares)
    shares = np.concatenate([weight / weight.sum() for weight in weights])
    # An influence is quadratic in the centred row, so this weights it.
    scaled = (z * np.sqrt(shares)[:, None])[order]

    def contrast(influence: np.ndarray) -> np.ndarray:
        """Return [cluster, edge]: each cluster's part in the second sample's edge less the first's."""
        parts = np.zeros((flips.shares.shape[1], influence.shape[1]))
        np.add.at(parts, cluster, influence * (2 * sample - 1)[:, None])
        return parts

    def variance(parts: np.ndarray) -> np.ndarray:
        return np.maximum((parts**2).sum(axis=0), np.finfo(float).tiny)

    scores = contrast(linearise(pooled, scaled, units.offsets).influence)
    evidence = (scores.T @ flips.signs.T) ** 2 / variance(scores)[:, None] / 2

    # As without weights, no edge gets more evidence than the two samples' own fits give it.
    influences, edges = [], []
    for side, (fit, rows) in enumerate(zip(fits, np.split(scaled, [len(weights[0])]), strict=True)):
        offsets = np.r_[0, np.cumsum(units.sizes[sample == side])]
        linear, leverage = linearise(fit, rows, offsets), leverages(fit, rows, offsets)
        influences.append(linear.influence / (1 - np.minimum(leverage, MOST_LEVERAGE))[:, None])
        edges.append(linear.coefficients)
    confirmed = (edges[1] - edges[0]) ** 2 / variance(contrast(np.vstack(influences))) / 2
    evidence[:, 0] = np.minimum(evidence[:, 0], confirmed)
    return evidence
