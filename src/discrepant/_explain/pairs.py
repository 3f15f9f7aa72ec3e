"""Names the pairs of columns whose dependence changed beyond their margins.

Products of pooled scores also react to a shifted margin, so they cannot name a pair. Ranks within each
sample do not. Their correlations are compared with standard errors from the influence function, which
allows for the ranks being estimated and for clustered rows.
"""

import math
from typing import NamedTuple

import numpy as np

from .._arguments import ceil_div
from .._engine.jit import callee, compiled_or_interpreted
from .._engine.workers import Threads
from .._inference import student
from .._inference.designs.base import Design
from .._inference.ranks import centred_ranks
from .._table.dataset import Dataset
from .._views.encoding import Encoding
from .results import PairResult

_VALUES_AT_ONCE = 2**17
_MOST_VALUES = 2**21
_FIRSTS_AT_ONCE = 32
_EXAMINED = 24
_REPORTED = 10
# Fewer rows give no correlation that is close to normal.
_FEWEST_ROWS = 10
# Ranks with less than this share of the variance of untied ones have too few values to show a curve.
_UNTIED = 0.96
_LEAST_SPREAD = 1e-9


class _Relation(NamedTuple):
    squared: tuple[int, int]  # whether each rank is squared
    share: float  # of the error rate
    words: str


_RELATIONS = (
    _Relation((0, 0), 0.7, "rank correlation"),
    _Relation((1, 0), 0.1, "U-shaped relation to {0!r}, as a correlation,"),
    _Relation((0, 1), 0.1, "U-shaped relation to {1!r}, as a correlation,"),
    _Relation((1, 1), 0.1, "correlation of their extremes"),
)


class _Ranks:
    """One sample's variables as ranks [variable, row]."""

    def __init__(self, values: np.ndarray, clusters: np.ndarray | None) -> None:
        """Turn `values` [variable, row] into their ranks in place, a few at a time to bound the memory."""
        self.ranks, self.clusters, self.present = values, clusters, np.empty(len(values), np.int64)
        self.usable, self.forms = np.empty((2, len(values)), bool), np.empty((2, *values.shape), np.float32)
        step = ceil_div(_VALUES_AT_ONCE, max(values.shape[1], 1))
        for start in range(0, len(values), step):
            self._rank(slice(start, start + step))

    def _rank(self, some: slice) -> None:
        self.ranks[some] = centred_ranks(self.ranks[some].T).T
        present = ~np.isnan(self.ranks[some])
        self.present[some] = np.count_nonzero(present, axis=1)
        count, forms = np.maximum(self.present[some], 1), self.forms[:, some]
        forms[0] = np.where(present, self.ranks[some], 0)
        np.square(forms[0], out=forms[1])
        forms[1] -= (forms[1].sum(axis=1) / count).astype(np.float32)[:, None]
        forms[1] *= present
        size = np.vecdot(forms, forms)
        # A nearly constant variable gives no normal estimate, and the square of a binary one is nothing new.
        varied = size[0] > _FEWEST_ROWS / 4 * (1 - _FEWEST_ROWS / count).clip(0.3)
        untied = size[0] > _UNTIED * count / 12
        self.usable[:, some] = np.stack([varied, untied]) & (count >= _FEWEST_ROWS)
        forms /= np.sqrt(np.maximum(size, 1e-9))[:, :, None]

    def rough(self, pairs: np.ndarray) -> np.ndarray:
        """Return Fisher's z as [relation, pair], or NaN if unusable. Missing values get the middle rank."""
        out = np.empty((2, 2, len(pairs)))
        # A few first variables at a time meet all their partners, in one product.
        blocks = pairs[:, 0] // _FIRSTS_AT_ONCE
        for block in np.unique(blocks):
            some = np.flatnonzero(blocks == block)
            (firsts, a), (seconds, b) = (np.unique(side, return_inverse=True) for side in pairs[some].T)
            left, right = self.forms.take(firsts, axis=1), self.forms.take(seconds, axis=1)
            out[:, :, some] = (left[:, None] @ right.swapaxes(1, 2))[:, :, a, b]
        out[~(self.usable[:, None, pairs[:, 0]] & self.usable[:, pairs[:, 1]])] = np.nan
        return np.arctanh(np.clip([out[relation.squared] for relation in _RELATIONS], -0.999, 0.999))

    def estimate(self, pair: np.ndarray, squared: tuple[int, int]) -> tuple[float, np.ndarray] | None:
        """Return the correlation of complete rows, and each row's or cluster's influence on Fisher's z."""
        u, v = self.ranks[pair[0]], self.ranks[pair[1]]
        complete = ~np.isnan(u + v)
        if np.count_nonzero(complete) < _FEWEST_ROWS:
            return None
        r, influence = _correlation(u[complete], v[complete], squared, self.present[pair])
        if math.isnan(r):
            return None
        return r, influence if self.clusters is None else np.bincount(self.clusters[complete], influence)


@callee
def _standardised(ranks: np.ndarray, squared: int) -> tuple[np.ndarray, float]:
    form = ranks * ranks if squared else ranks
    centred = form - form.sum() / len(form)
    spread = math.sqrt((centred * centred).sum() / len(form))
    return centred * (1 / max(spread, _LEAST_SPREAD)), spread


@callee
def _rank_effects(ranks: np.ndarray, squared: int, n_ranked: int, gains: np.ndarray) -> np.ndarray:
    """Return what each row adds through the others' ranks, from the `gains` of raising each one's form.

    A row raises the rank of every row above it, and by half that of its ties.
    """
    level = (ranks * n_ranked + (n_ranked / 2 + 0.25)).astype(np.int64)  # Mid-ranks differ by 1 or more.
    totals = np.bincount(level, 2 * ranks * gains if squared else gains)
    return (totals / 2 - np.cumsum(totals))[level]


