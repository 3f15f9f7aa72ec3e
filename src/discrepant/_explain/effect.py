"""How much the samples differ: the AUC of a witness that never saw the rows it scores."""

import math
from typing import NamedTuple

import numpy as np

from .._inference import student
from .._inference.designs.base import Design
from .._notes import Note
from .._table.dataset import Dataset
from .._views import Views
from .._views.encoding import Encoding
from .folds import Scored, deal_folds, fewest_clusters
from .results import Effect
from .witness import cross_fitted_witness

# With fewer groups or blocks in a sample, a witness cannot tell their quirks from that sample's.
_FEWEST_CLUSTERS = 4


class Measured(NamedTuple):
    effect: Effect
    rows: Scored
    witness: np.ndarray  # at each of the rows
    notes: tuple[Note, ...] = ()


def auc_interval(witness: np.ndarray, rows: Scored) -> Effect:
    """Return the AUC within folds, with DeLong's standard error by cluster and Wilson's interval."""
    beaten, counted = np.zeros(len(witness)), np.zeros(len(witness), bool)
    for k in range(rows.fold.max() + 1):
        here = rows.fold == k
        sides = [here & (rows.sample == side) for side in (0, 1)]
        if all(side.any() for side in sides):
            counted |= here
            for sign, side, other in zip((1, -1), sides, sides[::-1], strict=True):
                # DeLong's placements: the share of the other sample that a row beats, with ties as halves.
                ours, theirs = sign * witness[side], np.sort(sign * witness[other])
                beaten[side] = (
                    (theirs.searchsorted(ours) + theirs.searchsorted(ours, "right")) / 2 / len(theirs)
                )
    beaten, side, cluster = beaten[counted], rows.sample[counted], rows.cluster[counted]
    counts = np.bincount(side)
    means = np.bincount(side, beaten) / counts
    auc = float(np.clip(means.mean(), 0, 1))
    fewest = fewest_clusters(cluster, side)
    variance = np.square(np.bincount(cluster, (beaten - means[side]) / counts[side])).sum()
    # Folds are dependent, since each is scored by the others; under the null that doubles the variance.
    variance *= 2 * fewest / max(fewest - 1, 1)
    trials = auc * (1 - auc) / variance if variance > 1e-12 and 0 < auc < 1 else fewest
    t = student.critical_value(max(fewest - 1, 1), 0.025)
    pull = t * t / trials
    centre = (auc + pull / 2) / (1 + pull)
    half = math.sqrt(pull * auc * (1 - auc) + pull * pull / 4) / (1 + pull)
    return Effect(auc, float(np.clip(centre - half, 0, auc)), float(np.clip(centre + half, auc, 1)))


def measure_effect(
    samples: Dataset, design: Design, encoding: Encoding, views: Views, rng: np.random.Generator
) -> Measured:
    """Return the AUC with its interval or, if it cannot be estimated, an empty effect and a note."""
    rows = deal_folds(samples, design, rng)
    counts = rows.counts()
    fewest = fewest_clusters(rows.cluster, rows.sample)
    if (design.clusters and fewest < _FEWEST_CLUSTERS) or (counts == counts.sum(axis=0)).any():
        unit = design.unit if design.clusters else "row"
        note = f"The AUC cannot be estimated, since one sample has too few {unit}s ({fewest}). Add more."
        return Measured(Effect(None, None, None), rows, np.zeros(len(rows.row)), (Note(note),))
    witness = cross_fitted_witness(samples.subsample.values, rows, encoding, views)
    return Measured(auc_interval(witness, rows), rows, witness)
