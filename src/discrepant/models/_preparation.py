"""What is done to a table before a density sees it: ranks or log-ratios, then adjusting for covariates."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtri, softmax

from .._archive import from_json
from .._engine.jit import compiled
from .._errors import InputError
from .._inference.ranks import mid_ranks
from .._sources.source import as_frame
from .._table.coding import Coding
from .._table.counts import repeated_frames
from .._table.schema import Schema, SchemaColumn
from .._table.table import Column, ColumnType
from ._batches import values_if_batches
from ._em import expected_moments, with_ones
from ._hidden.probit import ties_matter
from ._hidden.ratios import centred_log_ratios
from ._splines import curves, knots_if_curved

# A column with more distinct values than this keeps those nearest to evenly spaced scores.
_MOST_KNOTS = 4096
_LEAST_SINGULAR_VALUE = 1e-8  # as a share of the largest; below it, a covariate repeats the others
# Older files lack these keys.
_OPTIONAL = ("weights", "counts", "effective_rows", "tied", "log_ratios", "batches", "hidden_slopes")

Cuts = tuple[np.ndarray, np.ndarray]


def numbers_schema(names: Sequence[str], named: bool) -> Schema:
    sources = (SchemaColumn(Coding(Column(name, "number")), (j,), ({},)) for j, name in enumerate(names))
    return Schema(tuple(sources), (), tuple(ColumnType(name, "number") for name in names), named)


def _cuts(counts: np.ndarray) -> Cuts:
    """Return the normal score of each distinct value, and the threshold above it, from their counts."""
    below = np.cumsum(counts)
    n = below[-1]
    scores = ndtri((mid_ranks(counts) + 0.5) / (n + 1))
    # Ties narrow the scores, and the thresholds must cut a Gaussian of that same spread.
    mean = scores @ counts / n
    return scores, mean + np.sqrt((scores - mean) ** 2 @ counts / n) * ndtri(below / n)


@compiled
def _interpolate(x: np.ndarray, knots: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """As np.interp, which is several times slower on values in no order. NaN stays NaN."""
    # Every value takes each step of the bisection in turn, without a branch, so that the look-ups overlap.
    below, span, y = np.zeros(len(x), np.uint32), len(knots), np.empty(len(x))
    while span > 1:
        half = span // 2
        for i in range(len(x)):
            below[i] += half * (knots[below[i] + np.uint32(half)] <= x[i])
        span -= half
    for i in range(len(x)):
        k = below[i]
        y[i] = np.nan if np.isnan(x[i]) else heights[k]
        if x[i] > knots[k] and k + 1 < len(knots):
            y[i] += (heights[k + 1] - heights[k]) * ((x[i] - knots[k]) / (knots[k + 1] - knots[k]))
    return y


class NormalScores(NamedTuple):
    """A column's distinct values, their normal scores, and the scores at which one gives way to the next."""

    values: np.ndarray
    scores: np.ndarray
    thresholds: np.ndarray

    @classmethod
    def of(
        cls, column: np.ndarray, untied: Callable[[int], Cuts], weights: np.ndarray | None
    ) -> "NormalScores":
        """`untied` gives the cuts of so many distinct values, which all columns without ties share."""
        ordered = np.sort(column)
        ordered = ordered[: ordered.searchsorted(np.nan)]
        if weights is not None:
            values, codes = np.unique(column, return_inverse=True)
            scores, thresholds = _cuts(np.bincount(codes, weights / weights.mean()))
        elif not np.count_nonzero(ordered[1:] == ordered[:-1]):
            values, (scores, thresholds) = ordered, untied(len(ordered))
        else:
            values, counts = np.unique(ordered, return_counts=True)
            scores, thresholds = _cuts(counts)
        if len(values) <= _MOST_KNOTS:
            return cls(values, scores, thresholds[:-1])
        kept = np.unique(np.searchsorted(scores, np.linspace(scores[0], scores[-1], _MOST_KNOTS)))
        return cls(values[kept], scores[kept], thresholds[kept[:-1]])

    def score(self, column: np.ndarray) -> np.ndarray:
        return _interpolate(np.ascontiguousarray(column, np.float64), self.values, self.scores)

    def interval(self, column: np.ndarray) -> np.ndarray:
        """Return [lower or upper, row]: the scores that each value stands for. A blank may lie anywhere."""
        ends = np.r_[-np.inf, self.thresholds, np.inf]
        level = np.searchsorted(self.values, column).clip(max=len(self.values) - 1)
        return np.where(np.isnan(column), [[-np.inf], [np.inf]], [ends[level], ends[level + 1]])

    def value(self, scores: np.ndarray) -> np.ndarray:
        return self.values[np.searchsorted(self.thresholds, scores)]