@compiled_or_interpreted
def _correlation(
    u: np.ndarray, v: np.ndarray, squared: tuple[int, int], n_ranked: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the correlation of two variables' ranks or their squares, or NaN, and each row's influence."""
    (a, spread_a), (b, spread_b), n = _standardised(u, squared[0]), _standardised(v, squared[1]), len(u)
    if min(spread_a, spread_b) < _LEAST_SPREAD:
        return math.nan, a
    r = min(max((a * b).sum() / n, 1 / n - 1), 1 - 1 / n)
    influence = a * b - r / 2 * (a * a + b * b)
    influence += _rank_effects(u, squared[0], n_ranked[0], (b - r * a) * (1 / (n * spread_a)))
    influence += _rank_effects(v, squared[1], n_ranked[1], (a - r * b) * (1 / (n * spread_b)))
    return r, (influence - influence.sum() / n) * (1 / (n * (1 - r * r)))


def _pvalue(estimates: list[tuple[float, np.ndarray]], rows: list[int]) -> float:
    """Return Welch's p-value, with each variance's degrees of freedom taken from its terms' kurtosis."""
    variances, freedoms = [], []
    for (_, influence), n in zip(estimates, rows, strict=True):
        squares = influence[influence != 0] ** 2
        freedom = max(min(len(squares) - 1, 3 * squares.sum() ** 2 / max(squares @ squares, 1e-300) - 1), 1)
        variances.append(max(squares.sum() * (1 + 2 / freedom), 0.5 / n))
        freedoms.append(freedom)
    freedom = sum(variances) ** 2 / sum(v * v / f for v, f in zip(variances, freedoms, strict=True))
    difference = math.atanh(estimates[0][0]) - math.atanh(estimates[1][0])
    return 2 * student.upper_tail(float(freedom), abs(difference) / math.sqrt(sum(variances)))


def _ranks(values: np.ndarray, clusters: np.ndarray | None, encoding: Encoding, used: np.ndarray) -> _Ranks:
    step = ceil_div(len(values) * len(used), _MOST_VALUES)
    values = values[::step]
    if clusters is not None:
        clusters = clusters[::step]
        values, clusters = values[clusters >= 0], np.unique(clusters[clusters >= 0], return_inverse=True)[1]
    sources = encoding.scores.sources[used]
    chosen, categorical = np.ascontiguousarray(values[:, sources].T), encoding.cells.categorical[sources]
    if categorical.any():
        indicators = encoding.scores(encoding.cells(values))[:, used].T
        np.copyto(chosen, indicators, where=categorical[:, None] & ~np.isnan(chosen))
    return _Ranks(chosen, clusters)


def _category_note(samples: Dataset, encoding: Encoding, variable: int) -> list[str]:
    source = int(encoding.scores.sources[variable])
    if source in encoding.items:
        column = samples.columns[source]
        return [f"the {'length' if column.kind == 'text' else 'norm'} of {column.name}"]
    if source not in encoding.cells.cell_of_code:
        return []
    code = np.argmax(encoding.cells.cell_of_code[source] == encoding.scores.table[variable].argmax())
    column = samples.columns[source]
    return [f"{column.name} = {column.levels[code]!r}"]


def changed_pairs(
    samples: Dataset,
    design: Design,
    encoding: Encoding,
    candidates: np.ndarray,
    share: float,
    least: float,
    alpha: float,
    threads: Threads,
) -> tuple[PairResult, ...]:
    """Return the strongest `candidates`. Bonferroni p-values use `share` of alpha, and are >= `least`."""
    if not len(candidates):
        return ()
    variables, pairs = np.unique(candidates, return_inverse=True)
    pairs = pairs.reshape(-1, 2)

    def ranks(_: None, sample: int) -> tuple[_Ranks, np.ndarray]:
        values, rows = samples.part(sample)
        side = _ranks(values, design.clusters(sample, rows) if design.clusters else None, encoding, variables)
        return side, side.rough(pairs)

    sides, rough = zip(*threads.map(ranks, None, (0, 1)), strict=True)
    change = np.abs(rough[0] - rough[1])
    tested = []
    # Examining only the likeliest keeps the bound, since the correction still counts them all.
    likeliest = np.argsort(-change, axis=None)[: min(_EXAMINED, np.count_nonzero(~np.isnan(change)))]
    examined = [(_RELATIONS[flat // len(pairs)], pairs[flat % len(pairs)]) for flat in likeliest]
    estimates = threads.map(
        lambda _, side: [side.estimate(pair, relation.squared) for relation, pair in examined], None, sides
    )
    for (relation, pair), x, y in zip(examined, *estimates, strict=True):
        if x and y:
            pvalue = _pvalue([x, y], [side.ranks.shape[1] for side in sides])
            first, second = (samples.columns[c].name for c in encoding.scores.sources[variables[pair]])
            summary = f"{relation.words.format(first, second)} {x[0]:z.2f} -> {y[0]:z.2f}"
            levels = [note for v in variables[pair] for note in _category_note(samples, encoding, v)]
            if levels:
                summary += f" (for {' and '.join(levels)})"
            tested.append((pvalue * len(pairs) / (relation.share * share), (first, second), summary))
    results: dict[tuple[str, str], PairResult] = {}
    for pvalue, names, summary in sorted(tested, key=lambda entry: entry[0]):
        pvalue = min(max(pvalue, least), 1.0)
        results.setdefault(names, PairResult(names, pvalue, bool(pvalue <= alpha), summary))
    ranked = list(results.values())
    return tuple(ranked[: max(_REPORTED, sum(pair.reject for pair in ranked))])
