"""How much the samples differ: the AUC of a witness that never saw the rows it scores.

The witness is a difference of feature means, as in MMD. Each family of each view proposes one, shrunk
towards zero where its features show only noise, and a non-negative least-squares fit blends them.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ..._engine.workers import Threads
from ..._inference.autocorrelation import centred_ranks
from ..design import Design
from ..encoding import Batch, Encoding
from ..passes import batch_rows
from ..results import Effect
from ..samples import Samples
from ..views.base import View

_FOLDS = 5
_MOST_ROWS = 5000  # a side
_MOST_VALUES = 2**20
_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Scored:
    """Rows sorted by fold and then by side."""

    index: np.ndarray  # into `Samples.sample`
    side: np.ndarray
    fold: np.ndarray
    cluster: np.ndarray


def _choose_rows(
    samples: Samples, design: Design, hashes: tuple[np.ndarray, np.ndarray] | None, rng: np.random.Generator
) -> Scored:
    most = min(_MOST_ROWS, max(_MOST_VALUES // len(samples.sample.columns), 500))
    indices, clusters = [], []
    for side in (0, 1):
        rows = samples.side(side)[1]
        index = rng.permutation(len(rows))[:most]
        if design.clusters:
            cluster = design.clusters(side, rows[index])
            index, cluster = index[cluster >= 0], cluster[cluster >= 0]
        else:  # Copies of a row stay together, or a row's twin would give its label away.
            cluster = hashes[side][index] if hashes else index + side * samples.sample.sizes[0]
        indices.append(index + side * samples.sample.sizes[0])
        clusters.append(cluster)
    sides = np.repeat([0, 1], [len(index) for index in indices])
    # Numbered by first row, since hashes depend on category codes, which differ when streaming.
    _, first, cluster = np.unique(np.concatenate(clusters), return_index=True, return_inverse=True)
    cluster = np.argsort(np.argsort(first))[cluster]
    # Deal the clusters of X, then the shared ones, then those of Y, so that every fold gets both samples.
    lean = np.sign(np.bincount(cluster, sides)) - np.sign(np.bincount(cluster, 1 - sides))
    dealt = np.argsort(np.lexsort((rng.random(len(lean)), lean)))
    fold = dealt[cluster] % min(_FOLDS, *(len(np.unique(part)) for part in clusters))
    order = np.lexsort((sides, fold))
    return Scored(np.concatenate(indices)[order], sides[order], fold[order], cluster[order])


def _shrinkages(view: View, squares: np.ndarray) -> list[np.ndarray]:
    """For each family that stands out, how much of each feature's difference to keep: [fold, block, feature].

    `squares` holds the squared differences in units of their noise.
    """
    kept, n_blocks = [], squares.shape[1]
    for family in view.families:
        size, total = family.mixing.sum(), np.maximum(squares @ family.mixing, 1e-12)
        spread, odds = math.sqrt(2 * family.mixing @ family.mixing), math.log(n_blocks) + 1
        shares = [np.where(total > size + spread * math.sqrt(odds) + 1.5 * odds, 1 - size / total, 0)]
        if family.spread_weight:
            noise = n_blocks * size + 2.5 * spread * math.sqrt(n_blocks)
            shares.append(np.maximum(1 - noise / total.sum(axis=1, keepdims=True), 0) + 0 * total)
        kept += [share[:, :, None] * family.mixing for share in shares if share.any()]
    return kept


class _Proposals:
    """One view's witnesses, each fitted without one fold."""

    def __init__(self, view: View, sums: np.ndarray, counts: np.ndarray, always: bool) -> None:
        """`sums` is [fold, side, block, feature] and `counts` [fold, side] the rows outside each fold."""
        self.view = view
        means = (sums.sum(axis=0) - sums) / counts[:, :, None, None]
        difference = means[:, 0] - means[:, 1]
        kept = _shrinkages(view, difference**2 / (1 / counts).sum(axis=1)[:, None, None])
        if always:
            kept.insert(0, view.families[0].mixing + 0 * difference)
        shrinkage = np.array(kept).reshape(len(kept), len(counts), difference[0].size)
        self.count, self.used = len(kept), np.flatnonzero(shrinkage.any(axis=(0, 1)))
        self.shrinkage = shrinkage[:, :, self.used].reshape(len(kept) * len(counts), len(self.used)).T
        self.slopes = (
            self.shrinkage * np.tile(difference.reshape(len(counts), -1)[:, self.used], (len(kept), 1)).T
        )
        self.centre = means.mean(axis=(0, 1)).ravel()[self.used].astype(np.float32)
        self.shrinkage, self.slopes = self.shrinkage.astype(np.float32), self.slopes.astype(np.float32)

    def score(self, batch: Batch) -> np.ndarray:
        """[2, row, proposal * fold]: each witness, and how far a row of unit weight moves it at itself."""
        features = self.view.sums(batch, np.arange(len(batch.cells) + 1)).reshape(len(batch.cells), -1)
        if len(self.used) < features.shape[1]:
            features = features.take(self.used, axis=1)
        features = np.subtract(features, self.centre, dtype=np.float32)
        return np.stack([features @ self.slopes, np.square(features, out=features) @ self.shrinkage])


