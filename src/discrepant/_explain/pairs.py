"""Names the pairs of columns whose dependence changed beyond their margins.

Products of pooled scores also react to a shifted margin, so they cannot name a pair. Ranks within each
sample do not. Their correlations are compared with standard errors from the influence function, which
allows for the ranks being estimated and for clustered rows.
"""

import math
from typing import NamedTuple

import numpy as np

from .._arguments import ceil_div
from .._engine.workers import Threads
from .._inference import student
from .._inference.designs.base import Design
from .._inference.ranks import centred_ranks
from .._table.dataset import Dataset
from .._views.encoding import Encoding
from .results import PairResult

_VALUES_AT_ONCE = 2**17
_MOST_VALUES = 2**21
_EXAMINED = 24
_REPORTED = 10
# Fewer rows give no correlation that is close to normal.
_FEWEST_ROWS = 10
# Ranks with less than this share of the variance of untied ones have too few values to show a curve.
_UNTIED = 0.96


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
        self.ranks, self.clusters = values, clusters
        self.usable, self.forms = np.empty((2, len(values)), bool), np.empty((2, *values.shape), np.float32)
        step = ceil_div(_VALUES_AT_ONCE, max(values.shape[1], 1))
        for start in range(0, len(values), step):
            self._rank(slice(start, start + step))

    def _rank(self, some: slice) -> None:
        self.ranks[some] = centred_ranks(self.ranks[some].T).T
        present = ~np.isnan(self.ranks[some])
        count = np.maximum(present.sum(axis=1, keepdims=True), 1)
        ranks = np.where(present, self.ranks[some], 0).astype(np.float32)
        forms = np.stack([ranks, present * (ranks**2 - np.square(ranks).sum(axis=1, keepdims=True) / count)])
        size = np.square(forms).sum(axis=2)
        # A nearly constant variable gives no normal estimate, and the square of a binary one is nothing new.
        varied = size[0] > _FEWEST_ROWS / 4 * (1 - _FEWEST_ROWS / count[:, 0]).clip(0.3)
        untied = size[0] > _UNTIED * count[:, 0] / 12
        self.usable[:, some] = np.stack([varied, untied]) & (count[:, 0] >= _FEWEST_ROWS)
        self.forms[:, some] = forms / np.sqrt(np.maximum(size, 1e-9))[:, :, None]

    def rough(self, pairs: np.ndarray) -> np.ndarray:
        """Return Fisher's z as [relation, pair], or NaN if unusable. Missing values get the middle rank."""
        out = np.empty((len(_RELATIONS), len(pairs)))
        for k, relation in enumerate(_RELATIONS):
            i, j = relation.squared
            out[k] = [self.forms[i, a] @ self.forms[j, b] for a, b in pairs.tolist()]
            out[k, ~(self.usable[i, pairs[:, 0]] & self.usable[j, pairs[:, 1]])] = np.nan
        return np.arctanh(np.clip(out, -0.999, 0.999))

    def estimate(self, pair: np.ndarray, squared: tuple[int, int]) -> tuple[float, np.ndarray] | None:
        """Return the correlation of complete rows, and each row's or cluster's influence on Fisher's z."""
        complete = ~np.isnan(self.ranks[pair]).any(axis=0)
        ranks, n = self.ranks[pair].compress(complete, axis=1), int(complete.sum())
        forms = np.array([u**2 if square else u for u, square in zip(ranks, squared, strict=True)])
        if n < _FEWEST_ROWS or (spreads := forms.std(axis=1)).min() < 1e-9:
            return None
        forms = (forms - forms.mean(axis=1, keepdims=True)) / spreads[:, None]
        r = float(np.clip(forms[0] @ forms[1] / n, 1 / n - 1, 1 - 1 / n))
        influence = forms[0] * forms[1] - r * (forms[0] ** 2 + forms[1] ** 2) / 2
        for v, u in enumerate(ranks):
            # A row raises the rank of every row above it, and by half that of its ties.
            slope = (2 * u if squared[v] else 1) / spreads[v] * (forms[1 - v] - r * forms[v])
            level = np.rint((u + 0.5) * 2 * np.count_nonzero(~np.isnan(self.ranks[pair[v]]))).astype(np.int64)
            totals = np.bincount(level, slope)
            influence += (totals / 2 - np.cumsum(totals))[level] / n
        influence = (influence - influence.mean()) / (n * (1 - r * r))
        return r, influence if self.clusters is None else np.bincount(self.clusters[complete], influence)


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

    def ranks(_: None, sample: int) -> _Ranks:
        values, rows = samples.part(sample)
        return _ranks(values, design.clusters(sample, rows) if design.clusters else None, encoding, variables)

    sides = list(threads.map(ranks, None, (0, 1)))
    change = np.abs(sides[0].rough(pairs) - sides[1].rough(pairs))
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
