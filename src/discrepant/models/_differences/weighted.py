"""The evidence that edges differ between samples with survey weights, whose rows cannot be permuted."""

from collections.abc import Sequence

import numpy as np

from ..._inference.designs.base import Design
from .._graphs.network import GraphDensity
from .influence import linearise, visible
from .statistic import flip_contrasts, flip_evidence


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
    sample = np.nonzero(flips.shares)[0]
    shares = np.concatenate([weight / weight.sum() for weight in weights])
    # An influence is quadratic in the centred row, so this weights it.
    scaled = (z * np.sqrt(shares)[:, None])[order]
    evidence = flip_evidence(linearise(pooled, scaled, units.offsets).influence, flips)

    # As without weights, no edge gets more evidence than the two samples' own fits give it.
    influences, edges = [], []
    for side, (fit, rows) in enumerate(zip(fits, np.split(scaled, [len(weights[0])]), strict=True)):
        offsets = np.r_[0, np.cumsum(units.sizes[sample == side])]
        linear = linearise(fit, rows, offsets)
        influences.append(linear.influence / visible(fit, rows, offsets))
        edges.append(linear.coefficients)
    confirmed = (edges[1] - edges[0]) ** 2 / flip_contrasts(np.vstack(influences), flips)[1] / 2
    evidence[:, 0] = np.minimum(evidence[:, 0], confirmed)
    return evidence
