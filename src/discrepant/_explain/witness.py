"""A score for each row, high for x, from a witness that never saw that row's fold.

The witness is a difference of feature means, as in MMD. Each family of each view proposes one, shrunk
towards zero where its features show only noise, and a non-negative least-squares fit blends them. The blend
for one fold is fitted to the other folds, each scored by proposals that saw neither it nor that fold. Scores
on their own training rows would favour whatever memorises a group or a stretch of a series.
"""

import math
from collections.abc import Iterator

import numpy as np

from .._arguments import ceil_div
from .._engine.linear import nonnegative_minimum
from .._pipeline.passes import single_rows
from .._views import Views
from .._views.base import View
from .._views.encoding import Batch, Encoding
from .folds import Scored

# A block proposes a witness only if its chi-square exceeds the largest that noise gives among so many blocks.
# This is the coefficient of the log odds in that tail bound.
_TAIL_TERM = 1.5
# All blocks together propose one beyond this many standard deviations of their noise.
_SPREAD_MARGIN = 2.5
# Proposals are much alike, so their blend needs a ridge.
_RIDGE = 0.02


def _shares(view: View, squares: np.ndarray, plain: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield for each proposal the share of the difference to keep, as [fold, block], and its mixing.

    `squares` holds the squared differences in units of their noise. If `plain`, the first proposal is the
    first family without shrinkage, so that there is always a witness.
    """
    n_blocks = squares.shape[1]
    if plain:
        yield np.ones(squares.shape[:2]), view.families[0].mixing
    for family in view.families:
        size, total = family.mixing.sum(), np.maximum(squares @ family.mixing, 1e-12)
        spread, odds = math.sqrt(2 * family.mixing @ family.mixing), math.log(n_blocks) + 1
        stands_out = total > size + spread * math.sqrt(odds) + _TAIL_TERM * odds
        yield np.where(stands_out, 1 - size / total, 0), family.mixing
        if family.spread_weight:
            noise = n_blocks * size + _SPREAD_MARGIN * spread * math.sqrt(n_blocks)
            share = np.maximum(1 - noise / total.sum(axis=1, keepdims=True), 0)
            yield np.broadcast_to(share, total.shape), family.mixing


class _Proposals:
    """One view's witnesses, each fitted to the `sums` [fold, sample, block, feature] of `counts` rows."""

    def __init__(self, view: View, sums: np.ndarray, counts: np.ndarray, plain: bool) -> None:
        means = sums / np.maximum(counts, 1)[:, :, None, None]
        difference = (means[:, 0] - means[:, 1]) * (counts.min(axis=1) > 0)[:, None, None]
        noise = (1 / np.maximum(counts, 1)).sum(axis=1)[:, None, None]
        shares, mixings = map(np.array, zip(*_shares(view, difference**2 / noise, plain), strict=True))
        # Most proposals keep nothing, and the others only some features.
        self.view, self.kept = view, np.flatnonzero(shares.any(axis=(1, 2)))
        shares, mixings = shares[self.kept], mixings[self.kept]
        blocks, features = self.used = np.nonzero(shares.any(axis=1).T @ (mixings != 0))
        # [proposal, fold, used feature]
        self.slopes = difference[:, blocks, features] * shares[:, :, blocks] * mixings[:, None, features]
        self.offsets = (means.mean(axis=1)[:, blocks, features] * self.slopes).sum(axis=2)

    def score(self, batches: list[Batch]) -> np.ndarray:
        """Return each row's witness, as [kept proposal, fold, row]."""
        parts = [self.slopes @ self.view.row_features(batch, *self.used).T for batch in batches]
        return np.concatenate(parts, axis=2) - self.offsets[:, :, None]


def _blend(scores: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Return non-negative weights for `scores` [proposal, row]. If none helps, the first gets a small one."""
    weight = 0.5 / np.bincount(sample)[sample]
    centred = scores - (scores @ weight)[:, None]
    gram, target = (centred * weight) @ centred.T, centred @ (weight * (1 - 2 * sample))
    spread = np.sqrt(np.diag(gram))
    factors = np.where(spread > 1e-9, 1 / np.maximum(spread, 1e-9), 0)
    correlations = gram * np.outer(factors, factors) + _RIDGE * np.eye(len(gram))
    blend = factors * nonnegative_minimum(correlations, target * factors)
    if not blend.any():
        blend[0] = 1e-3 * (factors[0] or 1)
    return blend


def cross_fitted_witness(values: np.ndarray, rows: Scored, encoding: Encoding, views: Views) -> np.ndarray:
    """Return the witness at each of the `rows` of `values`."""
    mapped, counts = views.feature_maps(), rows.counts()
    size = 2 * single_rows(values.shape[1])  # Only one batch is scored at a time.

    def add_up(fold: int) -> tuple[list[Batch], list[np.ndarray]]:
        members = np.flatnonzero(rows.fold == fold)
        batches, totals = [], [np.zeros(())] * len(mapped)
        for part in np.array_split(members, ceil_div(len(members), size)):
            batch = encoding(values[rows.row[part]], np.searchsorted(rows.sample[part], [0, 1, 2]))
            totals = [total + view.sums(batch) for view, total in zip(mapped, totals, strict=True)]
            batches.append(batch)
        return batches, [view.project(total) for view, total in zip(mapped, totals, strict=True)]

    folds = range(len(counts))
    batches, sums = zip(*map(add_up, folds), strict=True)
    by_view = [np.array(by_fold) for by_fold in zip(*sums, strict=True)]

    def without(by_fold: np.ndarray, fold: int) -> np.ndarray:
        """Return, for each fold k, the total over the folds other than k and `fold`."""
        rest = by_fold.sum(axis=0) - by_fold[fold] - by_fold
        rest[fold] += by_fold[fold]
        return rest

    def score(fold: int) -> dict[tuple[int, int], np.ndarray]:
        """Return the fold's scores by view and proposal. Those that keep nothing are left out."""
        found: dict[tuple[int, int], np.ndarray] = {}
        others = without(counts, fold)
        for v, (view, totals) in enumerate(zip(mapped, by_view, strict=True)):
            made = _Proposals(view, without(totals, fold), others, plain=view is views.columns)
            if len(made.kept):
                found |= {
                    (v, p): scored
                    for p, scored in zip(made.kept.tolist(), made.score(batches[fold]), strict=True)
                }
        return found

    by_fold = [score(k) for k in folds]
    proposals = sorted(set().union(*by_fold))
    held_out = [slice(*np.searchsorted(rows.fold, [k, k + 1])) for k in folds]
    scores = np.zeros((len(folds), len(proposals), len(rows.fold)))
    for k, found in enumerate(by_fold):
        for proposal, scored in found.items():
            scores[:, proposals.index(proposal), held_out[k]] = scored

    def blended(k: int) -> np.ndarray:
        rest = np.delete(scores[k], held_out[k], axis=1)
        return _blend(rest, np.delete(rows.sample, held_out[k])) @ scores[k, :, held_out[k]]

    return np.concatenate([blended(k) for k in folds])