def _has_ties(margin: NormalScores | None, column: np.ndarray) -> bool:
    if margin is None or len(margin.values) == len(column):
        return False
    return ties_matter(np.unique(column[~np.isnan(column)], return_counts=True)[1])


@dataclass(frozen=True, eq=False)
class Preparation:
    """Turns a table's values, whose last columns are the covariates, into a density's rows x.

    Attributes:
        schema: How those values are coded. None if the table was a plain array, or was streamed.
        given: The covariates' names.
        groups: The column that held the groups, True if they were passed as labels, or None.
        margins: For ranks, one for each column, or None for a category.
        centre, basis: `(indicators and numbers - centre) @ basis` is the design, of unit covariance.
        slopes: x is the rest of the columns less `design @ slopes`. None if nothing is adjusted.
        knots: For each covariate, those of its spline, or None if its effects are straight.
        batches: For each covariate, its values if they are numbers that label batches, or else None.
        tied: The columns whose ties are taken as cuts of a hidden Gaussian.
        hidden_slopes: As `slopes`, for the hidden columns. Ties flatten the slopes of the scores.
        log_ratios: The columns are parts of a whole, and x holds their centred log-ratios.
        inferred: The rows themselves chose the fit's groups or blocks.
        independent: The user said that the rows are independent, so they were not searched.
        weights, counts: As `groups`, for the rows' survey weights and for their counts.
        effective_rows: The unweighted rows that the training rows are worth, if their weights vary.
    """

    schema: Schema | None = None
    given: tuple[str, ...] = ()
    groups: str | bool | None = None
    ordered: bool = False
    margins: tuple[NormalScores | None, ...] = ()
    centre: np.ndarray | None = None
    basis: np.ndarray | None = None
    slopes: np.ndarray | None = None
    knots: tuple[np.ndarray | None, ...] = ()
    inferred: bool = False
    independent: bool = False
    weights: str | bool | None = None
    counts: str | bool | None = None
    effective_rows: float | None = None
    batches: tuple[np.ndarray | None, ...] = ()
    tied: tuple[int, ...] = ()
    hidden_slopes: np.ndarray | None = None
    log_ratios: bool = False

    @property
    def has_units(self) -> bool:
        """Whether the training rows came in groups or blocks."""
        return self.groups is not None or self.ordered or self.inferred

    def unweighted(self, source: Any, step: str) -> Any:
        """Return `source` for a step that knows no weights: its rows repeated, if the fit had counts."""
        if self.weights is not None:
            raise InputError(
                f"This model was fitted with survey weights, which {step} cannot use. "
                "Fit it without weights to describe the sample, in place of the population."
            )
        if self.counts is True:
            raise InputError(
                f"This model was fitted with an array of counts, which {step} cannot find again. "
                "Add the counts to the table, and fit with that column's name."
            )
        return source if self.counts is None else repeated_frames(self.counts, [as_frame(source, "x")])[0]

    def ranking(
        self, values: np.ndarray, columns: Sequence[Column], weights: np.ndarray | None = None
    ) -> Self:
        pairs, untied = zip(values.T, columns, strict=True), cache(lambda n: _cuts(np.ones(n, int)))
        margins = (
            None if column.kind == "category" else NormalScores.of(cells, untied, weights)
            for cells, column in pairs
        )
        ranked = replace(self, margins=tuple(margins))
        modelled = zip(ranked.margins[: len(columns) - len(self.given)], values.T, strict=False)
        return replace(ranked, tied=tuple(j for j, pair in enumerate(modelled) if _has_ties(*pair)))

    def adjusting(self, values: np.ndarray, groups: np.ndarray | None) -> Self:
        """Regress every other column on the covariates, by a spline or batches where a line will not do."""
        assert self.schema is not None
        straight, count = self._regressed(values), len(self.given)
        design = with_ones(np.asarray(straight.apply(values)[1])) / np.sqrt(len(values))
        x, covariates = np.hsplit(self._scores(values), [-count])
        knots = tuple(
            None if column.levels else knots_if_curved(cells, design, x, count, groups)
            for column, cells in zip(self.schema.columns[-count:], covariates.T, strict=True)
        )
        smooth = straight if all(k is None for k in knots) else replace(self, knots=knots)._regressed(values)
        left, terms = smooth.apply(values)
        batches = tuple(
            None if column.levels else values_if_batches(cells, with_ones(np.asarray(terms)), left, groups)
            for column, cells in zip(self.schema.columns[-count:], values.T[-count:], strict=True)
        )
        return (
            smooth if all(b is None for b in batches) else replace(smooth, batches=batches)._regressed(values)
        )

    def _regressed(self, values: np.ndarray) -> Self:
        scores = self._scores(values)
        x, raw = scores[:, : -len(self.given)], self._expanded(scores, values)
        centre, spread = raw.mean(axis=0), np.where(np.ptp(raw, axis=0) > 0, raw.std(axis=0), np.inf)
        _, sizes, axes = np.linalg.svd((raw - centre) / spread, full_matrices=False)
        kept = sizes > _LEAST_SINGULAR_VALUE * sizes[0]
        basis = axes[kept].T / spread[:, None] / sizes[kept] * np.sqrt(len(x))
        design, q = (raw - centre) @ basis, int(kept.sum())
        if q + 2 >= len(x):
            raise InputError(
                f"The covariates have {q:,} coefficients, too many for {len(x):,} rows. Give fewer, or merge "
                "their categories. If a column names subjects, pass it as groups (--groups)."
            )
        scale = np.nanstd(x, axis=0)
        z = (x - np.nanmean(x, axis=0)) / scale
        if np.isnan(z).any():
            products = expected_moments(np.hstack([design, z]))[: 1 + q, 1 + q :]
        else:
            products = with_ones(design).T @ z / len(z)
        return replace(self, centre=centre, basis=basis, slopes=products[1:] * scale)

    def apply(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the rows x, and the covariates' design if there is any."""
        scores = self._scores(values)
        if self.slopes is None:
            return scores, None
        design = (self._expanded(scores, values) - self.centre) @ self.basis
        return scores[:, : -len(self.given)] - design @ self.slopes, design

    def unadjusted(self, values: np.ndarray) -> np.ndarray | None:
        """Return what hidden columns are estimated from: the parts, or scores with ties. Otherwise None."""
        if not (self.tied or self.log_ratios):
            return None
        return (values if self.log_ratios else self._scores(values))[:, : values.shape[1] - len(self.given)]

    def restore(self, x: np.ndarray, design: np.ndarray | None = None) -> np.ndarray:
        """Rows x as the table's values, at the covariates of `design` or else at their means."""
        x = x if design is None else x + design @ self.slopes
        if self.log_ratios:
            return softmax(x, axis=1)
        if not self.margins:
            return x
        pairs = zip(self.margins, x.T, strict=False)
        return np.column_stack([margin.value(column) if margin else column for margin, column in pairs])

    def encode(self, source: Any) -> np.ndarray:
        """The values of another table, with NaN for blanks."""
        assert self.schema is not None
        table = self.schema.encode(source, "x")
        for known, later in zip(self.schema.columns, table.columns, strict=True):
            if new := later.levels[len(known.levels) :]:
                raise InputError(
                    f"Column {known.name!r} has the category {new[0]!r}, which the model has not seen. "
                    "Leave those rows out, or fit again with them."
                )
        return table.values

    def _scores(self, values: np.ndarray) -> np.ndarray:
        if self.log_ratios:
            parts, covariates = np.hsplit(values, [values.shape[1] - len(self.given)])
            return np.hstack([centred_log_ratios(parts), covariates])
        if not self.margins:
            return values
        pairs = zip(self.margins, values.T, strict=True)
        return np.column_stack([margin.score(column) if margin else column for margin, column in pairs])

    def _expanded(self, scores: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The covariates, with an indicator for each category, and then any splines and batches."""
        assert self.schema is not None
        count, parts = len(self.given), []
        for column, cells in zip(self.schema.columns[-count:], scores.T[-count:], strict=True):
            parts.append(cells[:, None] == np.arange(len(column.levels)) if column.levels else cells)
        splines = zip(scores.T[-count:], self.knots, strict=False)
        parts += [curves(cells, knots) for cells, knots in splines if knots is not None]
        batches = zip(values.T[-count:], self.batches, strict=False)
        parts += [cells[:, None] == labels for cells, labels in batches if labels is not None]
        return np.column_stack(parts).astype(np.float64)

    def to_state(self) -> dict[str, Any]:
        return {
            "schema": self.schema and asdict(self.schema),
            "given": self.given,
            "groups": self.groups,
            "ordered": self.ordered,
            "margins": self.margins,
            "regression": (self.centre, self.basis, self.slopes),
            "knots": self.knots,
            "inferred": self.inferred,
            "independent": self.independent,
        } | {key: getattr(self, key) for key in _OPTIONAL}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        schema = state["schema"] and from_json(state["schema"], Schema)
        margins = tuple(margin and NormalScores(*margin) for margin in state["margins"])
        if any(margin and not 0 < len(margin.values) == len(margin.scores) for margin in margins):
            raise ValueError("Each value needs a score.")  # The compiled loop checks no bounds.
        linear = cls(schema, state["given"], state["groups"], state["ordered"], margins, *state["regression"])
        return replace(
            linear,
            **{key: state[key] for key in ("knots", "inferred", "independent", *_OPTIONAL) if key in state},
        )
