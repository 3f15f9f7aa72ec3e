"""The fits: outcomes from features, outputs from inputs, and weights that carry the reference to a batch.

All score each row with trees that never saw its cluster.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.isotonic import IsotonicRegression
from threadpoolctl import ThreadpoolController

from ..._engine.workers import Threads
from .bins import Bins
from .metrics import Problem
from .rows import Rows

T = TypeVar("T")

_BINS = 126
_OUTCOME_FOLDS = 3
_MOST_BOOSTED = 12  # classes. The reweighting corrects the rarer ones, which would each cost a fit.
_OUTCOME_ROWS, _SHIFT_ROWS = 30_000, 6000  # The most rows of a table that one fit sees.
_FEWEST_SHIFT_ROWS, _MOST_LOPSIDED = 1500, 4  # A fit gains little from many more rows of the larger table.
_FEWEST_TO_STOP_EARLY = 200
# A row is uncovered if it looks more like the batch than all but this share or number of the reference.
_STRAY_SHARE, _MOST_STRAYS = 0.005, 5


def _deal_folds(cluster: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return each row's fold. Clusters stay whole, unless they are too few to fill the folds."""
    code = np.unique(cluster, return_inverse=True)[1]
    if code.max() + 1 < count:
        code = np.arange(len(cluster))
    return rng.permutation(code.max() + 1)[code] % count


def _map_fits(fit: Callable[[Any], T], jobs: list[Any], threads: Threads) -> list[T]:
    """Run the fits side by side, each on one OpenMP thread, so that their sums keep their order."""
    openmp = ThreadpoolController().select(user_api="openmp")

    def run(_: None, job: Any) -> T:
        with openmp.limit(limits=1):
            return fit(job)

    return list(threads.map(run, None, jobs))


def _tree_settings(bins: Bins, n_rows: int, seed: int) -> dict[str, Any]:
    stops = n_rows >= _FEWEST_TO_STOP_EARLY
    return {
        "max_iter": 80 if stops else 15,
        "early_stopping": stops,
        "n_iter_no_change": 4,
        "validation_fraction": 0.15,
        "categorical_features": bins.is_category if bins.is_category.any() else None,
        "random_state": seed,
    }


def _relative(weight: np.ndarray) -> np.ndarray | None:
    """Return weights with a mean of 1, or None if all are equal, which scikit-learn fits faster."""
    return weight / weight.mean() if np.ptp(weight) else None


class _PartModel(NamedTuple):
    """One part of the outcome: a rising curve of the model's output, plus trees for what that misses."""

    curve: IsotonicRegression
    trees: HistGradientBoostingRegressor | None
    scale: float

    def __call__(self, codes: np.ndarray, lead: np.ndarray) -> np.ndarray:
        return self.curve.predict(lead) + (self.scale * self.trees.predict(codes) if self.trees else 0)


