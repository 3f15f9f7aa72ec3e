"""The evidence that edges differ where the columns are hidden behind ties or shares.

Each sample has its own thresholds, or its own v, so their rows cannot be pooled. Their influences can.
"""

from collections.abc import Sequence

import numpy as np

from ..._inference.units import Units
from .._graphs.network import GraphDensity
from .._rows import ModelRows
from .influence import least_variance, unit_parts
from .statistic import edge_evidence, flip_evidence


def hidden_evidence(
    fits: Sequence[GraphDensity], samples: Sequence[ModelRows], units: Units, order: np.ndarray
) -> np.ndarray:
    """Return evidence [edge, 1 + resample], in Fisher's z. `order` sorts the stacked rows by unit."""
    count = len(units.sizes)
    unit_of = np.full(sum(rows.n for rows in samples), count)  # The rows between blocks get a spare unit.
    unit_of[order] = np.repeat(np.arange(count), units.sizes)
    parts = np.zeros((count + 1, len(fits[0].names) * (len(fits[0].names) - 1) // 2))
    shares, sides, edges = np.zeros(count + 1), units.labels[:, 0].astype(int), []
    for fit, rows, in_units in zip(fits, samples, np.split(unit_of, [samples[0].n]), strict=True):
        members, labels = np.unique(in_units, return_inverse=True)
        rho, influence, _ = unit_parts(fit, rows, labels)
        masses = np.bincount(labels, rows.weights)
        parts[members], shares[members] = influence / (1 - rho**2), masses / masses.sum()
        edges.append(np.arctanh(rho))
        used = members[members < count]
        parts[used] -= np.outer(shares[used] / shares[used].sum(), parts[used].sum(axis=0))

    parts, shares, difference = parts[:count], shares[:count], edges[1] - edges[0]
    if units.flips is None:
        rows_in_sample = np.array([rows.n for rows in samples])[sides, None]
        values = (parts + np.outer(shares * sides, difference)) * rows_in_sample
        evidence = edge_evidence(values, np.ones(len(difference), int), units, units.labels)
    else:
        # As under the hypothesis, each sample's edges are measured from the middle of the two.
        evidence = flip_evidence(parts + np.outer(shares * (sides - 0.5), difference), units.flips)
    evidence[:, 0] = np.minimum(evidence[:, 0], difference**2 / sum(map(least_variance, samples)) / 2)
    return evidence
