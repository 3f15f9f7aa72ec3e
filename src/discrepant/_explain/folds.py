"""The rows that the witness is fitted to and scored on, in folds that are independent of each other."""

from typing import NamedTuple

import numpy as np

from .._inference.designs.base import Design
from .._inference.units import order_of
from .._table.dataset import Dataset

_FOLDS = 5
# The rows taken from each sample. More would narrow the interval too little to be worth their time.
_ROWS = 500, 5000  # at least, at most
_MOST_VALUES = 2**20


class Scored(NamedTuple):
    """Rows sorted by fold and then by sample."""

    row: np.ndarray  # in the subsample
    sample: np.ndarray
    fold: np.ndarray
    cluster: np.ndarray

    def counts(self) -> np.ndarray:
        """Return the number of rows in each [fold, sample]."""
        return np.bincount(2 * self.fold + self.sample, minlength=2 * self.fold.max() + 2).reshape(-1, 2)


def fewest_clusters(cluster: np.ndarray, sample: np.ndarray) -> int:
    """Return the number of clusters in the sample that has fewer."""
    return min(int(np.count_nonzero(np.bincount(cluster[sample == s]))) for s in (0, 1))


def deal_folds(samples: Dataset, design: Design, rng: np.random.Generator) -> Scored:
    originals = None if design.clusters else samples.subsample.split(samples.copies.originals())
    most = np.clip(_MOST_VALUES // len(samples.columns), *_ROWS)
    chosen, clusters = [], []
    for s, start in enumerate((0, samples.subsample.sizes[0])):
        rows = samples.part(s).rows
        index = rng.permutation(len(rows))[:most]
        if originals:  # Copies of a row share a fold, or the witness would be scored on a row that it saw.
            cluster = originals[s][index]
        elif design.clusters:
            cluster = design.clusters(s, rows[index])
            index, cluster = index[cluster >= 0], cluster[cluster >= 0]
        chosen.append(start + index)
        clusters.append(cluster)
    sample = np.repeat([0, 1], [len(index) for index in chosen])
    cluster = np.unique(np.concatenate(clusters), return_inverse=True)[1]
    # The clusters of x are dealt first, then the shared ones, then those of y, so every fold gets both
    # samples. scikit-learn's StratifiedGroupKFold would add a second of imports to every comparison.
    lean = np.sign(np.bincount(cluster, sample)) - np.sign(np.bincount(cluster, 1 - sample))
    dealt = np.argsort(np.lexsort((rng.random(len(lean)), lean)))
    fold = dealt[cluster] % max(min(_FOLDS, fewest_clusters(cluster, sample)), 1)
    order = order_of(2 * fold + sample)
    return Scored(np.concatenate(chosen)[order], sample[order], fold[order], cluster[order])