@dataclass(frozen=True)
class OutcomeModel:
    """The expected outcome of a row, from its inputs and the model's output. It holds no rows."""

    problem: Problem
    bins: Bins
    folds: list[dict[int, _PartModel]]  # by the part of the outcome

    @classmethod
    def fit(
        cls, problem: Problem, rows: Rows, is_category: np.ndarray, rng: np.random.Generator, threads: Threads
    ) -> tuple[Self, np.ndarray]:
        """Return the model, and the outcomes [row, part] that it expects of `rows` without seeing them."""
        features, outcomes, leads = rows.features, problem.outcomes(rows), problem.leads(rows)
        bins = Bins.of(features, is_category, _BINS)
        codes, fold = bins(features), _deal_folds(rows.cluster, _OUTCOME_FOLDS, rng)
        order, seed = rng.permutation(len(rows)), int(rng.integers(2**31))
        # The first part follows from the others, unless it is one of many classes.
        parts = list(range(int(len(problem.classes) <= 2), outcomes.shape[1]))
        boosted = sorted(parts, key=lambda k: -np.count_nonzero(outcomes[:, k]))[:_MOST_BOOSTED]

        def fit_fold(held_out: int) -> tuple[dict[int, _PartModel], np.ndarray]:
            seen = order[fold[order] != held_out][:_OUTCOME_ROWS]
            weight, models = _relative(rows.weight[seen]), {}
            for k in parts:
                curve = IsotonicRegression(out_of_bounds="clip")
                missed = outcomes[seen, k] - curve.fit_transform(
                    leads[seen, k], outcomes[seen, k], sample_weight=weight
                )
                trees, scale = None, float(missed.std())
                if scale and k in boosted:
                    trees = HistGradientBoostingRegressor(
                        learning_rate=0.2,
                        max_leaf_nodes=16,
                        min_samples_leaf=int(np.clip(len(seen) // 50, 10, 40)),
                        tol=5e-4,
                        **_tree_settings(bins, len(seen), seed),
                    ).fit(codes[seen], missed / scale, sample_weight=weight)
                models[k] = _PartModel(curve, trees, scale)
            return models, _expect(problem, models, codes[fold == held_out], leads[fold == held_out])

        expected, fitted = np.empty(outcomes.shape), _map_fits(fit_fold, [*range(_OUTCOME_FOLDS)], threads)
        for held_out, (_, of_fold) in enumerate(fitted):
            expected[fold == held_out] = of_fold
        return cls(problem, bins, [models for models, _ in fitted]), expected

    def __call__(self, rows: Rows, threads: Threads) -> np.ndarray:
        """Return the expected outcomes [row, part] of new rows.

        The folds' models take turns. Their mean would fit better than they did on the reference, which the
        test of the relation would take for a change.
        """
        codes, leads = self.bins(rows.features), self.problem.leads(rows)
        turns = [slice(fold, None, len(self.folds)) for fold in range(len(self.folds))]

        def expect(fold: int) -> np.ndarray:
            return _expect(self.problem, self.folds[fold], codes[turns[fold]], leads[turns[fold]])

        expected = np.empty(leads.shape)
        for turn, of_turn in zip(turns, _map_fits(expect, [*range(len(turns))], threads), strict=True):
            expected[turn] = of_turn
        return expected


def _expect(
    problem: Problem, models: dict[int, _PartModel], codes: np.ndarray, leads: np.ndarray
) -> np.ndarray:
    expected = np.ones(leads.shape)
    for k, model in models.items():
        expected[:, k] = np.maximum(model(codes, leads[:, k]), 1e-6 if problem.classes else 0)
    if len(problem.classes) == 2:
        expected[:, 0] = np.maximum(1 - expected[:, 1], 1e-6)
    return expected / expected.sum(axis=1, keepdims=True) if problem.classes else expected


def output_misses(
    reference: Rows,
    batch: Rows,
    outputs: np.ndarray,
    is_category: np.ndarray,
    rng: np.random.Generator,
    threads: Threads,
) -> np.ndarray:
    """Learn the model's output from the reference's inputs, and return by how much that misses in each row.

    `outputs` [row, output] and the result hold the reference's rows, and then the batch's.
    """
    bins = Bins.of(reference.inputs, is_category, _BINS)
    codes = bins(np.r_[reference.inputs, batch.inputs])
    fold = np.r_[_deal_folds(reference.cluster, 2, rng), np.arange(len(batch)) % 2]
    order, seed = rng.permutation(len(reference)), int(rng.integers(2**31))

    def misses_of_fold(held_out: int) -> np.ndarray:
        seen, unseen = order[fold[order] != held_out][:_SHIFT_ROWS], fold == held_out
        trees = HistGradientBoostingRegressor(
            learning_rate=0.3,
            max_leaf_nodes=16,
            min_samples_leaf=5,
            tol=1e-4,
            **_tree_settings(bins, len(seen), seed),
        )
        fitted = [trees.fit(codes[seen], output[seen]).predict(codes[unseen]) for output in outputs.T]
        return np.abs(outputs[unseen] - np.transpose(fitted)).max(axis=1)

    misses = np.empty(len(codes))
    for held_out, of_fold in enumerate(_map_fits(misses_of_fold, [0, 1], threads)):
        misses[fold == held_out] = of_fold
    return misses


class Reweighting(NamedTuple):
    """The reference as a stand-in for a batch.

    Attributes:
        carried: For each reference row, the share of the batch that it stands for.
        uncovered: For each row of the batch, the chance that it is unlike any in the reference.
        new: For each row of the batch, the part of it that the reference's rate of such rows leaves over.
    """

    carried: np.ndarray
    uncovered: np.ndarray
    new: np.ndarray


def reweight(
    reference: Rows,
    batch: Rows,
    features: np.ndarray,
    is_category: np.ndarray,
    rng: np.random.Generator,
    threads: Threads,
) -> Reweighting:
    """Tell the tables apart with trees, and turn the trees' ranking of the rows into a ratio of densities.

    `features` [row, feature] holds the reference's rows, and then the batch's.
    """
    bins = Bins.of(features, is_category, _BINS)
    codes, in_batch = bins(features), np.repeat([False, True], [len(reference), len(batch)])
    fold = np.concatenate([_deal_folds(rows.cluster, 2, rng) for rows in (reference, batch)])
    weight = np.concatenate([rows.weight / rows.weight.mean() for rows in (reference, batch)])
    order, seed = rng.permutation(len(codes)), int(rng.integers(2**31))

    def log_odds_of_fold(held_out: int) -> np.ndarray:
        sides = [order[(fold[order] != held_out) & (in_batch[order] == side)] for side in (False, True)]
        fewest = min(map(len, sides))
        most = np.clip(_MOST_LOPSIDED * fewest, _FEWEST_SHIFT_ROWS, _SHIFT_ROWS)
        seen = np.concatenate([side[:most] for side in sides])
        trees = HistGradientBoostingClassifier(
            learning_rate=0.3,
            max_leaf_nodes=12,
            min_samples_leaf=int(np.clip(fewest // 10, 5, 30)),
            l2_regularization=2.0,
            tol=1e-3,
            **_tree_settings(bins, 2 * fewest, seed),
        ).fit(codes[seen], in_batch[seen], sample_weight=_relative(weight[seen]))
        prior = np.average(in_batch[seen], weights=weight[seen])
        return trees.decision_function(codes[fold == held_out]) - np.log(prior / (1 - prior))

    log_odds = np.empty(len(codes))
    for held_out, of_fold in enumerate(_map_fits(log_odds_of_fold, [0, 1], threads)):
        log_odds[fold == held_out] = of_fold
    strays = int(np.clip(_STRAY_SHARE * len(reference), 1, _MOST_STRAYS))
    highest = np.sort(log_odds[~in_batch])[::-1]
    covered = log_odds <= highest[strays - 1]
    # On each step of an isotonic fit, the reference's rows carry exactly the batch's share.
    shares, chance = np.r_[reference.shares, batch.shares], np.zeros(len(codes))
    chance[covered] = IsotonicRegression().fit_transform(
        log_odds[covered], in_batch[covered], sample_weight=shares[covered]
    )
    odds = chance / np.maximum(1 - chance, 1e-12)
    new = np.where(covered, 1 - 1 / np.maximum(odds, 1), 1)
    # Some rows lie beyond the last strays by chance: about as many as lie between as many rows just before.
    beyond = batch.shares @ ~covered[in_batch]
    by_chance = (batch.shares @ (log_odds[in_batch] > highest[5 * strays - 1]) - beyond) / 4
    uncovered = ~covered[in_batch] * (1 - by_chance / beyond if beyond > by_chance else 0.0)
    return Reweighting((shares * odds)[~in_batch], uncovered, new[in_batch])