def _blend(scores: np.ndarray, side: np.ndarray) -> np.ndarray:
    """Non-negative weights for the columns of `scores`, which fall back on the first."""
    weight = 0.5 / np.bincount(side)[side]
    centred = scores - weight @ scores
    gram, target = (centred.T * weight) @ centred, (weight * (1 - 2 * side)) @ centred
    scale = np.sqrt(np.maximum(np.diag(gram), 1e-30))
    gram, target = gram / np.outer(scale, scale) + 0.02 * np.eye(len(gram)), target / scale
    blend, active = np.zeros(len(gram)), np.flatnonzero((target > 0) & (scale > 1e-9))
    while len(active):
        solution = np.linalg.solve(gram[np.ix_(active, active)], target[active])
        if solution.min() > 0:
            blend[active] = solution / scale[active]
            return blend
        active = np.delete(active, solution.argmin())
    return np.eye(len(gram))[0] * (scale[0] > 1e-9) * 1e-3 / scale[0]


def _witness(
    values: np.ndarray, rows: Scored, encoding: Encoding, views: list[View], threads: Threads
) -> np.ndarray:
    cell, n_folds = 2 * rows.fold + rows.side, int(rows.fold.max()) + 1
    size = batch_rows(4 * values.shape[1])
    parts = [slice(start, start + size) for start in range(0, len(cell), size)]

    def add_up(_: None, part: slice) -> tuple[Batch, np.ndarray, list[np.ndarray]]:
        batch, (present, first) = encoding(values[rows.index[part]]), np.unique(cell[part], return_index=True)
        return batch, present, [view.sums(batch, np.r_[first, len(batch.cells)]) for view in views]

    batches: list[Batch] = []
    totals: list[np.ndarray] = []
    for batch, present, sums in threads.map(add_up, None, parts):
        batches.append(batch)
        totals = totals or [np.zeros((2 * n_folds, *some.shape[1:])) for some in sums]
        for total, some in zip(totals, sums, strict=True):
            total[present] += some
    counts = np.bincount(rows.side) - np.bincount(cell, minlength=2 * n_folds).reshape(-1, 2)
    proposals = [
        _Proposals(view, total.reshape(n_folds, 2, *total.shape[1:]), counts, always=view is views[0])
        for view, total in zip(views, totals, strict=True)
    ]

    def score(_: None, batch: Batch) -> np.ndarray:
        return np.concatenate([proposal.score(batch) for proposal in proposals if proposal.count], axis=2)

    scores, own = np.concatenate(list(threads.map(score, None, batches)), axis=1).reshape(
        2, len(cell), -1, n_folds
    )
    witness = np.empty(len(cell))
    for k in range(n_folds):
        train, side = rows.fold != k, rows.side[rows.fold != k]
        # Without its own contribution, a training row scores nearly as a new row would.
        left_out = scores[train, :, k] - own[train, :, k] * ((1 - 2 * side) / counts[k, side])[:, None]
        witness[~train] = scores[~train, :, k] @ _blend(left_out, side)
    return witness


def auc_interval(witness: np.ndarray, rows: Scored) -> Effect:
    """The AUC within folds, with DeLong's standard error by cluster and Wilson's interval."""
    beaten, counted = np.zeros(len(witness)), np.zeros(len(witness), bool)
    for k in np.unique(rows.fold):
        here = rows.fold == k
        sides = [here & (rows.side == side) for side in (0, 1)]
        if all(side.any() for side in sides):
            counted |= here
            beaten[here] = centred_ranks(witness[here, None])[:, 0] * here.sum()
            for sign, side, other in zip((1, -1), sides, sides[::-1], strict=True):
                own = centred_ranks(witness[side, None])[:, 0] * side.sum()
                beaten[side] = 0.5 + sign * (beaten[side] - own) / other.sum()
    beaten, side, cluster = beaten[counted], rows.side[counted], rows.cluster[counted]
    counts = np.bincount(side)
    means = np.bincount(side, beaten) / counts
    auc = float(np.clip(means.mean(), 0, 1))
    fewest = min(len(np.unique(cluster[side == s])) for s in (0, 1))
    variance = np.square(np.bincount(cluster, (beaten - means[side]) / counts[side])).sum()
    # Folds are dependent, since each is scored by the others; under the null that doubles the variance.
    variance *= 2 * fewest / max(fewest - 1, 1)
    trials = auc * (1 - auc) / variance if variance > 1e-12 and 0 < auc < 1 else fewest
    z = _Z + (_Z**3 + _Z) / (4 * max(fewest - 1, 1))  # Student's quantile, to first order
    centre, half = (
        auc + z * z / (2 * trials),
        z * math.sqrt(auc * (1 - auc) / trials + (z / (2 * trials)) ** 2),
    )
    low, high = ((centre + sign * half) / (1 + z * z / trials) for sign in (-1, 1))
    return Effect(auc, float(np.clip(low, 0, auc)), float(np.clip(high, auc, 1)))


def measure_effect(
    samples: Samples,
    design: Design,
    encoding: Encoding,
    views: list[View],
    hashes: tuple[np.ndarray, np.ndarray] | None,
    rng: np.random.Generator,
    threads: Threads,
) -> tuple[Effect, Scored, np.ndarray]:
    """The effect, the rows that it was measured on, and the witness at each."""
    rows = _choose_rows(samples, design, hashes, rng)
    cells = np.bincount(2 * rows.fold + rows.side, minlength=2 * rows.fold.max() + 2).reshape(-1, 2)
    if (cells == cells.sum(axis=0)).any():  # A sample lies in one fold, so nothing is left to learn from.
        return Effect(0.5, 0.0, 1.0), rows, np.zeros(len(rows.index))
    witness = _witness(samples.sample.values, rows, encoding, views, threads)
    return auc_interval(witness, rows), rows, witness
