"""How much the samples differ: the AUC of a witness that never saw the rows it scores.

The witness is a difference of feature means, as in MMD. Each family of each view proposes one, shrunk
towards zero where its features show only noise, and a non-negative least-squares fit blends them.
"""

import math

import numpy as np
from scipy.special import stdtrit

from ..._engine.workers import Threads
from ..._inference.autocorrelation import centred_ranks
from ..encoding import Batch, Encoding
from ..passes import batch_rows
from ..results import Effect
from ..views import Views
from ..views.base import View
from .folds import Scored

# A block proposes a witness beyond about the largest chi-square that noise gives among so many blocks. This
# is the tail bound's term that is linear in the log odds.
_TAIL_TERM = 1.5
# All blocks together propose one beyond this many standard deviations of their noise.
_SPREAD_MARGIN = 2.5
# Proposals are much alike, so their blend needs a ridge.
_RIDGE = 0.02


def _shrinkages(view: View, squares: np.ndarray) -> list[np.ndarray]:
    """For each family that stands out, how much of each feature's difference to keep: [fold, block, feature].

    `squares` holds the squared differences in units of their noise.
    """
    kept, n_blocks = [], squares.shape[1]
    for family in view.families:
        size, total = family.mixing.sum(), np.maximum(squares @ family.mixing, 1e-12)
        spread, odds = math.sqrt(2 * family.mixing @ family.mixing), math.log(n_blocks) + 1
        stands_out = total > size + spread * math.sqrt(odds) + _TAIL_TERM * odds
        shares = [np.where(stands_out, 1 - size / total, 0)]
        if family.spread_weight:
            noise = n_blocks * size + _SPREAD_MARGIN * spread * math.sqrt(n_blocks)
            share = np.maximum(1 - noise / total.sum(axis=1, keepdims=True), 0)
            shares.append(np.broadcast_to(share, total.shape))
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
            kept.insert(0, np.broadcast_to(view.families[0].mixing, difference.shape))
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


def _blend(scores: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Non-negative weights for the columns of `scores`, which fall back on a little of the first."""
    from scipy.optimize import nnls

    weight = 0.5 / np.bincount(sample)[sample]
    centred = scores - weight @ scores
    gram, target = (centred.T * weight) @ centred, (weight * (1 - 2 * sample)) @ centred
    spread = np.sqrt(np.diag(gram))
    factors = np.where(spread > 1e-9, 1 / np.maximum(spread, 1e-9), 0)
    root = np.linalg.cholesky(gram * np.outer(factors, factors) + _RIDGE * np.eye(len(gram)))
    blend = nnls(root.T, np.linalg.solve(root, target * factors))[0]
    if not blend.any():
        blend[0] = 1e-3
    return blend * factors


def _witness(
    values: np.ndarray, rows: Scored, encoding: Encoding, views: Views, threads: Threads
) -> np.ndarray:
    mapped = views.without_ladders()
    cell, n_folds = 2 * rows.fold + rows.sample, int(rows.fold.max()) + 1
    size = batch_rows(4 * values.shape[1])
    parts = [slice(start, start + size) for start in range(0, len(cell), size)]

    def add_up(_: None, part: slice) -> tuple[Batch, np.ndarray, list[np.ndarray]]:
        batch, (present, first) = encoding(values[rows.row[part]]), np.unique(cell[part], return_index=True)
        return batch, present, [view.sums(batch, np.r_[first, len(batch.cells)]) for view in mapped]

    batches: list[Batch] = []
    totals: list[np.ndarray] = []
    for batch, present, sums in threads.map(add_up, None, parts):
        batches.append(batch)
        totals = totals or [np.zeros((2 * n_folds, *some.shape[1:])) for some in sums]
        for total, some in zip(totals, sums, strict=True):
            total[present] += some
    counts = np.bincount(rows.sample) - np.bincount(cell, minlength=2 * n_folds).reshape(-1, 2)
    proposals = [
        _Proposals(view, total.reshape(n_folds, 2, *total.shape[1:]), counts, always=view is views.columns)
        for view, total in zip(mapped, totals, strict=True)
    ]

    def score(_: None, batch: Batch) -> np.ndarray:
        return np.concatenate([proposal.score(batch) for proposal in proposals if proposal.count], axis=2)

    scored = np.concatenate(list(threads.map(score, None, batches)), axis=1)
    scores, own = scored.reshape(2, len(cell), -1, n_folds)
    witness = np.empty(len(cell))
    for k in range(n_folds):
        train, side = rows.fold != k, rows.sample[rows.fold != k]
        # Without its own contribution, a training row scores nearly as a new row would.
        left_out = scores[train, :, k] - own[train, :, k] * ((1 - 2 * side) / counts[k, side])[:, None]
        witness[~train] = scores[~train, :, k] @ _blend(left_out, side)
    return witness


def auc_interval(witness: np.ndarray, rows: Scored) -> Effect:
    """The AUC within folds, with DeLong's standard error by cluster and Wilson's interval."""
    beaten, counted = np.zeros(len(witness)), np.zeros(len(witness), bool)
    for k in np.unique(rows.fold):
        here = rows.fold == k
        sides = [here & (rows.sample == side) for side in (0, 1)]
        if all(side.any() for side in sides):
            counted |= here
            beaten[here] = centred_ranks(witness[here, None])[:, 0] * here.sum()
            for sign, side, other in zip((1, -1), sides, sides[::-1], strict=True):
                own = centred_ranks(witness[side, None])[:, 0] * side.sum()
                beaten[side] = 0.5 + sign * (beaten[side] - own) / other.sum()
    beaten, side, cluster = beaten[counted], rows.sample[counted], rows.cluster[counted]
    counts = np.bincount(side)
    means = np.bincount(side, beaten) / counts
    auc = float(np.clip(means.mean(), 0, 1))
    fewest = min(len(np.unique(cluster[side == s])) for s in (0, 1))
    variance = np.square(np.bincount(cluster, (beaten - means[side]) / counts[side])).sum()
    # Folds are dependent, since each is scored by the others; under the null that doubles the variance.
    variance *= 2 * fewest / max(fewest - 1, 1)
    trials = auc * (1 - auc) / variance if variance > 1e-12 and 0 < auc < 1 else fewest
    t = float(stdtrit(max(fewest - 1, 1), 0.975))
    pull = t * t / trials
    centre = (auc + pull / 2) / (1 + pull)
    half = math.sqrt(pull * auc * (1 - auc) + pull * pull / 4) / (1 + pull)
    return Effect(auc, float(np.clip(centre - half, 0, auc)), float(np.clip(centre + half, auc, 1)))


def measure_effect(
    values: np.ndarray, rows: Scored, encoding: Encoding, views: Views, threads: Threads
) -> tuple[Effect, np.ndarray]:
    """The effect, and the witness at each of the `rows` of `values`."""
    cells = np.bincount(2 * rows.fold + rows.sample, minlength=2 * rows.fold.max() + 2).reshape(-1, 2)
    if (cells == cells.sum(axis=0)).any():  # A sample lies in one fold, so nothing is left to learn from.
        return Effect(0.5, 0.0, 1.0), np.zeros(len(rows.row))
    witness = _witness(values, rows, encoding, views, threads)
    return auc_interval(witness, rows), witness
