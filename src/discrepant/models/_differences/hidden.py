"""The evidence that edges differ where the columns are hidden behind ties or shares.

Each sample has its own thresholds, or its own v, so their rows cannot be pooled. Their influences can.
"""

from collections.abc import Sequence

import numpy as np

from ..._inference.units import Units
from .._graphs.gaussian import GaussianDensity
from .._graphs.network import GraphDensity
from .._rows import ModelRows
from .influence import MOST_LEVERAGE, leverages
from .statistic import edge_evidence


def hidden_evidence(
    fits: Sequence[GraphDensity], samples: Sequence[ModelRows], units: Units, order: np.ndarray
) -> np.ndarray:
    """Return evidence [edge, 1 + resample], in Fisher's z. `order` sorts the stacked rows by unit."""
    count = len(units.sizes)
    unit_of = np.full(sum(rows.n for rows in samples), count)  # The rows between blocks get a spare unit.
    unit_of[order] = np.repeat(np.arange(count), units.sizes)
    parts = np.zeros((count + 1, len(fits[0].names) * (len(fits[0].names) - 1) // 2))
    shares, sides, edges, least = np.zeros(count + 1), units.labels[:, 0].astype(int), [], 0.0
    for fit, rows, in_units in zip(fits, samples, np.split(unit_of, [samples[0].n]), strict=True):
        assert isinstance(fit, GaussianDensity)
        members, labels = np.unique(in_units, return_inverse=True)
        rho, influence = fit.edge_influence(rows, labels)
        weights = np.ones(rows.n) if rows.weights is None else rows.weights
        z = (fit.standardise(rows.whole()) * np.sqrt(weights)[:, None])[np.argsort(labels, kind="stable")]
        # A fit follows each of its units, which hides this share of that unit's variance.
        leverage = np.minimum(leverages(fit, z, np.r_[0, np.bincount(labels).cumsum()]), MOST_LEVERAGE)
        parts[members] = influence / (1 - rho**2) / np.sqrt(1 - leverage)[:, None]
        shares[members] = np.bincount(labels, weights) / weights.sum()
        edges.append(np.arctanh(rho))
        freedom = rows.effective - len(fit.names) - rows.n_covariates - 1
        least = least + (1 if rows.hidden is None else rows.hidden.least_inflation()) / freedom
        used = members[members < count]
        parts[used] -= np.outer(shares[used] / shares[used].sum(), parts[used].sum(axis=0))

    parts, shares, difference = parts[:count], shares[:count], edges[1] - edges[0]
    if units.flips is None:
        rows_in_sample = np.array([rows.n for rows in samples])[sides, None]
        values = (parts + np.outer(shares * sides, difference)) * rows_in_sample
        evidence = edge_evidence(values, np.ones(len(difference), int), units, units.labels)
    else:
        # As under the hypothesis, each sample's edges are measured from the middle of the two.
        scores = np.zeros((units.flips.shares.shape[1], len(difference)))
        signed = parts * (2 * sides - 1)[:, None] + np.outer(shares, difference / 2)
        np.add.at(scores, np.nonzero(units.flips.shares)[1], signed)
        evidence = (
            (scores.T @ units.flips.signs.T) ** 2 / np.square(scores).sum(axis=0)[:, None].clip(1e-300) / 2
        )
    evidence[:, 0] = np.minimum(evidence[:, 0], difference**2 / least / 2)
    return evidence
